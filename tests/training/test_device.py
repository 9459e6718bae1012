"""The images and weights of the `jax` backend, which stay on its device."""

import numpy as np
import pytest

from ndsb.datasets import Preprocessing, generate, load_dataset
from ndsb.inference.predictor import Predictor
from ndsb.networks.building import Network
from ndsb.recipes import make_recipe
from ndsb.training.batches import Batches, SoftTargets

jax = pytest.importorskip("jax")


@pytest.mark.parametrize(("colour", "resident"), [(False, True), (True, False)])
def test_batches_made_on_the_device_equal_the_hosts(colour, resident, tmp_path, monkeypatch):
    monkeypatch.setattr("ndsb.training.device.MOST_RESIDENT_BYTES", 10**9 * resident)
    dataset = load_dataset([generate(tmp_path, 3, 4)], Preprocessing(20, "stretch", True, colour), False)
    used = np.arange(len(dataset))[::-2]
    soft = SoftTargets(dataset, used, np.full((len(used), 3), 1 / 3))
    host, device = (
        Batches(make_recipe("fast", shift=0.3, backend=backend), dataset, used, soft, soft)
        for backend in ("numba", "jax")
    )
    expected = host.load(host.of_epoch(0)[0], np.random.default_rng(0))
    if resident:
        monkeypatch.delattr(type(dataset), "pixels")
    found = device.load(device.of_epoch(0)[0], np.random.default_rng(0))
    assert isinstance(found.images, jax.Array) and expected.images.max() > 1
    np.testing.assert_allclose(found.images, expected.images, atol=1e-4)
    np.testing.assert_array_equal(found.targets, expected.targets)


def test_prediction_sends_no_weights_and_compiles_for_one_size_of_batch():
    layers = [{"type": "cyclic_slice"}, {"type": "conv_pool", "maps": 2, "size": 3}, {"type": "logistic"}]
    network, rng = Network(layers, 8, 3), np.random.default_rng(0)
    for param in network.params:
        param.set_value(rng.normal(size=param.get_value().shape).astype(np.float32))
    frozen, following = (Predictor(network, 255, "jax", frozen=kind, fit="pad") for kind in (True, False))
    pixels, sizes = rng.integers(256, size=(5, 1, 8, 8), dtype=np.uint8), np.full((5, 2), 8)
    for count in (5, 2):
        found, expected = (predictor.outputs(pixels[:count], sizes[:count]) for predictor in (frozen, following))
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5, strict=True)
    weights = [variable.get_value(borrow=True) for variable in frozen.validate.get_shared()]
    assert len(weights) == 4 and all(isinstance(array, jax.Array) for array in weights)
    assert frozen.validate.vm.jit_fn._cache_size() == 1

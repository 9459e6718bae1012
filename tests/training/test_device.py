"""The images of the `jax` backend, which stay on its device."""

import numpy as np
import pytest

from ndsb.datasets import Preprocessing, generate, load_dataset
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

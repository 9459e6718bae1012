"""Against PyTorch, with ImageNet's weights."""

import numpy as np
import pytensor
import pytest
import tomli_w

from ndsb.datasets import Preprocessing
from ndsb.errors import UserError
from ndsb.recipes import make_recipe, read_settings
from ndsb.training.transfer import first_model

hub = pytest.importorskip("huggingface_hub")


def torch_features(weights, x):
    from torch.nn import functional

    def normalised(x, conv, norm, stride=1):
        w = weights[f"{conv}.weight"]
        terms = [weights[f"{norm}.{role}"] for role in ("running_mean", "running_var", "weight", "bias")]
        return functional.batch_norm(functional.conv2d(x, w, None, stride, w.shape[-1] // 2), *terms)

    x = functional.max_pool2d(normalised(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in [f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)]:
        shrinks = f"{block}.downsample.0.weight" in weights
        branch = normalised(x, f"{block}.conv1", f"{block}.bn1", 1 + shrinks).relu()
        shortcut = normalised(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = (normalised(branch, f"{block}.conv2", f"{block}.bn2") + shortcut).relu()
    return x.mean((2, 3))


@pytest.mark.parametrize("colour", [False, True])
def test_its_features_match_pytorchs(colour):
    torch = pytest.importorskip("torch", reason="needs PyTorch, which the `benchmarks` extra brings")
    from safetensors.torch import load_file

    recipe, way = make_recipe("resnet18", n_stages=4, hidden=0, sizes=False), Preprocessing(96, colour=colour)
    try:
        weights = load_file(hub.hf_hub_download(recipe.hub, "model.safetensors"))
    except OSError:
        pytest.skip("needs the Hugging Face hub")
    _, network = first_model(recipe, way, ["a", "b"], None, None)
    images = np.random.default_rng(0).normal(size=(8, *way.shape)).astype(np.float32)
    ours = pytensor.function([network.inputs.images], network.features, mode="FAST_COMPILE")(images)
    theirs = torch_features(weights, torch.tensor(images).expand(-1, 3, -1, -1)).numpy()
    assert theirs.max() > 1
    np.testing.assert_allclose(ours, theirs, atol=1e-3, rtol=0)


def test_it_can_stop_after_two_stages_and_gain_a_hidden_layer():
    recipe = make_recipe("resnet18", hub="", n_stages=2, hidden=8, sizes=True)
    weights = first_model(recipe, Preprocessing(96), ["a", "b"], None, None)[0].weights
    assert (weights["hidden_W"].shape, weights["logistic_W"].shape) == ((128 + 32, 8), (8, 2))


def test_a_run_from_before_it_could_drop_stages_keeps_all_four(tmp_path):
    old = make_recipe("resnet18").model_dump(exclude={"n_stages", "hidden", "split_seed", "teacher_temperature"})
    (tmp_path / "recipe.toml").write_text(tomli_w.dumps(old))
    recipe = make_recipe(**read_settings(str(tmp_path / "recipe.toml")))
    assert (recipe.n_stages, recipe.hidden, recipe.teacher_temperature) == (4, 0, 1)


def saved_resnet(path, blocks, **changes):
    """Two stages, with PyTorch's names and shapes."""
    shapes = {"conv1": (64, 3, 7, 7), "bn1": 64}
    for stage, (count, maps) in enumerate(zip(blocks, (64, 128), strict=True), 1):
        for index in range(count):
            own = {"conv1": (maps, maps if index else 64, 3, 3), "bn1": maps, "conv2": (maps, maps, 3, 3), "bn2": maps}
            if (stage, index) == (2, 0):
                own |= {"downsample.0": (128, 64, 1, 1), "downsample.1": 128}
            shapes |= {f"layer{stage}.{index}.{part}": shape for part, shape in own.items()}
    tensors, rng = {}, np.random.default_rng(0)
    for layer, shape in (shapes | changes).items():
        roles = ["weight", "bias", "running_mean", "running_var"] if isinstance(shape, int) else ["weight"]
        tensors |= {f"{layer}.{role}": rng.random(shape, np.float32) for role in roles if shape}
    pytest.importorskip("safetensors.numpy").save_file(tensors, path)
    return make_recipe("resnet18", hub=str(path), n_stages=2), tensors


def test_a_local_file_of_resnet34_brings_all_its_blocks(tmp_path):
    recipe, tensors = saved_resnet(tmp_path / "mine.safetensors", [3, 4])
    weights = first_model(recipe, Preprocessing(32, colour=True), ["a", "b"], None, None)[0].weights
    np.testing.assert_array_equal(weights["layer2.3.conv2_W"], tensors["layer2.3.conv2.weight"][..., ::-1, ::-1])
    np.testing.assert_array_equal(weights["layer1.2.bn1_variance"], tensors["layer1.2.bn1.running_var"])


@pytest.mark.parametrize(
    "changes", [{"layer1.0.conv1": (64, 64, 1, 1)}, {"conv1": None}, {"layer2.1.se.fc1": (8, 128, 1, 1)}]
)
def test_weights_of_another_kind_of_resnet_are_refused(changes, tmp_path):
    with pytest.raises(UserError, match=f"do not fit: {min(changes)}_W"):
        saved_resnet(tmp_path / "other.safetensors", [2, 2], **changes)[0].start()


def test_a_hub_that_cannot_be_reached_is_named(monkeypatch):
    def refuse(*_):
        raise ConnectionError("Connection refused.")

    monkeypatch.setattr(hub, "hf_hub_download", refuse)
    with pytest.raises(UserError, match=r"timm/resnet18.a1_in1k .* Connection refused"):
        make_recipe("resnet18").start()

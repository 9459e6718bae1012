import numpy as np
import pytensor
import pytest
import tomli_w
from resnet_reference import FEATURES, seeded_images, seeded_weights

from ndsb.datasets import Preprocessing
from ndsb.errors import UserError
from ndsb.recipes import make_recipe, read_settings
from ndsb.training.transfer import first_model

hub = pytest.importorskip("huggingface_hub")


def saved_resnet(path, blocks, **changes):
    pytest.importorskip("safetensors.numpy").save_file(tensors := seeded_weights(blocks, **changes), path)
    return make_recipe("resnet18", hub=str(path), n_stages=len(blocks), hidden=0, sizes=False), tensors


@pytest.mark.parametrize("colour", [False, True])
def test_its_features_match_those_that_pytorch_computed(colour, tmp_path):
    recipe, way = saved_resnet(tmp_path / "seeded.safetensors", [2] * 4)[0], Preprocessing(64, colour=colour)
    _, network = first_model(recipe, way, ["a", "b"], None, None)
    features = pytensor.function([network.inputs.images], network.features, mode="FAST_COMPILE")
    theirs = np.load(FEATURES)[int(colour)]
    assert np.abs(theirs[0] - theirs[1]).max() > 0.1
    np.testing.assert_allclose(features(seeded_images(way.shape[0])), theirs, atol=1e-3, rtol=0)


def test_it_can_stop_after_two_stages_and_gain_a_hidden_layer():
    recipe = make_recipe("resnet18", hub="", n_stages=2, hidden=8, sizes=True)
    weights = first_model(recipe, Preprocessing(96), ["a", "b"], None, None)[0].weights
    assert (weights["hidden_W"].shape, weights["logistic_W"].shape) == ((128 + 32, 8), (8, 2))


def test_a_run_from_before_it_could_drop_stages_keeps_all_four(tmp_path):
    old = make_recipe("resnet18").model_dump(exclude={"n_stages", "hidden", "split_seed", "teacher_temperature"})
    (tmp_path / "recipe.toml").write_text(tomli_w.dumps(old))
    recipe = make_recipe(**read_settings(str(tmp_path / "recipe.toml")))
    assert (recipe.n_stages, recipe.hidden, recipe.teacher_temperature) == (4, 0, 1)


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

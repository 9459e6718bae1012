"""Learning from other models: teachers, and a grey model that gains colour."""

import dataclasses
import shutil

import numpy as np
import pytest
from PIL import Image
from tiny_run import LAYERS, probabilities, variant

from ndsb.datasets import Preprocessing, generate, load_dataset, matches, select_images
from ndsb.errors import UserError
from ndsb.model import load_model
from ndsb.model.calibration import softmax
from ndsb.networks.building import Network
from ndsb.recipes import make_recipe, read_settings
from ndsb.train import main
from ndsb.training import train
from ndsb.training.batches import Batches
from ndsb.training.step import compile_train


def student(data, out, resume=False, **settings):
    defaults = {"side": 16, "epochs": 20, "batch_size": 9, "validation": 0.25, "learning_rate": 0.05}
    recipe = make_recipe("layers", layers=LAYERS, data=[str(data)], **defaults | settings)
    return train(recipe, out, resume=resume, quiet=True)


def stubborn(tiny, path, answer):
    """A teacher that gives every image the probabilities `answer`, with its classes in the reverse order."""
    weights = tiny.model.weights | {"out_W": 0 * tiny.model.weights["out_W"], "out_b": np.log(np.float32(answer[::-1]))}
    dataclasses.replace(tiny.model, weights=weights, classes=tiny.model.classes[::-1]).save(path)
    return str(path)


@pytest.mark.parametrize("temperature", [1.0, 3.0])
def test_a_student_learns_the_mean_of_its_teachers_answers(temperature, tiny, tmp_path):
    teachers = [stubborn(tiny, tmp_path / "a.h5", [0.7, 0.2, 0.1]), stubborn(tiny, tmp_path / "b.h5", [0.5, 0.4, 0.1])]
    student(tiny.data, tmp_path / "run", teachers=teachers, teacher_weight=1.0, teacher_temperature=temperature)
    answers = np.array(list(probabilities(tmp_path / "run" / "validation.csv").values()))
    np.testing.assert_allclose(answers.mean(axis=0), [0.6, 0.3, 0.1], atol=0.03)


def test_unlabelled_images_are_learnt_unless_they_are_copies_of_scored_ones(tiny, tmp_path):
    pool = generate(tmp_path / "pool", 2, 5, seed=9)
    shutil.copytree(tiny.data, pool / "again")
    teacher = stubborn(tiny, tmp_path / "a.h5", [0.98, 0.01, 0.01])
    student(tiny.data, tmp_path / "run", teachers=teacher, teacher_weight=0.0, unlabelled=str(pool))
    images, scored = (
        load_dataset(select_images([pool], labelled=False), Preprocessing(16), False),
        probabilities(tmp_path / "run/validation.csv"),
    )
    learnt = matches(images.fingerprints, load_model(tmp_path / "run").fingerprints)
    assert set(np.array(images.ids)[~learnt]) == {"again/" + image.lstrip("'") for image in scored}
    # A third of each batch is given to the first class, beside its third of the rest.
    assert np.mean(list(scored.values()), axis=0)[0] > 0.45


def test_what_a_teacher_learnt_from_is_never_scored(tiny, tmp_path):
    metrics = student(tiny.data, tmp_path, teachers=str(tiny.run), seed=3, epochs=1).metrics
    assert set(probabilities(tmp_path / "validation.csv")) == set(probabilities(tiny.run / "validation.csv"))
    assert metrics["n_validation"] == 9
    assert matches(tiny.model.fingerprints, load_model(tmp_path).fingerprints).all()


def test_a_taught_step_follows_hintons_gradient():
    settings = {"teachers": "any", "teacher_weight": 0.75, "teacher_temperature": 3.0, "optimizer": "momentum"}
    recipe = make_recipe("layers", layers=[{"name": "out", "type": "logistic", "gain": 0.0}], side=1, **settings)
    network = Network(recipe.describe(), 1, 3)
    network.variables["out_b"].set_value(logits := np.float32([1, 0, -2]))
    label, soft, zero = np.float32([[0, 1, 0]]), np.float32([[0.5, 0.3, 0.2]]), np.float32(0)
    inputs = np.zeros((1, 1, 1, 1), np.float32), np.zeros((1, 2), np.float32), np.uint32(0)
    compile_train(network, recipe)[0](*inputs, label, soft, np.float32(1), zero)
    gradient = 0.25 * (softmax(logits) - label[0]) + 0.75 * 3 * (softmax(logits, 3) - soft[0])
    np.testing.assert_allclose(network.variables["out_b"].get_value(), logits - gradient, atol=1e-6)


def test_teachers_need_the_datas_classes_and_unlabelled_images_need_teachers(tiny, tmp_path):
    with pytest.raises(UserError, match="have the data's classes"):
        student(generate(tmp_path / "other", 3, 8, seed=4), tmp_path / "run", teachers=str(tiny.run))
    with pytest.raises(UserError, match="teachers=MODEL"):
        student(tiny.data, tmp_path / "run", unlabelled=str(tiny.data))
    assert not (tmp_path / "run").exists()


def test_a_grey_model_that_gains_colour_starts_with_the_same_answers(tiny, tmp_path):
    student(tiny.data, tmp_path, init=str(tiny.run), colour=True, epochs=1, learning_rate=1e-30)
    assert load_model(tmp_path).weights["conv_W"].shape == (4, 3, 3, 3)
    before, after = (list(probabilities(run / "validation.csv").values()) for run in (tiny.run, tmp_path))
    np.testing.assert_allclose(after, before, atol=1e-5)


def test_colour_is_noticed_and_tells_apart_what_grey_cannot(tiny, tmp_path):
    rng = np.random.default_rng(0)
    for name, hue in {"red": (255, 0, 0), "green": (0, 130, 0), "blue": (0, 80, 255)}.items():
        (tmp_path / "data" / name).mkdir(parents=True)
        for number in range(12):
            picture = np.zeros((*rng.integers(20, 60, 2), 3), np.uint8)
            picture[4:-4, 4:-4] = hue
            picture[rng.random(picture.shape[:2]) < 0.2] = 0  # so that none is a copy of another
            Image.fromarray(picture).save(tmp_path / "data" / name / f"{number}.png")
    result = student(tmp_path / "data", tmp_path / "run", init=str(tiny.run), colour="auto", rotation=90.0)
    assert load_model(result.folder).preprocessing.colour and result.metrics["accuracy"] == 1
    assert not load_model(student(tiny.data, tmp_path / "grey", colour="auto", epochs=1).folder).preprocessing.colour


def test_a_student_on_another_split_is_calibrated_where_its_teacher_was(tmp_path):
    data = generate(tmp_path / "data", 3, 60)
    student(data, tmp_path / "teacher", epochs=1, calibration=0.2)
    result = student(data, tmp_path / "run", epochs=1, calibration=0.2, seed=1, teachers=str(tmp_path / "teacher"))
    theirs, ours = (load_model(tmp_path / name).calibration.fingerprints for name in ("teacher", "run"))
    assert matches(ours, theirs).all() and result.metrics["n_calibration"] >= len(theirs) // 2


def test_init_overrules_the_networks_settings_aloud_and_the_same_command_resumes(tiny, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    command = [str(tiny.data), "--recipe=fast", "--init=pretrained", "--set", "steps=1", "side=64", "hidden=32"]
    assert main(command) == 0
    assert "keeps its own hidden, side." in capsys.readouterr().err
    used = read_settings("runs/001/recipe.toml")
    assert used["side"] == 96 and not {"stages", "hidden", "sizes", "clip", "epochs"} & set(used)
    assert load_model("runs/001").layers == load_model("pretrained").layers
    assert main([*command, "--resume"]) == 0
    assert not (tmp_path / "runs" / "002").exists()


def test_a_new_last_layer_on_many_features_starts_by_favouring_no_class(tiny, tmp_path):
    result = student(tiny.data, tmp_path, init="pretrained", epochs=1, learning_rate=1e-30)
    assert result.metrics["log_loss"] == pytest.approx(np.log(3))


def test_classes_that_remain_keep_their_weights_and_dropped_ones_are_named(tiny, tmp_path, capsys):
    (table := tmp_path / "classes.csv").write_text("label,new_label\nCératium,zz\n", "utf-8")
    options = [f"--init={tiny.run}", f"--classes={table}", f"--out={tmp_path / 'run'}", "--set", "learning_rate=1e-30"]
    assert main([f"--recipe={tiny.run / 'recipe.toml'}", *options]) == 0
    assert "the data has none of them (1): Cératium." in capsys.readouterr().err
    before, after = tiny.model.weights, load_model(tmp_path / "run").weights
    for name in ("out_W", "out_b"):
        np.testing.assert_allclose(after[name][..., :2], before[name][..., [0, 2]], atol=1e-20)
        assert not np.allclose(after[name][..., 2], before[name][..., 1])


def test_a_run_resumes_after_a_release_has_replaced_pretrained(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("ndsb.model.stored.PRETRAINED", shipped := variant(tiny, tmp_path / "shipped.h5"))
    student(tiny.data, tmp_path / "whole", init="pretrained", epochs=3)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Batches, "of_epoch", stopping_at_the_second_epoch(Batches.of_epoch))
        student(tiny.data, tmp_path / "run", init="pretrained", epochs=3)
    shipped.unlink()
    student(tiny.data, tmp_path / "run", resume=True, init="pretrained", epochs=3)
    assert (tmp_path / "run/validation.csv").read_bytes() == (tmp_path / "whole/validation.csv").read_bytes()


def stopping_at_the_second_epoch(batches):
    def stopping(self, epoch):
        if epoch:
            raise KeyboardInterrupt
        return batches(self, epoch)

    return stopping


def test_a_halved_model_is_read_as_float32(tiny, tmp_path):
    tiny.model.halved().save(tmp_path / "half.h5")
    for name, weights in load_model(tmp_path / "half.h5").weights.items():
        assert weights.dtype == tiny.model.weights[name].dtype
        np.testing.assert_allclose(weights, tiny.model.weights[name], rtol=1e-3 * (weights.ndim > 1))


def test_a_validation_list_may_name_images_of_a_dropped_class(tiny, tmp_path):
    (tmp_path / "drop.csv").write_text("label,new_label\nCératium,\n", "utf-8")
    listed = [f"{folder.name}/{min(folder.iterdir()).name}" for folder in tiny.data.iterdir()]
    (tmp_path / "list.txt").write_text("\n".join(listed), "utf-8")
    tables = {"classes": str(tmp_path / "drop.csv"), "validation_list": str(tmp_path / "list.txt")}
    metrics = student(tiny.data, tmp_path / "run", epochs=1, **tables).metrics
    assert (metrics["n_classes"], metrics["n_validation"], metrics["n_train"]) == (2, 2, 22)

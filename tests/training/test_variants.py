"""A recipe's own functions, class weights, frozen layers and a person's labels."""

import csv
import json
import signal
from pathlib import Path

import numpy as np
import pytest
from tiny_run import LAYERS, probabilities
from uncompiled import run_uncompiled

from ndsb import predict
from ndsb.datasets import generate
from ndsb.errors import UserError
from ndsb.model import load_model
from ndsb.model.calibration import softmax
from ndsb.networks.building import Network
from ndsb.recipes import make_recipe, read_settings
from ndsb.train import main
from ndsb.training import train
from ndsb.training.loop import Loop
from ndsb.training.step import compile_train

BUILD = """
from ndsb.layers import HiddenLayer, LogisticLayer, relu, tanh
settings = {"side": 8, "epochs": 2, "batch_size": 8, "validation": 0.25}

def build(rng, inputs, n_classes):
    hidden = HiddenLayer(rng, inputs.images.flatten(2), 64, 6, activation=tanh, name="hidden")
    return LogisticLayer(hidden.output, 6, n_classes, name="out").logits
"""
FUNCTIONS = {
    "loss": """
import pytensor.tensor as pt
def loss(logits, y):
    return ((logits - pt.eye(3)[y]) ** 2).mean()
""",
    "schedule": "def schedule(step, steps):\n    return 0.1 * (steps - step) / steps\n",
    "updates": """
import pytensor
def updates(params, grads, eta):
    speeds = [pytensor.shared(0 * param.get_value()) for param in params]
    moved = [(speed, 0.5 * speed - eta * grad) for speed, grad in zip(speeds, grads)]
    return moved + [(param, param + new) for param, (_, new) in zip(params, moved)]
""",
    "augment": "def augment(rng, images):\n    return images + rng.normal(0, 0.1, images.shape)\n",
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("variants"), 3, 8)


@pytest.fixture
def run(data, tmp_path, monkeypatch):
    """Trains with this code, and gives the exit status."""
    run_uncompiled(monkeypatch)
    monkeypatch.chdir(tmp_path)

    def run(code, out, *options):
        Path("mine.py").write_text(code)
        return main([str(data), "--recipe=mine.py", f"--out={out}", *options])

    return run


def answers(run):
    return Path(run, "validation.csv").read_bytes()


def test_each_function_changes_the_run(run):
    for name, code in {"plain": "", **FUNCTIONS}.items():
        assert run(BUILD + code, name) == 0
    assert len({answers(name) for name in ["plain", *FUNCTIONS]}) == 5
    with Path("schedule/history.csv").open() as file:
        assert [float(row["learning_rate"]) for row in csv.DictReader(file)] == pytest.approx([0.1, 0.05])


def test_with_all_of_them_a_run_resumes_repeats_and_joins_an_ensemble(run, monkeypatch, capsys):
    code, train_on = BUILD + "".join(FUNCTIONS.values()), Loop._train_on
    assert run(code, "both", "--seeds=2") == 0

    def interrupted(loop, batch, epoch, step):
        if step == 3:
            signal.raise_signal(signal.SIGINT)
        return train_on(loop, batch, epoch, step)

    with monkeypatch.context() as patch:
        patch.setattr(Loop, "_train_on", interrupted)
        assert run(code, "run") == 130
    assert run(BUILD, "run", "--resume") == 2 and "needs its function `augment`" in capsys.readouterr().err
    assert run(code.replace("0.5", "0.6"), "run", "--resume") == 2 and "other code" in capsys.readouterr().err
    assert run(code + "# A comment is no change.", "run", "--resume") == 0
    assert run(code, "again", "--recipe=run/recipe.toml") == 0
    assert answers("run") == answers("again") == answers("both/seed-0") != answers("both/seed-1")
    assert not {"optimizer", "learning_rate", "schedule"} & read_settings("run/recipe.toml").keys()


def test_a_file_without_build_varies_a_built_in_network_whose_model_needs_no_code(run, data):
    small = ["side=12", "nkerns=[2]", "filters=[3]", "hidden=4"]
    assert run(FUNCTIONS["loss"], "run", "--recipe=lenet", "--epochs=1", "--set", *small) == 0
    assert predict.main([str(data), "--model=run", "--out=labels.csv"]) == 0


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (BUILD.replace(".logits", ".p_y_given_x"), "returns probabilities"),
        (BUILD + "settings['sizes'] = True", "does not use `inputs.sizes`"),
        (BUILD + "settings['frozen'] = ['conv']", "no layer with weights: out, hidden"),
        (BUILD + "settings['class_weights'] = {'x': 2}", "class_weights names x"),
        (BUILD + "loss = lambda logits, y: logits.sum(axis=1)", "a symbolic scalar"),
        (BUILD + "schedule = lambda step, steps: None", "Return a learning rate"),
        (BUILD + "updates = lambda params, grads, eta: grads[:1]", "pairs of a shared variable"),
        (BUILD + "augment = lambda rng, images: images[0]", "the shape that it was given"),
        (BUILD + "def augment(rng, images):\n    return images.flip()", "line 9: AttributeError"),
    ],
    ids=lambda value: value.removeprefix(BUILD)[-24:],
)
def test_a_mistake_in_the_code_is_named_and_leaves_the_folder_free(run, code, message, capsys):
    assert run(code, "run") == 2 and message in capsys.readouterr().err
    assert not Path("run/recipe.toml").exists()


def test_a_model_notices_that_its_code_computes_something_else(run, data, capsys):
    assert run(BUILD, "run") == 0
    command = [str(data), "--model=run", "--recipe=mine.py", "--out=labels.csv"]
    Path("mine.py").write_text(BUILD.replace("activation=tanh", "activation=relu"))
    assert predict.main(command) == 2 and "its code has changed" in capsys.readouterr().err
    Path("mine.py").write_text(BUILD.replace("hidden.output", "2 * hidden.output / 2"))
    assert predict.main(command) == 0


def test_frozen_layers_stay_as_they_start(run):
    assert run(BUILD, "still", "--set", "learning_rate=1e-30") == run(BUILD, "run", "--set", "frozen=hid*") == 0
    start, end = load_model("still").weights, load_model("run").weights
    assert {name for name in end if not np.allclose(end[name], start[name], atol=1e-9)} == {"out_W", "out_b"}


@pytest.mark.parametrize("backend", ["auto", "jax"])
@pytest.mark.parametrize("own", [False, True])
def test_class_weights_and_an_own_loss_meet_each_view_with_its_label(own, backend, monkeypatch):
    if backend == "auto":
        run_uncompiled(monkeypatch)
    layers = [{"type": "cyclic_slice"}, {"name": "out", "type": "logistic", "gain": 0.0}]
    recipe = make_recipe("layers", layers=layers, side=1, optimizer="momentum", backend=backend)
    network, weights, y = Network(recipe.describe(), 1, 3), np.float32([3, 1, 0.5]), np.eye(3, dtype="f4")[[0, 2]]
    loss = {"loss": lambda logits, y: (logits * (y[:, None] + 1)).sum() / 8} if own else None
    step, _ = compile_train(network, recipe, loss, weights)
    images, zero = np.float32([1, 10]).reshape(2, 1, 1, 1), np.float32(0)
    step(images, np.zeros((2, 2), np.float32), np.uint32(0), y, np.float32(1), zero)
    rows = np.float32([[1] * 3, [3] * 3]) if own else (softmax(np.zeros((2, 3))) - y) * weights[[0, 2], None]
    np.testing.assert_allclose(network.variables["out_W"].get_value(), -images.reshape(1, 2) @ rows / 2, rtol=1e-5)


def test_a_heavier_class_is_answered_more_readily(data, tmp_path, monkeypatch):
    run_uncompiled(monkeypatch)
    last, settings = max(data.iterdir()).name, {"side": 8, "epochs": 8, "learning_rate": 0.1, "validation": 0.25}
    train(make_recipe("layers", layers=LAYERS, data=[str(data)], class_weights={last: 20}, **settings), tmp_path)
    assert np.mean(list(probabilities(tmp_path / "validation.csv").values()), axis=0)[-1] > 0.6
    with pytest.raises(UserError, match="class_weights cannot be"):
        make_recipe(class_weights="even")


def test_a_persons_labels_are_recorded_and_serve_seeds_resuming_and_teachers(run, data, capsys):
    labels = {path.relative_to(data).as_posix(): path.parent.name for path in sorted(data.glob("*/*.png"))}
    labels = {image: "other" if name == max(labels.values()) else name for image, name in labels.items()}
    Path("labels.csv").write_text("image,label\n" + "".join(f"{image},{name}\n" for image, name in labels.items()))
    Path("tiny.toml").write_text('side = 8\nepochs = 1\nvalidation = 0.25\nlayers = [{type = "logistic"}]')
    command = [str(data), "--recipe=tiny.toml", "--labels=labels.csv"]
    assert main([*command, "--out=two", "--seeds=2"]) == main([*command, "--out=run", "--set", "teachers=two"]) == 0
    assert main(["--resume", "--out=run"]) == 0 and "macro F1" in capsys.readouterr().out
    for folder in ("two", "run"):
        with Path(folder, "validation.csv").open() as file:
            scored = {row["image"]: row["label"] for row in csv.DictReader(file)}
        assert scored.items() <= labels.items() and "other" in scored.values()
        assert json.loads(Path(folder, "metrics.json").read_text())["n_validation"] == len(scored)
    assert "labels" not in load_model("run").training
    Path("labels.csv").write_text(Path("labels.csv").read_text().replace("other", "another"))
    assert main(["--resume", "--out=run"]) == 2 and "other images" in capsys.readouterr().err

"""The manual's examples run, and its tables name what the code has."""

import importlib
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from ndsb import layers, predict, train
from ndsb.__main__ import main
from ndsb.datasets import generate
from ndsb.networks.catalogue import CATALOGUE
from ndsb.recipes import RECIPES, make_recipe, read_settings

DOCS = Path(__file__).parents[1] / "docs" / "reference"


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


def commands(page):
    """Each one's words, from `train` or the like on. A line with a stand-in for options is no command."""
    lines = re.findall(r"(?m)^    (?:python -m ndsb\.|ndsb )(.*)", (DOCS / page).read_text().replace("\\\n", ""))
    return [shlex.split(line, comments=True) for line in lines if "OPTIONS" not in line]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return str(generate(tmp_path_factory.mktemp("images"), n_classes=3))


def test_the_layers_example_starts_at_the_loss_of_guessing():
    exec(example("layers.md", "python"), names := {})
    assert names["loss"] == pytest.approx(np.log(10))


def test_the_examples_of_reading_and_training_from_python(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.make_archive("train", "zip", shutil.copytree(data, "my_images"))
    exec(example("data.md", "python"), names := {})
    assert names["pixels"].shape == (32, 1, 120, 120)
    exec(example("training.md", "python"))
    assert float(capsys.readouterr().out) == json.loads(Path("runs/mine/metrics.json").read_text())["log_loss"]


def test_a_labs_three_commands_give_counts(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(data, "labelled")
    generate(Path("cruise"), n_classes=2, per_class=5, seed=1)
    for command in commands("../lab.md")[:3]:
        assert main(command[:1] + ["0.05" if word == "5" else word for word in command[1:]]) == 0
    assert Path("scores/report.html").exists() and len(Path("counts.csv").read_text().splitlines()) == 1 + 2 * 4


@pytest.mark.parametrize("page", sorted(page.name for page in DOCS.glob("*.md") if commands(page.name)))
def test_every_command_in_the_manual_is_understood(page):
    for name, *arguments in commands(page):
        assert importlib.import_module(f"ndsb.{name}").make_parser().parse_args(arguments)


def test_the_toml_recipe_learns(data, tmp_path):
    (tmp_path / "mine.toml").write_text(example("recipes.md", "toml"))
    assert train.main([data, "--recipe", str(tmp_path / "mine.toml"), "--out", str(tmp_path / "run")]) == 0
    assert json.loads((tmp_path / "run" / "metrics.json").read_text())["log_loss"] < np.log(3)


def test_the_python_recipe_learns_and_runs_only_when_it_is_named(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(example("recipes.md", "python"))
    assert train.main([data, "--recipe", "mine.py", "--out", "run", "--epochs", "6"]) == 0
    assert json.loads(Path("run/metrics.json").read_text())["log_loss"] < np.log(3)
    assert train.main(["--resume", "--out", "run"]) == 2
    assert "--recipe FILE.py" in capsys.readouterr().err
    assert train.main(["--resume", "--out", "run", "--recipe", "mine.py"]) == 0
    assert train.main(["--recipe", "mine.py", "--recipe", "run/recipe.toml", "--out", "again"]) == 0
    assert Path("again/validation.csv").read_bytes() == Path("run/validation.csv").read_bytes()
    assert predict.main([data, "--model", "run", "--recipe", "mine.py", "--out", "labels.csv"]) == 0


def test_the_recipes_of_the_ensemble_are_valid():
    files = sorted((DOCS.parents[1] / "benchmarks/ensemble").glob("*.toml"))
    assert len({make_recipe(**read_settings(str(file))).seed for file in files}) == len(files) > 1


def test_every_setting_and_layer_is_in_the_manual():
    settings = {name for recipe in RECIPES.values() for name in recipe.model_fields}
    for page, names in [("recipes.md", settings | set(CATALOGUE)), ("layers.md", layers.__all__)]:
        text = (DOCS / page).read_text()
        assert [name for name in names if f"`{name}" not in text] == []

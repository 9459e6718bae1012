"""The manual's examples run, and its tables name what the code has."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from ndsb import layers, predict, train
from ndsb.datasets import generate
from ndsb.recipes import RECIPES
from ndsb.recipes.catalogue import CATALOGUE

DOCS = Path(__file__).parents[1] / "docs"


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return str(generate(tmp_path_factory.mktemp("images"), n_classes=3))


def test_the_layers_example_starts_at_the_loss_of_guessing():
    exec(example("layers.md", "python"), names := {})
    assert names["loss"] == pytest.approx(np.log(10))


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


def test_every_setting_and_layer_is_in_the_manual():
    settings = {name for recipe in RECIPES.values() for name in recipe.model_fields}
    for page, names in [("recipes.md", settings | set(CATALOGUE)), ("layers.md", layers.__all__)]:
        text = (DOCS / page).read_text()
        assert [name for name in names if f"`{name}" not in text] == []

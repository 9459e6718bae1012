"""The one small trained model that the tests of `predict` and `evaluate` share."""

import csv
import dataclasses
from functools import cache
from types import SimpleNamespace

import numpy as np

from ndsb.datasets import generate
from ndsb.model import load_model
from ndsb.recipes import make_recipe
from ndsb.training import train

CLASSES = ["=1+1", "Cératium", "a,b"]
COLUMNS = ["'=1+1", "Cératium", "a,b"]
LAYERS = [
    {"name": "conv", "type": "conv_pool", "maps": 4, "size": 3},
    {"name": "joined", "type": "global_pool"},
    {"name": "sized", "type": "join", "inputs": ["joined", "sizes"]},
    {"name": "out", "type": "logistic"},
]


@cache
def tiny_run(temporary_root):
    data, run = generate(temporary_root / "tiny_data", 3, 12), temporary_root / "tiny_run"
    for folder, name in zip(sorted(data.iterdir()), CLASSES, strict=True):
        folder.rename(data / name)
    settings = {"side": 16, "epochs": 3, "batch_size": 8, "validation": 0.25, "learning_rate": 0.05}
    result = train(make_recipe("layers", layers=LAYERS, data=[str(data)], **settings), run, quiet=True)
    return SimpleNamespace(data=data, run=run, metrics=result.metrics, model=load_model(run))


def variant(tiny, path, **changes):
    dataclasses.replace(tiny.model, **changes).save(path)
    return path


def read_table(path):
    with path.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    return header, rows


def probabilities(path, count=3):
    """Each image's last `count` columns."""
    return {row[0]: np.array(row[-count:], float) for row in read_table(path)[1]}


def assert_same(found, expected):
    assert expected
    np.testing.assert_allclose([found[image] for image in expected], list(expected.values()), atol=1e-5)

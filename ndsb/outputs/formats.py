"""The columns of each `--format`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ndsb.datasets import Record
from ndsb.outputs.kaggle_classes import KAGGLE_CLASSES


class Format(NamedTuple):
    header: list[str]
    # From an image and the probability of each class to its row's text and numbers.
    row: Callable[[Record, np.ndarray], tuple[list[str | None], list[float]]]


def labels(classes: list[str]) -> Format:
    return Format(
        ["image", "sample", "label", "probability"],
        lambda record, p: ([record.id, record.sample, classes[p.argmax()]], [p.max()]),
    )


def kaggle(classes: list[str]) -> Format:
    names = KAGGLE_CLASSES if set(classes) == set(KAGGLE_CLASSES) else classes
    columns = np.array([classes.index(name) for name in names])
    return Format(["image", *names], lambda record, p: ([record.id], p[columns].tolist()))


FORMATS = {"labels": labels, "kaggle": kaggle}

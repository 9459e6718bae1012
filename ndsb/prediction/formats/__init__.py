"""Each `--format`, and the two that are tables of numbers."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ndsb.datasets import Listing
from ndsb.prediction.formats import ecotaxa, ifcb
from ndsb.prediction.formats.kaggle_classes import KAGGLE_CLASSES
from ndsb.prediction.formats.labels import write_labels
from ndsb.prediction.results import Results, Writer
from ndsb.support.tables import writing_table


class Format(NamedTuple):
    # From --out, the images and the classes. It refuses, before any work, what the format cannot hold or replace.
    prepare: Callable[[Path, Listing, list[str]], Writer]
    is_folder: bool = False


def kaggle_columns(classes: list[str]) -> list[str]:
    return list(KAGGLE_CLASSES) if set(classes) == set(KAGGLE_CLASSES) else classes


def write_kaggle(path: Path, results: Results) -> None:
    names = kaggle_columns(results.classes)
    columns = [results.classes.index(name) for name in names]
    with writing_table(path, ["image", *names]) as write_row:
        for records, rows in results.pages():
            for record, scores in zip(records, results.scores(rows)[:, columns].tolist(), strict=True):
                write_row([record.id], scores)


def write_features(path: Path, results: Results) -> None:
    first = results.saved.features(np.flatnonzero(results.is_readable)[:1])
    with writing_table(path, ["image", *(f"feature_{n}" for row in first for n in range(len(row)))]) as write_row:
        for records, rows in results.pages():
            for record, features in zip(records, results.saved.features(rows), strict=True):
                write_row([record.id], features.tolist())


FORMATS = {
    "labels": Format(lambda *_: write_labels),
    "kaggle": Format(lambda *_: write_kaggle),
    "features": Format(lambda *_: write_features),
    "ifcb": Format(ifcb.prepare, is_folder=True),
    "ecotaxa": Format(ecotaxa.prepare),
}

"""Each `--format`, and the two that are plain tables."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ndsb.datasets import Listing
from ndsb.prediction.formats import ecotaxa, ifcb
from ndsb.prediction.formats.kaggle_classes import KAGGLE_CLASSES
from ndsb.prediction.results import Results, Writer
from ndsb.support.tables import writing_table

LABELS_HEADER = ["image", "sample", "label", "probability", "model_label", "best_guess", "reason", "source"]


class Format(NamedTuple):
    # From --out, the images and the classes. It refuses, before any work, what the format cannot hold or replace.
    prepare: Callable[[Path, Listing, list[str]], Writer]
    is_folder: bool = False


def write_labels(path: Path, results: Results) -> None:
    with writing_table(path, LABELS_HEADER) as write_row:
        for record, label, source, model_label, best_guess, probability, reason in results:
            write_row([record.id, record.sample, label, f"{probability:.9g}", model_label, best_guess, reason, source])


def kaggle_columns(classes: list[str]) -> list[str]:
    return list(KAGGLE_CLASSES) if set(classes) == set(KAGGLE_CLASSES) else classes


def write_kaggle(path: Path, results: Results) -> None:
    names = kaggle_columns(results.classes)
    columns = [results.classes.index(name) for name in names]
    with writing_table(path, ["image", *names]) as write_row:
        for records, rows in results.pages():
            for record, scores in zip(records, results.scores(rows)[:, columns].tolist(), strict=True):
                write_row([record.id], scores)


FORMATS = {
    "labels": Format(lambda *_: write_labels),
    "kaggle": Format(lambda *_: write_kaggle),
    "ifcb": Format(ifcb.prepare, is_folder=True),
    "ecotaxa": Format(ecotaxa.prepare),
}

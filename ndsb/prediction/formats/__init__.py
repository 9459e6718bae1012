"""A file for each `--format`, but for the two that are tables of numbers."""

from pathlib import Path

import numpy as np

from ndsb.datasets.competition import KAGGLE_CLASSES
from ndsb.prediction.formats.labels import write_labels
from ndsb.prediction.results import Results
from ndsb.support.tables import writing_table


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


PLAIN_WRITERS = {"labels": write_labels, "kaggle": write_kaggle, "features": write_features}

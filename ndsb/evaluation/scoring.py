"""Scoring labelled images, a batch at a time, so that memory does not grow with their number."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ndsb.datasets import Dataset
from ndsb.inference.predictor import Batches
from ndsb.metrics import accuracy, log_loss
from ndsb.support.files import write_bytes
from ndsb.support.tables import RowWriter, writing_table


def score(dataset: Dataset, batches: Batches) -> dict[str, float]:
    """`log_loss` and `accuracy` of the views' mean probability, and the mean of the views' own losses."""
    sums, count = np.zeros(3), 0
    for batch, views in batches:
        labels, mean = dataset.labels[batch], views.mean(axis=0)
        view_loss = np.mean([log_loss(view, labels) for view in views])
        sums += len(batch) * np.array([log_loss(mean, labels), accuracy(mean, labels), view_loss])
        count += len(batch)
    return dict(zip(("log_loss", "accuracy", "mean_view_loss"), (sums / count).tolist(), strict=True))


def write_validation(path: Path, dataset: Dataset, batches: Batches) -> dict[str, float]:
    """Write each image's label and probabilities, and return their `score`."""
    with writing_table(path, ["image", "label", *dataset.classes]) as write_row:
        return score(dataset, _recorded(dataset, batches, write_row))


def write_metrics(path: Path, metrics: dict[str, Any]) -> None:
    write_bytes(path, (json.dumps(metrics, indent=2) + "\n").encode())


def _recorded(dataset: Dataset, batches: Batches, write_row: RowWriter) -> Batches:
    for batch, views in batches:
        for index, probabilities in zip(batch, views.mean(axis=0).tolist(), strict=True):
            write_row([dataset.ids[index], dataset.classes[dataset.labels[index]]], probabilities)
        yield batch, views

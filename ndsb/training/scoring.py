"""Scoring a network on labelled images, a batch at a time, so that memory does not grow with their number."""

from collections.abc import Callable

import numpy as np

from ndsb.datasets import Dataset
from ndsb.inference import Predictor
from ndsb.metrics import accuracy, log_loss


def score(
    predictor: Predictor,
    dataset: Dataset,
    indices: np.ndarray,
    record: Callable[[np.ndarray, np.ndarray], None] = lambda batch, probabilities: None,
) -> dict[str, float]:
    """`log_loss` and `accuracy` of the views' mean probability, and the mean of the views' own losses."""
    sums = np.zeros(3)
    for batch, views in predictor.batches(dataset, indices):
        labels, mean = dataset.labels[batch], views.mean(axis=0)
        view_loss = np.mean([log_loss(view, labels) for view in views])
        sums += len(batch) * np.array([log_loss(mean, labels), accuracy(mean, labels), view_loss])
        record(batch, mean)
    return dict(zip(("log_loss", "accuracy", "mean_view_loss"), (sums / len(indices)).tolist(), strict=True))

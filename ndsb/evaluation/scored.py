"""An ensemble's answers for labelled images, from which every score, table and picture is made."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np

from ndsb.datasets import Dataset, Preprocessing
from ndsb.inference.ensemble import Ensemble
from ndsb.metrics import log_loss
from ndsb.model.calibration import UNCLASSIFIED


class ClassScores(NamedTuple):
    """Numbers of images, for each class."""

    labelled: np.ndarray
    answered: np.ndarray
    right: np.ndarray
    unclassified: np.ndarray


class Scored:
    """A row for each of `images`, which are positions in the dataset. Its classes are the ensemble's."""

    def __init__(
        self, dataset: Dataset, images: np.ndarray, probabilities: np.ndarray, decided: np.ndarray, novelty: np.ndarray
    ) -> None:
        self.dataset, self.images, self.labels = dataset, images, dataset.labels[images]
        self.probabilities, self.novelty = probabilities, novelty
        self.likeliest = np.asarray(probabilities.argmax(axis=1))
        self.decided = decided  # after the thresholds: a class, or UNCLASSIFIED
        rows = np.arange(len(images))
        self.of_label, self.of_likeliest = probabilities[rows, self.labels], probabilities[rows, self.likeliest]

    @cached_property
    def confusion(self) -> Counter[tuple[int, int]]:
        """The number of images for each (label, likeliest class)."""
        return Counter(sorted(zip(self.labels.tolist(), self.likeliest.tolist(), strict=True)))

    def by_class(self, answers: np.ndarray) -> ClassScores:
        """For `likeliest` or `decided`."""
        labels, declined = self.labels, answers == UNCLASSIFIED
        counted = labels, answers[~declined], labels[labels == answers], labels[declined]
        return ClassScores(*(np.bincount(part, minlength=len(self.dataset.classes)) for part in counted))


def answer_all(
    ensemble: Ensemble, datasets: Mapping[Preprocessing, Dataset], images: np.ndarray, show_bar: bool
) -> tuple[Scored, dict[str, float]]:
    """Also the mean of the views' own log losses, and of the members'."""
    dataset, start, losses = datasets[ensemble.preprocessings[0]], 0, np.zeros(2)
    # On disk, since images times classes can outgrow the memory.
    with TemporaryFile() as file:
        probabilities = np.memmap(file, np.float32, "w+", shape=(len(images), len(ensemble.classes)))
    decided, novelty = np.empty(len(images), int), np.empty(len(images))
    for batch, answers in ensemble.batches(datasets, images, show_bar):
        rows = slice(start, start := start + len(batch))
        probabilities[rows], novelty[rows] = answers.probabilities, answers.novelty
        decided[rows] = ensemble.labels(answers)
        own = [
            np.mean([log_loss(p, dataset.labels[batch]) for p in part])
            for part in (getattr(answers, "views", answers.each), answers.each)
        ]
        losses += np.multiply(own, len(batch) / len(images))
    means = dict(zip(("mean_view_loss", "mean_model_loss"), losses.tolist(), strict=True))
    return Scored(dataset, images, probabilities, decided, novelty), means

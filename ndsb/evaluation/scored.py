"""An ensemble's answers for labelled images, from which every score, table and picture is made."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from tempfile import TemporaryFile

import numpy as np

from ndsb.datasets import Dataset, Preprocessing
from ndsb.inference.ensemble import Ensemble
from ndsb.metrics import ClassScores, class_scores, image_losses


@dataclass(frozen=True, eq=False)
class Scored:
    """The dataset's classes are the ensemble's. Each array has a row for each image."""

    dataset: Dataset
    images: np.ndarray  # positions in the dataset
    probabilities: np.ndarray
    decided: np.ndarray  # after the thresholds: a class, or UNCLASSIFIED
    novelty: np.ndarray
    own_losses: np.ndarray  # the mean of the views' own log losses, and of the members'

    def first(self, count: int) -> "Scored":
        columns = self.images, self.probabilities, self.decided, self.novelty, self.own_losses
        return Scored(self.dataset, *(column[:count] for column in columns))

    @cached_property
    def labels(self) -> np.ndarray:
        return self.dataset.labels[self.images]

    @cached_property
    def likeliest(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1)

    @cached_property
    def of_likeliest(self) -> np.ndarray:
        return self.probabilities.max(axis=1)

    @cached_property
    def of_label(self) -> np.ndarray:
        return self.probabilities[np.arange(len(self.images)), self.labels]

    @cached_property
    def by_likeliest(self) -> ClassScores:
        return class_scores(self.labels, self.likeliest, len(self.dataset.classes))

    @cached_property
    def by_decided(self) -> ClassScores:
        return class_scores(self.labels, self.decided, len(self.dataset.classes))

    @cached_property
    def confusion(self) -> Counter[tuple[int, int]]:
        """The number of images for each (label, likeliest class)."""
        return Counter(sorted(zip(self.labels.tolist(), self.likeliest.tolist(), strict=True)))


def on_disk(shape: tuple[int, ...]) -> np.ndarray:
    """For probabilities, since images times classes can outgrow the memory."""
    with TemporaryFile() as file:
        return np.asarray(np.memmap(file, np.float32, "w+", shape=shape))


def answer_all(
    ensemble: Ensemble, datasets: Mapping[Preprocessing, Dataset], images: np.ndarray, show_bar: bool
) -> Scored:
    dataset, count, start = datasets[ensemble.preprocessings[0]], len(images), 0
    probabilities = on_disk((count, len(ensemble.classes)))
    decided, novelty, own_losses = np.empty(count, int), np.empty(count), np.empty((count, 2))
    for batch, answers in ensemble.batches(datasets, images, show_bar):
        rows, labels = slice(start, start := start + len(batch)), dataset.labels[batch]
        probabilities[rows], novelty[rows] = answers.probabilities, answers.novelty
        decided[rows] = ensemble.labels(answers)
        for column, parts in enumerate((answers.views, answers.each)):
            own_losses[rows, column] = np.mean([image_losses(part, labels) for part in parts], axis=0)
    return Scored(dataset, images, probabilities, decided, novelty, own_losses)

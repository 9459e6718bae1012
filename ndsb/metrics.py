"""Scores of probabilities, of shape (images, classes), against the labels' positions."""

from typing import NamedTuple

import numpy as np

CLIP = 1e-15


def image_losses(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Kaggle's log loss for each image: rows rescaled to sum to 1, then clipped, with natural logarithms."""
    chosen = probabilities[np.arange(len(labels)), labels] / probabilities.sum(axis=1, dtype=np.float64)
    return -np.log(chosen.clip(CLIP, 1 - CLIP))


def log_loss(probabilities: np.ndarray, labels: np.ndarray) -> float:
    return float(image_losses(probabilities, labels).mean())


def accuracy(probabilities: np.ndarray, labels: np.ndarray) -> float:
    return float((probabilities.argmax(axis=1) == labels).mean())


class ClassScores(NamedTuple):
    """For each class: numbers of images, and then shares, which are NaN where they are of none."""

    labelled: np.ndarray
    answered: np.ndarray
    right: np.ndarray
    unclassified: np.ndarray
    precision: np.ndarray
    recall: np.ndarray
    f1: np.ndarray

    @property
    def macro_f1(self) -> float:
        """Over the classes that some image is labelled as. A stray answer of another already lowers a recall."""
        return float(self.f1[self.labelled > 0].mean())


def class_scores(labels: np.ndarray, answers: np.ndarray, n_classes: int) -> ClassScores:
    """A negative answer leaves its image unclassified."""
    counted = labels, answers[answers >= 0], labels[labels == answers], labels[answers < 0]
    labelled, answered, right, unclassified = (np.bincount(part, minlength=n_classes) for part in counted)
    with np.errstate(invalid="ignore"):
        f1 = np.where(labelled > 0, 2 * right / (labelled + answered), np.nan)
        return ClassScores(labelled, answered, right, unclassified, right / answered, right / labelled, f1)

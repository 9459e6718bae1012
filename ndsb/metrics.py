"""Scores of probabilities, of shape (images, classes), against the labels' positions."""

import numpy as np

CLIP = 1e-15


def log_loss(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Kaggle's: rows rescaled to sum to 1, then clipped, with natural logarithms."""
    chosen = probabilities[np.arange(len(labels)), labels] / probabilities.sum(axis=1, dtype=np.float64)
    return float(-np.log(chosen.clip(CLIP, 1 - CLIP)).mean())


def accuracy(probabilities: np.ndarray, labels: np.ndarray) -> float:
    return float((probabilities.argmax(axis=1) == labels).mean())

"""What held-out images say about a model's answers: how sure to be, when to abstain, and what is unlike them all."""

from dataclasses import dataclass, field

import numpy as np

from ndsb.kernels.matmul import matmul

UNCLASSIFIED = -1

# A class's F1 is drawn towards the overall one, as if it had this many more images.
BORROWED_IMAGES = 5
# For a model that does not store its own. Models that do have much the same.
USUAL_NOVELTY = 0.7


def softmax(logits: np.ndarray, temperature: float = 1.0) -> np.ndarray:
    exponentials = np.exp((logits - logits.max(axis=-1, keepdims=True)) / np.float64(temperature))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Calibration:
    """The held-out images, and the model's probabilities for them: (images, classes)."""

    labels: np.ndarray
    probabilities: np.ndarray
    fingerprints: np.ndarray
    thresholds: np.ndarray  # for each class
    priors: np.ndarray  # each class's share of the training images


@dataclass(frozen=True, eq=False)
class FeatureStatistics:
    """Where each class lies among the inputs of the last layer."""

    whitening: np.ndarray  # (features, features), scaled so that an image as far off as 1 is unlike all classes
    centres: np.ndarray  # (classes with training images, features), whitened
    # What three quarters of held-out images' novelty stayed under: for each likeliest class, or one for them all.
    usual: np.ndarray = field(default_factory=lambda: np.array([USUAL_NOVELTY], np.float32))

    def novelty(self, features: np.ndarray) -> np.ndarray:
        """Each image's Mahalanobis distance from the nearest class."""
        points = matmul(features, self.whitening)
        squares = np.square(self.centres).sum(axis=1) - 2 * matmul(points, self.centres.T)
        return np.sqrt(np.maximum(squares.min(axis=1) + np.square(points).sum(axis=1), 0))


def is_novel(novelty: np.ndarray | float) -> np.ndarray:
    """Whether each image is unlike anything learnt."""
    return ~np.less_equal(novelty, 1)


def is_blank(novelty: np.ndarray) -> np.ndarray:
    """An image that shows nothing is infinitely far from every class, and so is novel too."""
    return np.isposinf(novelty)


def decide(probabilities: np.ndarray, thresholds: np.ndarray, novelty: np.ndarray | float = 0.0) -> np.ndarray:
    """Each image's likeliest class, or UNCLASSIFIED if that is below its threshold or the image is novel."""
    likeliest = probabilities.argmax(axis=1)
    trusted = (probabilities.max(axis=1) >= thresholds[likeliest]) & ~is_novel(novelty)
    return np.where(trusted, likeliest, UNCLASSIFIED)


def fit_thresholds(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Half of each class's F1: with calibrated probabilities, a label below that lowers it (Lipton et al., 2014)."""
    count, predicted = probabilities.shape[1], probabilities.argmax(axis=1)
    right = np.bincount(labels[predicted == labels], minlength=count)
    met = (np.bincount(labels, minlength=count) + np.bincount(predicted, minlength=count)) / 2
    return (right + BORROWED_IMAGES * right.sum() / len(labels)) / (met + BORROWED_IMAGES) / 2

"""What held-out images say about a model's answers: how sure to be, when to abstain, and what is unlike them all."""

from dataclasses import dataclass

import numpy as np

from ndsb.kernels.matmul import matmul
from ndsb.metrics import log_loss

UNCLASSIFIED = -1

# A few images, all right, would send the temperature to zero. This is the spread of its logarithm beforehand.
TEMPERATURE_SPREAD = 0.2
# A class's F1 is drawn towards the overall one, as if it had this many more images.
BORROWED_IMAGES = 5
FALSE_ALARMS = 0.005
LEAST_SHRINKAGE = 0.05
FEWEST_FOR_A_QUARTILE = 7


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


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """For (views, images, classes): the divisor of the logits that suits the views' mean probability best."""
    from scipy.optimize import minimize_scalar

    def cost(logarithm: float) -> float:
        loss = log_loss(softmax(logits, np.exp(logarithm)).mean(axis=0), labels)
        return len(labels) * loss + (logarithm / TEMPERATURE_SPREAD) ** 2 / 2

    return float(np.exp(minimize_scalar(cost, bounds=(-2, 2), options={"xatol": 1e-3}).x))


def fit_thresholds(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Half of each class's F1: with calibrated probabilities, a label below that lowers it (Lipton et al., 2014)."""
    count, predicted = probabilities.shape[1], probabilities.argmax(axis=1)
    right = np.bincount(labels[predicted == labels], minlength=count)
    met = (np.bincount(labels, minlength=count) + np.bincount(predicted, minlength=count)) / 2
    return (right + BORROWED_IMAGES * right.sum() / len(labels)) / (met + BORROWED_IMAGES) / 2


def fit_statistics(features: np.ndarray, labels: np.ndarray, held_out: np.ndarray) -> FeatureStatistics | None:
    """From training images' features and labels. The features of `held_out` images say how far off is usual."""
    from scipy.stats import t as student

    classes, positions = np.unique(labels, return_inverse=True)
    centres = np.array([features[positions == index].mean(axis=0, dtype=np.float64) for index in range(len(classes))])
    offsets = features - centres[positions]
    variances, axes = np.linalg.eigh(offsets.T @ offsets / len(offsets))
    count, shrinkage = len(held_out), LEAST_SHRINKAGE + features.shape[1] / len(features)
    if count < 3 or not variances.mean() > 0:
        return None
    whitening = axes / np.sqrt(variances + shrinkage * variances.mean())
    logarithms = np.log(_scaled(whitening, centres, 1).novelty(held_out) + 1e-6)
    reach = student.isf(FALSE_ALARMS, count - 1) * np.sqrt(1 + 1 / count) * logarithms.std(ddof=1)
    return _scaled(whitening, centres, np.exp(logarithms.mean() + reach))


def fit_usual_novelty(novelty: np.ndarray, probabilities: np.ndarray) -> np.ndarray | None:
    """The upper quartile of held-out images' novelty, for each likeliest class, and at least that of them all."""
    if len(novelty) < FEWEST_FOR_A_QUARTILE:
        return None
    likeliest = probabilities.argmax(axis=1)
    by_class = (novelty[likeliest == index] for index in range(probabilities.shape[1]))
    quartiles = [np.quantile(part, 0.75) if len(part) >= FEWEST_FOR_A_QUARTILE else 0 for part in by_class]
    return np.maximum(quartiles, np.quantile(novelty, 0.75), dtype=np.float32)


def _scaled(whitening: np.ndarray, centres: np.ndarray, limit: float) -> FeatureStatistics:
    return FeatureStatistics(*(np.asarray(x / limit, np.float32) for x in (whitening, centres @ whitening)))

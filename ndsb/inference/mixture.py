"""Fitting a model's probabilities to a sample's mix of classes, as far as the sample is such a mixture."""

from typing import NamedTuple

import numpy as np

from ndsb.model.calibration import Calibration

# What the model expects of itself counts as this many labelled images of each class.
TRUSTED_IMAGES = 5
STEPS, CALIBRATING_STEPS = 12, 60
# Trust falls to 1/e where the misfit, in units of chance, is this many times the departure from the training mix.
TOLERATED_MISFIT = 3.4
# However many the images, so much misfit is always suspected, and twice as much is put down to chance.
LEAST_MISFIT = 0.006
# The counts move towards those of the likeliest labels, by this share of the departure and the misfit.
SHARPENING = 0.12
# The misfit is measured on the commonest classes, which keeps its cost linear.
MOST_COMPARED, RIDGE = 128, 0.1
# No class is ever ruled out, and products stay clear of float32's slow subnormal numbers.
LEAST_PROBABILITY = 1e-8


class Mixture(NamedTuple):
    """How to read the probabilities of one sample."""

    weights: np.ndarray  # how much likelier each class is in this sample than the model takes it to be
    sharpening: float  # how far the weighed probabilities move towards the likeliest labels, from 0 to 1
    departure: float  # of the summed probabilities from the training mix, from 0 to 2
    trusted_shares: np.ndarray  # the mix, if nothing else had changed

    def adjusted(self, probabilities: np.ndarray) -> np.ndarray:
        """Our best reading of `floored` probabilities. Its column sums are the estimated counts."""
        adjusted = probabilities * self.weights
        likeliest = adjusted.argmax(axis=1)
        adjusted *= (1 - self.sharpening) / adjusted.sum(axis=1, keepdims=True)
        adjusted[np.arange(len(adjusted)), likeliest] += self.sharpening
        return adjusted


class MixtureFitter:
    """For sample after sample, and one model."""

    def __init__(self, calibration: Calibration) -> None:
        held_out, n_classes = floored(calibration.probabilities), len(calibration.priors)
        # A class that training never saw still needs a share to divide by.
        priors = np.maximum(calibration.priors, calibration.priors[calibration.priors > 0].min())
        self._priors = priors / priors.sum()
        self._pseudocounts = n_classes * self._priors

        # A barely trained model has not learnt the priors: it gives even a rare class some of every image.
        everywhere = np.median(np.where(calibration.labels[:, None] == np.arange(n_classes), 0, held_out), axis=0)
        expected = everywhere + max(0, 1 - everywhere.sum()) * self._priors
        # The mix that the model assumes: the one under which the calibration images are counted right.
        labelled, assumed = np.bincount(calibration.labels, minlength=n_classes), expected
        for _ in range(CALIBRATING_STEPS):
            counted = _sums(held_out, (labelled + self._pseudocounts) / assumed)
            assumed = (assumed * counted + TRUSTED_IMAGES * expected) / (labelled + TRUSTED_IMAGES)
            assumed /= assumed.sum()
        self._unbiasing = self._priors / assumed

        # An image's large probabilities say what it shows. Its small ones follow from them in a way that no change
        # of the mix disturbs, but a change of the pictures does. A ridge regression learns that way.
        self._compared = np.argsort(-self._priors, kind="stable")[:MOST_COMPARED]
        roots, logarithms = (part.astype(np.float64) for part in self._roots_and_logarithms(held_out))
        self._inverse = np.linalg.inv(roots.T @ roots + RIDGE * np.eye(len(self._compared)))
        self._slopes = self._inverse @ (roots.T @ logarithms)
        leverage = np.sum(roots @ self._inverse * roots, axis=1, keepdims=True)
        left_out = (logarithms - roots @ self._slopes) / (1 - leverage)
        self._scatter = np.square(left_out).sum(axis=1).mean() + LEAST_PROBABILITY

    def fit(self, probabilities: np.ndarray) -> Mixture:
        """For the `floored` probabilities of one image or more."""
        total, summed = len(probabilities), probabilities.sum(axis=0, dtype=np.float64)
        roots, logarithms = (part.mean(axis=0, dtype=np.float64) for part in self._roots_and_logarithms(probabilities))
        misfit = np.square(logarithms - roots @ self._slopes).sum() / self._scatter
        chance = 2 * LEAST_MISFIT + 1 / total + roots @ self._inverse @ roots
        departure = np.abs(summed / total - self._priors).sum() + LEAST_PROBABILITY
        # Few calibration images leave much to chance, but never a misfit as large as a single image's, which is 1.
        trust = np.exp(-(((misfit + LEAST_MISFIT) / chance / (TOLERATED_MISFIT * departure)) ** 4) - misfit)

        # EM (Saerens et al., 2002): weigh the probabilities by the mix, sum them to a new mix, and repeat.
        # Under a power below 1, a class that is favoured only slightly, but in every image, cannot take over.
        counts, powers = summed, np.array([[trust], [1]])
        for _ in range(STEPS):
            weights = (self._unbiasing * (counts + self._pseudocounts) / (total * self._priors)) ** powers
            counts = _sums(probabilities, weights)

        likeliest = np.bincount(probabilities.argmax(axis=1), minlength=len(summed))
        gap = np.abs(likeliest - summed).sum() / total + LEAST_PROBABILITY
        sharpening = min(1, SHARPENING * (departure + misfit) / gap)
        return Mixture(weights[0].astype(np.float32), float(sharpening), float(departure), counts[1] / total)

    def _roots_and_logarithms(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        compared = probabilities.take(self._compared, axis=1)
        logarithms = np.log(compared)
        return np.sqrt(compared), logarithms - logarithms.mean(axis=1, keepdims=True)


def floored(probabilities: np.ndarray) -> np.ndarray:
    return np.maximum(probabilities, LEAST_PROBABILITY, dtype=np.float32)


def _sums(probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The column sums after each row is multiplied by `weights` and scaled to add up to 1, for each row of those."""
    return weights * ((1 / (weights.astype(np.float32) @ probabilities.T)) @ probabilities)

"""How many of a sample's images truly belong to each class, and how sure that is. docs/counts.md gives the method."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv, ndtri

from ndsb.calibration import Calibration

COVERAGE = 0.95
_TAIL = (1 - COVERAGE) / 2
_Z = ndtri(1 - _TAIL)

# Before its images are seen, a sample is taken to be like the training set, as firmly as this many images would say.
PRIOR_IMAGES = 10.0
# The errors that the model expects of itself count as this many calibration images of each class.
TRUSTED_IMAGES = 10.0
# The mix is sought on at most a chunk of images, and then refined on all.
CHUNK, MOST_STEPS, REFINING_STEPS, SETTLED = 16_384, 60, 4, 0.01
# No class is ever ruled out, and products stay clear of float32's slow subnormal numbers.
LEAST_PROBABILITY = 1e-8


class Estimate(NamedTuple):
    """For each class, a number of images and its interval."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Corrector:
    """Corrects the counts of sample after sample, for one model."""

    def __init__(self, calibration: Calibration) -> None:
        n_classes = len(calibration.priors)
        # A class that training never saw still needs a share to divide by.
        self._priors = np.maximum(calibration.priors, calibration.priors[calibration.priors > 0].min())
        self._held_out = _floored(calibration.probabilities)
        self._labels = calibration.labels
        self._members = np.eye(n_classes, dtype=np.float32)[calibration.labels]
        self._sizes = np.bincount(calibration.labels, minlength=n_classes)
        # How far the labels lie from what the model expected, with each class's column summing to zero.
        self._surprise = self._members - self._held_out * (self._sizes / self._held_out.sum(axis=0)).astype(np.float32)

        right = calibration.probabilities.argmax(axis=1) == calibration.labels
        overall = (right.sum() + 1) / (len(right) + 2)
        recall = (np.bincount(calibration.labels[right], minlength=n_classes) + overall) / (self._sizes + 1)
        self._missed_for_each_found = 1 / recall - 1

    def correct(self, probabilities: np.ndarray, rows: np.ndarray) -> Estimate:
        """For the images at `rows`. `probabilities` is read a chunk at a time."""
        if not len(rows):
            return Estimate(*np.zeros((3, len(self._priors))))
        expected = self._expected_counts(probabilities, rows)
        weights = self._weights(expected)
        evidence = self._sizes + TRUSTED_IMAGES
        doubt = expected**2 / (evidence * (evidence + 1))

        # flow[k, j] is how much of the images that are expected to be of class j goes to class k.
        flow, spread = np.zeros((2, len(expected), len(expected)))
        for chunk in _chunks(probabilities, rows):
            shifted = _shifted(chunk, weights)
            flow += shifted.T @ shifted
            spread += _outer_sum(shifted, shifted @ (TRUSTED_IMAGES * doubt / expected).astype(np.float32))
        counts = flow.sum(axis=0)

        held_out = _shifted(self._held_out, weights)
        bias = (self._surprise @ (counts / evidence).astype(np.float32)) @ held_out
        confusion = (self._members.T @ held_out + TRUSTED_IMAGES * (flow / counts).T) / evidence[:, None]
        spread += _outer_sum(held_out, doubt[self._labels]) - _outer_sum(confusion, doubt * evidence)

        # An error in one step of EM changes the mix, and so the next step. This is the sum of all those echoes.
        prior = PRIOR_IMAGES * self._priors
        echo = (counts + prior)[:, None] * np.linalg.inv(flow + np.diag(prior))
        variance = (echo * (np.diag(counts) - flow + echo @ spread)).sum(axis=1).clip(0)
        corrected = (counts - echo @ bias).clip(0)
        return self._interval(corrected * len(rows) / corrected.sum(), variance, len(rows))

    def _expected_counts(self, probabilities: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """By EM (Saerens et al., 2002): weigh the probabilities by the mix, sum them to a new mix, and repeat."""
        [some] = _chunks(probabilities, rows[:: -(-len(rows) // CHUNK)])
        counts = len(rows) * self._priors
        for _ in range(MOST_STEPS):
            before, counts = counts, _shifted_sums(some, self._weights(counts)) * len(rows) / len(some)
            if (np.abs(counts - before) < SETTLED * np.sqrt(counts + 1)).all():
                break
        for _ in range(REFINING_STEPS * (len(some) < len(rows))):
            weights = self._weights(counts)
            counts = np.sum([_shifted_sums(chunk, weights) for chunk in _chunks(probabilities, rows)], axis=0)
        return counts

    def _weights(self, counts: np.ndarray) -> np.ndarray:
        """In proportion to how much commoner each class is in the sample than it was in training."""
        return (counts / self._priors + PRIOR_IMAGES).astype(np.float32)

    def _interval(self, counts: np.ndarray, variance: np.ndarray, total: int) -> Estimate:
        """As in Wilson's interval, the upper end has the variance that it would bring: more images, more misses."""
        slack = _Z**2 * self._missed_for_each_found / 2
        low, high = counts - _Z * np.sqrt(variance), counts + slack + np.sqrt(slack**2 + _Z**2 * variance)
        return Estimate(counts, np.rint(low.clip(0)), np.rint(high.clip(max=total)))


def in_the_water(estimate: Estimate) -> Estimate:
    """Widen the interval by the Poisson chance of how many organisms came before the camera."""
    count, low, high = estimate
    fewest, most = gammaincinv(np.maximum(count, 1e-9), _TAIL), gammaincinv(count + 1, 1 - _TAIL)
    below, above = np.hypot(count - low, count - fewest), np.hypot(high - count, most - count)
    return Estimate(count, (count - below).clip(0), count + above)


def _chunks(probabilities: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    return (_floored(probabilities[rows[start : start + CHUNK]]) for start in range(0, len(rows), CHUNK))


def _floored(probabilities: np.ndarray) -> np.ndarray:
    return np.maximum(probabilities, LEAST_PROBABILITY, dtype=np.float32)


def _shifted(probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return probabilities * weights / (probabilities @ weights)[:, None]


def _shifted_sums(probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The column sums of `_shifted`, without making it."""
    return weights * ((1 / (probabilities @ weights)) @ probabilities).astype(np.float64)


def _outer_sum(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    scaled = rows * np.sqrt(weights + LEAST_PROBABILITY, dtype=rows.dtype)[:, None]
    return scaled.T @ scaled

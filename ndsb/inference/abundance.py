"""How many of a sample's images truly belong to each class, and how sure that is. The manual gives the method."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv, ndtri

from ndsb.model.calibration import FALSE_ALARMS, Calibration, is_novel

COVERAGE = 0.95
_TAIL = (1 - COVERAGE) / 2
_Z = ndtri(1 - _TAIL)

# What the model expects of itself counts as this many calibration images of each class.
TRUSTED_IMAGES = 5.0
# Mistakes blur a sample's departure from the training mix: its summed probabilities show about this much of it.
VISIBLE_SHIFT = 0.4
# The mix is sought on at most a chunk of images, and then refined on all.
CHUNK, MOST_STEPS, REFINING_STEPS, SETTLED = 16_384, 60, 4, 0.01
# No class is ever ruled out, and products stay clear of float32's slow subnormal numbers.
LEAST_PROBABILITY = 1e-8


class Estimate(NamedTuple):
    """For each class, a number of images and its interval."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


NOT_GIVEN = -2  # in place of a person's label, beside UNCLASSIFIED


class SampleImages(NamedTuple):
    """What is known about each image of a sample."""

    probabilities: np.ndarray  # (images, classes); may be a memmap
    novelty: np.ndarray


def estimate_counts(samples: Sequence[SampleImages], calibration: Calibration) -> Iterator[Estimate]:
    """For each sample, the images that truly belong to each class and, last, to none."""
    corrector = Corrector(calibration)
    for sample in samples:
        familiar = np.flatnonzero(~is_novel(sample.novelty))
        novel = len(sample.novelty) - len(familiar)
        count, low, high = corrector.correct(sample.probabilities, familiar)
        strays = np.minimum(novel, np.rint(2 * FALSE_ALARMS * np.append(high, len(familiar))))
        yield Estimate(
            np.append(count, novel), np.append(low, novel - strays[-1]), np.append(high + strays[:-1], novel)
        )


class Corrector:
    """Corrects the counts of sample after sample, for one model."""

    def __init__(self, calibration: Calibration) -> None:
        n_classes, labels = len(calibration.priors), calibration.labels
        # A class that training never saw still needs a share to divide by.
        priors = np.maximum(calibration.priors, calibration.priors[calibration.priors > 0].min())
        self._priors = priors / priors.sum()
        self._held_out, self._labels = _floored(calibration.probabilities), labels
        self._members = np.eye(n_classes, dtype=np.float32)[labels]
        self._evidence = np.bincount(labels, minlength=n_classes) + TRUSTED_IMAGES

        # A factor for each class, under which the calibration images' probabilities come nearer to their labels' sums.
        # A barely trained model has not learnt the priors: it gives even a rare class some of every image.
        everywhere = np.median(self._held_out * (1 - self._members), axis=0)
        expected = self._priors / (everywhere + max(0, 1 - everywhere.sum()) * self._priors)
        self._factors = expected.copy()
        for _ in range(MOST_STEPS):
            trusted = TRUSTED_IMAGES * self._factors / expected
            self._factors *= self._evidence / (_sums(self._held_out, self._factors) + trusted)

        right = calibration.probabilities.argmax(axis=1) == labels
        found = np.bincount(labels[right], minlength=n_classes) + TRUSTED_IMAGES * (right.sum() + 1) / (len(right) + 2)
        self._missed_for_each_found = self._evidence / found - 1

    def correct(self, probabilities: np.ndarray, rows: np.ndarray) -> Estimate:
        """For the images at `rows`. `probabilities` is read a chunk at a time."""
        if not (total := len(rows)):
            return Estimate(*np.zeros((3, len(self._priors))))
        [some] = _chunks(probabilities, rows[:: -(-total // CHUNK)])
        shares = _sums(some, self._factors) / len(some)
        # A Dirichlet prior, in images. The further the sample is from the training mix, the less that mix counts.
        firmness = VISIBLE_SHIFT * len(shares) / (np.sum((shares - self._priors) ** 2 / self._priors) + 1 / total)
        # More images cannot outweigh the doubt about the model's errors, so the prior grows along with them.
        growth = total / self._evidence.sum()
        prior = firmness * (1 + growth) * self._priors

        # EM (Saerens et al., 2002): weigh the probabilities by the mix, sum them to a new mix, and repeat.
        counts = total * shares
        for _ in range(MOST_STEPS):
            before, counts = counts, _sums(some, self._weights(counts + prior)) * total / len(some)
            if (np.abs(counts - before) < SETTLED * np.sqrt(counts + 1)).all():
                break
        for _ in range(REFINING_STEPS * (len(some) < total)):
            weights = self._weights(counts + prior)
            counts = np.sum([_sums(chunk, weights) for chunk in _chunks(probabilities, rows)], axis=0)
        return self._interval(*self._moments(_chunks(probabilities, rows), counts, prior, growth), total)

    def _weights(self, mix: np.ndarray) -> np.ndarray:
        """How much likelier each class is in a sample of this mix than the model takes it to be."""
        return self._factors * mix / mix.sum() / self._priors

    def _moments(
        self, chunks: Iterator[np.ndarray], counts: np.ndarray, prior: np.ndarray, growth: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The counts after a last step of EM, and their variances."""
        weights, evidence = self._weights(counts + prior), self._evidence
        # flow[j, k] is how much of the images that are expected to be of class j goes to class k.
        # Where a class's images go is known only from its `evidence`. `spread` is the covariance that this causes.
        flow, spread = np.zeros((2, len(counts), len(counts)))
        doubt = counts**2 / (evidence * (evidence + 1))
        for chunk in chunks:
            shifted = _shifted(chunk, weights)
            flow += shifted.T @ shifted
            spread += _outer_sum(shifted, shifted @ (TRUSTED_IMAGES * doubt / counts).astype(np.float32))
        counts, held_out = flow.sum(axis=1), _shifted(self._held_out, weights)
        confusion = (self._members.T @ held_out + TRUSTED_IMAGES * flow / counts[:, None]) / evidence[:, None]
        spread += _outer_sum(held_out, doubt[self._labels]) - _outer_sum(confusion, doubt * evidence)

        # An error in one step of EM changes the mix, and so the next step. This is the sum of all those echoes.
        echo = (counts + prior)[:, None] * np.linalg.inv(flow + np.diag(prior))
        of_the_images = (echo * (np.diag(counts) - flow)).sum(axis=1)
        of_the_model = (echo * (echo @ spread)).sum(axis=1)
        of_the_prior = np.square(echo - np.eye(len(counts))) @ (growth * prior)
        return counts, (of_the_images + of_the_model + of_the_prior).clip(0)

    def _interval(self, counts: np.ndarray, variance: np.ndarray, total: int) -> Estimate:
        """As in Wilson's interval, the upper end has the variance that so many images would bring."""
        slack = _Z**2 / 2 * (self._missed_for_each_found + variance / (counts + 1))
        low, high = counts - _Z * np.sqrt(variance), counts + slack + np.sqrt(slack**2 + _Z**2 * variance)
        # True counts are whole numbers, and rounding must not leave the estimate outside its interval.
        shown = counts.round(1)
        return Estimate(counts, np.rint(low.clip(0, np.floor(shown))), np.rint(high.clip(np.ceil(shown), total)))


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
    weighted = probabilities * weights.astype(np.float32)
    return weighted / weighted.sum(axis=1, keepdims=True)


def _sums(probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The column sums of `_shifted`, without making it."""
    return weights * ((1 / (probabilities @ weights.astype(np.float32))) @ probabilities)


def _outer_sum(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    scaled = rows * np.sqrt(weights + LEAST_PROBABILITY, dtype=rows.dtype)[:, None]
    return scaled.T @ scaled

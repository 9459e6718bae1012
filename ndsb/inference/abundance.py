"""How many of a sample's images truly belong to each class, and how sure that is. The manual gives the method."""

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ndsb.inference.mixture import TRUSTED_IMAGES, Mixture, MixtureFitter, floored
from ndsb.inference.spot_checks import Groups, corrected_by_checks
from ndsb.model.calibration import Calibration, is_blank, is_novel

COVERAGE = 0.95
_Z = ndtri((1 + COVERAGE) / 2)

NOT_GIVEN = -2  # in place of a person's label, beside UNCLASSIFIED
# Probabilities are read this many at a time, and a sample's mix is sought on as many.
CHUNK = 16_384
# The risk that counts are far off grows so fast with doubt in a changed mix.
RISK_OF_DOUBT = 1.4
# A class with about this many images is plentiful. The fewer such classes a sample shows, the more one may hide.
PLENTY = 16


class Estimate(NamedTuple):
    """For each class, a number of images and its interval."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


class SampleImages(NamedTuple):
    """What is known about each image of a sample."""

    probabilities: np.ndarray  # (images, classes); only ever indexed by an array of rows, so it may stay on disk
    novelty: np.ndarray
    given: np.ndarray | None = None  # a person's label: a position among the classes, UNCLASSIFIED or NOT_GIVEN
    spot_checked: np.ndarray | None = None  # whether it was drawn at random to be given its label

    @property
    def has_checks(self) -> bool:
        return self.spot_checked is not None and bool(self.spot_checked.any())

    def settled(self, columns: int) -> np.ndarray:
        """Each image's label from a person, else the last column if it is blank, else NOT_GIVEN."""
        given = np.full(len(self.novelty), NOT_GIVEN) if self.given is None else self.given
        return np.where(is_blank(self.novelty) & (given == NOT_GIVEN), columns - 1, given)


def estimate_counts(samples: Iterable[SampleImages], calibration: Calibration) -> Iterator[Estimate]:
    """For each sample, the images that truly belong to each class and, last, to none. `samples` is walked twice."""
    return map(CountEstimator(calibration, len(calibration.priors), samples).count, samples)


def has_few_labels(calibration: Calibration) -> np.ndarray:
    """For each class, whether too few calibration images show how well it is found."""
    return np.bincount(calibration.labels, minlength=len(calibration.priors)) < TRUSTED_IMAGES


class CountEstimator:
    """Counts sample after sample, for one model and with the spot checks of the `whole_input`.

    `n_classes` includes those that only a person named, which come after the model's.
    """

    def __init__(self, calibration: Calibration, n_classes: int, whole_input: Iterable[SampleImages]) -> None:
        labels, known = calibration.labels, len(calibration.priors)
        self._fitter, self._known, self._columns = MixtureFitter(calibration), known, n_classes + 1
        self._evidence = np.bincount(labels, minlength=known) + 1
        # The share of images that would be wrong if each were labelled by a draw from its probabilities.
        self._usual_doubt = 1 - np.square(calibration.probabilities).sum(dtype=np.float64) / len(labels)
        self._no_checks = Groups.of(np.zeros(0, int), np.zeros((0, self._columns)))
        errors = (self._read(sample).errors() for sample in whole_input if sample.has_checks)
        self._checks = reduce(Groups.plus, errors, self._no_checks)

    def count(self, sample: SampleImages) -> Estimate:
        """In tenths of an image. A person's labels and blank images are certain."""
        reading = self._read(sample)
        certain = np.bincount(reading.settled[reading.settled != NOT_GIVEN] % self._columns, minlength=self._columns)
        if not (total := len(rows := np.flatnonzero(reading.settled == NOT_GIVEN))):
            return Estimate(certain, certain, certain)
        value, low, high = self._by_the_model(reading, rows)
        if len(self._checks.names):
            own = reading.errors() if sample.has_checks else self._no_checks
            counts, variance, escaped, borrowed = corrected_by_checks(reading.grouped(rows), own, self._checks)
            # As in Wilson's interval, a class that no check met may still be there, and one that all met may not.
            slack = _Z**2 / 2 * escaped * np.array([counts / total, 1 - counts / total])
            below, above = slack + np.sqrt(slack**2 + _Z**2 * variance)
            # Checks in other samples cannot vouch for this one, so the model's margins shrink only with its own.
            low = counts - np.hypot(below, borrowed * (value - low))
            value, high = counts, counts + np.hypot(above, borrowed * (high - value))
        # With fewer images than classes, most classes are absent, and whole numbers are nearer to the truth.
        # Larger samples keep their fractions, so that a rare class still adds up over many of them.
        value += (_rounded(value, total) - value) / (1 + (total / self._known) ** 2)
        value = _rounded(10 * value, 10 * total) / 10
        low, high = np.floor(low.clip(0, value)), np.ceil(high.clip(value, total))
        return Estimate(certain + value, certain + low, certain + high)

    def _read(self, sample: SampleImages) -> "_Reading":
        return _Reading(sample, self._fitter, self._known, self._columns)

    def _by_the_model(self, reading: "_Reading", rows: np.ndarray) -> Estimate:
        """For the images at `rows`."""
        total, mixture, familiar = len(rows), reading.mixture, rows[~reading.is_stranger[rows]]
        sums = np.zeros((3, self._known))
        for _, plain in reading.chunks(familiar):
            sums[0] += mixture.adjusted(plain).sum(axis=0, dtype=np.float64)
            sums[1:] += plain.sum(axis=0), np.einsum("ij,ij->j", plain, 1 - plain)
        counts, summed, variance = sums.clip(0)
        doubt, if_trusted = variance.sum() / max(1, len(familiar)), len(familiar) * mixture.trusted_shares
        strangers = np.bincount(reading.likeliest[rows[reading.is_stranger[rows]]], minlength=self._known)
        novel = is_novel(reading.sample.novelty[rows]).sum()

        change = max(0, doubt - self._usual_doubt) + novel / total
        risk = np.tanh(change + RISK_OF_DOUBT * np.sqrt(doubt * mixture.departure))
        hidden = risk * total * PLENTY / max(1 / PLENTY, np.minimum(summed / PLENTY, 1).sum()) ** 2
        # However large the sample, the model's errors are known only as well as the calibration images show them.
        unsure, chance = 1 / self._evidence, _Z * np.sqrt(variance * (1 + total / self._evidence.sum()) + 1)
        low = np.minimum(counts, if_trusted) * (1 - risk) * (1 - unsure) - chance
        high = np.maximum(counts * (1 + unsure), if_trusted) + strangers + hidden + chance

        estimate = np.zeros((3, self._columns))
        estimate[:, : self._known] = counts, low, high
        estimate[0, -1], estimate[2, self._known :] = total - len(familiar), novel + risk * total
        return Estimate(*estimate)


class _Reading:
    """A sample's images, sorted into the certain, the strangers and those that the model may share out."""

    def __init__(self, sample: SampleImages, fitter: MixtureFitter, known: int, columns: int) -> None:
        self.sample, self._columns = sample, columns
        blank = is_blank(sample.novelty)
        self.settled = sample.settled(columns)
        everything = np.arange(len(blank))
        self._in_memory = floored(sample.probabilities[everything]) if 0 < len(blank) <= CHUNK else None
        self.likeliest = np.zeros(len(blank), int)
        for rows, probabilities in self.chunks(everything):
            self.likeliest[rows] = probabilities.argmax(axis=1)

        # Every class has a few odd members. But where most of its images are novel, they are something else.
        novel = is_novel(sample.novelty) & ~blank
        n_novel, n_all = (np.bincount(self.likeliest[some], minlength=known) for some in (novel, ~blank))
        self.is_stranger = blank | novel & (2 * n_novel > n_all + TRUSTED_IMAGES)[self.likeliest]
        familiar = np.flatnonzero(~self.is_stranger)
        self.mixture = Mixture(np.ones(known, np.float32), 0, 0, np.zeros(known))
        for _, probabilities in self.chunks(familiar[:: len(familiar) // CHUNK + 1]):
            self.mixture = fitter.fit(probabilities)

    def chunks(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some of the rows at a time, with their floored probabilities."""
        for some in (rows[start : start + CHUNK] for start in range(0, len(rows), CHUNK)):
            yield some, floored(self.sample.probabilities[some]) if self._in_memory is None else self._in_memory[some]

    def grouped(self, rows: np.ndarray) -> Groups:
        """The adjusted probabilities of one image or more."""
        return reduce(Groups.plus, (Groups.of(groups, shares) for _, groups, shares in self._shares(rows)))

    def errors(self) -> Groups:
        """The labels of the spot checks, less their adjusted probabilities."""
        parts = []
        for rows, groups, shares in self._shares(np.flatnonzero(np.asarray(self.sample.spot_checked))):
            shares[np.arange(len(rows)), self.settled[rows]] -= 1
            parts.append(Groups.of(groups, -shares))
        return reduce(Groups.plus, parts)

    def _shares(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Some of the rows at a time, with their groups and their shares of each column."""
        for some, probabilities in self.chunks(rows):
            shares, strange = np.zeros((len(some), self._columns), np.float32), self.is_stranger[some]
            shares[~strange, : probabilities.shape[1]] = self.mixture.adjusted(probabilities[~strange])
            shares[strange, -1] = 1
            # Blank images, strangers and the rest say nothing about each other.
            kind = strange.astype(int) + is_blank(self.sample.novelty[some])
            yield some, kind * self._columns + self.likeliest[some], shares


def _rounded(counts: np.ndarray, total: int) -> np.ndarray:
    """Whole numbers that keep their total: the largest remainders go up."""
    whole = np.floor(counts)
    whole[np.argsort(whole - counts, kind="stable")[: total - int(whole.sum())]] += 1
    return whole

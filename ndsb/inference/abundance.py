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
# The risk that counts are far off grows with signs that the pictures have changed, and with doubt in a changed mix.
RISK_OF_CHANGE, RISK_OF_DOUBT = 3, 1.3
# At full risk, so many times the sample may be hidden among the classes that have about this many images or more.
HIDDEN, PLENTY = 1.6, 15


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


def estimate_counts(
    samples: Iterable[SampleImages], calibration: Calibration, n_classes: int | None = None
) -> Iterator[Estimate]:
    """For each sample, the images that truly belong to each class and, last, to none. `samples` is walked twice.

    `n_classes` includes those that only a person named, which come after the model's.
    """
    counter = Counter(calibration, n_classes, samples)
    return map(counter.count, samples)


def has_few_labels(calibration: Calibration) -> np.ndarray:
    """For each class, whether too few calibration images show how well it is found."""
    return np.bincount(calibration.labels, minlength=len(calibration.priors)) < TRUSTED_IMAGES


class Counter:
    """Counts sample after sample, for one model and with the spot checks of the `whole_input`."""

    def __init__(self, calibration: Calibration, n_classes: int | None, whole_input: Iterable[SampleImages]) -> None:
        labels, known = calibration.labels, len(calibration.priors)
        self._fitter, self._known, self._columns = MixtureFitter(calibration), known, (n_classes or known) + 1
        self._evidence = np.bincount(labels, minlength=known) + 1
        self._usual_doubt = _doubt(calibration.probabilities) / len(labels)
        self._no_checks = Groups.of(np.zeros(0, int), np.zeros((0, self._columns)))
        errors = (self._read(sample).errors() for sample in whole_input if sample.has_checks)
        self._checks = reduce(Groups.plus, errors, self._no_checks)

    def count(self, sample: SampleImages) -> Estimate:
        """In whole numbers. A person's labels and blank images are certain."""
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
        value = _whole_numbers(value, total)
        low, high = np.floor(low).clip(0, value), np.ceil(high).clip(value, total)
        return Estimate(certain + value, certain + low, certain + high)

    def _read(self, sample: SampleImages) -> "_Reading":
        return _Reading(sample, self._fitter, self._known, self._columns)

    def _by_the_model(self, reading: "_Reading", rows: np.ndarray) -> Estimate:
        """For the images at `rows`."""
        total, mixture, familiar = len(rows), reading.mixture, rows[~reading.is_stranger[rows]]
        sums, doubt = np.zeros((4, self._known)), 0.0
        for _, plain in reading.chunks(familiar):
            adjusted = mixture.adjusted(plain)
            parts = adjusted, plain, mixture.weighed(plain), adjusted * (1 - adjusted)
            sums += [part.sum(axis=0, dtype=np.float64) for part in parts]
            doubt += _doubt(plain) / len(familiar)
        counts, variance = sums[0], sums[3].clip(0)
        novel = rows[is_novel(reading.sample.novelty[rows])]
        strangers, shared = (
            np.bincount(reading.likeliest[novel[side]], minlength=self._known)
            for side in (reading.is_stranger[novel], ~reading.is_stranger[novel])
        )

        change = max(0, doubt - self._usual_doubt) + len(novel) / total
        risk = np.tanh(RISK_OF_CHANGE * change + RISK_OF_DOUBT * np.sqrt(doubt) * mixture.departure)
        # A class that the model misses may be as common as those that it sees.
        hidden = risk * HIDDEN * total / max(1 / PLENTY, np.minimum(sums[1] / PLENTY, 1).sum())
        unsure = 1 / self._evidence
        low = (sums[:3].min(axis=0) - shared) * (1 - risk) * (1 - unsure) - _Z * np.sqrt(variance)
        high = np.maximum(sums[:3].max(axis=0), counts * (1 + unsure)) + strangers + hidden + _Z * np.sqrt(variance + 1)

        estimate = np.zeros((3, self._columns))
        estimate[:, : self._known] = counts, low, high
        estimate[0, -1], estimate[2, self._known :] = total - len(familiar), len(novel) + risk * total
        return Estimate(*estimate)


class _Reading:
    """A sample's images, sorted into the certain, the strangers and those that the model may share out."""

    def __init__(self, sample: SampleImages, fitter: MixtureFitter, known: int, columns: int) -> None:
        self.sample, self._columns = sample, columns
        blank = is_blank(sample.novelty)
        given = np.full(len(blank), NOT_GIVEN) if sample.given is None else sample.given
        self.settled = np.where(blank & (given == NOT_GIVEN), columns - 1, given)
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
        self.mixture = Mixture(np.ones(known, np.float32), 0, 0, 0, 0)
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


def _doubt(probabilities: np.ndarray) -> float:
    """How many of these images would be wrong if each were labelled by a draw from its probabilities."""
    return max(0.0, len(probabilities) - float(np.square(probabilities).sum(dtype=np.float64)))


def _whole_numbers(counts: np.ndarray, total: int) -> np.ndarray:
    """Rounded so that they keep their total: the largest remainders go up."""
    whole = np.floor(counts)
    whole[np.argsort(whole - counts, kind="stable")[: total - int(whole.sum())]] += 1
    return whole

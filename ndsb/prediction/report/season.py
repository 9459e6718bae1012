"""A job's samples as tables, with a row for each sample and a column for each class."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from ndsb.datasets.labels import UNCLASSIFIED_NAME
from ndsb.datasets.samples import MILLILITRES_IN
from ndsb.inference.abundance import Estimate
from ndsb.prediction.counts.samples import Counts, SampleCounts
from ndsb.support.wording import natural_order

UNIT_NAMES = {"ml": "mL", "l": "L", "m3": "m³"}
MOST_UNCLASSIFIED_SHARE, MOST_UNREADABLE_SHARE = 0.5, 0.01
# With fewer images, a class that makes up a tenth of the plankton is missed over a tenth of the time.
FEWEST_IMAGES = 20


class Season:
    """Time and concentration are used if half of the samples have them. The others are then left out of the charts."""

    def __init__(self, counts: Counts) -> None:
        self.classes, self.unclassified = counts.classes, counts.classes.index(UNCLASSIFIED_NAME)
        times = [sample.facts.time for sample in counts.samples if sample.facts.time is not None]
        self.has_times = 2 * len(times) >= len(counts.samples) and len(set(times)) > 1
        self.samples = sorted(counts.samples, key=_time if self.has_times else _natural_name)
        self.times = np.array(list(map(_time, self.samples)))
        units = [sample.facts.unit for sample in self.samples if sample.per_ml]
        self.has_volumes = 2 * len(units) >= len(self.samples)
        unit = max(UNIT_NAMES, key=units.count)
        self.unit, self.millilitres_in_unit = UNIT_NAMES[unit], MILLILITRES_IN[unit]
        self.counts = np.array([sample.count for sample in self.samples])

    @cached_property
    def amounts(self) -> Estimate:
        """For each `unit` of water, or else in images. NaN where it is not known."""
        table = np.full((3, *self.counts.shape), np.nan)
        for row, sample in enumerate(self.samples):
            if not self.has_volumes:
                table[:, row] = sample.corrected or sample.count
            elif sample.per_ml:
                table[:, row] = np.multiply(sample.per_ml, self.millilitres_in_unit)
        return Estimate(*table)

    @cached_property
    def shares(self) -> np.ndarray:
        """NaN for a sample without images. Concentrations come first, since they weigh size fractions."""
        estimates = [sample.per_ml or sample.corrected or [sample.count] for sample in self.samples]
        return _as_shares([estimate[0] for estimate in estimates])

    @cached_property
    def biovolume_shares(self) -> np.ndarray:
        volumes = (sample.biovolume_per_ml if sample.per_ml else sample.biovolume for sample in self.samples)
        return _as_shares([np.zeros(len(self.classes)) if own is None else own for own in volumes])

    @cached_property
    def mean_shares(self) -> np.ndarray:
        return self.mean_of(self.shares)

    def mean_of(self, shares: np.ndarray) -> np.ndarray:
        """A sample of very few images counts for less."""
        weights = np.minimum(self.counts.sum(axis=1), FEWEST_IMAGES) * np.isfinite(shares[:, 0])
        return weights @ np.nan_to_num(shares) / max(1, weights.sum())

    @cached_property
    def is_present(self) -> np.ndarray:
        """Whether the interval leaves out zero."""
        return np.array([sample.corrected.low if sample.corrected else sample.count for sample in self.samples]) > 0.5

    @cached_property
    def commonest(self) -> list[int]:
        """The classes that were met, without `unclassified`."""
        is_met = (self.counts + self.is_present).sum(axis=0) > 0
        order = np.argsort(-self.mean_shares, kind="stable").tolist()
        return [index for index in order if is_met[index] and index != self.unclassified]

    @cached_property
    def doubts(self) -> dict[str, list[int]]:
        """The rows of the samples to distrust, for each reason."""
        rows = defaultdict(list)
        for row, sample in enumerate(self.samples):
            for reason in self._reasons(sample):
                rows[reason].append(row)
        return dict(sorted(rows.items(), key=lambda item: -len(item[1])))

    @cached_property
    def is_doubted(self) -> np.ndarray:
        return np.isin(np.arange(len(self.samples)), [row for rows in self.doubts.values() for row in rows])

    def _reasons(self, sample: SampleCounts) -> list[str]:
        n_images = len(sample.rows)
        no_volume = sample.facts.reason or "the volume is not known"
        reasons = {
            "The images do not suit the model, so its names and counts may be far off": sample.unsuited,
            "Over half of the images are unclassified": (
                sample.count[self.unclassified] > MOST_UNCLASSIFIED_SHARE * n_images
            ),
            f"Over {MOST_UNREADABLE_SHARE:.0%} of the images are missing or unreadable, and are not counted": (
                sample.unreadable > MOST_UNREADABLE_SHARE * (n_images + sample.unreadable)
            ),
            f"There are fewer than {FEWEST_IMAGES} images, so chance decides the make-up": 0 < n_images < FEWEST_IMAGES,
            "There are no images: empty water, or a fault of the instrument": not n_images,
            f"Left out of the concentrations: {no_volume}": self.has_volumes and not sample.per_ml,
            "Left out of the charts: the time is not known": self.has_times and sample.facts.time is None,
        }
        return [reason for reason, holds in reasons.items() if holds]


def _as_shares(rows: list[np.ndarray]) -> np.ndarray:
    table = np.nan_to_num(np.array(rows, float))
    totals = table.sum(axis=1, keepdims=True)
    return table / np.where(totals > 0, totals, np.nan)


def _natural_name(sample: SampleCounts) -> str:
    return natural_order(sample.name)


def _time(sample: SampleCounts) -> float:
    return np.inf if sample.facts.time is None else sample.facts.time

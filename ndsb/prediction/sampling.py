"""When and where each image was taken, and which images are counted together: a sample's, or a period's."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ndsb.datasets import Listing, Record, Sample
from ndsb.datasets.samples import Place, best_place
from ndsb.errors import UserError
from ndsb.prediction.pages import Page
from ndsb.support.dates import DAY, HOUR, WEEK, moment

PERIODS = {  # the longest that each lasts, and its name
    "hour": (HOUR, "%Y-%m-%dT%H"),
    "day": (DAY, "%Y-%m-%d"),
    "week": (WEEK, "%G-W%V"),
    "month": (31 * DAY, "%Y-%m"),
}
# A sample that lost more than this, of its images or of what they stand for, would get too low a concentration.
MOST_UNREADABLE_SHARE = 0.05
SAME_PLACE = 0.1  # degrees
NO_TIME = "not pooled: its time is not known"


class Pool(NamedTuple):
    """A sample, or a period."""

    name: str
    facts: Sample
    rows: np.ndarray  # in the listing, with the unreadable images
    factors: np.ndarray | None  # how often each counts in the concentration, if not just `facts.subsampling`
    notes: Sequence[str] = ()


class Sampling:
    """What a --samples table has `given` replaces what the files state. It may describe a period, too."""

    def __init__(
        self, listing: Listing, pages: Sequence[Page], given: Mapping[str, Sample], period: str | None
    ) -> None:
        self.listing, self.period, self._given = listing, period, given
        self.samples = {name: given.get(name, sample) for name, sample in listing.samples.items()}
        parts = {name: [np.zeros(0, np.uint32)] for name in self.samples}
        for page in pages:
            parts.setdefault(page.sample or "", []).append(page.rows)
        self.rows = {name: np.concatenate(parts[name]) for name in sorted(parts)}
        self.times, self._places = np.full(len(listing), np.nan), None
        for row, item in listing.rows():
            if isinstance(item, Record):
                self.times[row] = item.time
                if item.place:
                    if self._places is None:
                        self._places = np.full((len(listing), len(Place._fields)), np.nan)
                    self._places[row] = item.place
        for name, sample in self.samples.items():
            if sample.time is not None:  # A date without an hour does not replace a time on that day.
                own = self.times[self.rows[name]]
                self.times[self.rows[name]] = np.where(own // DAY * DAY == sample.time, own, sample.time)
        samples = self.samples.values()
        self.has_times = any(sample.time is not None for sample in samples) or not np.isnan(self.times).all()
        self.has_places = any(sample.place for sample in samples) or self._places is not None
        if period and not self.has_times:
            raise UserError(
                "--sample-by needs times, and these files state none. Give each sample's date with --samples."
            )

    def place_of(self, record: Record) -> Place | None:
        return best_place(self.samples[record.sample].place if record.sample else None, record.place)

    def pools(self, is_readable: np.ndarray) -> list[Pool]:
        """In order of name. Images that are in no sample have one named ""."""
        samples = [self._sample(name, rows, is_readable) for name, rows in self.rows.items()]
        samples = [sample for sample in samples if sample.name or is_readable[sample.rows].any()]
        if not self.period:
            return samples
        periods: dict[str, list[Pool]] = {}
        for sample in samples:
            for part in self._parts(sample, self.period):
                name = part.name if part.facts.time is None else _name(part.facts.time, self.period)
                periods.setdefault(name, []).append(part)
        return [self._pooled(name, periods[name]) for name in sorted(periods)]

    def _sample(self, name: str, rows: np.ndarray, is_readable: np.ndarray) -> Pool:
        facts = self._located(self.samples.get(name, Sample()), rows)
        is_lost, weights = ~is_readable[rows], self.listing.weights[rows]
        if len(rows) and max(is_lost.mean(), np.average(is_lost, weights=weights)) > MOST_UNREADABLE_SHARE:
            facts = facts._replace(millilitres=None, reason="too much of the sample is missing or unreadable")
        has_fractions = name in self.listing.reading.fractionated
        return Pool(name, facts, rows, weights * facts.subsampling if has_fractions else None)

    def _located(self, facts: Sample, rows: np.ndarray) -> Sample:
        """With the time and place of these images."""
        if len(rows):
            first, last = (_known(extreme.reduce(self.times[rows])) for extreme in (np.fmin, np.fmax))
            facts = facts._replace(time=first, end=last)
        if len(rows) and self._places is not None:
            facts = facts._replace(place=best_place(facts.place, _common_place(self._places[rows])))
        return facts

    def _parts(self, sample: Pool, period: str) -> Iterator[Pool]:
        """A volume cannot be divided, so a sample that has one goes whole to the period in which it began."""
        first, last, longest = sample.facts.time, sample.facts.end, PERIODS[period][0]
        lasts = 0 if first is None or last is None else last - first
        if first is None or (sample.name and lasts < (longest if sample.facts.millilitres else 1)):
            yield sample
        else:
            facts = self.samples.get(sample.name, Sample())
            if facts.millilitres:
                facts = facts._replace(millilitres=None, reason=f"{sample.name} lasts longer than one {period}")
            hours, hour_of = np.unique(self.times[sample.rows] // HOUR, return_inverse=True)
            names = ["" if math.isnan(hour) else _name(hour * HOUR, period) for hour in hours.tolist()]
            numbers = np.unique(names, return_inverse=True)[1][hour_of]
            for some in np.split(numbers.argsort(kind="stable"), np.bincount(numbers).cumsum()[:-1]):
                rows, factors = sample.rows[some], None if sample.factors is None else sample.factors[some]
                yield Pool(sample.name, self._located(facts, rows), rows, factors)

    def _pooled(self, name: str, parts: list[Pool]) -> Pool:
        """Its concentration is that of the samples which have a volume: all their organisms, over all their water."""
        times = [time for part in parts for time in (part.facts.time, part.facts.end) if time is not None]
        if not times:
            return parts[0]._replace(notes=[NO_TIME])
        place = _common_place(np.array([part.facts.place or Place() for part in parts], float))
        rows, known = np.concatenate([part.rows for part in parts]), [p.facts for p in parts if p.facts.millilitres]
        given = Sample() if name in self.samples else self._given.get(name, Sample())
        facts = given._replace(time=min(times), end=max(times), place=best_place(given.place, place))
        if not known and given.millilitres and all(part.facts.reason == Sample().reason for part in parts):
            factors = np.concatenate([_factors(part) for part in parts]) * given.subsampling
            return Pool(name, facts, rows, factors)
        if not known:
            return Pool(name, facts._replace(millilitres=None, reason=parts[0].facts.reason), rows, None)
        subsamplings = {own.subsampling for own in known}
        facts = facts._replace(
            millilitres=math.fsum(own.millilitres or 0 for own in known),
            subsampling=min(subsamplings) if len(subsamplings) == 1 else math.nan,
            reason="",
            unit=known[0].unit,
        )
        if len(known) == len(parts) and len(subsamplings) == 1 and all(part.factors is None for part in parts):
            return Pool(name, facts, rows, None)
        factors = np.concatenate([_factors(p) if p.facts.millilitres else np.zeros(len(p.rows)) for p in parts])
        note = f"the concentration is that of the {len(known):,} of its {len(parts):,} samples that have a volume"
        return Pool(name, facts, rows, factors, [note] * (len(known) < len(parts)))


def _name(time: float, period: str) -> str:
    return moment(time).strftime(PERIODS[period][1])


def _factors(pool: Pool) -> np.ndarray:
    return np.full(len(pool.rows), pool.facts.subsampling) if pool.factors is None else pool.factors


def _common_place(places: np.ndarray) -> Place | None:
    """The middle of the positions if they lie close together, and the whole range of the depths."""
    least, most = np.fmin.reduce(places), np.fmax.reduce(places)
    position = (least[:2] + most[:2]) / 2 if (most[:2] - least[:2] <= SAME_PLACE).all() else [np.nan] * 2
    place = Place(*map(_known, (*position, least[2], most[3])))
    return None if place == Place() else place


def _known(value: float) -> float | None:
    return None if math.isnan(value) else float(value)

"""A finished job's answers, in the orders that the formats need."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from ndsb.datasets import Listing, Record
from ndsb.datasets.listing import unpack
from ndsb.inference.ensemble import Ensemble
from ndsb.model.calibration import UNCLASSIFIED
from ndsb.prediction.classifying import SKIPPED
from ndsb.prediction.counts.table import UNCLASSIFIED_NAME
from ndsb.prediction.saved_answers import SavedAnswers


class Result(NamedTuple):
    record: Record
    label: int  # a position among the classes, or UNCLASSIFIED
    probability: float  # of the likeliest class


def skipped_records(listing: Listing, decisions: np.ndarray) -> Iterator[Record]:
    """A long listing takes time to unpack, so it is left alone if none was skipped."""
    skipped = decisions["label"] == SKIPPED
    return compress(listing if skipped.any() else [], skipped)


@dataclass(frozen=True)
class Results:
    listing: Listing
    ensemble: Ensemble
    saved: SavedAnswers

    @cached_property
    def decisions(self) -> np.ndarray:
        """One for each record of the listing."""
        return self.saved.decisions()

    def name_of(self, label: int) -> str:
        return UNCLASSIFIED_NAME if label == UNCLASSIFIED else self.ensemble.classes[label]

    def pages(self) -> Iterator[tuple[list[Record], np.ndarray]]:
        """The readable images, a page at a time, with their rows among the decisions and scores."""
        start = 0
        for records in map(unpack, self.listing.pages):
            readable = np.flatnonzero(self.decisions["label"][start : start + len(records)] != SKIPPED)
            yield [records[place] for place in readable.tolist()], start + readable
            start += len(records)

    def __iter__(self) -> Iterator[Result]:
        for records, rows in self.pages():
            decisions = self.decisions[rows]
            yield from map(Result, records, decisions["label"].tolist(), decisions["probability"].tolist())

    def unreadable_by_sample(self) -> Counter[str | None]:
        return Counter(record.sample for record in skipped_records(self.listing, self.decisions))

    def rows_by_sample(self) -> dict[str, np.ndarray]:
        """The readable images of each sample, in order of name. An empty bin has none."""
        number_of: dict[str | None, int] = {name: n for n, name in enumerate(sorted(self.listing.samples))}
        numbers = np.full(len(self.decisions), len(number_of))
        for records, rows in self.pages():
            numbers[rows] = [number_of[record.sample] for record in records]
        ends = np.bincount(numbers, minlength=len(number_of) + 1).cumsum()
        return dict(zip(sorted(self.listing.samples), np.split(numbers.argsort(kind="stable"), ends), strict=False))

"""A finished job's answers, with a person's in place of the model's, in the orders that the formats need."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ndsb.datasets import Listing, Record
from ndsb.datasets.labels import MODEL, UNCLASSIFIED_NAME
from ndsb.datasets.listing import unpack
from ndsb.inference.abundance import NOT_GIVEN
from ndsb.inference.ensemble import Ensemble
from ndsb.model.calibration import UNCLASSIFIED, is_blank, is_novel
from ndsb.prediction.classifying import SKIPPED
from ndsb.prediction.given_labels import GivenLabels
from ndsb.prediction.saved_answers import SavedAnswers


class Result(NamedTuple):
    record: Record
    label: str  # a person's, or else the model's
    source: str  # of `label`
    model_label: str
    best_guess: str  # the model's likeliest class
    probability: float  # of `best_guess`
    reason: str  # why `model_label` is unclassified, if it is


@dataclass(frozen=True)
class Results:
    """Its arrays have a row for each record of the listing."""

    listing: Listing
    ensemble: Ensemble
    saved: SavedAnswers
    given: GivenLabels

    @property
    def classes(self) -> list[str]:
        return self.given.classes

    @property
    def decisions(self) -> np.ndarray:
        return self.saved.decisions

    @cached_property
    def is_readable(self) -> np.ndarray:
        return self.decisions["label"] != SKIPPED

    @cached_property
    def labels(self) -> np.ndarray:
        """Positions in `classes`, UNCLASSIFIED or SKIPPED."""
        return np.where(self.is_readable & (self.given.labels != NOT_GIVEN), self.given.labels, self.decisions["label"])

    def name_of(self, label: int) -> str:
        return UNCLASSIFIED_NAME if label == UNCLASSIFIED else self.classes[label]

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """The probability of each of `classes`. The class that a person gave is certain."""
        scores, given = np.zeros((len(rows), len(self.classes)), np.float32), self.given.labels[rows]
        scores[:, : len(self.ensemble.classes)] = self.saved.scores(rows)
        certain = np.flatnonzero(given >= 0)
        scores[certain] = 0
        scores[certain, given[certain]] = 1
        return scores

    def pages(self) -> Iterator[tuple[list[Record], np.ndarray]]:
        """The readable images, a page at a time, with their rows."""
        start = 0
        for records in map(unpack, self.listing.pages):
            readable = np.flatnonzero(self.is_readable[start : start + len(records)])
            yield [records[place] for place in readable.tolist()], start + readable
            start += len(records)

    def __iter__(self) -> Iterator[Result]:
        for records, rows in self.pages():
            decisions = self.decisions[rows]
            yield from map(
                Result,
                records,
                map(self.name_of, self.labels[rows].tolist()),
                (self.given.sources.get(record.id, MODEL) for record in records),
                map(self.name_of, decisions["label"].tolist()),
                map(self.name_of, decisions["likeliest"].tolist()),
                decisions["probability"].tolist(),
                _reasons(decisions),
            )

    def rows_by_sample(self) -> dict[str, np.ndarray]:
        """In order of name, with the unreadable images. An empty bin has none."""
        rows = {name: [np.zeros(0, np.uint32)] for name in sorted(self.listing.samples)}
        for page in self.saved.pages:
            if page.sample:
                rows[page.sample].append(page.rows)
        return {name: np.concatenate(parts) for name, parts in rows.items()}


# Given a new file to fill or, in a format that is a folder, that folder.
Writer = Callable[[Path, Results], None]


def _reasons(decisions: np.ndarray) -> list[str]:
    cases = [decisions["label"] != UNCLASSIFIED, is_blank(decisions["novelty"]), is_novel(decisions["novelty"])]
    return np.select(cases, ["", "blank", "novel"], "doubtful").tolist()

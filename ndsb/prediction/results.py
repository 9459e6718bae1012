"""A finished job's answers, with a person's in place of the model's, in the orders that the formats need."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from ndsb.datasets import Listing, Record
from ndsb.datasets.labels import MODEL, UNCLASSIFIED_NAME
from ndsb.datasets.listing import unpack
from ndsb.datasets.records import Block
from ndsb.datasets.taxonomy import Taxon
from ndsb.inference.abundance import NOT_GIVEN
from ndsb.inference.ensemble import Ensemble
from ndsb.inference.ranks import RankedEnsemble
from ndsb.inference.suitability import suits_model
from ndsb.model.calibration import UNCLASSIFIED, is_blank, is_novel
from ndsb.prediction.classifying import SKIPPED, decided
from ndsb.prediction.counts.samples import Counts, LazyRows, SampleAnswers, count_samples
from ndsb.prediction.given_labels import GivenLabels
from ndsb.prediction.measuring import SIZES
from ndsb.prediction.sampling import Pool, Sampling
from ndsb.prediction.saved_answers import SavedAnswers

NO_PIXEL_SIZE = "no biovolume: its pixel size is not known"


class Result(NamedTuple):
    record: Record
    label: str  # a person's, or else the model's
    source: str  # of `label`
    model_label: str
    best_guess: str  # the model's likeliest class
    probability: float  # of `best_guess`
    reason: str  # why `model_label` is unclassified, if it is
    row: int  # in the listing


@dataclass(frozen=True)
class Results:
    """Its arrays have a row for each record of the listing."""

    listing: Listing
    ensemble: Ensemble  # at the rank of the results, where `saved` is at the model's own
    saved: SavedAnswers
    given: GivenLabels
    sampling: Sampling
    taxa: dict[str, Taxon] = field(default_factory=dict)
    sizes_in_pixels: np.ndarray | None = None  # (records, SIZES)
    pixel_sizes: np.ndarray = field(default_factory=lambda: np.full(1, np.nan))  # in micrometres, or NaN

    @property
    def classes(self) -> list[str]:
        return self.given.classes

    @property
    def period(self) -> str | None:
        return self.sampling.period

    @cached_property
    def decisions(self) -> np.ndarray:
        if not isinstance(self.ensemble, RankedEnsemble):
            return self.saved.decisions
        decisions = self.saved.decisions.copy()
        for rows in (page.rows[self.is_readable[page.rows]] for page in self.saved.pages):
            decisions[rows] = decided(self._model_scores(rows), decisions["novelty"][rows], self.ensemble.thresholds)
        return decisions

    @cached_property
    def is_readable(self) -> np.ndarray:
        return self.saved.decisions["label"] != SKIPPED

    @cached_property
    def labels(self) -> np.ndarray:
        """Positions in `classes`, UNCLASSIFIED or SKIPPED."""
        return np.where(self.is_readable & (self.given.labels != NOT_GIVEN), self.given.labels, self.decisions["label"])

    def name_of(self, label: int) -> str:
        return UNCLASSIFIED_NAME if label == UNCLASSIFIED else self.classes[label]

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """The probability of each of `classes`. The class that a person gave is certain."""
        scores, given = np.zeros((len(rows), len(self.classes)), np.float32), self.given.labels[rows]
        scores[:, : len(self.ensemble.classes)] = self._model_scores(rows)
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
                rows.tolist(),
            )

    def records(self, rows: np.ndarray) -> list[Record]:
        """Only the blocks that hold them are opened."""
        found, start, wanted = dict[int, Record](), 0, np.unique(rows)
        for page in self.listing.pages:
            end = start + len(page.numbers if isinstance(page, Block) else unpack(page))
            if len(some := wanted[slice(*wanted.searchsorted([start, end]))]):
                records = unpack(page)
                found.update((row, records[row - start]) for row in some.tolist())
            start = end
        return [found[row] for row in np.asarray(rows).tolist()]

    @cached_property
    def size_units(self) -> list[str]:
        """Each that some image is measured in: "um" where its pixel size is known, and "px" where not."""
        if self.sizes_in_pixels is None:
            return []
        is_unknown = np.isnan(self.pixel_sizes[self.is_readable])
        if not is_unknown.any():
            return ["um"]
        return ["px"] if is_unknown.all() else ["um", "px"]

    @cached_property
    def sizes(self) -> np.ndarray | None:
        """(records, SIZES) in the first of `size_units`, or NaN."""
        if self.sizes_in_pixels is None or self.size_units == ["px"]:
            return self.sizes_in_pixels
        return self.sizes_in_pixels * self.pixel_sizes[:, None] ** np.array([*SIZES.values()], np.float32)

    @cached_property
    def unsuited(self) -> list[Path]:
        """The inputs that do not suit the model."""
        unsuited, start = [], 0
        for path, count in self.listing.counts.items():
            rows, start = slice(start, start + count), start + count
            if not self._suit_model(rows):
                unsuited.append(path)
        return unsuited

    def _suit_model(self, rows: slice | np.ndarray) -> bool:
        """That is the same at any rank."""
        model = self.ensemble.fine if isinstance(self.ensemble, RankedEnsemble) else self.ensemble
        decisions = self.saved.decisions[rows][self.is_readable[rows]]
        return suits_model(model, decisions["likeliest"], decisions["probability"], decisions["novelty"])

    @cached_property
    def pools(self) -> list[Pool]:
        return self.sampling.pools(self.is_readable)

    @cached_property
    def counts(self) -> Counts:
        inputs, ensemble = self.listing.counts, self.ensemble
        is_unsuited = np.repeat([path in self.unsuited for path in inputs], list(inputs.values()))
        samples = [self._answers(pool, is_unsuited) for pool in self.pools]
        unit, formulas = next(iter(self.size_units), None), {name: taxon.carbon for name, taxon in self.taxa.items()}
        return count_samples(samples, self.classes, ensemble.calibration, ensemble.thresholds, unit, formulas)

    def _answers(self, pool: Pool, is_unsuited: np.ndarray) -> SampleAnswers:
        rows = pool.rows[is_readable := self.is_readable[pool.rows]]
        lacks_scale = len(self.size_units) > 1 and bool(np.isnan(self.pixel_sizes[rows]).any())
        return SampleAnswers(
            pool.name,
            pool.facts,
            probabilities=cast(np.ndarray, LazyRows(self._model_scores, rows)),
            labels=self.labels[rows],
            novelty=self.decisions["novelty"][rows],
            given=self.given.labels[rows],
            spot_checked=self.given.spot_checked[rows],
            factors=None if pool.factors is None else pool.factors[is_readable],
            biovolumes=None if self.sizes is None or lacks_scale else np.nan_to_num(self.sizes[rows, -1]),
            rows=rows,
            unreadable=len(pool.rows) - len(rows),
            unsuited=bool(is_unsuited[rows].any()) or not self._suit_model(rows),
            notes=[*pool.notes, *[NO_PIXEL_SIZE] * lacks_scale],
        )

    def _model_scores(self, rows: np.ndarray) -> np.ndarray:
        scores = self.saved.scores(rows)
        return self.ensemble.summed(scores) if isinstance(self.ensemble, RankedEnsemble) else scores


# Given a new file to fill or, in a format that is a folder, that folder.
Writer = Callable[[Path, Results], None]


def _reasons(decisions: np.ndarray) -> list[str]:
    cases = [decisions["label"] != UNCLASSIFIED, is_blank(decisions["novelty"]), is_novel(decisions["novelty"])]
    return np.select(cases, ["", "blank", "novel"], "doubtful").tolist()

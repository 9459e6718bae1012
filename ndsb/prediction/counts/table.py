"""The table of `predict --counts`: how much of each class is in each sample."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from ndsb.datasets.labels import UNCLASSIFIED_NAME
from ndsb.inference.abundance import Counter, Estimate, SampleImages, has_few_labels
from ndsb.model.calibration import Calibration
from ndsb.prediction.counts.concentration import in_the_water
from ndsb.support.tables import writing_table

HEADER = [
    *("sample", "class", "count"),
    *("corrected", "corrected_low", "corrected_high"),
    *("per_ml", "per_ml_low", "per_ml_high"),
    *("millilitres", "subsampling", "threshold", "note"),
]
NOT_CORRECTED = "not corrected: the model has no calibration, or the ensemble's members share none"
UNSUITED = "the input does not suit the model"
FEW_LABELS = "the model had few labelled images of this class"
# A sample that lost more of its images than this would get a concentration that is plainly too low.
MOST_UNREADABLE_SHARE = 0.05
_BLANKS = ("", "", "")


class SampleAnswers(NamedTuple):
    name: str
    probabilities: np.ndarray  # (images, classes); may be a memmap
    labels: np.ndarray  # positions among the classes, or UNCLASSIFIED
    novelty: np.ndarray  # above 1, an image is unlike anything learnt
    millilitres: float | None
    subsampling: float  # counts are multiplied by it for the concentration
    reason: str  # why there is no volume
    unreadable: int = 0  # further images, which have no answer
    given: np.ndarray | None = None  # a person's label for each image, like `labels`, or NOT_GIVEN
    spot_checked: np.ndarray | None = None  # whether each image was drawn at random to be given its label
    factors: np.ndarray | None = None  # each image's, beside `subsampling`
    unsuited: bool = False  # whether its input does not suit the model


def write_counts(
    path: Path,
    samples: Iterable[SampleAnswers],
    classes: Sequence[str],
    calibration: Calibration | None,
    thresholds: np.ndarray,
) -> None:
    """A row for each sample and class, and one for the sample's unclassified images. `samples` is walked twice.

    `classes` are the model's, and then any that only a person named.
    """
    fractions = (images for sample in samples for _, _, images in _fractions(sample))
    counter = Counter(calibration, len(classes), fractions) if calibration else None
    # A lab may have taught the model a class of that very name. The two then share its row.
    names = list(dict.fromkeys([*classes, UNCLASSIFIED_NAME]))
    row_of = np.array([*range(len(classes)), names.index(UNCLASSIFIED_NAME)])
    limits = dict(enumerate(map("{:.3f}".format, thresholds)))
    few = set(np.flatnonzero(has_few_labels(calibration)).tolist()) if calibration else set()
    with writing_table(path, HEADER) as write_row:
        for sample in map(_without_volume_if_damaged, samples):
            raw, estimates = np.zeros(len(names), int), {}
            for factor, labels, images in _fractions(sample):
                raw += (own := np.bincount(row_of[labels], minlength=len(names)))
                parts = [np.bincount(row_of, part) for part in counter.count(images)] if counter else [own] * 3
                estimates[factor] = Estimate(*parts)
            counts = _counts(estimates.values()) if counter else [_BLANKS] * len(names)
            volume = f"{sample.millilitres:.6g}" if sample.millilitres else "", f"{sample.subsampling:.6g}"
            notes = _notes(sample, corrected=counter is not None)
            usual_note, rare_note = "; ".join(notes), "; ".join([*notes, FEW_LABELS])
            rows = zip(names, raw.tolist(), counts, _concentrations(estimates, sample, len(names)), strict=True)
            for row, (name, count, corrected, concentration) in enumerate(rows):
                note = rare_note if row in few else usual_note
                write_row([sample.name, name, count, *corrected, *concentration, *volume, limits.get(row, ""), note])


class _Rows:
    """Some rows of a table that may be on disk."""

    def __init__(self, table: np.ndarray, rows: np.ndarray) -> None:
        self._table, self._rows = table, rows

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self._table[self._rows[rows]]


def _fractions(sample: SampleAnswers) -> Iterator[tuple[float, np.ndarray, SampleImages]]:
    """The factor, labels and images of each size fraction. Each has a mix of its own."""
    if sample.factors is None or not len(sample.factors):
        yield 1.0, sample.labels, SampleImages(sample.probabilities, sample.novelty, sample.given, sample.spot_checked)
        return
    for factor in np.unique(sample.factors).tolist():
        rows = np.flatnonzero(sample.factors == factor)
        given, checked = (None if part is None else part[rows] for part in (sample.given, sample.spot_checked))
        probabilities = cast(np.ndarray, _Rows(sample.probabilities, rows))
        yield factor, sample.labels[rows], SampleImages(probabilities, sample.novelty[rows], given, checked)


def _without_volume_if_damaged(sample: SampleAnswers) -> SampleAnswers:
    if sample.unreadable > MOST_UNREADABLE_SHARE * (len(sample.labels) + sample.unreadable):
        return sample._replace(millilitres=None, reason="too much of the sample is missing or unreadable")
    return sample


def _counts(fractions: Iterable[Estimate]) -> list[tuple[str, ...]]:
    table = np.sum(list(fractions), axis=0).T
    return [(f"{count:.1f}", f"{low:.0f}", f"{high:.0f}") for count, low, high in table.tolist()]


def _concentrations(fractions: dict[float, Estimate], sample: SampleAnswers, n_rows: int) -> list[tuple[str, ...]]:
    if not sample.millilitres:
        return [_BLANKS] * n_rows
    table = np.column_stack(in_the_water(fractions)).round(3) * sample.subsampling / sample.millilitres
    return [(f"{value:.6g}", f"{low:.6g}", f"{high:.6g}") for value, low, high in table.tolist()]


def _notes(sample: SampleAnswers, corrected: bool) -> list[str]:
    notes = [UNSUITED] if sample.unsuited else []
    if not sample.millilitres:
        notes.append(f"no concentration: {sample.reason or 'the volume is not known'}")
    if sample.unreadable:
        notes.append(f"missing or unreadable images that are not counted: {sample.unreadable}")
    return notes if corrected else [*notes, NOT_CORRECTED]

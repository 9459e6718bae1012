"""The table of `predict --counts`: how much of each class is in each sample."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ndsb.inference.abundance import Corrector, Estimate, in_the_water
from ndsb.model.calibration import FALSE_ALARMS, UNCLASSIFIED, Calibration, is_novel
from ndsb.support.tables import writing_table

UNCLASSIFIED_NAME = "unclassified"
HEADER = [
    *("sample", "class", "count"),
    *("corrected", "corrected_low", "corrected_high"),
    *("per_ml", "per_ml_low", "per_ml_high"),
    *("millilitres", "subsampling", "threshold", "note"),
]
NOT_CORRECTED = "not corrected: the model has no calibration, or the ensemble's members share none"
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
    """A row for each sample and class, and one for the sample's unclassified images."""
    corrector = Corrector(calibration) if calibration else None
    # A lab may have taught the model a class of that very name. The two then share its row.
    names = list(dict.fromkeys([*classes, UNCLASSIFIED_NAME]))
    row_of = np.array([*range(len(classes)), names.index(UNCLASSIFIED_NAME)])
    limits = [*map("{:.3f}".format, thresholds), ""]
    with writing_table(path, HEADER) as write_row:
        for sample in map(_without_volume_if_damaged, samples):
            columns = np.where(sample.labels == UNCLASSIFIED, len(classes), sample.labels)
            raw = np.bincount(row_of[columns], minlength=len(names))
            estimate = Estimate(raw, raw, raw)
            if corrector:
                estimate = Estimate(*(np.bincount(row_of, part) for part in _corrected(corrector, sample)))
            counts = _counts(estimate) if corrector else [_BLANKS] * len(names)
            volume = f"{sample.millilitres:.6g}" if sample.millilitres else "", f"{sample.subsampling:.6g}"
            note = _note(sample, corrected=corrector is not None)
            rows = zip(names, raw.tolist(), counts, _concentrations(estimate, sample), limits, strict=False)
            for name, count, corrected, concentration, limit in rows:
                write_row([sample.name, name, count, *corrected, *concentration, *volume, limit, note])


def _without_volume_if_damaged(sample: SampleAnswers) -> SampleAnswers:
    if sample.unreadable > MOST_UNREADABLE_SHARE * (len(sample.labels) + sample.unreadable):
        return sample._replace(millilitres=None, reason="too much of the sample is unreadable")
    return sample


def _corrected(corrector: Corrector, sample: SampleAnswers) -> Estimate:
    """The classes, and then the novel images, whose probabilities mean nothing. Doubtful images are shared out."""
    familiar = np.flatnonzero(~is_novel(sample.novelty))
    novel = len(sample.novelty) - len(familiar)
    count, low, high = corrector.correct(sample.probabilities, familiar)
    # A few images of the known classes are taken for novel too.
    strays = np.minimum(novel, np.rint(2 * FALSE_ALARMS * np.append(high, len(familiar))))
    return Estimate(np.append(count, novel), np.append(low, novel - strays[-1]), np.append(high + strays[:-1], novel))


def _counts(estimate: Estimate) -> Iterator[tuple[str, ...]]:
    for count, low, high in zip(*(part.tolist() for part in estimate), strict=True):
        yield f"{count:.1f}", f"{low:.0f}", f"{high:.0f}"


def _concentrations(estimate: Estimate, sample: SampleAnswers) -> list[tuple[str, ...]]:
    if not sample.millilitres:
        return [_BLANKS] * len(estimate.value)
    # From the count as it is shown, so that a reader can do the division again.
    table = np.column_stack(in_the_water(estimate._replace(value=estimate.value.round(1)))).round(3)
    return [tuple(map("{:.6g}".format, row)) for row in (table * sample.subsampling / sample.millilitres).tolist()]


def _note(sample: SampleAnswers, corrected: bool) -> str:
    notes = [] if sample.millilitres else [f"no concentration: {sample.reason or 'the volume is not known'}"]
    if sample.unreadable:
        notes.append(f"unreadable images that are not counted: {sample.unreadable}")
    return "; ".join(notes if corrected else [*notes, NOT_CORRECTED])

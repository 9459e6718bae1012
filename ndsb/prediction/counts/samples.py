"""How much of each class is in each sample: the numbers behind the table, the report and the archive."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np

from ndsb.datasets import Sample
from ndsb.datasets.labels import UNCLASSIFIED_NAME
from ndsb.inference.abundance import NOT_GIVEN, CountEstimator, Estimate, SampleImages, has_few_labels
from ndsb.model.calibration import Calibration
from ndsb.prediction.counts.biomass import FORMULAS, carbon_of, class_totals
from ndsb.prediction.counts.concentration import in_the_water

NOT_CORRECTED = "not corrected: the model has no calibration, or the ensemble's members share none"
UNSUITED = "the sample does not suit the model"


class SampleAnswers(NamedTuple):
    """What is known of a sample, or a period, and of each of its readable images."""

    name: str
    facts: Sample
    probabilities: np.ndarray  # (images, classes); may be on disk
    labels: np.ndarray  # positions among the classes, or UNCLASSIFIED
    novelty: np.ndarray  # above 1, an image is unlike anything learnt
    given: np.ndarray | None = None  # a person's label for each image, like `labels`, or NOT_GIVEN
    spot_checked: np.ndarray | None = None  # whether each image was drawn at random to be given its label
    # How often each counts in the concentration: 0 if its own volume is unknown. Without them, `facts.subsampling`.
    factors: np.ndarray | None = None
    biovolumes: np.ndarray | None = None
    rows: np.ndarray = np.zeros(0, np.uint32)  # in the job's listing
    unreadable: int = 0  # further images, which have no answer
    unsuited: bool = False  # whether it, or its whole input, does not suit the model
    notes: Sequence[str] = ()


class SampleCounts(NamedTuple):
    """Each array but `rows` and `factors` has an entry for each class. What is not known is None."""

    name: str
    facts: Sample  # Its subsampling is NaN if the samples of a period differ in it.
    rows: np.ndarray  # of its readable images, in the job's results
    factors: np.ndarray  # how often each of those counts in the concentration
    unreadable: int
    unsuited: bool
    notes: list[str]
    count: np.ndarray  # type: ignore[assignment]  # It hides a tuple's method.
    by_person: np.ndarray  # how many of `count` a person labelled
    corrected: Estimate | None
    per_ml: Estimate | None
    biovolume: np.ndarray | None  # of the `corrected` images
    biovolume_per_ml: np.ndarray | None
    carbon: np.ndarray | None  # in picograms; NaN for a class that has no formula
    carbon_per_ml: np.ndarray | None


class Counts(NamedTuple):
    classes: list[str]  # with `unclassified`
    thresholds: np.ndarray  # of the first classes, which are the model's
    few_labels: np.ndarray  # for each class, whether the model had too few labelled images of it
    is_corrected: bool
    size_unit: str | None  # "um" or "px", if the images were measured
    samples: list[SampleCounts]


def count_samples(
    samples: Iterable[SampleAnswers],
    classes: Sequence[str],
    calibration: Calibration | None,
    thresholds: np.ndarray,
    size_unit: str | None = None,
    formulas: Mapping[str, str] | None = None,
) -> Counts:
    """`samples` is walked twice. `classes` are the model's, and then any that only a person named.

    `formulas` names the carbon formula of the classes that have one.
    """
    fractions = (images for sample in samples for _, _, images in _fractions(sample))
    counter = CountEstimator(calibration, len(classes), fractions) if calibration else None
    # A lab may have taught the model a class of that very name. The two then share its row.
    names = list(dict.fromkeys([*classes, UNCLASSIFIED_NAME]))
    row_of = np.array([*range(len(classes)), names.index(UNCLASSIFIED_NAME)])
    few = np.zeros(len(names), bool)
    if calibration:
        few[: len(thresholds)] = has_few_labels(calibration)
    formula_of = np.array([(formulas or {}).get(name, "") if size_unit == "um" else "" for name in names])
    counted = [_count(sample, counter, row_of, formula_of) for sample in samples]
    return Counts(names, thresholds, few, counter is not None, size_unit, counted)


def _count(
    sample: SampleAnswers, counter: CountEstimator | None, row_of: np.ndarray, formula_of: np.ndarray
) -> SampleCounts:
    width, millilitres = len(formula_of), sample.facts.millilitres
    estimates, masses = {}, {}
    for factor, rows, images in _fractions(sample):
        labels = sample.labels[rows] % len(row_of)
        estimate = counter.count(images) if counter else [np.bincount(labels, minlength=len(row_of))] * 3
        estimates[factor] = Estimate(*(np.bincount(row_of, part) for part in estimate))
        if sample.biovolumes is not None:
            volumes = sample.biovolumes[rows]
            amounts = np.array([volumes, *(carbon_of(volumes, formula) for formula in FORMULAS)])
            if counter:
                totals = class_totals(images, estimate[0], amounts)
            else:
                totals = np.array([np.bincount(labels, amount, len(row_of)) for amount in amounts])
            volume, *carbons = (np.bincount(row_of, total) for total in totals)
            masses[factor] = np.array([volume, np.select([formula_of == f for f in FORMULAS], carbons, np.nan)])

    per_ml = biovolume = carbon = biovolume_per_ml = carbon_per_ml = None
    if millilitres:
        # A period may have images only from samples that have no volume, and a volume only from empty ones.
        counted = {factor: own for factor, own in estimates.items() if factor} or {1.0: Estimate(*np.zeros((3, width)))}
        per_ml = Estimate(*np.round(in_the_water(counted), 3) / millilitres)
    if masses:
        biovolume, carbon = np.sum(list(masses.values()), axis=0)
        if millilitres:
            biovolume_per_ml, carbon_per_ml = np.tensordot([*masses], [*masses.values()], 1) / millilitres
        if not any(formula_of):
            carbon = carbon_per_ml = None
    given = sample.labels[:0] if sample.given is None else sample.labels[sample.given != NOT_GIVEN]
    count, by_person = (np.bincount(row_of[labels], minlength=width) for labels in (sample.labels, given))
    factors = sample.facts.subsampling if sample.factors is None else sample.factors
    return SampleCounts(
        name=sample.name,
        facts=sample.facts,
        rows=sample.rows,
        factors=np.broadcast_to(factors, len(sample.labels)),
        unreadable=sample.unreadable,
        unsuited=sample.unsuited,
        notes=_notes(sample, is_corrected=counter is not None),
        count=count,
        by_person=by_person,
        corrected=Estimate(*np.sum(list(estimates.values()), axis=0)) if counter else None,
        per_ml=per_ml,
        biovolume=biovolume,
        biovolume_per_ml=biovolume_per_ml,
        carbon=carbon,
        carbon_per_ml=carbon_per_ml,
    )


class LazyRows:
    """Some rows of a table on disk, indexed like an array. One sample's may be too many to hold."""

    def __init__(self, read: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> None:
        self._read, self._rows = read, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        return self._read(self._rows[index])


def _fractions(sample: SampleAnswers) -> Iterator[tuple[float, np.ndarray | slice, SampleImages]]:
    """The factor, rows and images of each size fraction. Each has a mix of its own."""
    if sample.factors is None or not len(sample.factors):
        images = SampleImages(sample.probabilities, sample.novelty, sample.given, sample.spot_checked)
        yield float(np.nan_to_num(sample.facts.subsampling, nan=1)), slice(None), images
        return
    for factor in np.unique(sample.factors).tolist():
        rows = np.flatnonzero(sample.factors == factor)
        given, checked = (None if part is None else part[rows] for part in (sample.given, sample.spot_checked))
        probabilities = cast(np.ndarray, LazyRows(sample.probabilities.__getitem__, rows))
        yield factor, rows, SampleImages(probabilities, sample.novelty[rows], given, checked)


def _notes(sample: SampleAnswers, is_corrected: bool) -> list[str]:
    notes = [UNSUITED] if sample.unsuited else []
    if not sample.facts.millilitres:
        notes.append(f"no concentration: {sample.facts.reason or 'the volume is not known'}")
    if sample.unreadable:
        notes.append(f"missing or unreadable images that are not counted: {sample.unreadable}")
    return [*notes, *sample.notes, *[NOT_CORRECTED] * (not is_corrected)]

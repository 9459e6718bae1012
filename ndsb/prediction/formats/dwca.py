"""A Darwin Core archive for OBIS: an event for each sample, its occurrences, and their measurements."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from ndsb import __version__
from ndsb.datasets.labels import UNCLASSIFIED_NAME
from ndsb.datasets.samples import MILLILITRES_IN, Place, Sample
from ndsb.datasets.taxonomy import Taxon
from ndsb.errors import UserError
from ndsb.prediction.counts.samples import SampleCounts
from ndsb.prediction.counts.table import FEW_LABELS
from ndsb.prediction.formats.eml import Description, as_xml, eml, read_description
from ndsb.prediction.measuring import SIZES
from ndsb.prediction.results import Results, Writer
from ndsb.support.dates import DAY, moment
from ndsb.support.progress import say
from ndsb.support.tables import as_text, plain_name
from ndsb.support.wording import name_some

DWC, OBIS = "http://rs.tdwg.org/dwc/terms/", "http://rs.iobis.org/obis/terms/"
NERC, WORMS = "http://vocab.nerc.ac.uk/collection/", "urn:lsid:marinespecies.org:taxname:"
PREDICTED, VALIDATED = "PredictedByMachine", "ValidatedByHuman"
ML_IN_M3, UM3_IN_MM3 = MILLILITRES_IN["m3"], 1e9
BIOVOLUME = list(SIZES).index("biovolume")
# A column of scientific names is often filled from the classes' own.
NO_TAXON = re.compile(
    r"(detrit(us|al)|debris|dirt|art[ei]fact|bubble|bead|fib(er|re)|fa?ec(es|al)|bad_?focus|blurry|junk|mix|other"
    r"|non?_?living|not_living|unknown|unidentified|unclassified)s?(_|$)"
)


class Table(NamedTuple):
    file: str
    row_type: str
    terms: list[str]  # The first ties a row to its event.


EVENTS = Table(
    "event.csv",
    f"{DWC}Event",
    [
        *("eventID", "eventDate", "decimalLatitude", "decimalLongitude"),
        *("minimumDepthInMeters", "maximumDepthInMeters", "eventRemarks"),
    ],
)
OCCURRENCES = Table(
    "occurrence.csv",
    f"{DWC}Occurrence",
    [
        *("eventID", "occurrenceID", "basisOfRecord", "occurrenceStatus"),
        *("scientificName", "scientificNameID", "taxonRank", "kingdom", "verbatimIdentification"),
        *("identificationVerificationStatus", "identifiedBy", "identificationReferences", "identificationRemarks"),
    ],
)
MEASUREMENTS = Table(
    "extendedmeasurementorfact.csv",
    f"{OBIS}ExtendedMeasurementOrFact",
    [
        *("eventID", "occurrenceID", "measurementValue", "measurementRemarks"),
        *("measurementType", "measurementTypeID", "measurementUnit", "measurementUnitID"),
    ],
)
OBIS_TERMS = "measurementTypeID", "measurementUnitID"


def _quantity(name: str, code: str, unit: str = "", unit_code: str = "") -> tuple[str, ...]:
    return name, f"{NERC}P01/current/{code}/", unit, unit_code and f"{NERC}P06/current/{unit_code}/"


_IN_WATER = "of biological entity specified elsewhere per unit volume of the water body"
COUNT = _quantity("Count (in assayed sample) of biological entity specified elsewhere", "OCOUNT01")
ABUNDANCE = _quantity(f"Abundance {_IN_WATER}", "SDBIOL01", "Number per cubic metre", "UPMM")
BIOVOLUME_IN_WATER = _quantity(f"Biovolume {_IN_WATER}", "CVOLUKNB", "Cubic millimetres per cubic metre", "CMCM")
VOLUME = _quantity("Volume sampled of the water body", "VOLWBSMP", "Cubic metres", "MCUB")

ONLY_A_PART = "only the images that a person labelled, and not the taxon's total"

METHOD = (
    f"Images were classified by a neural network, with ndsb {__version__}.",
    f"Those that a person labelled are {VALIDATED}. The others are {PREDICTED}, in an occurrence of their own.",
    "Unless its remarks say otherwise, a predicted count is corrected for the classifier's mistakes,",
    "and is left out if the 95% interval of the taxon's total includes zero,",
    "or the sample's images do not suit the classifier.",
    "So the lack of an occurrence does not show absence.",
)


class Occurrence(NamedTuple):
    """The images of one class in one sample that a person labelled, or else the rest of them."""

    column: int
    status: str
    images: Sequence[float]  # alone, or with its interval
    per_ml: Sequence[float]  # likewise, or empty
    biovolume_per_ml: float  # cubic micrometres, or NaN
    remark: str = ""


def prepare(taxa: Mapping[str, Taxon], dataset: Path | None) -> Writer:
    if not any(_is_organism(name, taxon) for name, taxon in taxa.items()):
        raise UserError(
            "A Darwin Core archive needs the classes' scientific names. "
            "Give --classes a table with the columns label, scientific_name and aphia_id."
        )
    return partial(write_archive, description=read_description(dataset) if dataset else Description())


def write_archive(path: Path, results: Results, description: Description) -> None:
    archive = _Archive(results, description)
    missing = archive.missing()
    with ZipFile(path, "w", ZIP_DEFLATED) as zipped:
        _write_table(zipped, EVENTS, map(_event, archive.samples))
        _write_table(zipped, OCCURRENCES, archive.occurrence_rows())
        _write_table(zipped, MEASUREMENTS, archive.measurement_rows())
        facts = [sample.facts for sample in archive.samples]
        files = {"meta.xml": _meta(), "eml.xml": eml(description, facts, METHOD)}
        if missing:
            lists = ("\n    ".join([f"{what}:", *names]) + "\n\n" for what, names in missing.items())
            files["missing.txt"] = "".join(lists).encode(errors="replace")
        for name, content in files.items():
            with zipped.open(name, "w") as file:  # This gives it no date, so a job always makes the same bytes.
                file.write(content)
    for what, names in missing.items():
        say(f"{what}: {name_some(names)}.")


class _Archive:
    def __init__(self, results: Results, description: Description) -> None:
        self.results, self.description, self.classes = results, description, results.counts.classes
        self.samples = [sample for sample in results.counts.samples if sample.name]
        self.taxa = {
            column: taxon
            for column, name in enumerate(self.classes)
            if (taxon := results.taxa.get(name)) and _is_organism(name, taxon)
        }
        self.is_taxon = np.isin(np.arange(len(self.classes)), list(self.taxa))

    def occurrences(self, sample: SampleCounts) -> Iterator[Occurrence]:
        total = np.array(sample.corrected or [sample.count])
        count = total - sample.by_person
        per_ml, biovolume = np.zeros((0, len(self.classes))), np.full(len(self.classes), np.nan)
        seen_per_ml, seen_biovolume = per_ml, biovolume
        if sample.per_ml and sample.facts.millilitres:
            each = sample.factors / sample.facts.millilitres
            seen_per_ml = self._sums_by_person(sample, each)[None]
            per_ml = (sample.per_ml - seen_per_ml).clip(0)
            if self.results.sizes is not None and self._has_biovolume(sample):
                seen_biovolume = self._sums_by_person(sample, each * self.results.sizes[sample.rows, BIOVOLUME])
                biovolume = sample.biovolume_per_ml - seen_biovolume
        # It is the total that must be above zero, or a person's few labels would stand alone for the whole taxon.
        # A model that does not suit the images names organisms that are not there, whatever its intervals say.
        is_predicted = (total.min(axis=0) > 0.5) & (count[0] > 0.5) & (not sample.unsuited)
        lacks_total = sample.unsuited and sample.by_person.sum() < len(sample.rows)
        if lacks_total:
            seen_per_ml, seen_biovolume = seen_per_ml[:0], np.full(len(self.classes), np.nan)
        for column in np.flatnonzero(self.is_taxon & (sample.by_person > 0)).tolist():
            seen = [sample.by_person[column]], seen_per_ml[:, column].tolist(), seen_biovolume[column]
            yield Occurrence(column, VALIDATED, *seen, ONLY_A_PART if lacks_total or is_predicted[column] else "")
        for column in np.flatnonzero(self.is_taxon & is_predicted).tolist():
            yield Occurrence(
                column, PREDICTED, count[:, column].tolist(), per_ml[:, column].tolist(), biovolume[column]
            )

    def _has_biovolume(self, sample: SampleCounts) -> bool:
        return self.results.counts.size_unit == "um" and sample.biovolume_per_ml is not None

    def _sums_by_person(self, sample: SampleCounts, values: np.ndarray) -> np.ndarray:
        is_given = self.results.given.labels[sample.rows] >= 0
        labels = self.results.labels[sample.rows[is_given]]
        return np.bincount(labels, np.nan_to_num(values[is_given]), minlength=len(self.classes))

    def occurrence_rows(self) -> Iterator[list[str]]:
        names = {column: [*map(_text, [*_names(taxon), self.classes[column]])] for column, taxon in self.taxa.items()}
        software = f"ndsb {__version__}, model {self.results.ensemble.digest()[:12]}"
        for sample in self.samples:
            for found in self.occurrences(sample):
                if found.status == VALIDATED:
                    source = _text(self.description.identified_by), software, ""
                else:
                    source = "", software, _text("; ".join(self._doubts(sample, found.column)))
                ids = self._ids(sample, found)
                yield [*ids, "MachineObservation", "present", *names[found.column], found.status, *source]

    def _doubts(self, sample: SampleCounts, column: int) -> list[str]:
        doubts = {
            "not corrected for the classifier's mistakes": not sample.corrected,
            FEW_LABELS: self.results.counts.few_labels[column],
        }
        return [doubt for doubt, holds in doubts.items() if holds]

    def measurement_rows(self) -> Iterator[list[str]]:
        for sample in self.samples:
            if sample.per_ml and (millilitres := sample.facts.millilitres):
                remark = "a part of it was imaged" if (sample.factors > 1).any() else ""
                yield [_text(sample.name), "", _number(millilitres / ML_IN_M3), remark, *VOLUME]
            for found in self.occurrences(sample):
                ids, part = self._ids(sample, found), found.remark
                yield [*ids, *_with_interval([round(count) for count in found.images], part), *COUNT]
                if found.per_ml:
                    yield [*ids, *_with_interval([value * ML_IN_M3 for value in found.per_ml], part), *ABUNDANCE]
                if found.biovolume_per_ml > 0:
                    yield [*ids, _number(found.biovolume_per_ml * ML_IN_M3 / UM3_IN_MM3), part, *BIOVOLUME_IN_WATER]

    def _ids(self, sample: SampleCounts, found: Occurrence) -> tuple[str, str]:
        """They stay the same when a series grows."""
        event = _text(sample.name)
        return event, f"{event}:{quote(self.classes[found.column], safe='')}:{found.status}"

    def missing(self) -> dict[str, list[str]]:
        """Each lack, and the names of what has it."""
        samples, counts = self.samples, self.results.counts
        is_met, is_trusted, is_written = np.zeros((3, len(self.classes)), bool)
        for sample in samples:
            is_met |= sample.count > 0
            is_trusted |= (sample.count > 0) & (not sample.unsuited)
            is_written[[found.column for found in self.occurrences(sample)]] = True
        written = [(self.classes[column], taxon) for column, taxon in self.taxa.items() if is_written[column]]
        has_labels = any(sample.by_person[self.is_taxon].any() for sample in samples)
        lacks_labeller = has_labels and not self.description.identified_by
        lacks = {
            "Predictions are left out for samples that do not suit the model. Label some images and train on them": [
                sample.name for sample in samples if sample.unsuited
            ],
            "OBIS needs these of the data set. Give them with --dataset": self.description.missing(),
            "OBIS asks who gave the labels. Give it with --dataset": ["identified_by"] * lacks_labeller,
            "OBIS needs a date for these samples. Give it with --samples": [
                sample.name for sample in samples if sample.facts.time is None
            ],
            "OBIS needs a position for these samples. Give it with --samples": [
                sample.name for sample in samples if None in (sample.facts.place or Place())[:2]
            ],
            "Samples with no usable volume, which have counts and no concentrations": [
                sample.name for sample in samples if not sample.per_ml
            ],
            "OBIS needs a scientific_name for these classes. Give it in --classes": [
                name for name, taxon in written if not taxon.scientific_name
            ],
            "Classes with no WoRMS id. Give an aphia_id in --classes": [
                name for name, taxon in written if not taxon.worms_id
            ],
            "Left out, since --classes does not make all of the class a living taxon": [
                self.classes[column] for column in np.flatnonzero(is_met & ~self.is_taxon)
            ],
            "Left out, since the interval includes zero in every sample": [
                self.classes[column] for column in np.flatnonzero(is_trusted & self.is_taxon & ~is_written)
            ],
            "Left out, since they are in no sample": [
                f"{len(sample.rows):,} images" for sample in counts.samples if not sample.name
            ],
            "Samples with no pixel size, and so no biovolumes. Give it with --pixel-size": [
                sample.name
                for sample in samples
                if counts.size_unit and sample.per_ml and not self._has_biovolume(sample)
            ],
        }
        return {what: names for what, names in lacks.items() if names}


def _is_organism(name: str, taxon: Taxon) -> bool:
    is_named = bool(taxon.scientific_name or taxon.worms_id) and name != UNCLASSIFIED_NAME
    return is_named and not NO_TAXON.match(plain_name(taxon.scientific_name or name))


def _names(taxon: Taxon) -> list[str]:
    """A table may have them in lower case."""
    name, kingdom = (text[:1].upper() + text[1:] for text in (taxon.scientific_name, taxon.lineage.get("kingdom", "")))
    return [name, f"{WORMS}{taxon.worms_id}" if taxon.worms_id else "", taxon.rank, kingdom]


def _event(sample: SampleCounts) -> list[str]:
    place = ("" if value is None else _number(value, 9) for value in sample.facts.place or Place())
    notes = [note for note in sample.notes if "--" not in note]  # Advice on options is not for the public.
    return [_text(sample.name), _date(sample.facts), *place, _text("; ".join(notes))]


def _date(sample: Sample) -> str:
    """One moment or a range. Midnight is what a date without a time was read as, so it is not stated."""
    times = list(dict.fromkeys(int(time) for time in (sample.time, sample.end) if time is not None))
    form = "%Y-%m-%dT%H:%M:%SZ" if any(time % DAY for time in times) else "%Y-%m-%d"
    return "/".join(moment(time).strftime(form) for time in times)


def _with_interval(values: Sequence[float], otherwise: str) -> tuple[str, str]:
    value, *ends = map(_number, values)
    return value, f"estimate, with a 95% interval of {' to '.join(ends)}" if ends else otherwise


def _number(value: float, digits: int = 7) -> str:
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def _text(text: str) -> str:
    """On one line, since archives are read by lines."""
    return as_text(re.sub(r"[\x00-\x1f]", lambda found: quote(found[0]), text))


def _write_table(zipped: ZipFile, table: Table, rows: Iterable[list[str]]) -> None:
    with io.TextIOWrapper(zipped.open(table.file, "w", force_zip64=True), "utf-8", "replace", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(table.terms)
        writer.writerows(rows)


def _meta() -> bytes:
    root = Element("archive", xmlns="http://rs.tdwg.org/dwc/text/", metadata="eml.xml")
    dialect = {"encoding": "UTF-8", "fieldsTerminatedBy": ",", "linesTerminatedBy": r"\n", "fieldsEnclosedBy": '"'}
    for table in EVENTS, OCCURRENCES, MEASUREMENTS:
        kind, key = ("core", "id") if table is EVENTS else ("extension", "coreid")
        part = SubElement(root, kind, dialect, ignoreHeaderLines="1", rowType=table.row_type)
        SubElement(SubElement(part, "files"), "location").text = table.file
        SubElement(part, key, index="0")
        for index, term in enumerate(table.terms):
            if index or table is not MEASUREMENTS:  # That extension has no such term.
                SubElement(part, "field", index=str(index), term=(OBIS if term in OBIS_TERMS else DWC) + term)
    return as_xml(root)

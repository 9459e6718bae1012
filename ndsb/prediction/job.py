"""The work of `predict`: list the images, collect their answers on disk, and write the results from there."""

import hashlib
import json
import shutil
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from ndsb import __version__
from ndsb.datasets import Listing, Record, Sample, UnreadableImage, list_images, read_samples
from ndsb.errors import UserError
from ndsb.inference.ensemble import Ensemble
from ndsb.inference.suitability import is_unsuited
from ndsb.model.calibration import UNCLASSIFIED
from ndsb.prediction.classifying import SKIPPED, ClassifiedPage, PageClassifier, classify_here
from ndsb.prediction.counts.table import SampleAnswers, write_counts
from ndsb.prediction.formats import FORMATS
from ndsb.prediction.overwriting import check_table_place
from ndsb.prediction.results import Results, skipped_records
from ndsb.prediction.saved_answers import SavedAnswers, saving_answers
from ndsb.support.progress import image_bar, say
from ndsb.support.wording import name_some

ClassifyPages = Callable[[PageClassifier, Sequence[bytes]], Generator[ClassifiedPage, None, None]]


class Job(NamedTuple):
    inputs: Sequence[Path]
    out: Path
    format: str = "labels"
    counts: Path | None = None
    samples: Path | None = None


class Summary(NamedTuple):
    classified: int
    unclassified: int
    skipped: int
    unsuited: list[Path]


def write_predictions(job: Job, ensemble: Ensemble, classify: ClassifyPages = classify_here) -> Summary:
    listing, format_ = list_images(job.inputs, labelled=False, note=say), FORMATS[job.format]
    _spare_tables(job, listing)
    samples = _samples(job.samples, listing)
    if format_.check:
        format_.check(listing, ensemble.classes)
    classifier = PageClassifier(ensemble, with_scores=format_.needs_scores or job.counts is not None)
    with saving_answers(job.out, _name(job, listing, classifier), classifier.score_columns) as saved:
        _collect(listing, saved, classify(classifier, listing.pages_from(saved.done)))
        results = Results(listing, ensemble, saved)
        summary = _summary(results)
        if has_results := bool(summary.classified or not summary.skipped):
            _write(job, results, samples)
    if not has_results:
        raise UserError(f"None of the {len(listing):,} files can be read, for the reasons above. Check the files.")
    return summary


def _spare_tables(job: Job, listing: Listing) -> None:
    tables = [Path(table) for table in listing.reading.tables if isinstance(table, str)]
    for option, path in [("--out", job.out), ("--counts", job.counts)]:
        if path and path.is_file():
            check_table_place(path, tables, option)


def _samples(table: Path | None, listing: Listing) -> dict[str, Sample]:
    if table is None:
        return listing.samples
    given = read_samples(table, listing.samples)
    if not given.keys() & listing.samples.keys():
        raise UserError(
            f"{table} names none of these samples: {name_some(list(listing.samples))}. Spell them the same."
        )
    samples = {name: given.get(name, sample) for name, sample in listing.samples.items()}
    if missing := [name for name, sample in samples.items() if sample.millilitres is None]:
        say(f"Samples that have no volume in {table}, and so get no concentration: {name_some(missing)}.")
    return samples


def _name(job: Job, listing: Listing, classifier: PageClassifier) -> str:
    """It changes with anything that could change a stored answer."""
    places = [str(path.resolve()) for path in job.inputs]
    facts = [__version__, job.format, classifier.score_columns, places, listing.digest, classifier.ensemble.digest()]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def _collect(listing: Listing, saved: SavedAnswers, pages: Generator[ClassifiedPage, None, None]) -> None:
    if saved.done:
        say(f"Resuming after {saved.done:,} of {len(listing):,} images.")
        for record in skipped_records(listing, saved.decisions()):
            say(f"Skipped {record.id}: {_reason(record)}")
    with image_bar(len(listing), saved.done) as bar, closing(pages):
        for classified in pages:
            for image, reason in classified.skipped.items():
                say(f"Skipped {image}: {reason}")
            saved.add(classified)
            bar.update(len(classified.decisions))
    saved.save()


def _reason(record: Record) -> str:
    try:
        record.read()
    except UnreadableImage as error:
        return str(error)
    return "it could not be read before the job was stopped"


def _summary(results: Results) -> Summary:
    labels, unsuited, start = results.decisions["label"], [], 0
    for path, count in results.listing.counts.items():
        decisions, start = results.decisions[start : start + count], start + count
        classified = decisions[decisions["label"] != SKIPPED]
        if is_unsuited(results.ensemble, classified["label"], classified["likeliest"], classified["novelty"]):
            unsuited.append(path)
    skipped = int(np.sum(labels == SKIPPED))
    return Summary(len(labels) - skipped, int(np.sum(labels == UNCLASSIFIED)), skipped, unsuited)


def _write(job: Job, results: Results, samples: dict[str, Sample]) -> None:
    """Results are made in the hidden folder, so that a kill leaves nothing beside them."""
    format_, staging, target = FORMATS[job.format], results.saved.folder / "staging", job.out.resolve()
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    format_.write(staged := staging / "result", results)
    if job.counts:
        job.counts.parent.mkdir(parents=True, exist_ok=True)
        ensemble, answers = results.ensemble, _sample_answers(results, samples)
        write_counts(job.counts.resolve(), answers, ensemble.classes, ensemble.calibration, ensemble.thresholds)
    if format_.is_folder:
        target.mkdir(exist_ok=True)
        for file in list(staged.iterdir()):
            shutil.move(file, target / file.name)  # The folder may be another disk's mount point.
    else:
        staged.replace(target)


def _sample_answers(results: Results, samples: dict[str, Sample]) -> Iterator[SampleAnswers]:
    unreadable = results.unreadable_by_sample()
    for name, rows in results.rows_by_sample().items():
        decisions, scores = results.decisions[rows], cast(np.ndarray, results.saved.scores(rows))
        yield SampleAnswers(name, scores, decisions["label"], decisions["novelty"], *samples[name], unreadable[name])

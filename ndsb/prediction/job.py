"""The work of `predict`: list the images, classify those that have no saved answer, and write the results."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from ndsb.datasets import Listing, Sample, list_images, read_samples
from ndsb.datasets.records import SUFFIXES
from ndsb.datasets.sources.ifcb import BIN_SUFFIXES
from ndsb.errors import UserError
from ndsb.inference.abundance import NOT_GIVEN
from ndsb.inference.ensemble import Ensemble
from ndsb.inference.suitability import suits_model
from ndsb.model.calibration import UNCLASSIFIED
from ndsb.prediction.classifying import ClassifiedPage, PageClassifier, classify_here, reasons_unreadable
from ndsb.prediction.counts.table import SampleAnswers, write_counts
from ndsb.prediction.formats import FORMATS
from ndsb.prediction.given_labels import given_labels
from ndsb.prediction.pages import Page, cut_pages
from ndsb.prediction.results import Results, Writer
from ndsb.prediction.saved_answers import SavedAnswers, StoredScores, saving_answers
from ndsb.prediction.saved_outlines import load_outlines, save_outlines
from ndsb.support.files import delete_partials, source_hash
from ndsb.support.own_results import check_folder, check_replaceable, replacing_result
from ndsb.support.progress import image_bar, say
from ndsb.support.wording import name_some

ClassifyPages = Callable[[PageClassifier, Sequence[Page]], Generator[ClassifiedPage, None, None]]


COUNTS_KIND = "counts"
# A table under such a name would be taken for data, a model or a recipe. An empty bin's files are empty, too.
NOT_TABLES = (*SUFFIXES, *BIN_SUFFIXES, ".zip", ".h5", ".py", ".toml")
# Any change to the package may change an answer, also between releases.
_CODE_DIGEST = source_hash(Path(__file__).parents[1])


class Job(NamedTuple):
    inputs: Sequence[Path]
    out: Path
    format: str = "labels"
    counts: Path | None = None
    samples: Path | None = None
    labels: Path | None = None


class Summary(NamedTuple):
    classified: int
    unclassified: int
    by_person: int
    skipped: int
    unsuited: list[Path]


def check_outputs(job: Job, also_read: Iterable[Path] = ()) -> None:
    """Refuse places that the results may not take."""
    read = [*job.inputs, *filter(None, [job.samples, job.labels]), *also_read]
    if job.counts and job.out.resolve().is_relative_to(job.counts.resolve()):
        raise UserError("--out and --counts name the same file. Give each its own.")
    if FORMATS[job.format].is_folder:
        check_folder(job.out)
    for option, (path, kind) in _tables(job).items():
        if (suffix := path.resolve().suffix).lower() in NOT_TABLES:
            raise UserError(f"The result is a table, and {path} names a {suffix} file. Choose another {option}.")
        check_replaceable(path, kind, read, option)


def write_predictions(job: Job, ensemble: Ensemble, classify: ClassifyPages = classify_here) -> Summary:
    tables, outlines = list(filter(None, [job.samples, job.labels])), load_outlines(job.out, _CODE_DIGEST)
    listing = list_images(job.inputs, labelled=False, note=say, ignore=tables, outlines=outlines)
    check_outputs(job, [Path(table) for table in listing.reading.tables if isinstance(table, str)])
    samples, given = _samples(job.samples, listing), given_labels(job.labels, listing, ensemble)
    write = FORMATS[job.format].prepare(job.out, listing, given.classes)
    pages = cut_pages(listing, _CODE_DIGEST + ensemble.digest())
    with saving_answers(job.out, pages, len(ensemble.classes)) as saved:
        _classify_unsaved(saved, partial(classify, PageClassifier(ensemble)))
        results = Results(listing, ensemble, saved, given)
        summary = _summary(results)
        if has_results := bool(summary.classified or not summary.skipped):
            _write(job, write, results, _SampleAnswers(results, samples, summary.unsuited))
            save_outlines(job.out, _CODE_DIGEST, listing)
    if not has_results:
        raise UserError(f"None of the {len(listing):,} files can be read, for the reasons above. Check the files.")
    return summary


def _tables(job: Job) -> dict[str, tuple[Path, str]]:
    """The path and kind of result for each option that names a table."""
    out = {} if FORMATS[job.format].is_folder else {"--out": (job.out, job.format)}
    return out | ({"--counts": (job.counts, COUNTS_KIND)} if job.counts else {})


def _samples(table: Path | None, listing: Listing) -> dict[str, Sample]:
    if table is None:
        return listing.samples
    given = read_samples(table, listing.samples, listing.reading.fractionated)
    if not given.keys() & listing.samples.keys():
        raise UserError(
            f"{table} names none of these samples: {name_some(list(listing.samples))}. Spell them the same."
        )
    samples = {name: given.get(name, sample) for name, sample in listing.samples.items()}
    if missing := [name for name, sample in samples.items() if sample.millilitres is None]:
        say(f"Samples that have no volume in {table}, and so get no concentration: {name_some(missing)}.")
    return samples


def _classify_unsaved(
    saved: SavedAnswers, classify: Callable[[Sequence[Page]], Generator[ClassifiedPage, None, None]]
) -> None:
    unsaved = [page for page in saved.pages if not _reuse(saved, page)]
    total = len(saved.decisions)
    if done := total - sum(len(page.rows) for page in unsaved):
        say(f"{'Resuming after' if saved.is_resumed else 'Using the saved answers for'} {done:,} of {total:,} images.")
    if not unsaved:
        return
    with image_bar(total, done) as bar, closing(classify(unsaved)) as classified_pages:
        for page, classified in zip(unsaved, classified_pages, strict=True):
            _name_skipped(classified.skipped)
            saved.add(page, classified)
            bar.update(len(page.rows))


def _reuse(saved: SavedAnswers, page: Page) -> bool:
    """Not if an image that was unreadable has become readable, as when a network disk is back."""
    if not saved.load(page):
        return False
    reasons = reasons_unreadable(page, saved.decisions[page.rows])
    if None in reasons.values():
        return False
    _name_skipped(reasons)
    return True


def _name_skipped(reasons: Mapping[str, str | None]) -> None:
    for id_, reason in reasons.items():
        say(f"Skipped {id_}: {reason}")


def _summary(results: Results) -> Summary:
    is_readable, unsuited, start = results.is_readable, [], 0
    for path, count in results.listing.counts.items():
        rows, start = slice(start, start + count), start + count
        decisions = results.decisions[rows][is_readable[rows]]
        if not suits_model(results.ensemble, decisions["likeliest"], decisions["probability"], decisions["novelty"]):
            unsuited.append(path)
    by_person = is_readable & (results.given.labels != NOT_GIVEN)
    kinds = is_readable, results.labels == UNCLASSIFIED, by_person, ~is_readable
    classified, unclassified, given, skipped = (int(kind.sum()) for kind in kinds)
    return Summary(classified, unclassified, given, skipped, unsuited)


def _write(job: Job, write: Writer, results: Results, samples: Iterable[SampleAnswers]) -> None:
    """No table is replaced until all are whole."""
    ensemble = results.ensemble
    tables = _tables(job).items()
    for _, (path, _) in tables:
        delete_partials(path.resolve())
    with ExitStack() as stack:
        new = {option: stack.enter_context(replacing_result(path, kind, option)) for option, (path, kind) in tables}
        if job.counts:
            write_counts(new["--counts"], samples, results.classes, ensemble.calibration, ensemble.thresholds)
        write(new.get("--out", job.out), results)
        check_outputs(job)


@dataclass(frozen=True)
class _SampleAnswers:
    """What the counts need of each sample, as often as they ask."""

    results: Results
    samples: dict[str, Sample]
    unsuited: list[Path]

    def __iter__(self) -> Iterator[SampleAnswers]:
        results, listing = self.results, self.results.listing
        is_unsuited = np.repeat([path in self.unsuited for path in listing.counts], list(listing.counts.values()))
        for name, listed in results.rows_by_sample().items():
            rows, sample = listed[results.is_readable[listed]], self.samples[name]
            yield SampleAnswers(
                name,
                probabilities=cast(np.ndarray, StoredScores(results.saved, rows)),
                labels=results.labels[rows],
                novelty=results.decisions["novelty"][rows],
                millilitres=sample.millilitres,
                subsampling=sample.subsampling,
                reason=sample.reason,
                unreadable=len(listed) - len(rows),
                given=results.given.labels[rows],
                spot_checked=results.given.spot_checked[rows],
                factors=listing.weights[rows] if name in listing.reading.fractionated else None,
                unsuited=bool(is_unsuited[rows].any()),
            )

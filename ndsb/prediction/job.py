"""The work of `predict`: list the images, classify those that have no saved answer, and write the results."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ndsb.datasets import Listing, list_images, read_samples
from ndsb.datasets.records import SUFFIXES
from ndsb.datasets.sources.ifcb import BIN_SUFFIXES
from ndsb.datasets.taxonomy import Taxon
from ndsb.errors import UserError
from ndsb.inference.abundance import NOT_GIVEN
from ndsb.inference.ensemble import Ensemble
from ndsb.inference.ranks import at_rank
from ndsb.model.calibration import UNCLASSIFIED
from ndsb.prediction.classifying import ClassifiedPage, PageClassifier, classify_here, reasons_unreadable
from ndsb.prediction.counts.table import write_counts
from ndsb.prediction.formats import PLAIN_WRITERS, dwca, ecotaxa, ifcb
from ndsb.prediction.given_labels import given_labels
from ndsb.prediction.measuring import measuring, pixel_sizes, saved_sizes
from ndsb.prediction.pages import Page, bundled, cut_pages, joined
from ndsb.prediction.results import Results, Writer
from ndsb.prediction.sampling import Sampling
from ndsb.prediction.saved_answers import SavedAnswers, saving_answers
from ndsb.prediction.saved_bins import load_bins, save_bins
from ndsb.support.files import delete_partials, source_hash
from ndsb.support.own_results import check_folder, check_replaceable, replacing_result
from ndsb.support.progress import image_bar, say
from ndsb.support.wording import name_some

ClassifyPages = Callable[[PageClassifier, Sequence[Page]], Generator[ClassifiedPage, None, None]]

COUNTS_KIND, REPORT_KIND, ARCHIVE = "counts", "season report", "dwca"
# A table under such a name would be taken for data, a model or a recipe. An empty bin's files are empty, too.
NOT_TABLES = (*SUFFIXES, *BIN_SUFFIXES, ".zip", ".h5", ".py", ".toml")
SUFFIXES_OF_KIND = {REPORT_KIND: (".html", ".htm"), ARCHIVE: (".zip",)}
# The code that decides an image's answer or lays out its file.
_CODE_DIGEST = source_hash(
    *("datasets/images", "datasets/files/locations.py", "datasets/sources/ifcb.py", "datasets/sources/flowcam.py"),
    *("augment.py", "kernels", "ops", "layers", "networks", "model/calibration.py", "model/stored.py"),
    *("inference/ensemble.py", "inference/predictor.py", "inference/views.py"),
    *("prediction/classifying.py", "prediction/saved_answers.py"),
)


class Job(NamedTuple):
    inputs: Sequence[Path]
    out: Path
    format: str = "labels"
    counts: Path | None = None
    samples: Path | None = None
    labels: Path | None = None
    classes: Path | None = None
    rank: str | None = None
    sample_by: str | None = None
    measure: bool = False
    pixel_size: float | None = None
    report: Path | None = None
    dataset: Path | None = None

    @property
    def tables_read(self) -> list[Path]:
        return list(filter(None, [self.samples, self.labels, self.classes, self.dataset]))


class Summary(NamedTuple):
    classified: int
    unclassified: int
    by_person: int
    skipped: int
    unsuited: list[Path]
    size_units: Sequence[str] = ()


def check_outputs(job: Job, also_read: Iterable[Path] = ()) -> None:
    """Refuse places that the results may not take."""
    read, files = [*job.inputs, *job.tables_read, *also_read], _files(job)
    places = {"--out": job.out} | {option: path for option, (path, _) in files.items()}
    for pair in combinations(places, 2):
        first, second = (Path(str(places[option].resolve()).casefold()) for option in pair)  # as a Mac would
        if first.is_relative_to(second):
            raise UserError(f"{' and '.join(pair)} name the same file. Give each its own.")
    if job.format == ifcb.KIND:
        check_folder(job.out)
    for option, (path, kind) in files.items():
        suffix, wanted = path.resolve().suffix, SUFFIXES_OF_KIND.get(kind)
        if wanted and suffix.lower() not in wanted:
            raise UserError(f"{option} needs a name that ends in {wanted[0]}, such as {path.stem}{wanted[0]}.")
        if not wanted and suffix.lower() in NOT_TABLES:
            raise UserError(f"The result is a table, and {path} names a {suffix} file. Choose another {option}.")
        check_replaceable(path, kind, read, option)


def write_predictions(job: Job, ensemble: Ensemble, classify: ClassifyPages = classify_here) -> Summary:
    ranked, taxa = at_rank(ensemble, job.classes, job.rank)
    listing = list_images(job.inputs, labelled=False, note=say, ignore=job.tables_read, bins=load_bins(job.out))
    check_outputs(job, [Path(table) for table in listing.reading.tables if isinstance(table, str)])
    pages = cut_pages(listing, _CODE_DIGEST + ensemble.digest())
    sampling, given = _sampling(job, listing, pages), given_labels(job.labels, listing, ranked)
    scales = pixel_sizes(listing, sampling, job.pixel_size) if job.measure else None
    write = _writer(job, listing, given.classes, taxa)
    with saving_answers(job.out, pages, len(ensemble.classes)) as saved:
        with measuring(saved.folder, pages) if job.measure else nullcontext():
            _classify_unsaved(saved, partial(classify, PageClassifier(ensemble)), job.format == "features")
        results = Results(listing, ranked, saved, given, sampling, taxa)
        if scales is not None:
            sizes = saved_sizes(saved.folder, pages, results.is_readable)
            results = replace(results, sizes_in_pixels=sizes, pixel_sizes=scales)
        summary = _summary(results)
        if has_results := bool(summary.classified or not summary.skipped):
            _write(job, write, results)
            save_bins(job.out, listing)
    if not has_results:
        raise UserError(f"None of the {len(listing):,} files can be read, for the reasons above. Check the files.")
    return summary


def _writer(job: Job, listing: Listing, classes: list[str], taxa: Mapping[str, Taxon]) -> Writer:
    """It refuses, before any work, what the format cannot hold or replace."""
    if job.format == ifcb.KIND:
        return ifcb.prepare(job.out, listing)
    if job.format == "ecotaxa":
        return ecotaxa.prepare(listing, classes)
    return dwca.prepare(taxa, job.dataset) if job.format == ARCHIVE else PLAIN_WRITERS[job.format]


def _files(job: Job) -> dict[str, tuple[Path, str]]:
    """The path and kind of result for each option that names a file."""
    out = None if job.format == ifcb.KIND else job.out
    files = {"--out": (out, job.format), "--counts": (job.counts, COUNTS_KIND), "--report": (job.report, REPORT_KIND)}
    return {option: (path, kind) for option, (path, kind) in files.items() if path}


def _sampling(job: Job, listing: Listing, pages: Sequence[Page]) -> Sampling:
    if job.samples is None:
        return Sampling(listing, pages, {}, job.sample_by)
    given = read_samples(job.samples, listing.samples, listing.reading.fractionated)
    sampling = Sampling(listing, pages, given, job.sample_by)
    if given.keys() & listing.samples.keys():
        volumes = {name: sample.millilitres for name, sample in sampling.samples.items()}
    else:
        volumes = {pool.name: pool.facts.millilitres for pool in sampling.pools(np.ones(len(listing), bool))}
    if not given.keys() & volumes.keys():
        raise UserError(f"{job.samples} names none of these samples: {name_some(list(volumes))}. Spell them the same.")
    if any(volumes.values()) and (missing := [name for name, volume in volumes.items() if not volume]):
        say(f"Samples that have no volume in {job.samples}, and so get no concentration: {name_some(missing)}.")
    return sampling


def _classify_unsaved(
    saved: SavedAnswers,
    classify: Callable[[Sequence[Page]], Generator[ClassifiedPage, None, None]],
    with_features: bool,
) -> None:
    unsaved = [page for page in saved.pages if not _reuse(saved, page, with_features)]
    total = len(saved.decisions)
    if done := total - sum(len(page.rows) for page in unsaved):
        say(f"{'Resuming after' if saved.is_resumed else 'Using the saved answers for'} {done:,} of {total:,} images.")
    if not unsaved:
        return
    bundles = list(bundled(unsaved))
    with image_bar(total, done) as bar, closing(classify(list(map(joined, bundles)))) as classified:
        for bundle, (decisions, scores, skipped, features) in zip(bundles, classified, strict=True):
            _name_skipped(skipped)
            start = 0
            for page in bundle:
                own = slice(start, start := start + len(page.rows))
                kept = features[own] if with_features and features is not None else None
                saved.add(page, decisions[own], scores[own], kept)
            bar.update(start)


def _reuse(saved: SavedAnswers, page: Page, with_features: bool) -> bool:
    """Not if an image that was unreadable has become readable, as when a network disk is back."""
    if not saved.load(page, with_features):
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
    is_readable = results.is_readable
    by_person = is_readable & (results.given.labels != NOT_GIVEN)
    kinds = is_readable, results.labels == UNCLASSIFIED, by_person, ~is_readable
    classified, unclassified, given, skipped = (int(kind.sum()) for kind in kinds)
    return Summary(classified, unclassified, given, skipped, results.unsuited, results.size_units)


def _write(job: Job, write: Writer, results: Results) -> None:
    """No file is replaced until all are whole."""
    files = _files(job).items()
    for _, (path, _) in files:
        delete_partials(path.resolve())
    with ExitStack() as stack:
        new = {option: stack.enter_context(replacing_result(path, kind, option)) for option, (path, kind) in files}
        if job.counts:
            write_counts(new["--counts"], results.counts)
        if job.report:
            from ndsb.prediction.report.page import write_report

            write_report(new["--report"], results)
        write(new.get("--out", job.out), results)
        check_outputs(job)

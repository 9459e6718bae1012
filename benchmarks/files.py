"""Each reader and writer, small and large, and `predict` against a PyTorch DataLoader.

python benchmarks/files.py [MODEL] [readers | writers | nightly | small | pipelines]...
"""

import csv
import io
import itertools
import os
import shutil
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from timing import Row

from ndsb.datasets import generate, list_images
from ndsb.inference.ensemble import Ensemble, load_ensemble
from ndsb.prediction.classifying import DECISION, ClassifiedPage, PageClassifier
from ndsb.prediction.job import Job, write_predictions
from ndsb.prediction.pages import IMAGES_IN_A_PAGE, Page
from ndsb.recipes import make_recipe
from ndsb.support.own_results import HIDDEN_FOLDER

SMALL, LARGE = 2_000, 20_000
IN_A_SAMPLE = 1_000
# The difference between two jobs leaves out what both spend on starting. Both are long enough for two threads.
SHORT_JOB, LONG_JOB = 9_000, 20_000
SEASON = 10_000  # bins
PEER_TRIAL = 2_000
ROUNDS = 3


class Inputs:
    """The same pictures, as often as is asked, in each kind of input."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.pictures = [Image.open(path).copy() for path in sorted(generate(home / "drawn", 10, 20).glob("*/*"))]
        self.jpegs = [home / f"{number}.jpg" for number in range(len(self.pictures))]
        for picture, path in zip(self.pictures, self.jpegs, strict=True):
            picture.save(path)

    def names(self, count: int) -> Iterator[tuple[str, Path]]:
        return ((f"{n // IN_A_SAMPLE}/{n}.jpg", self.jpegs[n % len(self.jpegs)]) for n in range(count))

    def folder(self, count: int) -> Path:
        if not (folder := self.home / f"folder{count}").exists():
            for name, source in self.names(count):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                os.link(source, folder / name)
        return folder

    def zip(self, count: int) -> Path:
        with zipfile.ZipFile(path := self.home / f"{count}.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, source in self.names(count):
                archive.writestr(name, source.read_bytes())
        return path

    def table(self, count: int, name: str = "paths", header: str = "image\tsample\tnumber") -> Path:
        folder = self.folder(count).name
        lines = [f"{folder}/{file}\t{n // IN_A_SAMPLE}\t{n}" for n, (file, _) in enumerate(self.names(count))]
        (path := self.home / f"{name}{count}.tsv").write_text("\n".join([header, *lines]))
        return path

    def ecotaxa(self, count: int) -> Path:
        return self.table(count, "ecotaxa", "img_file_name\tsample_id\tobject_id")

    def bins(self, count: int) -> Path:
        (folder := self.home / f"bins{count}").mkdir(exist_ok=True)
        lines, pixels = [], io.BytesIO()
        for picture in itertools.islice(itertools.cycle(self.pictures), IN_A_SAMPLE):
            lines.append("0," * 15 + f"{picture.width},{picture.height},{pixels.tell()}\n")
            pixels.write(picture.tobytes())
        parts = {"adc": "".join(lines).encode(), "roi": pixels.getvalue(), "hdr": b"runTime: 1200\ninhibitTime: 9"}
        for suffix, content in parts.items():
            (first := folder / f"D20200101T000000_IFCB001.{suffix}").write_bytes(content)
            for number in range(1, count // IN_A_SAMPLE):
                if not (path := folder / f"D20200101T{number:06}_IFCB001.{suffix}").exists():
                    os.link(first, path)
        return folder


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def _growth(work: str, run: Callable[[Path], object], make: Callable[[int], Path]) -> Row:
    run(make(SMALL))
    paths = {count: make(count) for count in (SMALL, LARGE)}
    turns = [[_seconds(run, path) / count * 1e6 for count, path in paths.items()] for _ in range(ROUNDS)]
    small, large = np.median(turns, axis=0)
    return Row(work, f"{large:.0f} µs an image, of {LARGE:,}", f"{small:.0f} µs, of {SMALL:,}", small / large, 0.8)


def readers(inputs: Inputs, ensemble: Ensemble) -> Iterator[Row]:
    def read(path: Path) -> None:
        for record in list_images([path], labelled=False):
            record.read(colour=False)

    kinds = {"a folder": inputs.folder, "a zip": inputs.zip, "a table of paths": inputs.table}
    for kind, make in (kinds | {"an EcoTaxa table": inputs.ecotaxa, "IFCB bins": inputs.bins}).items():
        yield _growth(f"list and decode {kind}", read, make)


def made_up_answers(classifier: PageClassifier, pages: Sequence[Page]) -> Iterator[ClassifiedPage]:
    """In place of the network and the reading of pixels."""
    rng, count = np.random.default_rng(0), len(classifier.ensemble.classes)
    scores = rng.dirichlet(np.full(count, 0.02), IMAGES_IN_A_PAGE).astype(np.float32)
    decisions = np.rec.fromarrays([scores.argmax(1), scores.argmax(1), scores.max(1), np.zeros(len(scores))], DECISION)
    for size in (len(page.rows) for page in pages):
        yield ClassifiedPage(decisions[:size], scores[:size], {})


def _forget_answers(job: Job) -> None:
    shutil.rmtree(job.out.parent / HIDDEN_FOLDER / "answers", ignore_errors=True)
    shutil.rmtree(job.out, ignore_errors=True)  # An ifcb file that is up to date would not be written.


def writers(inputs: Inputs, ensemble: Ensemble) -> Iterator[Row]:
    jobs = {name: Job([], inputs.home / f"as_{name}", name) for name in ("labels", "kaggle", "ifcb", "ecotaxa")}
    jobs["labels and counts"] = jobs["labels"]._replace(counts=inputs.home / "counts.csv")
    for name, job in jobs.items():

        def write(path: Path, job: Job = job) -> None:
            _forget_answers(job)
            write_predictions(job._replace(inputs=[path]), ensemble, made_up_answers)

        yield _growth(f"list bins and write {name}", write, inputs.bins)


def nightly(inputs: Inputs, ensemble: Ensemble) -> Iterator[Row]:
    """The old bins' answers are made up, to save hours. The new bin goes through the network. It writes 12 GB."""
    folder, results = inputs.bins(SEASON * IN_A_SAMPLE), inputs.home / "nightly"
    job = Job([folder], results / "classified", "ifcb", results / "counts.csv")
    write_predictions(job, ensemble, made_up_answers)
    for file in list(folder.glob("D20200101T000000_*")):
        shutil.copy(file, file.with_name(file.name.replace("2020", "2021")))
    seconds = _seconds(write_predictions, job, ensemble)
    work = f"one new bin among {SEASON:,} of {IN_A_SAMPLE:,} images, as ifcb with counts"
    yield Row(work, f"{seconds:.0f} s", "60 s", 60 / seconds, 1)


def small_samples(inputs: Inputs, ensemble: Ensemble) -> Iterator[Row]:
    """In CPU time, taking turns."""
    folder, seconds = inputs.folder(SMALL), {1: 0.0, IN_A_SAMPLE: 0.0}
    for is_warm, size in itertools.product((False, True), seconds):
        lines = [f"{folder.name}/{file},s{n // size}" for n, (file, _) in enumerate(inputs.names(SMALL))]
        (table := inputs.home / "samples.csv").write_text("\n".join(["image,sample", *lines[: None if is_warm else 9]]))
        _forget_answers(job := Job([table], inputs.home / "labels.csv"))
        start = time.process_time()
        write_predictions(job, ensemble)
        seconds[size] = time.process_time() - start
    alone, together = seconds.values()
    work = f"{SMALL:,} images, each its own sample"
    yield Row(work, f"{alone:.1f} s", f"{together:.1f} s in samples of {IN_A_SAMPLE:,}", together / alone, 0.8)


def _peer_rate(folder: Path, ensemble: Ensemble) -> tuple[float, str]:
    """Of the fastest setting in a trial. Its preprocessing is plainer than ours: it finds no background or margin."""
    import torch
    from peers import Twin, has_bfloat16

    model, files, cores = ensemble.members[0].model, sorted(folder.glob("*/*")), len(os.sched_getaffinity(0))
    side = model.preprocessing.side

    class Images(torch.utils.data.Dataset):
        def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
            image = ImageOps.invert(Image.open(files[index]).convert("L"))
            square = ImageOps.pad(image, (side, side), Image.Resampling.BILINEAR)
            return np.array(square)[None], np.float32(image.size)

    @torch.inference_mode()
    def rate(count: int, workers: int, threads: int, dtype: torch.dtype) -> float:
        torch.set_num_threads(threads)
        twin = Twin(make_recipe("layers", layers=model.layers, side=side)).eval()
        twin, ends = twin.to(dtype, memory_format=torch.channels_last), []
        with (folder.parent / "peer.csv").open("w") as file:
            for pixels, sizes in torch.utils.data.DataLoader(Images(), 128, sampler=range(count), num_workers=workers):
                best = twin(pixels.to(dtype) / 255, sizes.log().to(dtype)).float().softmax(1).max(1)
                csv.writer(file).writerows(zip(best.indices.tolist(), best.values.tolist(), strict=True))
                ends.append(time.perf_counter())
        return (count - 128) / (ends[-1] - ends[0])

    shares = {(0, cores), (1, cores), (cores, cores), (max(1, cores // 2), max(1, cores // 2))}
    settings = [(*share, dtype) for share in shares for dtype in [torch.float32, *[torch.bfloat16] * has_bfloat16()]]
    workers, threads, dtype = best = max(settings, key=lambda setting: rate(PEER_TRIAL, *setting))
    return rate(len(files), *best), f"DataLoader with {workers} workers, {threads} threads, {dtype}"


def pipelines(inputs: Inputs, ensemble: Ensemble) -> Iterator[Row]:
    jobs = [Job([inputs.folder(count)], inputs.home / "labels.csv") for count in (SMALL, SHORT_JOB, LONG_JOB)]
    seconds = []
    for job in jobs:
        _forget_answers(job)
        seconds.append(_seconds(write_predictions, job, ensemble))
    _, short, long = seconds
    ours, (peer, setting) = (LONG_JOB - SHORT_JOB) / (long - short), _peer_rate(inputs.folder(SHORT_JOB), ensemble)
    whole = LONG_JOB / long
    yield Row("predict from JPEG files, once started", f"{ours:,.0f} images/s", "3,000 asked", ours / 3000, 1)
    yield Row(f"the same, {LONG_JOB:,} with compiling", f"{whole:,.0f} images/s", "3,000 asked", whole / 3000, 1)
    yield Row(
        "predict against PyTorch, once started", f"{ours:,.0f} images/s", f"{peer:,.0f}, {setting}", ours / peer, 2
    )


PARTS = {"readers": readers, "writers": writers, "nightly": nightly, "small": small_samples, "pipelines": pipelines}


def rows(model: str = "pretrained", *parts: str) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as home:
        inputs, ensemble = Inputs(Path(home)), load_ensemble([Path(model)], views=1)
        for part in parts or ("readers", "writers", "pipelines"):
            yield from PARTS[part](inputs, ensemble)


if __name__ == "__main__":
    for row in rows(*sys.argv[1:]):
        print(row, flush=True)

"""The scikit-learn estimator against the commands that do the same work."""

import contextlib
import io
import itertools
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from timing import Job, Row, alternate

import ndsb
from ndsb import predict, train
from ndsb.datasets import generate

FEW, MANY = 20, 200  # images in each of ten classes
TRAINING = ["--recipe=fast", "--epochs=2", "--validation=0.05", "--set", "calibration=0.05"]


def _compared(work: str, estimator: Job, command: Job) -> Row:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        ours, theirs = alternate({"estimator": estimator, "command": command}, rounds=3).values()
    return Row(work, f"{ours:.1f} s", f"{theirs:.1f} s, the command", theirs / ours, 0.8)


def _on(folder: Path) -> Iterator[Row]:
    paths, runs = sorted(folder.glob("*/*")), (f"{folder}-run{n}" for n in itertools.count())

    def train_uncached() -> None:
        os.environ["NDSB_CACHE"] = next(runs)
        assert train.main([str(folder), f"--out={next(runs)}", *TRAINING]) == 0

    yield _compared(
        f"the estimator fits `fast` to {len(paths):,} images, for 2 epochs",
        lambda: ndsb.PlanktonClassifier(epochs=2).fit(paths, [path.parent.name for path in paths]),
        train_uncached,
    )
    yield _compared(
        f"the estimator loads `pretrained`, and labels {len(paths):,} images",
        lambda: ndsb.load(views=1).predict(paths),
        lambda: predict.main([str(folder), "--views=1", f"--out={folder}.csv"]),
    )


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as home:
        for count in (FEW, MANY):
            yield from _on(generate(Path(home, str(count)), per_class=count))

"""`python -m ndsb.train` as a whole: its start, its overhead over the bare steps, and its memory."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from timing import Row

from ndsb.datasets import generate

FEW, MANY = 100, 1000  # images in each of ten classes

# Runs the command, and reports each call of a compiled function inside the training loop.
WATCHED = """
import json, resource, sys, time
from pytensor.compile import Function
from ndsb.train import main
from ndsb.training.loop import Loop

calls, call, run = [], Function.__call__, Loop.run

def timed(*args):
    start = time.time()
    result = call(*args)
    calls.append((start, time.time()))
    return result

def watched(*args, **options):
    Function.__call__ = timed
    run(*args, **options)
    Function.__call__ = call

Loop.run = watched
main(sys.argv[1:])
print(json.dumps({"calls": calls, "kB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}))
"""


def _run(data: Path, out: Path, environment: dict[str, str]) -> dict[str, float]:
    start, command = time.time(), [sys.executable, "-c", WATCHED, str(data), "--out", str(out), "--epochs", "1"]
    output = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True).stdout
    seen = json.loads(output.splitlines()[-1])
    with (out / "history.csv").open() as file:
        epoch = float(next(csv.DictReader(file))["seconds"])
    calls = np.array(seen["calls"])
    return {"first": calls[0, 1] - start, "epoch": epoch, "bare": np.diff(calls).sum(), "GB": seen["kB"] / 1e6}


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        few, many = (generate(home / f"images{count}", per_class=count) for count in (FEW, MANY))
        caches = {"NUMBA_CACHE_DIR": f"{home}/numba", "NDSB_CACHE": f"{home}/images"}
        caches["PYTENSOR_FLAGS"] = f"base_compiledir={home}/pytensor"
        cold, warm, large = (_run(data, home / f"run{n}", caches) for n, data in enumerate([few, few, many]))
    for label, run, limit in (("cold", cold, 60), ("warm", warm, 5)):
        yield Row(
            f"start to first step, {label}", f"{run['first']:.1f} s", f"{limit} s allowed", limit / run["first"], 1
        )
    epoch, bare = large["epoch"], large["bare"]
    yield Row(
        f"an epoch of {10 * MANY:,} images", f"{epoch:.1f} s", f"{bare:.1f} s, its bare steps", bare / epoch, 1 / 1.1
    )
    tenfold = 10 * warm["epoch"]
    yield Row(
        "ten times the images, time", f"{epoch:.1f} s", f"{tenfold:.1f} s, ten small epochs", tenfold / epoch, 0.9
    )
    yield Row(
        "ten times the images, memory",
        f"{large['GB']:.2f} GB, from {warm['GB']:.2f}",
        "2 GB allowed",
        2 / large["GB"],
        1,
    )

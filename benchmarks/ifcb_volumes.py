"""Compare IFCB volumes with pyifcb's, and both with the truth, on seeded bins that are sound or damaged.

python benchmarks/ifcb_volumes.py PYTHON

PYTHON is an interpreter that has pyifcb (github.com/joefutrelle/pyifcb), whose pinned versions need their own
environment. Prints a Markdown table.
"""

import argparse
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ndsb.datasets import list_images

ASK_PYIFCB = """
import sys, ifcb
for path in sys.stdin.read().splitlines():
    try:
        print(float(ifcb.open_raw(path).ml_analyzed))
    except Exception:
        print("nan")
"""
NEW_KINDS = (
    *("sound", "zero header", "wrong header", "last run time", "last inhibit time", "inhibit spikes"),
    *("last times zero", "first row", "carried clock", "long pause", "cut short"),
    *("few triggers", "fast run", "second row", "last clock", "inhibit jumps for good", "no inhibit times"),
)
OLD_KINDS = ("sound", "past midnight", "IFCB5 after May 2015", "cut short", "last grab time")
MILLILITRES_A_SECOND = 0.25 / 60
CLOSE = 0.005


def triggers(rng: np.random.Generator, count: int, least: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The wait before each trigger, the inhibit after it, and each row's trigger. A few triggers have two rows."""
    inhibits = least + rng.exponential(0.01, count)
    waits = rng.exponential((rng.uniform(900, 1230) - inhibits.sum()) / count, count)
    return waits, inhibits, np.repeat(np.arange(count), 1 + (rng.random(count) < 0.05))


def new_bin(rng: np.random.Generator, kind: str) -> tuple[str, np.ndarray, float]:
    """The header, the rows, and the true seconds of looking, at the usual speed."""
    count = int(rng.integers(10, 60) if kind == "few triggers" else rng.integers(500, 5000))
    waits, inhibits, of_row = triggers(rng, count + 1, 0.075)
    if kind == "long pause":
        inhibits[count // 2] += rng.uniform(10, 100)
    inhibited = np.cumsum(inhibits) - inhibits
    clock = np.cumsum(waits) + inhibited
    run, inhibit, of_row = clock[-1], inhibited[-1], of_row[of_row < count]  # The run ends during the last wait.
    rows, truth, speed = np.zeros((len(of_row), 24)), run - inhibit, 1
    rows[:, 0], rows[:, 1], rows[:, 23] = of_row + 1, clock[of_row], inhibited[of_row]
    rows[:, 22] = rows[:, 1] + 0.04
    much = rng.uniform(100, 1500)
    match kind:
        case "zero header":
            run = inhibit = 0
        case "wrong header":
            run, inhibit = run * rng.choice([0.5, 2]), inhibit * rng.uniform(0, 1.5)
        case "last run time":
            rows[-1, 22] += much
        case "last inhibit time":
            rows[-1, 23] += much
        case "inhibit spikes":
            rows[rng.integers(2, len(rows), 5), 23] += much
        case "last times zero":
            rows[-rng.integers(1, 20) :, 22:] = 0
        case "first row":
            rows[0, 22:] = much, much / 10
        case "carried clock":
            rows[:, 22:] += much, much / 10
            run, inhibit = (run + much, inhibit + much / 10) if rng.random() < 0.5 else (run, inhibit)
        case "cut short":
            rows = rows[: int(len(rows) * rng.uniform(0.3, 0.8))]
            truth = rows[-1, 1] - rows[-1, 23]
        case "fast run":
            speed = int(rng.integers(2, 6))
        case "second row":
            rows[1, 22] += much / 3
        case "last clock":
            rows[-1, 1] += much
        case "inhibit jumps for good":
            rows[len(rows) // 2 :, 23] += much / 3
        case "no inhibit times":
            rows[:, 23] = 0
    header = f"runSampleFast: {speed > 1}\nRunFastFactor: {speed}\nrunTime: {run}\ninhibitTime: {inhibit}\n"
    return f"SoftwareVersion: 2\n{header}", rows, truth * speed


def old_bin(rng: np.random.Generator, kind: str) -> tuple[str, np.ndarray, float]:
    waits, inhibits, of_row = triggers(rng, int(rng.integers(500, 5000)), 0.05 if "IFCB5" in kind else 0.073)
    if kind == "cut short":
        of_row = of_row[: int(len(of_row) * rng.uniform(0.3, 0.8))]
    ended = np.cumsum(waits + inhibits)
    rows, times = np.zeros((len(of_row), 16)), [1, 7, 8]
    rows[:, 0] = of_row + 1
    rows[:, times] = np.column_stack([ended, ended - inhibits - waits, ended - inhibits])[of_row]
    if kind == "past midnight":
        rows[:, times] -= 24 * 3600 * (rows[:, times] > rng.uniform(100, 800))
    if kind == "last grab time":
        rows[-1, 8] += rng.uniform(100, 1500)
    return "", rows, waits[: of_row[-1] + 1].sum()


def write_bins(folder: Path, schema: str, kind: str, count: int, seed: int) -> dict[Path, float]:
    """Each bin's `.adc`, and its true volume."""
    rng, volumes = np.random.default_rng([seed, *f"{schema} {kind}".encode()]), {}
    for number in range(count):
        header, rows, seconds = (new_bin if schema == "new" else old_bin)(rng, kind)
        old_name = f"IFCB5_{2016 if 'IFCB5' in kind else 2012}_028_{number // 60:04}{number % 60:02}"
        adc = folder / f"{f'D20240503T101500_IFCB{number + 100}' if schema == 'new' else old_name}.adc"
        np.savetxt(adc, rows, "%.10g", ",")
        adc.with_suffix(".hdr").write_text(header)
        adc.with_suffix(".roi").touch()
        volumes[adc] = seconds * MILLILITRES_A_SECOND
    return volumes


def worst(found: np.ndarray, reference: np.ndarray) -> str:
    errors = abs(found / reference - 1)
    return "no volume" if np.isnan(errors).any() else f"{errors.max():.2%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python")
    parser.add_argument("--bins", type=int, default=15, help="of each kind")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    kinds = [("new", kind) for kind in NEW_KINDS] + [("old", kind) for kind in OLD_KINDS]
    truths: dict[Path, float] = {}
    ours = []
    with TemporaryDirectory() as scratch:
        for number, (schema, kind) in enumerate(kinds):
            (folder := Path(scratch, str(number))).mkdir()
            volumes = write_bins(folder, schema, kind, options.bins, options.seed)
            samples = list_images([folder], labelled=False).samples
            ours += [samples[adc.stem].millilitres or np.nan for adc in volumes]
            truths |= volumes
        paths = "\n".join(map(str, truths))
        theirs = subprocess.check_output([options.python, "-c", ASK_PYIFCB], input=paths, text=True).split()
    results = np.array([ours, list(map(float, theirs)), list(truths.values())]).reshape(3, len(kinds), -1)
    print(f"| schema | bins | within {CLOSE:.1%} of pyifcb | largest difference | our largest error | pyifcb's |")
    print("|---" * 6 + "|")
    for (schema, kind), our, their, truth in zip(kinds, *results, strict=True):
        close = f"{(abs(our / their - 1) <= CLOSE).sum()} of {len(our)}"
        print(f"| {schema} | {kind} | {close} | {worst(our, their)} | {worst(our, truth)} | {worst(their, truth)} |")


if __name__ == "__main__":
    main()

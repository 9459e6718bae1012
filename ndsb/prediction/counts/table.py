"""The table of `predict --counts`: how much of each class is in each sample."""

import csv
import io
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ndsb.datasets.samples import MILLILITRES_IN, Place
from ndsb.prediction.counts.samples import Counts, SampleCounts
from ndsb.support.dates import written
from ndsb.support.tables import as_text

HEADER = [
    *("sample", "class", "count"),
    *("corrected", "corrected_low", "corrected_high"),
    *("per_ml", "per_ml_low", "per_ml_high"),
    *("millilitres", "subsampling", "threshold", "note"),
]
FEW_LABELS = "the model had few labelled images of this class"
ESTIMATE = ("", "_low", "_high")


def write_counts(path: Path, counts: Counts) -> None:
    """A row for each sample and class. The columns after HEADER are there only if some sample has a value."""
    samples = counts.samples
    has_times = any(sample.facts.time is not None for sample in samples)
    has_places = any(sample.facts.place for sample in samples)
    units = [unit for unit in MILLILITRES_IN if unit == "ml" or any(own.facts.unit == unit for own in samples)]
    masses = {"biovolume": f"biovolume_{counts.size_unit}3"} if counts.size_unit else {}
    masses |= {"carbon": "carbon_pg"} if any(sample.carbon is not None for sample in samples) else {}
    header = [*HEADER, *["time"] * has_times, *Place._fields * has_places]
    header += [f"per_{unit}{part}" for unit in units[1:] for part in ESTIMATE]
    header += [name + per for name in masses.values() for per in ["", *(f"_per_{unit}" for unit in units)]]

    # A season has a million rows, so what they share is formatted once.
    names, width = [_line([name]) for name in counts.classes], len(counts.classes)
    thresholds = [f"{threshold:.3f}" for threshold in counts.thresholds] + [""] * (width - len(counts.thresholds))
    with path.open("w", newline="", encoding="utf-8") as file:
        file.write(_line(header) + "\r\n")
        for sample in samples:
            facts, per_ml = sample.facts, sample.per_ml or [None] * 3
            notes = [_line(["; ".join([*sample.notes, *more])]) for more in ([], [FEW_LABELS])]
            situation = [written(facts.time)] * has_times + [*(facts.place or Place())] * has_places
            columns = [
                *([_line([sample.name])] * width, names, _cells(sample.count, width, "%d")),
                *map(_cells, sample.corrected or [None] * 3, [width] * 3, ["%.1f", "%.0f", "%.0f"]),
                *(_cells(part, width) for part in per_ml),
                [",".join(_cells(np.array([facts.millilitres, facts.subsampling], float), 2))] * width,
                thresholds,
                [notes[few] for few in counts.few_labels.tolist()],
                *[[_line(situation)] * width] * bool(situation),
                *(_cells(part, width) for part in _further(sample, units, list(masses))),
            ]
            file.write("\r\n".join(map(",".join, zip(*columns, strict=True))) + "\r\n")


def _line(cells: Iterable[object]) -> str:
    csv.writer(line := io.StringIO()).writerow([*map(as_text, cells), ""])  # A lone empty cell would be quoted.
    return line.getvalue().removesuffix(",\r\n")


def _further(sample: SampleCounts, units: list[str], masses: list[str]) -> Iterator[np.ndarray | None]:
    def per(unit: str, values: np.ndarray | None) -> np.ndarray | None:
        return None if values is None else values * MILLILITRES_IN[unit]

    yield from (per(unit, part) for unit in units[1:] for part in sample.per_ml or [None] * 3)
    for mass in masses:
        yield getattr(sample, mass)
        yield from (per(unit, getattr(sample, f"{mass}_per_ml")) for unit in units)


def _cells(values: np.ndarray | None, width: int, form: str = "%.6g") -> list[str]:
    """Blank where a value is not known."""
    return [""] * width if values is None else ["" if math.isnan(value) else form % value for value in values.tolist()]

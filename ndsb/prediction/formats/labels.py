"""The default table: a row for each image."""

import math
from pathlib import Path

import numpy as np

from ndsb.datasets.samples import Place
from ndsb.prediction.measuring import SIZES, size_columns
from ndsb.prediction.results import Results
from ndsb.support.dates import written
from ndsb.support.tables import writing_table

LABELS_HEADER = ["image", "sample", "label", "probability", "model_label", "best_guess", "reason", "source"]


def write_labels(path: Path, results: Results) -> None:
    """The columns after LABELS_HEADER are there only if some image has a value."""
    sampling, units = results.sampling, results.size_units
    header = [*LABELS_HEADER, *["time"] * sampling.has_times, *Place._fields * sampling.has_places]
    periods = np.full(len(results.listing) if results.period else 0, None, object)
    for pool in results.pools if results.period else ():
        periods[pool.rows] = pool.name
    with writing_table(path, [*header, *(name for unit in units for name in size_columns(unit))]) as write_row:
        for record, label, source, model_label, best_guess, probability, reason, row in results:
            sample = periods[row] if results.period else record.sample
            cells: list[object] = [record.id, sample, label, f"{probability:.9g}"]
            cells += model_label, best_guess, reason, source
            if sampling.has_times:
                cells.append("" if math.isnan(time := float(sampling.times[row])) else written(time // 1))
            if sampling.has_places:
                cells += sampling.place_of(record) or Place()
            if units:
                cells += _sizes(results, row)
            write_row(cells)


def _sizes(results: Results, row: int) -> list[str]:
    """An image's sizes stand in the columns of its own unit, and the others are blank."""
    cells = []
    for unit in results.size_units:
        table = results.sizes if unit == "um" else results.sizes_in_pixels
        is_own = (unit == "px") == math.isnan(results.pixel_sizes[row])
        sizes = table[row].tolist() if table is not None and is_own else [math.nan] * len(SIZES)
        cells += ["" if math.isnan(size) else f"{size:.6g}" for size in sizes]
    return cells

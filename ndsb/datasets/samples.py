"""How much water each sample stands for, and the table in which a user says so."""

import math
import re
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from ndsb.errors import UserError
from ndsb.support.tables import Columns, Table, is_missing, reading_table, speller

SAMPLE_COLUMNS = ("sample", "sample_id", "sample_name", "bin", "pid")
MILLILITRES_IN = {
    "volume_ml": 1.0,
    "volume_l": 1e3,
    "volume_m3": 1e6,
    "millilitres": 1.0,
    "ml_analyzed": 1.0,
    "volume": 1.0,
}
FACTOR_COLUMNS = ("subsampling", "subsampling_factor", "subsample_factor", "subsample", "factor")
# To pass over a column with one of these words could make each concentration several times too low.
LIKE_A_FACTOR = re.compile("sub_?sampl|split|fraction|aliquot|dilut|factor")


class Sample(NamedTuple):
    """A concentration is a count times `subsampling`, over `millilitres`. `reason` says why those are unknown."""

    millilitres: float | None = None
    subsampling: float = 1.0
    reason: str = "no volume is known; give one with --samples"


def read_samples(
    path: Path, stated: dict[str, Sample] | None = None, fractionated: Container[str] = ()
) -> dict[str, Sample]:
    """The table's samples. Where a cell is empty, what the data has `stated` stands.

    The objects of `fractionated` samples have factors of their own.
    """
    advice = "Give it a header such as: sample,volume_ml,subsampling (or volume_l, volume_m3)."
    samples: dict[str, Sample] = {}
    stated = stated or {}
    spell = speller(stated)
    with reading_table(path.open("rb"), str(path), _is_header, advice) as table:
        unit = _volume_column(table)
        for cell, volume, factor in table.rows(table.column(SAMPLE_COLUMNS), unit, _factor_column(table), known=stated):
            name = cell if cell in stated else spell(" ".join(cell.split()))
            if not name:
                raise table.mistake("it names no sample. Fill that in, or remove the row")
            sample = stated.get(name, Sample())
            if unit and not is_missing(volume):
                sample = sample._replace(millilitres=_volume(table, volume) * MILLILITRES_IN[unit], reason="")
            if not is_missing(factor):
                sample = sample._replace(subsampling=_factor(table, factor))
                if name in fractionated and sample.subsampling != 1:
                    raise table.mistake(f"each size fraction of {name} has its own subsampling. Leave that cell empty")
            if math.isnan(sample.subsampling):  # The data has one, but it cannot be read.
                sample = stated[name]
            if samples.setdefault(name, sample) != sample:
                raise table.mistake(f"{name} has other values further up. Keep one row for each sample")
    return samples


def _is_header(columns: Columns) -> bool:
    return bool(columns.first(SAMPLE_COLUMNS) and columns.first([*MILLILITRES_IN, *FACTOR_COLUMNS]))


def _volume_column(table: Table) -> str | None:
    found = table.column(MILLILITRES_IN)
    if not found and (odd := [name for name in table.columns if "vol" in name]):
        raise UserError(f"{table.name} has a column {odd[0]}. Name it volume_ml, volume_l or volume_m3, by its unit.")
    if found == "volume" and (units := [name for name in table.columns if {"unit", "units"} & {*name.split("_")}]):
        raise UserError(
            f"{table.name} has a column {units[0]}, which is not read. "
            "Give all volumes in one unit, in a column volume_ml, volume_l or volume_m3."
        )
    return found


def _factor_column(table: Table) -> str | None:
    found = table.column(FACTOR_COLUMNS)
    if not found and (odd := list(filter(LIKE_A_FACTOR.search, table.columns))):
        raise UserError(
            f"{table.name} has a column {odd[0]}. If it says how much of a sample was imaged, name it subsampling, "
            "with 8 for an eighth. If not, add an empty column of that name."
        )
    return found


def _volume(table: Table, cell: str) -> float:
    if (volume := table.number(cell)) <= 0:
        raise table.mistake(f"a volume of {cell} is impossible. Leave the cell empty if it is unknown")
    return volume


def _factor(table: Table, cell: str) -> float:
    if (factor := table.number(cell)) < 1:
        raise table.mistake(f"the subsampling factor {cell} is below 1. If an eighth was imaged, write 8")
    return factor

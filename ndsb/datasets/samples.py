"""How much water each sample stands for, when and where it was taken, and the table in which a user says so."""

import math
import re
from collections.abc import Container, Iterable
from pathlib import Path
from typing import NamedTuple

from ndsb.errors import UserError
from ndsb.support import dates
from ndsb.support.tables import Columns, Table, is_missing, parse_number, reading_table, speller

SAMPLE_COLUMNS = ("sample", "sample_id", "sample_name", "bin", "pid")
MILLILITRES_IN = {"ml": 1.0, "l": 1e3, "m3": 1e6}
UNIT_OF_COLUMN = {
    "volume_ml": "ml",
    "volume_l": "l",
    "volume_m3": "m3",
    "millilitres": "ml",
    "ml_analyzed": "ml",
    "volume": "ml",
}
FACTOR_COLUMNS = ("subsampling", "subsampling_factor", "subsample_factor", "subsample", "factor")
# To pass over a column with one of these words could make each concentration several times too low.
LIKE_A_FACTOR = re.compile("sub_?sampl|split|fraction|aliquot|dilut|factor")
DATE_COLUMNS = (
    "datetime",
    "timestamp",
    "date",
    "sample_date",
    "sampling_date",
    "event_date",
    "date_utc",
    "datetime_utc",
)
CLOCK_COLUMNS = ("time", "time_utc", "sample_time", "sampling_time", "event_time")
PLACE_COLUMNS = (
    ("latitude", "lat", "decimal_latitude"),
    ("longitude", "lon", "long", "lng", "decimal_longitude"),
    ("depth_min", "min_depth", "depth", "depth_m"),
    ("depth_max", "max_depth", "depth", "depth_m"),
)
PIXEL_COLUMNS = ("pixel_size", "pixel_size_um", "pixel_size_μm", "um_per_pixel")


class Place(NamedTuple):
    """In degrees north and east, and metres below the surface."""

    latitude: float | None = None
    longitude: float | None = None
    depth_min: float | None = None
    depth_max: float | None = None


class Sample(NamedTuple):
    """A concentration is a count times `subsampling`, over `millilitres`. `reason` says why those are unknown."""

    millilitres: float | None = None
    subsampling: float = 1.0
    reason: str = "no volume is known; give one with --samples"
    unit: str = "ml"  # in which the volume was given
    time: float | None = None  # Unix seconds, at its start
    end: float | None = None
    place: Place | None = None
    pixel_size: float | None = None  # micrometres


def read_samples(
    path: Path, stated: dict[str, Sample] | None = None, fractionated: Container[str] = ()
) -> dict[str, Sample]:
    """The table's samples. Where a cell is empty, what the data has `stated` stands.

    The objects of `fractionated` samples have factors of their own.
    """
    advice = "Give it a header such as: sample,volume_ml,subsampling,date (or volume_l, volume_m3)."
    samples: dict[str, Sample] = {}
    stated = stated or {}
    spell = speller(stated)
    with reading_table(path.open("rb"), str(path), _is_header, advice) as table:
        volumes = _volume_column(table)
        columns = map(table.column, (PIXEL_COLUMNS, DATE_COLUMNS, CLOCK_COLUMNS, *PLACE_COLUMNS))
        cells = table.rows(table.column(SAMPLE_COLUMNS), volumes, _factor_column(table), *columns, known=stated)
        rows = [(table.line, name, ["" if is_missing(cell) else cell for cell in rest]) for name, *rest in cells]
    order = _order_of_dates(_when(*row[3:5]) for _, _, row in rows)
    for table.line, cell, (volume, factor, pixel_size, date, clock, *place) in rows:
        name = cell if cell in stated else spell(" ".join(cell.split()))
        if not name:
            raise table.mistake("it names no sample. Fill that in, or remove the row")
        sample = stated.get(name, Sample())
        if volumes and volume:
            unit = UNIT_OF_COLUMN[volumes]
            millilitres = _positive(table, volume, "volume") * MILLILITRES_IN[unit]
            sample = sample._replace(millilitres=millilitres, reason="", unit=unit)
        if factor:
            sample = sample._replace(subsampling=_factor(table, factor))
            if name in fractionated and sample.subsampling != 1:
                raise table.mistake(f"each size fraction of {name} has its own subsampling. Leave that cell empty")
        if math.isnan(sample.subsampling):  # The data has one, but it cannot be read.
            sample = stated[name]
        if pixel_size:
            sample = sample._replace(pixel_size=_positive(table, pixel_size, "pixel size"))
        if when := _when(date, clock):
            sample = sample._replace(time=best_time(_time(table, when, order), sample.time))
        sample = sample._replace(place=best_place(_place(table, *place), sample.place))
        if samples.setdefault(name, sample) != sample:
            raise table.mistake(f"{name} has other values further up. Keep one row for each sample")
    return samples


def best_time(given: float | None, own: float | None) -> float | None:
    """A date without an hour does not replace a time on that day."""
    return own if given is None or (own is not None and own // dates.DAY * dates.DAY == given) else given


def best_place(given: Place | None, own: Place | None) -> Place | None:
    if not given or not own:
        return given or own
    return Place(*(old if new is None else new for new, old in zip(given, own, strict=True)))


def _is_header(columns: Columns) -> bool:
    facts = [*UNIT_OF_COLUMN, *FACTOR_COLUMNS, *PIXEL_COLUMNS, *DATE_COLUMNS, *CLOCK_COLUMNS, *PLACE_COLUMNS[0]]
    return bool(columns.first(SAMPLE_COLUMNS) and columns.first(facts))


def _volume_column(table: Table) -> str | None:
    found = table.column(UNIT_OF_COLUMN)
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


def _positive(table: Table, cell: str, what: str) -> float:
    if (value := table.number(cell)) <= 0:
        raise table.mistake(f"a {what} of {cell} is impossible. Leave the cell empty if it is unknown")
    return value


def _factor(table: Table, cell: str) -> float:
    if (factor := table.number(cell)) < 1:
        raise table.mistake(f"the subsampling factor {cell} is below 1. If an eighth was imaged, write 8")
    return factor


def _when(date: str, clock: str) -> str:
    """A column `time` may hold the hour of the date, or both. An hour or a duration alone says nothing."""
    if not date or dates.readings(clock):
        return clock if len(re.findall(r"[-/.]|[A-Za-z]{3} \d", clock)) > 1 or dates.readings(clock) else ""
    date = re.sub(r"[ T]0?0:00(:00)?$", "", date)  # as a spreadsheet saves a bare date
    if not clock or ":" in date:
        return date
    clock = re.sub(r"^(\d\d?)h?(\d\d)(\d\d)?$", lambda found: ":".join(filter(None, found.groups())), clock)
    return f"{date} {clock}" if ":" in clock else f"{date} at {clock}"  # which is refused


def _order_of_dates(cells: Iterable[str]) -> set[str]:
    """Day first, month first or both: those in which every such date in the column makes sense."""
    unclear = (found for found in map(dates.readings, cells) if found and dates.CLEAR not in found)
    return {dates.DAY_FIRST, dates.MONTH_FIRST}.intersection(*unclear)


def _time(table: Table, cell: str, orders: set[str]) -> float:
    found = dates.readings(cell)
    times = sorted({time for order, time in found.items() if order == dates.CLEAR or order in orders})
    if len(times) > 1:
        first, second = (f"{dates.moment(time):%Y-%m-%d}" for time in times)
        raise table.mistake(f"the date {cell} can be read in two ways. Write {first} or {second}")
    if not times:
        cause = (
            "is in another order than other rows' dates" if found else "is not a clear date or time, with a full year"
        )
        raise table.mistake(f"{cell!r} {cause}. Write it as in 2024-05-31, or 2024-05-31 14:30")
    return times[0]


def _place(table: Table, latitude: str, longitude: str, shallowest: str, deepest: str) -> Place | None:
    if bool(latitude) != bool(longitude):
        raise table.mistake("it has only one of latitude and longitude. Give both, or neither")
    north, east = (_degrees(table, latitude, 90), _degrees(table, longitude, 180)) if latitude else (None, None)
    # A depth may be a range, or a word such as `surface`, which is passed over.
    cells = (re.split(r"(?<=\d) *[-\u2013] *", cell) for cell in (shallowest, deepest))
    depths = [abs(table.number(part)) for parts in cells for part in parts if re.fullmatch(r"-?\d[\d.,]*", part)]
    place = Place(north, east, min(depths, default=None), max(depths, default=None))
    return None if place == Place() else place


def _degrees(table: Table, cell: str, most: int) -> float:
    degrees = parse_number(cell.replace(",", ".").replace("\u2212", "-").removesuffix("\u00b0"))
    if degrees is None or abs(degrees) > most:
        raise table.mistake(f"{cell!r} is not in decimal degrees from -{most} to {most}. South and west are negative")
    return degrees

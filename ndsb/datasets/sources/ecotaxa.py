"""EcoTaxa's archives: `ecotaxa*.tsv` tables with a row for each image of each object."""

import math
import pickle
import posixpath
import re
import zlib
from array import array
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from sys import intern
from typing import NamedTuple

import numpy as np

from ndsb.datasets.files.trees import Tree, beside
from ndsb.datasets.records import Annotation, Reading, Record, Scan, failed_record, image_record
from ndsb.datasets.samples import Place, Sample
from ndsb.datasets.sources.source import Contents, Source
from ndsb.support.dates import from_iso
from ndsb.support.tables import Columns, MissingColumns, is_missing, parse_number

SUFFIXES = (".tsv", ".txt")
NEEDED = ("object_id", "img_file_name")
ANNOTATION = ("object_annotation_status", "object_annotation_category", "object_annotation_category_id")
STATUSES = ("validated", "predicted", "dubious", "discarded", "")
# ZooProcess's: the cubic metres that the net filtered, and the part of the catch that is on the scan.
SAMPLING = ("sample_tot_vol", "acq_sub_part")
TIME = ("object_date", "object_time")
PLACE = ("object_lat", "object_lon", "object_depth_min", "object_depth_max")
OPTICS = (
    *("process_particle_pixel_size_mm", "process_particle_pixel_size_μm", "process_particle_pixel_size_m"),
    *("process_particle_pixel_size_um", "process_pixel", "acq_instrument", "acq_pixel", "process_scale"),
)
COLUMNS = (*NEEDED, "img_rank", "sample_id", "acq_id", *ANNOTATION, *SAMPLING, *TIME, *PLACE, *OPTICS)
ROWS_IN_A_PAGE = 512
ITS_FOLDER, ITS_ROWS = "folder", "rows"  # the images that a table has the say over
OUR_COLUMN = "object_ndsb_label"
ZOOPROCESS_UNKNOWN = 99999
# As a factor, neither 1,024 nor 1.024 is a decimal.
HALVINGS = {f"{2**n:,}".replace(",", mark): str(2**n) for n in range(10, 17) for mark in ",."}
SMALLEST_PIXEL = 0.2  # micrometres; a smaller figure is in some other unit
ADVICE = "EcoTaxa tables need object_id and img_file_name. Export the project again, with its images."


class Row(NamedTuple):
    image: str
    acquisition: str
    annotation: Annotation
    scan: Scan
    time: float | None
    place: Place | None
    pixel_size: float | None


class EcoTaxa(Source):
    has_labels = True

    def recognise(self, contents: Contents) -> list[str]:
        named = [name for name in contents.left(contents.others) if self.is_table(contents, name)]
        claims = {name: _claim(contents.tree, name, is_named=bool(contents.alone)) for name in named}
        tables = [name for name in named if claims[name]]
        contents.take(tables)
        if not contents.alone:
            unusable = contents.left(named)
            contents.leave_out(unusable, "for holding only predictions, or no object_id and img_file_name", "Tables")
        contents.archives.update(posixpath.dirname(name) for name in tables if claims[name] == ITS_FOLDER)
        return tables

    def is_table(self, contents: Contents, name: str) -> bool:
        return name.lower().endswith((*SUFFIXES, ".csv")) if contents.alone else is_ecotaxa_name(name)

    def label(self, annotation: Annotation, folder: str) -> str | None:
        """`folder` is the image's, below the table's."""
        return annotation.label

    def records(self, contents: Contents, index: str) -> Iterator[Record]:
        tree, reading, home = contents.tree, contents.reading, posixpath.dirname(index)
        reading.tables.append(tree.file(index).location)
        objects, samples = Objects(contents, index), set()
        moved = _moved_images(contents, index, objects.absent)
        for row in objects:
            annotation, name = row.annotation, moved.get(row.image) or beside(index, row.image)
            folder = posixpath.dirname(name)
            if _is_listed_again(contents, name, annotation):
                continue
            label = self.label(annotation, folder[len(home) :].lstrip("/")) if reading.labelled else None
            sample = annotation.sample_id or contents.folder_sample(home if moved else folder)
            id_ = _distinct(annotation.object_id, sample or reading.prefix + folder, row.acquisition, reading)
            if name in contents.listed:
                contents.file_of[id_] = name
            if sample:
                samples.add(sample)
                reading.scans.setdefault(sample, set()).add(row.scan)
            record = (
                image_record(tree.file(name), id_, label, sample)
                if row.image in moved or row.image not in objects.absent
                else failed_record(id_, f"its image {row.image!r} is not there", label, sample)
            )
            yield record._replace(
                annotation=annotation,
                time=row.time,
                place=row.place,
                pixel_size=row.pixel_size,
                subsampling=row.scan.factor if row.scan.factor >= 1 else 1.0,
            )
        spare = [beside(index, image) for image in objects.further if image not in objects.absent]
        contents.leave_out(contents.left(spare), "for being further images of an object")
        for sample in samples:
            _describe(sample, reading)


def is_ecotaxa_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES) and name.rpartition("/")[2].lower().startswith("ecotaxa")


def _is_header(columns: Columns) -> bool:
    return all(name in columns for name in NEEDED)


def _claim(tree: Tree, name: str, is_named: bool) -> str | None:
    """What `predict` wrote for new images must not hide later ones, and says nothing unless a person had a hand."""
    with suppress(MissingColumns), tree.table(name, _is_header, ADVICE) as table:
        if is_named or not table.column([OUR_COLUMN]):
            return ITS_FOLDER
        claim = None
        for id_, image, status in table.rows(*NEEDED, ANNOTATION[0]):
            if id_ != image:
                return ITS_FOLDER
            if status.lower() not in ("", "predicted") and not _is_types(id_):
                claim = ITS_ROWS
        return claim
    return None


def _is_types(cell: str) -> bool:
    return cell.lower() in ("[t]", "[f]")


class Objects:
    """A table's lowest-ranked row for each sample, acquisition and id. Rows wait in packed pages, to spare memory."""

    def __init__(self, contents: Contents, name: str) -> None:
        self.absent: set[str] = set()  # the images that are not where the table says
        self.further: list[str] = []  # those of the other rows, once the objects have been gone through
        self._categories: dict[str, str] = {}  # by their ids
        self._pages: list[bytes] = []
        keys, ranks, statuses = array("q"), array("d"), set()
        with contents.tree.table(name, _is_header, ADVICE) as table:
            page = []
            for id_, image, rank, *cells in table.rows(*COLUMNS):
                if _is_types(id_):
                    continue
                if not id_:
                    raise table.mistake("it has no object_id. Fill that in, or remove the row")
                sample, acquisition, status, category, category_id = map(_stated, cells[:5])
                sample, category_id = sample.replace("\xa0", " "), category_id.removesuffix(".0")
                keys.append(hash((sample, acquisition, id_)))
                ranks.append(0 if is_missing(rank) else table.number(rank))
                statuses.add(status)
                if category and category_id:
                    self._categories[category_id] = category
                if not contents.tree.has(beside(name, image)):
                    self.absent.add(image)
                page.append((id_, image, sample, acquisition, status.lower(), category, category_id, cells[5:]))
                if len(page) == ROWS_IN_A_PAGE:
                    self._pages.append(zlib.compress(pickle.dumps(page), 1))
                    page.clear()
            self._pages.append(zlib.compress(pickle.dumps(page), 1))
            self._point_is_decimal = table.point_is_decimal
        by_rank = np.argsort(ranks, kind="stable")
        self._is_first = np.zeros(len(keys), bool)
        self._is_first[by_rank[np.unique(np.asarray(keys)[by_rank], return_index=True)[1]]] = True
        unknown = sorted(status for status in statuses if status.lower() not in STATUSES)
        contents.note("Unknown statuses in {}, which count as neither validated nor open to prediction", unknown)

    def __iter__(self) -> Iterator[Row]:
        rows = (row for page in self._pages for row in pickle.loads(zlib.decompress(page)))
        for row, is_first in zip(rows, self._is_first, strict=True):
            id_, image, sample, acquisition, status, category, category_id, cells = row
            if not is_first:
                self.further.append(image)
                continue
            category = category or self._categories.get(category_id, category_id)
            yield Row(
                image,
                acquisition,
                Annotation(intern(status), intern(category), intern(category_id), id_, intern(sample)),
                _scan(cells[0], cells[1], self._point_is_decimal),
                _time(*cells[2:4]),
                _place(*cells[4:8]),
                _pixel_size(*cells[8:]),
            )


@lru_cache(maxsize=4096)
def _stated(cell: str) -> str:
    return "" if is_missing(cell) else cell


def _moved_images(contents: Contents, table: str, absent: set[str]) -> dict[str, str]:
    """Where those are that have been sorted into folders since the table was written, if most of the `absent` have."""
    if contents.alone:
        contents = Contents(contents.tree, contents.reading, [])
    home, moved = beside(table, "x")[:-1], {}
    for image in (image for image in absent if "/" not in image):
        below = [name for name in contents.images_named.get(image, ()) if name.startswith(home)]
        # A namesake that belongs to another table must not fill a gap.
        if len(below) == 1 and contents.archive_of(below[0]) in (None, home[:-1]):
            moved[image] = below[0]
    return moved if 2 * len(moved) > len(absent) else {}


def _is_listed_again(contents: Contents, name: str, annotation: Annotation) -> bool:
    """As by a second copy of a table. Takes the file."""
    again = contents.taken.get(name) == hash(annotation)
    contents.taken[name] = hash(annotation)
    return again


def _distinct(id_: str, sample: str, acquisition: str, reading: Reading) -> str:
    """Instruments' own tables may start their ids again in each sample, or in each scan."""
    if id_ not in reading.repeated_objects or not sample:
        return id_
    if acquisition and f"{sample}/{id_}" in reading.repeated_objects:
        return f"{sample}/{acquisition}/{id_}"
    return f"{sample}/{id_}"


@lru_cache(maxsize=1024)
def _scan(volume: str, part: str, point_is_decimal: bool) -> Scan:
    cubic_metres, doubt = parse_number(volume, point_is_decimal), ""
    if cubic_metres is None and not is_missing(volume):
        doubt = f"sample_tot_vol is {volume!r}, which is no number or can be read in two ways"
    factor = parse_number(HALVINGS.get(part, part).removeprefix("1/"))
    if is_missing(part) or factor == ZOOPROCESS_UNKNOWN:
        factor = 0
    elif factor is None or factor < 1:
        factor, doubt = -1, f"acq_sub_part is {part!r}, where an eighth is written 8"
    return Scan(cubic_metres * 1e6 if cubic_metres and 0 < cubic_metres < ZOOPROCESS_UNKNOWN else None, factor, doubt)


def _describe(name: str, reading: Reading) -> None:
    """From all of the sample's scans so far, which may lie in several tables."""
    volumes, factors, doubts = (set(values) for values in zip(*reading.scans[name], strict=True))
    volumes, doubt = volumes - {None}, max(doubts)
    reading.fractionated.discard(name)
    if factors == {0} and (doubt or volumes):
        doubt = doubt or "the table has no acq_sub_part"
        sample = Sample(reason=f"{doubt}; give the volume and subsampling with --samples")
    elif factors == {0}:
        sample = Sample()
    elif min(factors) < 1:
        doubt = doubt or "some of its objects have no acq_sub_part"
        sample = Sample(None, math.nan, f"{doubt}; mend the table, or give the volume and subsampling with --samples")
    else:
        if len(factors) > 1:
            reading.fractionated.add(name)
        sample = Sample(subsampling=min(factors) if len(factors) == 1 else 1.0)
        if doubt or len(volumes) > 1:
            doubt = doubt or "its rows differ in sample_tot_vol"
            sample = sample._replace(reason=f"{doubt}; give the volume with --samples")
        elif volumes:
            sample = sample._replace(millilitres=volumes.pop(), reason="", unit="m3")
    reading.samples[name] = sample


@lru_cache(maxsize=1024)
def _time(date: str, clock: str) -> float | None:
    """In UTC. A time may lack its seconds, spreadsheets drop its leading zeros, and pandas adds decimals."""
    date, clock = (_stated(cell).removesuffix(".0") for cell in (date, clock))
    digits = clock.replace(":", "")
    clock = digits.zfill(4 if len(digits) <= 4 else 6)
    return from_iso(f"{date.replace('-', '')}T{clock}Z")


@lru_cache(maxsize=1024)
def _place(latitude: str, longitude: str, top: str, bottom: str) -> Place | None:
    depths = (None if (depth := _decimal(cell)) == ZOOPROCESS_UNKNOWN else depth for cell in (top, bottom))
    place = Place(_degrees(latitude, 90), _degrees(longitude, 180), *depths)
    return None if place == Place() else place


def _degrees(cell: str, limit: float) -> float | None:
    """Decimal, or with minutes and seconds as the UVP writes them."""
    value = _decimal(cell)
    if found := re.fullmatch(r"(-?)(\d+)°(\d+) (\d+)", cell):
        value = (int(found[2]) + int(found[3]) / 60 + int(found[4]) / 3600) * (-1 if found[1] else 1)
    return value if value is not None and abs(value) <= limit else None


@lru_cache(maxsize=64)
def _pixel_size(millimetres: str, *cells: str) -> float | None:
    *micrometres, instrument, uvp_pixel, enlargement = cells
    if size := _decimal(millimetres):
        size *= 1000
    elif instrument.lower().startswith("uvp"):  # Its images are enlarged, and only the UVP6 says by how much.
        size, scale = _decimal(uvp_pixel), _decimal(enlargement)
        size = size / scale if size and scale and instrument.lower() == "uvp6" else None
    else:
        size = next(filter(None, map(_decimal, micrometres)), None)
    return round(size, 6) if size and SMALLEST_PIXEL <= size < ZOOPROCESS_UNKNOWN else None


def _decimal(cell: str) -> float | None:
    """For a measure in which no one sets off thousands."""
    with suppress(ValueError):
        return value if math.isfinite(value := float(cell.replace(",", "."))) else None
    return None


SOURCE = EcoTaxa()

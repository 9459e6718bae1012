"""EcoTaxa's archives: `ecotaxa*.tsv` tables with a row for each image of each object."""

import math
import posixpath
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from functools import lru_cache
from sys import intern
from typing import NamedTuple

from ndsb.datasets.files.locations import open_stream
from ndsb.datasets.files.trees import Tree, beside
from ndsb.datasets.records import Annotation, Place, Reading, Record, Scan, failed_record, image_record
from ndsb.datasets.samples import Sample
from ndsb.datasets.sources.source import Contents, Source
from ndsb.support.tables import MissingColumns, Table, is_missing, parse_number, reading_table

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
OUR_COLUMN = "object_ndsb_label"
ZOOPROCESS_UNKNOWN = 99999
# As a factor, neither 1,024 nor 1.024 is a decimal.
HALVINGS = {f"{2**n:,}".replace(",", mark): str(2**n) for n in range(10, 17) for mark in ",."}
SMALLEST_PIXEL = 0.2  # micrometres; a smaller figure is in some other unit
ADVICE = "EcoTaxa tables need object_id and img_file_name. Export the project again, with its images."


class Row(NamedTuple):
    rank: float
    image: str
    annotation: Annotation
    scan: Scan
    time: float | None
    place: Place | None
    pixel_size: float | None


class EcoTaxa(Source):
    has_labels = True

    def recognise(self, contents: Contents) -> list[str]:
        named = [name for name in contents.left(contents.others) if self.is_table(contents, name)]
        tables = [name for name in named if _lists_images(contents.tree, name, is_ours_too=bool(contents.alone))]
        contents.take(tables)
        if not contents.alone:
            unusable = contents.left(named)
            contents.leave_out(unusable, "for holding only predictions, or no object_id and img_file_name", "Tables")
        contents.archives.update(map(posixpath.dirname, tables))
        return tables

    def is_table(self, contents: Contents, name: str) -> bool:
        return name.lower().endswith((*SUFFIXES, ".csv")) if contents.alone else is_ecotaxa_name(name)

    def label(self, annotation: Annotation, folder: str) -> str | None:
        """`folder` is the image's, below the table's."""
        return annotation.label

    def records(self, contents: Contents, index: str) -> Iterator[Record]:
        tree, reading, home = contents.tree, contents.reading, posixpath.dirname(index)
        reading.tables.append(tree.file(index).location)
        objects, further = _objects(contents, index)
        names, were_moved = _image_names(contents, index, [row.image for row in objects.values()])
        categories = {
            row.annotation.category_id: row.annotation.category for row in objects.values() if row.annotation.category
        }
        samples = set()
        for ((_, acquisition, id_), row), name in zip(objects.items(), names, strict=True):
            annotation, folder = row.annotation, posixpath.dirname(name)
            if annotation.category_id and not annotation.category:
                annotation = annotation._replace(
                    category=categories.get(annotation.category_id, annotation.category_id)
                )
            if _is_listed_again(contents, name, annotation):
                continue
            label = self.label(annotation, folder[len(home) :].lstrip("/")) if reading.labelled else None
            sample = annotation.sample_id or contents.folder_sample(home if were_moved else folder)
            id_ = _distinct(id_, sample or reading.prefix + folder, acquisition, reading)
            if name in contents.listed:
                contents.file_of[id_] = name
            if sample:
                samples.add(sample)
                reading.scans.setdefault(sample, set()).add(row.scan)
            record = (
                image_record(tree.file(name), id_, label, sample)
                if tree.has(name)
                else failed_record(id_, f"its image {row.image!r} is not there", label, sample)
            )
            yield record._replace(
                annotation=annotation,
                time=row.time,
                place=row.place,
                pixel_size=row.pixel_size,
                subsampling=row.scan.factor if row.scan.factor >= 1 else 1.0,
            )
        spare = [name for name in (beside(index, image) for image in further) if tree.has(name)]
        contents.leave_out(contents.left(spare), "for being further images of an object")
        for sample in samples:
            _describe(sample, reading)


def is_ecotaxa_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES) and name.rpartition("/")[2].lower().startswith("ecotaxa")


def _open(tree: Tree, name: str) -> AbstractContextManager[Table]:
    return reading_table(
        open_stream(tree.file(name)), tree.title_of(name), lambda found: all(n in found for n in NEEDED), ADVICE
    )


def _lists_images(tree: Tree, name: str, is_ours_too: bool) -> bool:
    """What `predict` writes for new images says nothing that the files do not, and would hide later ones."""
    with suppress(MissingColumns), _open(tree, name) as table:
        if is_ours_too or not table.column([OUR_COLUMN]):
            return True
        rows = (row for row in table.rows(*NEEDED, ANNOTATION[0]) if not _is_types(row[0]))
        return any(id_ != image or status.lower() not in ("", "predicted") for id_, image, status in rows)
    return False


def _is_types(cell: str) -> bool:
    return cell.lower() in ("[t]", "[f]")


def _objects(contents: Contents, name: str) -> tuple[dict[tuple[str, str, str], Row], list[str]]:
    """The lowest-ranked row for each sample, acquisition and id, and the images of the other rows."""
    objects: dict[tuple[str, str, str], Row] = {}
    further, statuses = [], set()
    with _open(contents.tree, name) as table:
        columns = *NEEDED, "img_rank", "sample_id", "acq_id", *ANNOTATION, *SAMPLING, *TIME, *PLACE, *OPTICS
        for id_, image, rank, *cells in table.rows(*columns):
            if _is_types(id_):
                continue
            if not id_:
                raise table.mistake("it has no object_id. Fill that in, or remove the row")
            sample, acquisition, status, category, category_id = map(_stated, cells[:5])
            sample = sample.replace("\xa0", " ")
            statuses.add(status)
            row = Row(
                0 if is_missing(rank) else table.number(rank),
                image,
                Annotation(intern(status.lower()), category, intern(category_id.removesuffix(".0")), id_, sample),
                _scan(cells[5], cells[6], table.point_is_decimal),
                _time(*cells[7:9]),
                _place(*cells[9:13]),
                _pixel_size(*cells[13:]),
            )
            if (first := objects.setdefault((sample, acquisition, id_), row)) is not row:
                further.append(first.image if row.rank < first.rank else image)
                objects[sample, acquisition, id_] = row if row.rank < first.rank else first
    unknown = sorted(status for status in statuses if status.lower() not in STATUSES)
    contents.note("Unknown statuses in {}, which count as neither validated nor open to prediction", unknown)
    return objects, further


@lru_cache(maxsize=4096)
def _stated(cell: str) -> str:
    return "" if is_missing(cell) else cell


def _image_names(contents: Contents, table: str, written: list[str]) -> tuple[list[str], bool]:
    """Where each image is or should be, and whether they have been sorted into folders since the table was written."""
    names = [beside(table, image) for image in written]
    absent = {name for name in names if not contents.tree.has(name)}
    if not absent or any("/" in image for image in written):
        return names, False
    if contents.alone:
        contents = Contents(contents.tree, contents.reading, [])
    home, moved = beside(table, "x")[:-1], {}
    for name in absent:
        below = [n for n in contents.images_named.get(name[len(home) :], ()) if n.startswith(home)]
        # A namesake that belongs to another table must not fill a gap.
        if len(below) == 1 and contents.archive_of(below[0]) in (None, home[:-1]):
            moved[name] = below[0]
    if 2 * len(moved) <= len(absent):
        return names, False
    return [moved.get(name, name) for name in names], True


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
    if factors == {0}:
        doubt = doubt or "the table has no acq_sub_part" * bool(volumes)
        sample = Sample(reason=f"{doubt}; give the volume and subsampling with --samples") if doubt else Sample()
    elif min(factors) < 1:
        doubt = doubt or "some of its objects have no acq_sub_part"
        sample = Sample(None, math.nan, f"{doubt}; mend the table, or give the volume and subsampling with --samples")
    else:
        if len(factors) > 1:
            reading.fractionated.add(name)
        sample = Sample(subsampling=min(factors) if len(factors) == 1 else 1.0)
        if doubt := doubt or "its rows differ in sample_tot_vol" * (len(volumes) > 1):
            sample = sample._replace(reason=f"{doubt}; give the volume with --samples")
        elif volumes:
            sample = sample._replace(millilitres=volumes.pop(), reason="")
    reading.samples[name] = sample


@lru_cache(maxsize=1024)
def _time(date: str, clock: str) -> float | None:
    """In UTC. A time may lack its seconds, spreadsheets drop its leading zeros, and pandas adds decimals."""
    date, clock = (_stated(cell).removesuffix(".0") for cell in (date, clock))
    digits = clock.replace(":", "")
    clock = digits.zfill(4 if len(digits) <= 4 else 6)
    with suppress(ValueError):
        return datetime.fromisoformat(f"{date.replace('-', '')}T{clock}Z").timestamp()
    return None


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

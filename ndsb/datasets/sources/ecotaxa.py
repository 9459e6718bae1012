"""The reader of EcoTaxa's archives: `ecotaxa*.tsv` tables with a row for each image of each object."""

import codecs
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from functools import lru_cache
from sys import intern

from ndsb.datasets.files.locations import open_stream
from ndsb.datasets.files.trees import Tree, beside
from ndsb.datasets.records import Annotation, Reading, Record, failed_record, image_record
from ndsb.datasets.samples import Sample
from ndsb.errors import UserError
from ndsb.support.tables import MissingColumns, Table, reading_table

NEEDED = ("object_id", "img_file_name")
ANNOTATION = ("object_annotation_status", "object_annotation_category", "object_annotation_category_id")
STATUSES = ("validated", "predicted", "dubious", "discarded", "")
# ZooProcess's: the cubic metres that the net filtered, the scan, and the part of the catch on it.
SAMPLING = ("sample_tot_vol", "acq_id", "acq_sub_part")
ZOOPROCESS_UNKNOWN = 99999
ADVICE = "EcoTaxa tables need object_id and img_file_name. Export the project again, with its images."

_shared_annotation = lru_cache(maxsize=4096)(Annotation)


def is_ecotaxa_name(name: str) -> bool:
    return name.lower().endswith(".tsv") and name.rpartition("/")[2].lower().startswith("ecotaxa")


def lists_images(tree: Tree, name: str) -> bool:
    with suppress(MissingColumns), _open(tree, name):
        return True
    return False


def ecotaxa_records(tree: Tree, tables: list[str], reading: Reading) -> Iterator[Record]:
    """For training, only the objects that a person has validated."""
    kept = left_out = 0
    samples = set()
    for table in tables:
        reading.tables.append(tree.file(table).location)
        for id_, (_, written, sample, annotation) in _objects(tree, table, reading).items():
            if reading.labelled and not (annotation.status == "validated" and annotation.category):
                left_out += 1
                continue
            kept += 1
            samples.add(sample)
            label = annotation.category if reading.labelled else None
            if tree.has(name := beside(table, written)):
                sample_name = sample or reading.folder_sample(tree, reading.prefix + name)
                yield image_record(tree.file(name), id_, label, sample_name, annotation)
            else:
                yield failed_record(id_, f"its image {written!r} is not there", label)
    if left_out and not kept:
        raise UserError(
            f"None of the {left_out:,} objects in {tree.title} is validated, and a prediction is no label. "
            "Validate some in EcoTaxa, and export them again."
        )
    if left_out:
        reading.notes.append(f"Objects in {tree.title} left out for not being validated: {left_out:,}.")
    reading.samples.update({sample: _sample(reading.acquisitions[sample]) for sample in samples - {""}})


def _open(tree: Tree, name: str) -> AbstractContextManager[Table]:
    stream = open_stream(tree.file(name))
    # The format's own rule.
    encoding = "utf-8-sig" if stream.peek(3).startswith(codecs.BOM_UTF8) else "latin-1"
    return reading_table(stream, tree.title_of(name), lambda columns: {*NEEDED} <= {*columns}, ADVICE, encoding)


def _objects(tree: Tree, name: str, reading: Reading) -> dict[str, tuple[float, str, str, Annotation]]:
    """The rank, image, sample and annotation of each object's lowest-ranked row."""
    objects: dict[str, tuple[float, str, str, Annotation]] = {}
    with _open(tree, name) as table:
        rows = table.rows(*NEEDED, "img_rank", "sample_id", *ANNOTATION, *SAMPLING)
        for id_, image, rank_cell, sample, status, category, category_id, *scan in rows:
            if id_.lower() in ("[t]", "[f]"):
                continue
            if not id_:
                raise table.mistake("it has no object_id. Fill that in, or remove the row")
            if status.lower() not in STATUSES:
                raise table.mistake(f"{status!r} is not a status. Write {', '.join(STATUSES)}or nothing")
            rank = table.number(rank_cell) if rank_cell else 0
            if id_ not in objects or rank < objects[id_][0]:
                objects[id_] = rank, image, intern(sample), _shared_annotation(status.lower(), category, category_id)
            if sample:
                reading.acquisitions.setdefault(sample, set()).add(tuple(scan))
    return objects


def _sample(scans: set[tuple[str, ...]]) -> Sample:
    if len(scans) > 1:
        return Sample(reason="the sample has several acquisitions; give its volume and subsampling with --samples")
    [(volume, _, part)] = scans
    with suppress(ValueError):
        cubic_metres, factor = (float(cell.replace(",", ".")) for cell in (volume, part))
        if 0 < cubic_metres < ZOOPROCESS_UNKNOWN and 1 <= factor < ZOOPROCESS_UNKNOWN:
            return Sample(cubic_metres * 1e6, factor, "")
    return Sample()

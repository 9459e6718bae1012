"""The table of predictions that EcoTaxa imports."""

import csv
from collections import Counter
from pathlib import Path

from ndsb.datasets import Listing, Record
from ndsb.datasets.labels import MODEL, UNCLASSIFIED_NAME
from ndsb.datasets.records import is_image
from ndsb.errors import UserError
from ndsb.prediction.results import Result, Results, Writer
from ndsb.support.progress import say
from ndsb.support.tables import as_text

LONGEST_FIELD = 250
TEXT_COLUMNS = [
    "object_id",
    *("object_annotation_status", "object_annotation_category", "object_annotation_category_id"),
    *("object_ndsb_label", "sample_id"),
]
FILE_COLUMN, SCORE_COLUMN = "img_file_name", "object_ndsb_score"
# Importing over any other status would undo a person's decision.
OPEN_STATUSES = ("", "predicted")


def prepare(listing: Listing, classes: list[str]) -> Writer:
    for name in (name for names in (classes, listing.samples, (record.id for record in listing)) for name in names):
        if len(as_text(name)) > LONGEST_FIELD:
            raise UserError(f"EcoTaxa takes no name of over {LONGEST_FIELD} characters. Shorten {name}.")
    return write_import_table


def write_import_table(path: Path, results: Results) -> None:
    ids = {name: id_ for member in results.ensemble.members for name, id_ in member.model.category_ids.items()}
    # Image files are new to EcoTaxa, so it must be told where they are.
    are_new = all(not result.record.annotation and is_image(result.record.id) for result in results)
    columns = [*TEXT_COLUMNS, *[FILE_COLUMN] * are_new]
    left_out: Counter[str] = Counter()
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file, delimiter="\t")
        writer.writerows([[*columns, SCORE_COLUMN], ["[t]"] * len(columns) + ["[f]"]])
        for result in results:
            if not (annotation := _annotation(result, ids)):
                left_out["a person has decided on them" if _is_decided(result.record) else "they are unclassified"] += 1
                continue
            object_id, sample_id = _ids(result.record)
            cells = [object_id, *map(as_text, [*annotation, result.label]), sample_id, *[object_id] * are_new]
            writer.writerow([*cells, f"{result.probability:.6f}"])
    for cause, count in left_out.items():
        say(f"Objects that get no row, because {cause}: {count:,}.")


def _annotation(result: Result, category_ids: dict[str, str]) -> tuple[str, str, str] | None:
    """The status, category and category id to import, or None for no row. A blank status would erase a decision."""
    held, has_class = result.record.annotation, result.label != UNCLASSIFIED_NAME
    if has_class and result.source != MODEL:
        return "validated", result.label, category_ids.get(result.label, "")
    if _is_decided(result.record):
        return None
    # Without a row, a new object would not be imported at all.
    if has_class or not held:
        return "predicted", result.best_guess, category_ids.get(result.best_guess, "")
    return (held.status, held.category, held.category_id) if held.status and held.category else None


def _is_decided(record: Record) -> bool:
    return record.annotation is not None and record.annotation.status not in OPEN_STATUSES


def _ids(record: Record) -> tuple[str, str | None]:
    """Of the object and its sample. EcoTaxa's own go back as they came, or they would match nothing."""
    if record.annotation:
        # An id that several objects had keeps its sample in front, since EcoTaxa would take those for one object.
        return record.id, record.annotation.sample_id or as_text(record.sample)
    return as_text(record.id), as_text(record.sample)

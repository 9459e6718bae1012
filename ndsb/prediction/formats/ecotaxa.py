"""The table of predictions that EcoTaxa imports."""

import csv
from pathlib import Path

from ndsb.datasets import Listing, Record
from ndsb.datasets.records import Annotation, is_image
from ndsb.datasets.sources.ecotaxa import ANNOTATION
from ndsb.errors import UserError
from ndsb.model.calibration import UNCLASSIFIED
from ndsb.prediction.results import Results
from ndsb.support.files import replacing
from ndsb.support.progress import say
from ndsb.support.tables import as_text

LONGEST_FIELD = 250
TEXT_COLUMNS = ["object_id", *ANNOTATION, "object_ndsb_label"]
SCORE_COLUMN = "object_ndsb_score"
FILE_COLUMNS = ["img_file_name", "sample_id"]
# Importing over any other status would undo a person's decision.
OPEN_STATUSES = ("", "predicted")
NO_ANNOTATION = Annotation("", "", "")


def check(listing: Listing, classes: list[str]) -> None:
    for name in (name for names in (classes, listing.samples, (record.id for record in listing)) for name in names):
        if len(as_text(name)) > LONGEST_FIELD:
            raise UserError(f"EcoTaxa takes no name of over {LONGEST_FIELD} characters. Shorten {name}.")


def write_import_table(path: Path, results: Results) -> None:
    ids = {name: id_ for member in results.ensemble.members for name, id_ in member.model.category_ids.items()}
    # Image files are new to EcoTaxa, so it must be told where they are.
    are_new = all(not result.record.annotation and is_image(result.record.id) for result in results)
    columns = [*TEXT_COLUMNS, *FILE_COLUMNS * are_new]
    decided = 0
    with replacing(path) as unfinished, unfinished.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file, delimiter="\t")
        writer.writerows([[*columns, SCORE_COLUMN], ["[t]"] * len(columns) + ["[f]"]])
        for record, label, probability in results:
            annotation, name = record.annotation or NO_ANNOTATION, results.name_of(label)
            if annotation.status not in OPEN_STATUSES:
                decided += 1
                continue
            if label != UNCLASSIFIED:
                annotation = Annotation("predicted", name, ids.get(name, ""))
            cells = [*annotation, name, *[record.id, record.sample] * are_new]
            writer.writerow([_object_id(record), *map(as_text, cells), f"{probability:.6f}"])
    if decided:
        say(f"Objects that get no row, because a person has decided on them: {decided:,}.")


def _object_id(record: Record) -> str:
    """EcoTaxa's own id goes back as it came, or it would match no object."""
    return record.id if record.annotation else as_text(record.id)

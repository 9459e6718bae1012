"""The table of labels that a person gives, by hand, in `review`, or by editing what `predict` wrote."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from sys import intern
from typing import NamedTuple

from ndsb.errors import UserError
from ndsb.support.tables import Columns, is_missing, plain_name, reading_table
from ndsb.support.wording import name_some

ID_COLUMNS = (
    *("image", "object_id", "image_id", "roi_id", "img_path", "image_path"),
    *("path", "file_path", "file_name", "file", "id"),
)
LABEL_COLUMNS = ("label", "class", "class_name", "category", "taxon", "species")
UNMARKED_ANSWERS = ("image", "sample", "label", "probability")  # as `predict` wrote them up to release 0.3.1
UNCLASSIFIED_NAME = "unclassified"
MODEL, SPOT_CHECK, EDITED, TABLE = "model", "spot_check", "edited", "table"  # sources
ADVICE = "Give it the header image,label and a row for each image, with the id that `predict` gives it."


class Label(NamedTuple):
    name: str  # UNCLASSIFIED_NAME where the image was found to be of no class
    source: str
    by_person: bool

    @property
    def is_class(self) -> bool:
        return self.name != UNCLASSIFIED_NAME

    def replaces(self, earlier: "Label") -> bool:
        """Of an image's several rows, a person's wins, and a spot check stays one."""
        return self.by_person and earlier.source != SPOT_CHECK


def is_no_label(cell: str) -> bool:
    return is_missing(cell) or cell.lower() == UNCLASSIFIED_NAME


def label_of(cell: str, model_label: str = "", source: str = "") -> Label | None:
    """What one row says, or None if it says nothing."""
    if is_missing(cell):
        return None
    name = UNCLASSIFIED_NAME if is_no_label(cell) else intern(cell)
    source = "" if is_missing(source) else intern(plain_name(source))
    if source not in ("", MODEL):
        return Label(name, SPOT_CHECK if source == SPOT_CHECK.replace("_", "") else source, True)
    if is_missing(model_label):
        return Label(name, source or TABLE, not source)
    if name.casefold() == model_label.casefold():
        return Label(name, MODEL, False)
    return Label(name, EDITED, True)


def read_labels(path: Path) -> dict[str, Label]:
    """The label of each id that has one."""
    if not path.exists() or path.is_dir():
        raise UserError(f"{path} is not a file. Name a table with the columns image and label.")
    labels: dict[str, Label] = {}
    with reading_table(path.open("rb"), str(path), is_header, ADVICE) as table:
        model_column, source_column = table.column(["model_label"]), table.column(["source"])
        if all(name in table.columns for name in UNMARKED_ANSWERS) and not model_column and not source_column:
            raise UserError(
                f"{path} has a model's probabilities but no column model_label, so nothing tells which rows a person "
                "gave. Keep only those rows, and remove the column probability."
            )
        columns = table.column(ID_COLUMNS), table.column(LABEL_COLUMNS), model_column, source_column
        for id_, *cells in table.rows(*columns):
            if not (label := label_of(*cells)):
                continue
            if not id_:
                raise table.mistake("it names no image. Fill that in, or remove the row")
            earlier = labels.setdefault(id_, label)
            if earlier.by_person == label.by_person and earlier.name != label.name:
                raise table.mistake(f"{id_} is {earlier.name} further up, and {label.name} here. Keep one row")
            if label.replaces(earlier):
                labels[id_] = label
    return labels


def check_ids(path: Path, listed: Collection[str], ids: Iterable[str], note: Callable[[str], None]) -> None:
    """Refuse a table that is about other images than `ids`, and name the rows of one that partly is."""
    unmatched, example = dict.fromkeys(listed), ""
    for id_ in ids:
        example = example or id_
        unmatched.pop(id_, None)
    if unmatched and len(unmatched) == len(listed):
        raise UserError(
            f"No id in {path} is that of an image: it has {next(iter(unmatched))} where the data has ids such as "
            f"{example}. Name the same folder or files as when the table was made, or write the ids that way."
        )
    if unmatched:
        note(f"Rows of {path} that match no image, and are not used: {len(unmatched):,} ({name_some([*unmatched])}).")


def are_classes(folders: Collection[str], names: Collection[str], title: str) -> bool:
    """Folders are samples unless the labels show otherwise."""
    folders, names = ({name.casefold() for name in group} for group in (folders, names))
    shared, others = folders & names, folders - names
    if not shared or (_are_numbered(others) and not _are_numbered(shared)):  # as in st1, st2, bubbles
        return False
    if 2 * len(shared) >= min(len(folders), len(names)):
        return True
    raise UserError(
        f"It is not clear whether the folders in {title} are classes or samples: the labels name only "
        f"{name_some(sorted(shared))}. If they are samples, rename that or move it out. If they are classes, "
        f"start a folder with one image for each of {name_some(sorted(names - shared))}."
    )


def _are_numbered(names: Collection[str]) -> bool:
    return 2 * sum(any(map(str.isdigit, name)) for name in names) > len(names)


def is_header(columns: Columns) -> bool:
    return bool(columns.first(ID_COLUMNS) and columns.first(LABEL_COLUMNS))

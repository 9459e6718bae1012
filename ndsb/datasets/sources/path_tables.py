"""The reader of tables that list images by their paths, with a label, a sample or both."""

import posixpath
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import cached_property, lru_cache
from itertools import chain, islice
from sys import intern

from ndsb.datasets.files.locations import open_stream
from ndsb.datasets.files.trees import Tree, beside
from ndsb.datasets.records import Reading, Record, failed_record, image_record, is_image
from ndsb.datasets.samples import SAMPLE_COLUMNS
from ndsb.datasets.sources.folders import sample_of
from ndsb.datasets.sources.ifcb import bin_and_number, bin_records, bin_stem, image_id
from ndsb.errors import UserError
from ndsb.support.tables import MissingColumns, Table, reading_table
from ndsb.support.wording import name_some

TABLE_SUFFIXES = (".csv", ".tsv")
PATH_COLUMNS = ("img_path", "image_path", "path", "file_path", "filepath", "file_name", "filename", "file", "image")
LABEL_COLUMNS = ("label", "class", "class_name", "category", "taxon", "species")
ADVICE = "Give it a header such as: image,label,sample. The sample is optional, and so is the label for `predict`."
ROWS_TRIED = 100

Rows = dict[str, tuple[str, str]]  # each image's name in the tree, or its id in a bin: its label and sample


def describes_images(tree: Tree, name: str, labelled: bool) -> bool:
    """Whether a table that lies among images is about them. What `predict` has written is not."""
    with suppress(MissingColumns), _open(tree, name, labelled, errors="replace") as table:
        return bool(table.column(LABEL_COLUMNS + SAMPLE_COLUMNS)) and "probability" not in table.columns
    return False


def read_rows(tree: Tree, tables: list[str], reading: Reading) -> Rows:
    rows: Rows = {}
    unlabelled, conflicts, has_bin = [], set(), _Bins(tree, reading).has
    for name in tables:
        reading.tables.append(tree.file(name).location)
        with _open(tree, name, reading.labelled) as table:
            cells = table.rows(*map(table.column, (PATH_COLUMNS, LABEL_COLUMNS, SAMPLE_COLUMNS)))
            first = list(islice(cells, ROWS_TRIED))
            find = _Finder(tree, name).way_for([row[0] for row in first])
            for written, label, sample in chain(first, cells):
                if not written:
                    raise UserError(
                        f"{table.name} has a row with no image, labelled {label!r}. Fill it in or remove it."
                    )
                image = find(written)
                if (found := bin_and_number(image)) and not tree.has(image) and has_bin(found[0]):
                    image = image_id(*found)
                if reading.labelled and not label:
                    unlabelled.append(image)
                elif rows.setdefault(image, (intern(label), intern(sample)))[0] != label and reading.labelled:
                    conflicts.add(image)
    for reason, images in [("no label", unlabelled), ("two labels", sorted(conflicts))]:
        if images:
            reading.notes.append(f"Rows in {tree.title} left out for giving an image {reason}: {name_some(images)}.")
    return {image: row for image, row in rows.items() if image not in conflicts} if conflicts else rows


def table_records(tree: Tree, rows: Rows, reading: Reading) -> Iterator[Record]:
    bins = _Bins(tree, reading)
    # One bin after another, or each image would cost the reading of its whole bin.
    for name in sorted(rows) if any(map(bin_and_number, rows)) else rows:
        label_cell, sample = rows[name]
        id_, label = reading.prefix + name, label_cell if reading.labelled else None
        if tree.has(name):
            yield image_record(tree.file(name), id_, label, sample or sample_of(tree, id_, reading))
        elif record := bins.find(name):
            yield record._replace(label=label, sample=sample or record.sample)
        else:
            yield failed_record(id_, "the table lists it, but it is not there", label)


def _open(tree: Tree, name: str, labelled: bool, errors: str = "strict") -> AbstractContextManager[Table]:
    def is_header(columns: list[str]) -> bool:
        return bool({*columns} & {*PATH_COLUMNS}) and (not labelled or bool({*columns} & {*LABEL_COLUMNS}))

    return reading_table(open_stream(tree.file(name)), tree.title_of(name), is_header, ADVICE, errors=errors)


class _Finder:
    """Tables outlive the folders that they were made in. One way serves a whole table, so a gap is never filled."""

    def __init__(self, tree: Tree, table: str) -> None:
        self._tree, self._table = tree, table

    def way_for(self, paths: list[str]) -> Callable[[str], str]:
        files = [path for path in paths if is_image(path)]
        for way in (self._as_written, self._without_leading_folders, self._by_file_name):
            if not files or any(self._tree.has(way(path)) for path in files):
                return way
        return self._as_written

    def _as_written(self, path: str) -> str:
        return beside(self._table, path)

    def _without_leading_folders(self, path: str) -> str:
        parts = path.replace("\\", "/").split("/")
        names = [beside(self._table, "/".join(parts[start:])) for start in range(1, len(parts))]
        return next(filter(self._tree.has, names), self._as_written(path))

    def _by_file_name(self, path: str) -> str:
        names = self._names_of_files.get(path, [self._as_written(path)])
        if len(names) > 1:
            title = self._tree.title_of(self._table)
            raise UserError(f"{path} in {title} could be any of {name_some(names)}. Write its folder too.")
        return names[0]

    @cached_property
    def _names_of_files(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self._tree.names:
            names.setdefault(posixpath.basename(name), []).append(name)
        return names


class _Bins:
    """The images of the tree's bins, by id. Only the bins that are asked for are read."""

    def __init__(self, tree: Tree, reading: Reading) -> None:
        self._tree, self._reading = tree, reading
        self._records = lru_cache(maxsize=1)(self._read)

    def has(self, name: str) -> bool:
        return name in self._stems

    def find(self, id_: str) -> Record | None:
        found = bin_and_number(id_)
        return self._records(found[0]).get(image_id(*found)) if found else None

    @cached_property
    def _stems(self) -> dict[str, str]:
        stems = (bin_stem(name) for name in self._tree.names if name.lower().endswith(".roi"))
        return {posixpath.basename(stem): stem for stem in stems if stem}

    def _read(self, name: str) -> dict[str, Record]:
        records = bin_records(self._tree, self._stems[name], self._reading) if self.has(name) else ()
        return {record.id: record for record in records}

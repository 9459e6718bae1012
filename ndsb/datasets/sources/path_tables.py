"""Tables that list images by their paths or ids, with a label, a sample or both."""

import csv
import math
import posixpath
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple

from ndsb.datasets.files.locations import open_stream
from ndsb.datasets.files.trees import Tree
from ndsb.datasets.labels import LABEL_COLUMNS, are_classes, label_of
from ndsb.datasets.records import Reading, Record, failed_record, is_image
from ndsb.datasets.samples import SAMPLE_COLUMNS, Sample
from ndsb.datasets.sources.folders import is_counted_elsewhere
from ndsb.datasets.sources.morphocluster import files_of_objects
from ndsb.datasets.sources.moved_files import ROWS_TRIED, Finder
from ndsb.datasets.sources.source import Contents
from ndsb.errors import UserError
from ndsb.support.tables import LONGEST_LINE, Columns, MissingColumns, Table, is_missing
from ndsb.support.wording import name_some

TABLE_SUFFIXES = (".csv", ".tsv")
PATH_COLUMNS = ("img_path", "image_path", "path", "file_path", "file_name", "file", "image")
ID_COLUMN = "object_id"
MARKS = ("model_label", "source")  # the columns that tell a person's rows from a model's
REGROUPED = "a table changes which images it holds; give the volume with --samples"
ADVICE = "Give it a header such as: image,label,sample. The sample is optional, and so is the label for `predict`."


class Row(NamedTuple):
    label: str | None
    sample: str
    by_person: bool


_shared_row = lru_cache(maxsize=4096)(Row)


def tables_at_the_top(contents: Contents) -> list[str]:
    """Those that describe the images. Deeper ones may be about a few of them, or be a run's results."""
    if not (tables := [name for name in contents.others if name.lower().endswith(TABLE_SUFFIXES)]):
        return []
    folders = posixpath.commonpath(list(map(posixpath.dirname, contents.extremes or contents.others))).split("/")
    for depth in range(len(folders) + bool(folders[0])):
        here = [name for name in tables if posixpath.dirname(name) == "/".join(folders[:depth])]
        if found := [name for name in contents.left(here) if _describes_images(contents, name)]:
            contents.take(found)
            return found
    return []


def _describes_images(contents: Contents, name: str) -> bool:
    """Our own results do not, unless a person has changed some of the labels in them."""
    labelled = contents.reading.labelled
    with suppress(MissingColumns), _open(contents.tree, name, labelled) as table:
        if not table.column(LABEL_COLUMNS + SAMPLE_COLUMNS):
            return False
        if not table.column(["probability", "model_label"]) and not _holds_probabilities(contents.tree, name):
            return True
        if labelled and table.column(MARKS):
            labels = (label_of(*cells) for cells in table.rows(*_label_columns(table)))
            if any(label and label.by_person for label in labels):
                return True
        contents.leave_out([name], "for holding a model's answers, with none marked as a person's", "Tables")
    return False


def _holds_probabilities(tree: Tree, name: str) -> bool:
    """As `validation.csv` and Kaggle's table do, whatever their classes are called."""
    with open_stream(tree.file(name)) as stream:
        lines = [stream.readline(LONGEST_LINE).decode("latin-1") for _ in range(ROWS_TRIED)]
    with suppress(ValueError, csv.Error):
        header, *rows = filter(None, csv.reader(lines))
        for start in (2, 1) if header[:2] == ["image", "label"] else (1,):
            with suppress(ValueError):
                scores = [[*map(float, row[start:])] for row in rows]
                if all(math.isclose(sum(row), 1, abs_tol=1e-3) for row in scores):
                    return header[0] == "image" and any(0 < score < 1 for score in chain(*scores))
    return False


def _open(tree: Tree, name: str, labelled: bool) -> AbstractContextManager[Table]:
    def is_header(columns: Columns) -> object:
        if columns.first(LABEL_COLUMNS):
            return columns.first([*PATH_COLUMNS, ID_COLUMN])
        return columns.first(PATH_COLUMNS) and not labelled

    return tree.table(name, is_header, ADVICE)


def _label_columns(table: Table) -> list[str | None]:
    return [table.column(LABEL_COLUMNS), *MARKS]


class Description:
    """What some tables say of an input's images. `only_listed` leaves out the images that they do not list."""

    def __init__(self, contents: Contents, tables: list[str], only_listed: bool) -> None:
        self._contents, self._tree, self._reading = contents, contents.tree, contents.reading
        self._rows: dict[str, Row] = {}  # by each image's name in the tree, or else its id
        self._absent: set[str] = set()  # those of them that are no files
        self._conflicts: set[str] = set()
        self._done: set[str] = set()  # the files that rows have led to under another name
        for name in tables:
            self._read(name)
        contents.listed, contents.only_listed = self._rows, only_listed

    def seeks_ids(self) -> bool:
        """Whether some rows may be about images that are no files."""
        return len(self._absent) == len(self._rows) or not all(map(is_image, self._absent))

    def records(self, listed: Iterator[Record], alone: bool = False) -> Iterator[Record]:
        """Those of `listed`, as the rows describe them, and those of the other rows. `alone` keeps only the rows'."""
        used: set[str] = set()
        if not self._reading.labelled:
            yield from (record for _, record in self._matched(listed, used, alone))
            yield from self._files([name for name in self._rows if name not in used])
            return
        matched = dict(self._matched(listed, used, alone))
        is_of_bins = any(self._contents.read_name(name).id for name in self._rows)
        names = sorted(self._rows) if is_of_bins else self._rows
        for name in names:
            if name in matched:
                yield matched.pop(name)
            elif name not in used and self._rows[name].label:
                yield from self._files([name])
            elif name not in self._absent:
                self._contents.take([self._tree.own_name(name)])
        yield from matched.values()
        unlabelled = [name for name, row in self._rows.items() if not row.label and name not in self._conflicts]
        self._contents.note("Rows in {} left out for giving an image no label", unlabelled)
        self._contents.note("Rows in {} left out for giving an image two labels", sorted(self._conflicts))

    def _read(self, name: str) -> None:
        self._reading.tables.append(self._tree.file(name).location)
        with _open(self._tree, name, self._reading.labelled) as table:
            if self._reading.labelled and table.column(["probability"]) and not table.column(MARKS):
                self._reading.notes.append(
                    f"Every row of {table.name} is taken as a person's. If a model gave those labels, as the column "
                    "probability suggests, a score on them shows only how well the two models agree."
                )
            columns = table.column(PATH_COLUMNS) or ID_COLUMN, table.column(SAMPLE_COLUMNS), *_label_columns(table)
            paths, rows = list[str](), list[Row]()
            for path, *cells in table.rows(*columns):
                if not path:
                    raise table.mistake("it names no image. Fill that in, or remove the row")
                paths.append(path)
                rows.append(_row(*cells))
        find = Finder(self._contents, name, paths, [row.sample for row in rows]).way()
        for place, (path, row) in enumerate(zip(paths, rows, strict=True)):
            paths[place] = self._key(find(path, row.sample), path)
        if self._reading.labelled:
            rows = _with_folders_as_classes(paths, rows, table.name)
        for key, row in zip(paths, rows, strict=True):
            earlier = self._rows.setdefault(key, row)
            if (row.by_person, bool(row.label)) > (earlier.by_person, bool(earlier.label)):
                self._rows[key] = row
            elif row.label and row.by_person == earlier.by_person and row.label != earlier.label:
                self._conflicts.add(key)
        if self._reading.labelled:
            self._rows.update(dict.fromkeys(self._conflicts, Row(None, "", True)))

    def _key(self, name: str, written: str) -> str:
        if self._tree.has(name):
            return name
        self._absent.add(key := self._contents.read_name(name).id or (name if is_image(name) else written))
        return key

    def _matched(self, listed: Iterator[Record], used: set[str], alone: bool) -> Iterator[tuple[str, Record]]:
        contents, reading = self._contents, self._reading
        prefix, labelled = reading.prefix, reading.labelled
        # An exported file's row is also about the image in the instrument's own files. The file is what was labelled.
        exports = {
            id_: name for name in self._rows if name not in self._absent and (id_ := contents.read_name(name).id)
        }
        whole, parted, without_label = set[str | None](), set[str | None](), 0
        factors: dict[str, set[float]] = {}  # the subsampling of the objects that rows move into each sample
        for record in listed:
            key = contents.file_of.get(record.id) or record.id.removeprefix(prefix)
            if key not in self._rows and not labelled:
                key = exports.get(key, key)
            if row := self._rows.get(key):
                used.add(key)
            described = _described(record, row, labelled) if row or not alone else None
            (whole if described and described.sample == record.sample else parted).add(record.sample)
            if described and described.sample and described.sample != record.sample:
                factors.setdefault(described.sample, set()).add(record.subsampling)
            if described and (described.label or not labelled):
                yield key, described
            elif not row and not alone and key not in exports:
                without_label += 1
        for sample in filter(None, (parted | factors.keys()) & reading.samples.keys()):
            if sample in whole or sample in factors or not alone:
                reading.samples[sample] = reading.samples[sample]._replace(millilitres=None, reason=REGROUPED)
            else:
                del reading.samples[sample]
        for sample, found in factors.items():
            _keep_subsampling(sample, found, reading)
        if without_label:
            reading.notes.append(f"Images in {self._tree.title} left out for having no label: {without_label:,}.")
        exported = [name for name in exports.values() if name in used]
        contents.leave_out(exported, "for being counted from their bin")

    def _files(self, names: list[str]) -> Iterator[Record]:
        contents, labelled, twice = self._contents, self._reading.labelled, []
        for key in names:
            row, name = self._rows[key], self._file_of_object(key) if key in self._absent else key
            label = row.label if labelled else None
            if name is None:
                folder = contents.folder_sample(posixpath.dirname(key)) if is_image(key) else None
                reason = "the table lists it, but it is not there"
                yield failed_record(self._reading.prefix + key, reason, label, row.sample or folder)
                continue
            # A table may give whole paths to the files that the tree knows by shorter names.
            if (own_name := self._tree.own_name(name)) != key:
                if own_name in self._rows or own_name in self._done:
                    continue
                self._done.add(own_name)
            if own_name in contents.taken and not labelled:
                continue
            contents.take([own_name])
            if not labelled and is_counted_elsewhere(contents, name):
                twice.append(name)
            else:
                record = contents.file_record(name, label=label, sample=row.sample)
                yield record._replace(model_labelled=True) if labelled and not row.by_person else record
        contents.note("Files in {} left out for being counted from their bin, or from another copy", twice)

    def _file_of_object(self, id_: str) -> str | None:
        names = [] if is_image(id_) else self._files_of_objects.get(id_, [])
        if len(names) > 1:
            raise UserError(f"The id {id_} in {self._tree.title} could be any of {name_some(names)}. Give its path.")
        return names[0] if names and self._tree.has(names[0]) else None

    @cached_property
    def _files_of_objects(self) -> dict[str, list[str]]:
        return files_of_objects(self._contents)


def _keep_subsampling(name: str, factors: set[float], reading: Reading) -> None:
    """An object counts as many times in its new sample as in its old."""
    sample = reading.samples.get(name, Sample(subsampling=min(factors)))
    if factors != {sample.subsampling} and not math.isnan(sample.subsampling):
        reading.fractionated.add(name)
    reading.samples[name] = sample._replace(subsampling=1.0) if name in reading.fractionated else sample


def _row(sample: str, *label_cells: str) -> Row:
    label, sample = label_of(*label_cells), "" if is_missing(sample) else sample
    return _shared_row(label.name if label and label.is_class else None, sample, bool(label and label.by_person))


def _described(record: Record, row: Row | None, labelled: bool) -> Record:
    """A person's row wins over the record's own label, and that over a model's row."""
    record = record._replace(sample=row.sample) if row and row.sample else record
    if not labelled:
        return record
    own = record.label or (record.annotation and record.annotation.label)
    if row and (row.by_person or not own):
        return record._replace(label=row.label, model_labelled=not row.by_person)
    return record._replace(label=own)


def _with_folders_as_classes(names: list[str], rows: list[Row], title: str) -> list[Row]:
    """A person has sorted class folders, so a model's answers must not replace them."""
    if all(row.by_person or not row.label for row in rows):
        return rows
    folders = [posixpath.basename(posixpath.dirname(name)) for name in names]
    if not are_classes({*folders} - {""}, {row.label for row in rows if row.label}, title):
        return rows
    return [
        _shared_row(row.label if row.by_person else folder, "", True) if folder else row
        for row, folder in zip(rows, folders, strict=True)
    ]

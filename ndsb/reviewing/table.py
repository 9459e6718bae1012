"""The table of labels, as a file that people also edit. Only the rows that a decision is about are touched."""

import csv
import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace

from ndsb.datasets.labels import ADVICE, ID_COLUMNS, LABEL_COLUMNS, Label, is_header, label_of, read_labels
from ndsb.errors import UserError
from ndsb.support.files import delete_partials, lock_or_refuse, replacing, write_bytes
from ndsb.support.own_results import HIDDEN_FOLDER
from ndsb.support.tables import Table, as_text, decoded, from_text

Changes = Mapping[str, Label | None]  # None takes a label away
_NEW_TABLE = "image,label,source\r\n"


class LabelTable:
    """`labels` has what `read_labels` would give."""

    def __init__(self, path: Path) -> None:
        self.path, self.labels, self._stamp = path, dict[str, Label](), ""
        self._rows: list[bytes] = []
        self._row_of: dict[str, int] = {}  # each id's first
        self._repeats: dict[str, list[int]] = {}  # and any others
        self._load()

    def reload_if_edited(self) -> dict[str, Label] | None:
        """If another program has saved the file, read it, and return the labels as they were."""
        if (stamp := _stamp(self.path)) == self._stamp:
            return None
        if not stamp:  # Moved away or emptied. The next decision writes all of it again.
            self._stamp = stamp
            return None
        before = self.labels
        self._load()
        return before

    def write(self, changes: Changes) -> None:
        """All of them, and on disk; or none."""
        rows, added = self._rows.copy(), {}
        for id_, label in changes.items():
            if (first := self._row_of.get(id_)) is not None:
                for place in (first, *self._repeats.get(id_, ())):
                    rows[place] = self._with_label(rows[place], id_, label)
            elif label:
                added[id_] = len(rows)
                rows.append(self._with_label(b"", id_, label))
        with replacing(self.path) as partial:
            partial.write_bytes(self._head + b"".join(rows))
            if _stamp(self.path) != self._stamp:
                raise UserError(f"Another program has just saved {self.path.name}. Try again.")
            stamp = _stamp(partial)
        self._rows, self._stamp = rows, stamp
        self._row_of |= added
        for id_, label in changes.items():
            if label:
                self.labels[id_] = label
            else:
                self.labels.pop(id_, None)
        with suppress(OSError):
            hidden_file(self.path, "written").write_text(stamp)

    def _load(self) -> None:
        stamp, written = _stamp(self.path), hidden_file(self.path, "written")
        if stamp and not (written.exists() and written.read_text("latin-1") == stamp):
            read_labels(self.path)  # It refuses what `train` would.
        with decoded(self.path.open("rb"), str(self.path)) if stamp else io.StringIO(_NEW_TABLE, "") as text:
            lines = list(text)
            text.seek(0)
            table = Table(text, str(self.path), is_header, ADVICE)
        # Without that mark, Excel would take UTF-8 for the encoding that the file had.
        mark = "\ufeff" if stamp and len("".join(lines).encode()) != self.path.stat().st_size else ""
        header = lines[table.line - 1].rstrip("\r\n")
        self._separator, self._ending = table.separator, lines[table.line - 1][len(header) :] or "\r\n"
        if added := "" if table.column(["source"]) else table.separator:
            table.columns.append("source")
            header += f"{added}source"
        self._head = "".join([mark, *lines[: table.line - 1], header, self._ending]).encode()
        self._width = len(table.columns)
        names = table.column(ID_COLUMNS), table.column(LABEL_COLUMNS), "source", "model_label"
        self._columns = [[*table.columns.places(name or ""), self._width][0] for name in names]
        self._writer = csv.writer(SimpleNamespace(write=str.encode), delimiter=table.separator)
        self._read_rows(lines[table.line :], added)
        self._stamp = stamp

    def _read_rows(self, lines: list[str], added: str) -> None:
        self._rows, self._row_of, self._repeats = [], {}, {}
        self.labels, start, width = {}, 0, self._width
        id_at, label_at, source_at, model_at = self._columns
        label_in = lru_cache(None)(lambda *cells: label_of(*map(from_text, cells)))
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True)
        for cells in reader:
            line, start = "".join(lines[start : reader.line_num]).rstrip("\r\n"), reader.line_num
            self._rows.append(f"{line}{added if line and len(cells) < width else ''}{self._ending}".encode())
            cells += [""] * (width + 1 - len(cells))
            if not (id_ := from_text(cells[id_at])):
                continue
            if self._row_of.setdefault(id_, place := len(self._rows) - 1) != place:
                self._repeats.setdefault(id_, []).append(place)
            label = label_in(cells[label_at], cells[model_at], cells[source_at])
            if label and label.replaces(self.labels.setdefault(id_, label)):
                self.labels[id_] = label

    def _with_label(self, row: bytes, id_: str, label: Label | None) -> bytes:
        """A row that is left with nothing but its id goes."""
        cells = next(csv.reader([row.decode()], delimiter=self._separator, skipinitialspace=True)) if row else []
        cells += [""] * (self._width - len(cells))
        id_at, label_at, source_at, _ = self._columns
        cells[id_at] = cells[label_at] = cells[source_at] = ""
        if label:
            cells[label_at], cells[source_at] = as_text(label.name), label.source
        if not any(cells):
            return b""
        cells[id_at] = as_text(id_)
        return self._writer.writerow(cells)[:-2] + self._ending.encode()


@contextmanager
def opening_table(path: Path) -> Iterator[LabelTable]:
    """For one review at a time."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is not a file. Name a table of labels, or a new file such as labels.csv.")
    if not path.parent.is_dir():
        raise UserError(f"There is no folder {path.parent} for the labels. Make it, or choose another --labels.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UserError(f"{path} cannot be written. Change its permissions, or choose another --labels.")
    lock = hidden_file(path, "lock")
    lock.parent.mkdir(exist_ok=True)
    with lock_or_refuse(lock, f"Another review is writing to {path}.", "Use its page, or end it with Ctrl-C."):
        delete_partials(path)
        yield LabelTable(path)


def hidden_file(table: Path, kind: str) -> Path:
    return table.parent / HIDDEN_FOLDER / f"{table.name}.review.{kind}"


def read_class_list(table: Path) -> list[str]:
    """The classes that were added by name, which the table cannot hold until they have an image."""
    path = hidden_file(table, "classes")
    return path.read_text("utf-8", "replace").splitlines() if path.exists() else []


def write_class_list(table: Path, names: list[str]) -> None:
    write_bytes(hidden_file(table, "classes"), "\n".join(names).encode())


def _stamp(path: Path) -> str:
    """Empty for a file that is, or is not there."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino}" if status.st_size else ""

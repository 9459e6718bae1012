"""Tables as spreadsheets know them: read as people save them, and written so that names stay text."""

import csv
import io
import math
import re
import tempfile
import unicodedata
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TextIO

import chardet

from ndsb.errors import UserError
from ndsb.support.files import replacing

SEPARATORS = "\t,;|"
MOST_TITLE_LINES = 50
LONGEST_LINE = 2**20
LINES_LOOKED_AT = 200  # for the decimal mark
MOST_BYTES, BLOCK_BYTES = 2 * 2**30, 2**20
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "windows-1252")

# What R, pandas, spreadsheets and databases write for a value that is not there.
_MISSING = {"", "na", "n/a", "#n/a", "#na", "<na>", "nan", "null", "none", "-", "#nv", "#ref!", "#value!", "#name?"}
_TOTAL = re.compile(r"(?i)(?:grand |sub-?)?(?:totals?|totalt|totaal|totale|sum|summe|summa|somme|gesamt) ?:?")
_NUMBERS = [
    re.compile(rf"([+-]?(?:[1-9]\d{{0,2}}(?:[{marks}\s'\u2019]\d{{3}})+|\d*))(?:[{point}](\d*))?([eE][+-]?\d+)?")
    for point, marks in (".,", ",.")
]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

# Takes a row's cells and, optionally, the probabilities that follow them.
RowWriter = Callable[..., None]


def as_text(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip("'").startswith(_FORMULA_STARTS) else cell


def from_text(cell: str) -> str:
    """A cell as it was meant: without padding, in one spelling, and with `as_text` undone."""
    cell = unicodedata.normalize("NFC", cell.strip())
    return cell[1:] if cell.startswith("'") and as_text(cell) != cell else cell


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def speller(names: Iterable[str]) -> Callable[[str], str]:
    """Gives the one of `names` that a cell stands for, whatever its letter case and spaces, or else the cell."""
    alike: dict[str, list[str]] = {}
    for name in set(names):
        alike.setdefault(_loosely(name), []).append(name)
    return lambda cell: found[0] if len(found := alike.get(_loosely(cell), [])) == 1 else cell


def _loosely(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def parse_number(cell: str, point_is_decimal: bool = True) -> float | None:
    """With a decimal point or comma, and any marks for thousands. None if it is no number, or may be two."""
    values = _readings(cell, point_is_decimal)
    return values[0] if len(values) == 1 else None


def _readings(cell: str, point_is_decimal: bool) -> list[float]:
    values = set()
    for pattern in _NUMBERS:
        if (found := pattern.fullmatch(cell)) and (found[1].lstrip("+-") or found[2]):
            whole = re.sub(r"[^\d+-]", "", found[1])
            values.add(float(f"{whole}.{found[2] or 0}{found[3] or ''}"))
            if point_is_decimal and "," not in cell:
                break
    return sorted(filter(math.isfinite, values))


def _row_writer(file: TextIO) -> RowWriter:
    line = io.StringIO()
    writer = csv.writer(line)

    def write_row(cells: Iterable[Any], probabilities: Iterable[float] = ()) -> None:
        line.seek(0)
        length, numbers = writer.writerow(map(as_text, cells)), tuple(probabilities)
        # Numbers need no quoting, and past `csv` they take half the time.
        # Significant digits, not decimals: log loss depends on the smallest probabilities.
        file.write(line.getvalue()[: length - 2] + ",%.9g" * len(numbers) % numbers + "\r\n")

    return write_row


@contextmanager
def writing_table(path: Path, header: Sequence[str]) -> Iterator[RowWriter]:
    """Yield a function that writes one row. The file appears only once it is whole."""
    with replacing(path) as unfinished, unfinished.open("w", newline="", encoding="utf-8") as file:
        write_row = _row_writer(file)
        write_row(_distinct(header))
        yield write_row


def _distinct(header: Sequence[str]) -> list[str]:
    """A class that has a column of its own must not pass for the column of ids or labels."""
    first = {name: header.index(name) for name in ("image", "label") if name in header[:2]}
    return [f"{name} (class)" if first.get(_key(name), place) != place else name for place, name in enumerate(header)]


class MissingColumns(UserError):
    """No line near the top of a file is the header that was looked for."""


class Columns(list[str]):
    """Names in lower case, with `_` between words. In looking for one, the breaks between words do not count."""

    def __contains__(self, name: object) -> bool:
        return bool(self.places(str(name)))

    def places(self, name: str) -> list[int]:
        key = _key(name)
        return [place for place, own in enumerate(self) if key and own.replace("_", "") == key]

    def first(self, names: Iterable[str]) -> str | None:
        """The first of `names` that is among them."""
        return next((name for name in names if name in self), None)


class Table:
    """The rows below the first line that, split at one of SEPARATORS, passes `is_header`."""

    def __init__(self, text: TextIO, name: str, is_header: Callable[[Columns], object], advice: str) -> None:
        self.name, self.line = name, 0
        self.point_is_decimal = True  # known once `rows` has begun
        self._lines = iter(partial(text.readline, LONGEST_LINE), "")
        for line in islice(self._lines, MOST_TITLE_LINES):
            self.line += 1
            splits = {mark: _columns(line, mark) for mark in SEPARATORS}
            if fitting := [mark for mark, names in splits.items() if is_header(names)]:
                self.separator = max(fitting, key=lambda mark: (len(splits[mark]), mark == ","))
                self.columns = splits[self.separator]
                return
        raise MissingColumns(f"{name} lacks the columns that are needed. {advice}")

    def column(self, names: Iterable[str]) -> str | None:
        return self.columns.first(names)

    def rows(self, *columns: str | None, known: Container[str] = ()) -> Iterator[list[str]]:
        """These columns' cells, of which the first names the row. An absent column's are empty.

        Empty rows and repeated headers are passed over. So are totals, unless the row's name is `known`.
        """
        found = [self.columns.places(name or "") for name in columns]
        if twice := [name for name, places in zip(columns, found, strict=True) if len(places) > 1]:
            raise UserError(f"{self.name} has two columns named {twice[0]}. Rename or remove one.")
        width, above = len(self.columns), self.line
        ahead = list(islice(self._lines, LINES_LOOKED_AT))
        self.point_is_decimal = _point_is_decimal(ahead, self.separator)
        reader = csv.reader(chain(ahead, self._lines), delimiter=self.separator, skipinitialspace=True, strict=True)
        for row in reader:
            self.line = above + reader.line_num
            if any(map(str.strip, row[width:])):
                raise self.mistake(f"it has more cells than the header. Put quotes around any {self.separator!r}")
            row += [""] * (width - len(row))
            lead = next(filter(None, map(str.strip, row)), "")
            if not lead or all(plain_name(cell) == name for cell, name in zip(row, self.columns, strict=False)):
                continue
            cells = [from_text(row[places[0]]) if places else "" for places in found]
            name = cells[0]
            is_total = _TOTAL.fullmatch(lead) and (name in ("", lead) or name.isdigit())
            if not is_total or name in known:
                yield cells

    def number(self, cell: str) -> float:
        values = _readings(cell, self.point_is_decimal)
        if len(values) > 1:
            raise self.mistake(f"{cell} can be read in two ways. Write {values[1]:.0f}, or {cell}0 for the decimal")
        if not values:
            raise self.mistake(f"{cell!r} is not a plain number. Write it as in 1250.5, with no unit")
        return values[0]

    def mistake(self, text: str) -> UserError:
        return UserError(f"{self.name}, line {self.line}: {text}.")


@contextmanager
def reading_table(stream: IO[bytes], name: str, is_header: Callable[[Columns], object], advice: str) -> Iterator[Table]:
    """Closes `stream`. `advice` says which columns are needed."""
    try:
        with decoded(stream, name) as text:
            yield Table(text, name, is_header, advice)
    except csv.Error as error:
        raise UserError(f"{name} is not a well-formed table ({error}). Look for a stray quote.") from error


def decoded(stream: IO[bytes], name: str) -> TextIO:
    """Closes `stream`. Its first accents tell the encoding, and they may be in its last row."""
    content, telling = tempfile.SpooledTemporaryFile(BLOCK_BYTES), b""  # noqa: SIM115
    with stream, ExitStack() as unless_text:
        unless_text.enter_context(content)
        while block := stream.read(BLOCK_BYTES):
            content.write(block)
            if not telling or (telling.isascii() and not block.isascii()):
                telling = block
            elif len(telling) <= BLOCK_BYTES and not telling.isascii():
                telling += block  # The last letter may be cut in two.
            if content.tell() > MOST_BYTES:
                raise UserError(f"{name} is larger than the limit of {MOST_BYTES // 2**30} GiB. Split it into parts.")
        encoding = chardet.detect(telling, max_bytes=BLOCK_BYTES + 4, include_encodings=ENCODINGS)["encoding"]
        if not encoding:
            raise MissingColumns(f"{name} is not a text file. Save it as CSV.")
        unless_text.pop_all()
    content.seek(0)
    return io.TextIOWrapper(content, encoding, "replace", newline="")


def _point_is_decimal(lines: list[str], separator: str) -> bool:
    """As the numbers show, or else the separator: spreadsheets use semicolons where the decimal mark is a comma."""
    cells = {cell.strip() for row in csv.reader(lines, delimiter=separator) for cell in row}
    by_point, by_comma = (set(filter(pattern.fullmatch, cells)) for pattern in _NUMBERS)
    return by_comma <= by_point and (by_comma < by_point or separator != ";")


def _columns(line: str, separator: str) -> Columns:
    return Columns(map(plain_name, next(csv.reader([line], delimiter=separator, skipinitialspace=True))))


def plain_name(cell: str) -> str:
    """In lower case, with `_` between words."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", cell).lower()))


def _key(name: str) -> str:
    return plain_name(name).replace("_", "")

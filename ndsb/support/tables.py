"""Tables as spreadsheets know them: read as people save them, and written so that names stay text."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, TextIO

from ndsb.errors import UserError
from ndsb.support.files import replacing

SEPARATORS = "\t,;|"
MOST_TITLE_LINES = 50
LONGEST_LINE = 2**20

# What R, pandas, spreadsheets and databases write for a value that is not there.
_MISSING = {"", "na", "n/a", "#n/a", "#na", "<na>", "nan", "null", "none", "-", "#nv", "#ref!", "#value!", "#name?"}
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
        write_row(header)
        yield write_row


class MissingColumns(UserError):
    """No line near the top of a file is the header that was looked for."""


class Table:
    """The rows below the first line that, split at one of SEPARATORS, passes `is_header`."""

    def __init__(self, text: TextIO, name: str, is_header: Callable[[list[str]], bool], advice: str) -> None:
        self.name, self.line = name, 0
        self._lines = iter(partial(text.readline, LONGEST_LINE), "")
        for line in islice(self._lines, MOST_TITLE_LINES):
            self.line += 1
            splits = {mark: _column_names(line, mark) for mark in SEPARATORS}
            if fitting := [mark for mark, names in splits.items() if is_header(names)]:
                self.separator = max(fitting, key=lambda mark: (len(splits[mark]), mark == ","))
                self.columns = splits[self.separator]
                return
        raise MissingColumns(f"{name} lacks the columns that are needed. {advice}")

    def column(self, names: Collection[str]) -> str | None:
        """The first of `names` that the table has."""
        return next((name for name in names if name in self.columns), None)

    def rows(self, *columns: str | None) -> Iterator[list[str]]:
        """These columns' cells. An absent column's are empty. Empty rows and repeated headers are passed over."""
        if twice := [name for name in columns if name and self.columns.count(name) > 1]:
            raise UserError(f"{self.name} has two columns named {twice[0]}. Rename or remove one.")
        width, above = len(self.columns), self.line
        places = [self.columns.index(name) if name in self.columns else None for name in columns]
        reader = csv.reader(self._lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        for row in reader:
            self.line = above + reader.line_num
            if any(map(str.strip, row[width:])):
                raise self.mistake(f"it has more cells than the header. Put quotes around any {self.separator!r}")
            row += [""] * (width - len(row))
            is_header = all(_column_name(cell) == name for cell, name in zip(row, self.columns, strict=False))
            if any(map(str.strip, row)) and not is_header:
                yield ["" if place is None else from_text(row[place]) for place in places]

    def number(self, cell: str) -> float:
        """With a decimal point or comma. A mark that may as well set off thousands is refused."""
        marks = ",." if self.separator == ";" else ","
        if re.fullmatch(rf"[1-9]\d{{0,2}}[{marks}]\d{{3}}", cell):
            whole = re.sub(r"\D", "", cell)
            raise self.mistake(f"{cell} can be read in two ways. Write {whole}, or {cell}0 for the decimal")
        plain = re.sub(r"\s(?=\d{3}\b)", "", cell)
        if "," in plain and "." in plain:
            plain = plain.replace(min(",.", key=plain.index), "")  # The first sets off thousands.
        try:
            value = float(plain.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.mistake(f"{cell!r} is not a plain number. Write it as in 1250.5, with no unit")
        return value

    def mistake(self, text: str) -> UserError:
        return UserError(f"{self.name}, line {self.line}: {text}.")


@contextmanager
def reading_table(
    stream: IO[bytes],
    name: str,
    is_header: Callable[[list[str]], bool],
    advice: str,
    encoding: str = "utf-8-sig",
    errors: str = "strict",
) -> Iterator[Table]:
    """Closes `stream`. Column names come in lower case, with `_` between words; `advice` says which are needed."""
    try:
        with io.TextIOWrapper(stream, encoding, errors, newline="") as text:
            yield Table(text, name, is_header, advice)
    except UnicodeDecodeError as error:
        raise UserError(f"{name} is not UTF-8 text. Save it as CSV in UTF-8.") from error
    except csv.Error as error:
        raise UserError(f"{name} is not a well-formed table ({error}). Look for a stray quote.") from error


def _column_names(line: str, separator: str) -> list[str]:
    return [_column_name(cell) for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _column_name(cell: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", cell).lower()))

"""Writing CSV files that are safe to open in a spreadsheet."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TextIO

from ndsb.files import replacing

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

# Takes a row's cells and, optionally, the probabilities that follow them.
RowWriter = Callable[..., None]


def as_text(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip("'").startswith(_FORMULA_STARTS) else cell


def open_table(path: Path, mode: Literal["w", "a"]) -> TextIO:
    return path.open(mode, newline="", encoding="utf-8")


def row_writer(file: TextIO) -> RowWriter:
    writer = csv.writer(file)

    def write_row(cells: Iterable[Any], probabilities: Iterable[float] = ()) -> None:
        # Significant digits, not decimals: log loss depends on the smallest probabilities.
        writer.writerow([*map(as_text, cells), *map("{:.9g}".format, probabilities)])

    return write_row


@contextmanager
def writing_table(path: Path, header: Sequence[str]) -> Iterator[RowWriter]:
    """Yield a function that writes one row. The file appears only once it is whole."""
    with replacing(path) as partial, open_table(partial, "w") as file:
        write_row = row_writer(file)
        write_row(header)
        yield write_row

"""Writing CSV files that are safe to open in a spreadsheet."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ndsb.files import replacing

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_text(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip("'").startswith(_FORMULA_STARTS) else cell


@contextmanager
def writing_table(path: Path, header: Sequence[str]) -> Iterator[Callable[[Iterable[Any]], None]]:
    """Yield a function that writes one row. The file appears only once it is whole."""
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)

        def write_row(row: Iterable[Any]) -> None:
            writer.writerow(map(as_text, row))

        write_row(header)
        yield write_row

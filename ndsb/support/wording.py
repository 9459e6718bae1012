"""Names as people read them: in order, a few of thousands, or one in a command to be typed."""

import re
import shlex
from collections.abc import Sequence
from pathlib import PurePath

NAMES_SHOWN = 5


def natural_order(name: str) -> str:
    """A sort key by which station 2 comes before station 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def name_some(names: Sequence[str]) -> str:
    shown = ", ".join(names[:NAMES_SHOWN])
    return f"{shown} and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else shown


def quoted(path: str | PurePath) -> str:
    """So that bash, PowerShell and cmd all read it, as far as they agree. cmd knows only double quotes."""
    text = PurePath(path).as_posix()
    needs_single_quotes = re.search(r'["$`!\\]', text)
    return shlex.quote(text) if needs_single_quotes or shlex.quote(text) == text else f'"{text}"'

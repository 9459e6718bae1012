"""Keeping messages short when they are about thousands of files."""

from collections.abc import Sequence

NAMES_SHOWN = 5


def name_some(names: Sequence[str]) -> str:
    shown = ", ".join(names[:NAMES_SHOWN])
    return f"{shown} and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else shown

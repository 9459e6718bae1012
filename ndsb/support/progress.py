"""Telling the user, on stderr, how the work is going."""

import sys

from tqdm import tqdm


def say(text: str) -> None:
    # Only on a terminal is there a bar to step around.
    (tqdm.write if sys.stderr.isatty() else print)(text, file=sys.stderr)


def image_bar(total: int, done: int = 0, show: bool = True) -> tqdm:
    # In a log file a bar cannot be redrawn, so there it is rare.
    interval = 0.2 if sys.stderr.isatty() else 30
    timing = {"mininterval": interval, "delay": interval}
    return tqdm(initial=done, total=total, unit=" images", leave=False, disable=not show, **timing)

"""Downloading beside the target, again if need be, so that the target appears whole or not at all."""

import os
import shutil
import sys
from pathlib import Path
from time import sleep

from filelock import FileLock, Timeout

from ndsb.downloading.archives import unpack_images
from ndsb.downloading.source import Incomplete, Source
from ndsb.errors import UserError

# Seconds between tries, half an hour in all: NOAA's server is reported to be busy for long spells.
WAITS = (5, 10, 20, 40, 80, 160, 300, 300, 300, 600)

# Tells a finished download from a user's folder of the same name.
_MARKER = ".ndsb-download"


def is_whole(target: Path) -> bool:
    return (target / _MARKER).is_file()


def download(source: Source, target: Path) -> int:
    """Make `target` a folder of class folders, and return the number of images in it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(target.with_name(f".{target.name}.lock"), blocking=False):
            if os.path.lexists(target):
                raise UserError(
                    f"{target} exists and is not a download of this command. Move it away, or choose another DIR."
                )
            return _keep_trying(source, target)
    except Timeout as error:
        raise UserError(f"Another download to {target} is running. Wait for it to end.") from error


def _keep_trying(source: Source, target: Path) -> int:
    waits = iter(WAITS)
    while True:
        try:
            return _try_once(source, target)
        except Incomplete as failure:
            wait = next(waits, None)
            if wait is None:
                raise UserError(
                    f"Gave up after {len(WAITS) + 1} tries: {failure}. Nothing was kept. "
                    "Try again later, or use the other --source."
                ) from failure
            print(f"Trying again in {wait} s: {failure}.", file=sys.stderr)
        sleep(wait)


def _try_once(source: Source, target: Path) -> int:
    # One fixed name, safe under the lock, so that what a killed run left is cleared by the next.
    scratch = target.with_name(f".{target.name}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    archive, images = scratch / "archive", scratch / "images"
    try:
        source.fetch(archive)
        count = unpack_images(source, archive, images)
        (images / _MARKER).write_text(f"{count} images\n")
        images.rename(target)
    except OSError as error:
        error.filename = error.filename or str(target)
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return count

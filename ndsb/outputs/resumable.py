"""A table that grows in a hidden folder beside its place, so that a stopped job can go on."""

import dataclasses
import json
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from filelock import FileLock, Timeout

from ndsb.errors import UserError
from ndsb.files import write_bytes
from ndsb.tables import open_table, row_writer

SECONDS_BETWEEN_SAVES = 1.0
_ROWS, _PROGRESS, _LOCK = "rows", "progress.json", "lock"


@dataclass
class Progress:
    job: str
    done: int = 0  # images, the unreadable ones too
    size: int = 0  # bytes of the table that belong to them
    skipped: dict[str, str] = field(default_factory=dict)


class GrowingTable:
    def __init__(self, folder: Path, file: TextIO, progress: Progress) -> None:
        self.progress, self.write_row = progress, row_writer(file)
        self._folder, self._file, self._saved = folder, file, time.monotonic()

    def advance(self, count: int) -> None:
        """Call this once `count` more images have their rows. A job goes on only from such a point."""
        self.progress.done += count
        if time.monotonic() - self._saved >= SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        # The rows go first, so the record never promises more than the disk holds.
        self._file.flush()
        os.fsync(self._file.fileno())
        self.progress.size = os.fstat(self._file.fileno()).st_size
        _write_progress(self._folder, self.progress)
        self._saved = time.monotonic()


@contextmanager
def growing_table(path: Path, header: Sequence[str], job: str) -> Iterator[GrowingTable]:
    """Go on with the table that `job` began, or else begin one. It becomes `path` if the block succeeds."""
    target = path.resolve()
    folder = target.with_name(f".{target.name}.unfinished")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another job is writing to {path}. Wait for it, or choose another --out.") from None
    with lock:
        try:
            progress = _stored_progress(folder, job)
            # Before any row of ours, or a kill would leave them under another job's name.
            _write_progress(folder, progress)
            with open_table(folder / _ROWS, "a") as file:
                file.truncate(progress.size)
                table = GrowingTable(folder, file, progress)
                if not progress.size:
                    table.write_row(header)
                yield table
                table.save()
            (folder / _ROWS).replace(target)
        except (KeyboardInterrupt, OSError) as stop:
            if isinstance(stop, OSError):
                stop.filename = stop.filename or str(path)
            stop.add_note("To go on, run the same command again.")
            raise
        except UserError:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        shutil.rmtree(folder, ignore_errors=True)


def _stored_progress(folder: Path, job: str) -> Progress:
    try:
        progress = Progress(**json.loads((folder / _PROGRESS).read_bytes()))
        usable = progress.job == job and progress.size <= (folder / _ROWS).stat().st_size
    except (FileNotFoundError, ValueError, TypeError):
        usable = False
    return progress if usable else Progress(job)


def _write_progress(folder: Path, progress: Progress) -> None:
    write_bytes(folder / _PROGRESS, json.dumps(dataclasses.asdict(progress)).encode())

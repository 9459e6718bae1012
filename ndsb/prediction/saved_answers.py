"""A job's answers, which grow in a hidden folder beside its result, so that a stopped job can go on."""

import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ndsb.errors import UserError
from ndsb.prediction.classifying import DECISION, ClassifiedPage
from ndsb.support.files import lock_or_refuse, write_bytes

SECONDS_BETWEEN_SAVES = 1.0
_DECISIONS, _SCORES, _PROGRESS, _LOCK = "decisions", "scores", "progress.json", "lock"


class StoredScores:
    """Some rows of the scores, indexed like an array. A memory map's pages would count as the job's memory."""

    def __init__(self, file: BinaryIO, rows: np.ndarray, columns: int) -> None:
        self._file, self._rows, self._columns = file, rows, columns

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        rows = self._rows[index]
        scores = np.empty((len(rows), self._columns), np.float32)
        breaks = np.flatnonzero(np.diff(rows, prepend=-2, append=-2) != 1).tolist()
        for start, end in pairwise(breaks) if scores.size else ():
            self._file.seek(int(rows[start]) * scores[0].nbytes)
            self._file.readinto(scores[start:end].data)  # type: ignore[attr-defined]
        return scores


class SavedAnswers:
    """`done` counts the records that have their answers, the unreadable ones too."""

    def __init__(self, folder: Path, job: str, columns: int, decisions: BinaryIO, scores: BinaryIO) -> None:
        self.folder, self._job, self._columns, self._decisions, self._scores = folder, job, columns, decisions, scores
        self._row_bytes = {decisions: DECISION.itemsize, scores: columns * np.float32().itemsize}
        self.done = self._stored_count()
        # Before any answer of ours, or a kill would leave it under another job's name.
        self.save()
        for file, size in self._row_bytes.items():
            file.truncate(self.done * size)

    def add(self, classified: ClassifiedPage) -> None:
        self._decisions.write(classified.decisions.tobytes())
        self._scores.write(classified.scores.tobytes())
        self.done += len(classified.decisions)
        if time.monotonic() - self._saved >= SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        # The answers go first, so the record never promises more than the disk holds.
        for file in self._row_bytes:
            file.flush()
            os.fsync(file.fileno())
        write_bytes(self.folder / _PROGRESS, json.dumps({self._job: self.done}).encode())
        self._saved: float = time.monotonic()

    def decisions(self) -> np.ndarray:
        """Those that have been saved."""
        return np.fromfile(self.folder / _DECISIONS, DECISION, self.done)

    def scores(self, rows: np.ndarray) -> StoredScores:
        return StoredScores(self._scores, rows, self._columns)

    def _stored_count(self) -> int:
        try:
            done = int(json.loads((self.folder / _PROGRESS).read_bytes())[self._job])
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            return 0
        is_whole = all(os.fstat(file.fileno()).st_size >= done * size for file, size in self._row_bytes.items())
        return done if is_whole else 0


@contextmanager
def saving_answers(result: Path, job: str, score_columns: int) -> Iterator[SavedAnswers]:
    """Go on with what `job` began, or else begin. The folder is removed if the block succeeds."""
    target = result.resolve()
    folder = target.with_name(f".{target.name}.unfinished")
    folder.mkdir(parents=True, exist_ok=True)
    with lock_or_refuse(folder / _LOCK, f"Another job is writing to {result}."):
        try:
            with (folder / _DECISIONS).open("a+b") as decisions, (folder / _SCORES).open("a+b") as scores:
                yield SavedAnswers(folder, job, score_columns, decisions, scores)
        except (KeyboardInterrupt, OSError, UserError) as stop:
            if isinstance(stop, OSError):
                stop.filename = stop.filename or str(result)
            if (folder / _DECISIONS).is_file() and (folder / _DECISIONS).stat().st_size:
                stop.add_note("To go on, run the same command again.")
            else:
                shutil.rmtree(folder, ignore_errors=True)
            raise
        shutil.rmtree(folder, ignore_errors=True)

"""The model's answers, kept in a file for each page, so that no image goes through the network twice.

All the results in one folder share them. Each result has a list of the pages that it needs, and the others are deleted.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock

from ndsb.errors import UserError
from ndsb.prediction.classifying import DECISION, SKIPPED
from ndsb.prediction.pages import Page
from ndsb.prediction.saved_arrays import CHECKSUM_BYTES, load_array, load_checked, save_array, save_checked
from ndsb.support.files import lock_or_refuse, write_bytes
from ndsb.support.own_results import HIDDEN_FOLDER

FOLDER = "answers"
_PAGES, _UNFINISHED, _FINISHED = "pages", "unfinished", "finished"
_KEYS = ".keys"
# A page's file holds a checksum, the decisions, and then the scores. Its features, if wanted, lie beside it.
_FEATURES = ".features"


class SavedAnswers:
    """`decisions` has a row for each record of the listing. The scores stay on disk."""

    def __init__(self, folder: Path, pages: Sequence[Page], n_classes: int, is_resumed: bool) -> None:
        self.folder, self.pages, self.n_classes, self.is_resumed = folder, pages, n_classes, is_resumed
        count = sum(len(page.rows) for page in pages)
        self.decisions = np.zeros(count, DECISION)
        self._page_numbers, self._places = np.zeros((2, count), np.int32)
        for number, page in enumerate(pages):
            self._page_numbers[page.rows], self._places[page.rows] = number, np.arange(len(page.rows))

    def load(self, page: Page, with_features: bool = False) -> bool:
        """Whether its answers were saved, and are undamaged."""
        if (body := load_checked(self.folder / page.key)) is None:
            return False
        self.decisions[page.rows] = decisions = np.frombuffer(body, DECISION, len(page.rows))
        return not with_features or (decisions["label"] == SKIPPED).all() or self._features(page) is not None

    def add(self, page: Page, decisions: np.ndarray, scores: np.ndarray, features: np.ndarray | None) -> None:
        if features is None:  # Earlier ones may lack an image that has become readable.
            (self.folder / f"{page.key}{_FEATURES}").unlink(missing_ok=True)
        else:
            save_array(self.folder / f"{page.key}{_FEATURES}", features)
        save_checked(self.folder / page.key, decisions.tobytes() + scores.astype("<f4").tobytes())
        self.decisions[page.rows] = decisions

    def features(self, rows: np.ndarray) -> list[np.ndarray]:
        found: dict[int, np.ndarray] = {}
        for page, wanted in self._by_page(rows):
            if (table := self._features(page)) is None:
                raise UserError(f"Saved answers in {self.folder} were deleted during the job.")
            found.update(zip(wanted.tolist(), table[self._places[rows[wanted]]], strict=True))
        return [found[place] for place in range(len(rows))]

    def scores(self, rows: np.ndarray) -> np.ndarray:
        scores, row_bytes = np.empty((len(rows), self.n_classes), np.float32), 4 * self.n_classes
        for page, wanted in self._by_page(rows):
            places = self._places[rows[wanted]]
            first, last = int(places.min()), int(places.max())
            with (self.folder / page.key).open("rb") as file:
                file.seek(CHECKSUM_BYTES + len(page.rows) * DECISION.itemsize + first * row_bytes)
                span = np.frombuffer(file.read((last + 1 - first) * row_bytes), "<f4")
            scores[wanted] = span.reshape(-1, self.n_classes)[places - first]
        return scores

    def keys(self, rows: np.ndarray) -> list[str]:
        """Of the pages that hold these rows."""
        return [page.key for page, _ in self._by_page(rows)]

    def _features(self, page: Page) -> np.ndarray | None:
        return load_array(self.folder / f"{page.key}{_FEATURES}", len(page.rows))

    def _by_page(self, rows: np.ndarray) -> Iterator[tuple[Page, np.ndarray]]:
        """Each page that holds some of `rows`, and their positions among `rows`."""
        numbers = self._page_numbers[rows]
        order = numbers.argsort(kind="stable")
        for wanted in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(rows) else ():
            yield self.pages[numbers[wanted[0]]], wanted


def kept_with(result: Path, suffix: str) -> Path:
    """The place for a file that is kept for as long as `result` is."""
    target = result.resolve()
    return target.parent / HIDDEN_FOLDER / FOLDER / _FINISHED / f"{target.name}{suffix}"


@contextmanager
def saving_answers(result: Path, pages: Sequence[Page], n_classes: int) -> Iterator[SavedAnswers]:
    """Keep these pages' answers for `result`. If the block succeeds, those that no result needs are deleted."""
    target = result.resolve()
    folder = target.parent / HIDDEN_FOLDER / FOLDER
    for name in (_PAGES, _UNFINISHED, _FINISHED):
        (folder / name).mkdir(parents=True, exist_ok=True)
    needed = folder / _UNFINISHED / f"{target.name}{_KEYS}"
    # The second is held briefly, so that no job deletes a page just as another comes to need it.
    own_lock, shared_lock = folder / f"{target.name}.lock", FileLock(folder / "lock")
    with lock_or_refuse(own_lock, f"Another job is writing to {result}."):
        saved = SavedAnswers(folder / _PAGES, pages, n_classes, is_resumed=needed.exists())
        try:
            with shared_lock:
                write_bytes(needed, "\n".join(page.key for page in pages).encode())
            yield saved
        except (KeyboardInterrupt, OSError, UserError) as stop:
            if any((saved.folder / page.key).exists() for page in pages):
                stop.add_note("The answers so far are saved. Run the command again to go on.")
            else:
                with shared_lock:
                    needed.unlink(missing_ok=True)
                    _remove_if_unused(folder)
            raise
        with shared_lock:
            needed.replace(kept_with(result, _KEYS))
            _delete_unneeded(folder, results_folder=target.parent)


def _delete_unneeded(folder: Path, results_folder: Path) -> None:
    for kept in (folder / _FINISHED).glob("[!.]*"):
        if not (results_folder / kept.stem).exists():
            kept.unlink()
    needed = {key for listed in _lists(folder) for key in listed.read_text("latin-1").split()}
    for file in (folder / _PAGES).iterdir():
        if needed.isdisjoint(file.name.split(".")):  # One that is still being written has a longer name.
            file.unlink(missing_ok=True)


def _remove_if_unused(folder: Path) -> None:
    if not _lists(folder):
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):  # It may hold more.
            folder.parent.rmdir()


def _lists(folder: Path) -> list[Path]:
    return [listed for name in (_UNFINISHED, _FINISHED) for listed in (folder / name).glob(f"*{_KEYS}")]

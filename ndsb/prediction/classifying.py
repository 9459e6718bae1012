"""From a page of records to the ensemble's answers, with the reading of one page hidden behind another's network."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, NamedTuple

import numba
import numpy as np

from ndsb.datasets import Preprocessing, Record, UnreadableImage
from ndsb.datasets.images.preprocessing import Prepared, stacked
from ndsb.datasets.listing import unpack
from ndsb.inference.ensemble import Ensemble

SKIPPED = -2  # a label, beside UNCLASSIFIED
DECISION = np.dtype([("label", "<i4"), ("likeliest", "<i4"), ("probability", "<f4"), ("novelty", "<f4")])
# Fewer do not repay compiling the networks a second time.
FEWEST_PAGES_FOR_TWO_THREADS = 16

# Reading and compiling hold the GIL and change the warning filters, so threads take turns at them.
_turn = threading.Lock()


class ClassifiedPage(NamedTuple):
    """A row for each record of a page."""

    decisions: np.ndarray  # of DECISION
    scores: np.ndarray  # float32: each class's probability, or no columns if they are not wanted
    skipped: dict[str, str]  # the reason for each id


class PageClassifier:
    """Any thread may call it. Each compiles the networks for itself, as a compiled function cannot be shared."""

    def __init__(self, ensemble: Ensemble, with_scores: bool) -> None:
        self.ensemble, self.stopped = ensemble, False
        self.score_columns = len(ensemble.classes) if with_scores else 0
        self._own = threading.local()

    def __call__(self, page: bytes) -> ClassifiedPage:
        records, ensemble = unpack(page), self._own_ensemble()
        decisions, scores = np.zeros(len(records), DECISION), np.zeros((len(records), self.score_columns), np.float32)
        decisions["label"] = SKIPPED
        skipped: dict[str, str] = {}
        # Batches depend on the page alone, so a resumed or spread job rounds as an unbroken one does.
        for batch in np.array_split(np.arange(len(records)), -(-len(records) // ensemble.batch_size)):
            if self.stopped:
                raise CancelledError
            with _turn:
                ready = {row: images for row in batch.tolist() if (images := self._prepare(records[row], skipped))}
            if rows := list(ready):
                answers = ensemble.answer(
                    {way: stacked([ready[row][way] for row in rows]) for way in ensemble.preprocessings}
                )
                probabilities = answers.probabilities
                columns = ensemble.labels(answers), probabilities.argmax(1), probabilities.max(1), answers.novelty
                decisions[rows] = np.rec.fromarrays(columns, DECISION)
                scores[rows] = probabilities[:, : self.score_columns]
        return ClassifiedPage(decisions, scores, skipped)

    def _own_ensemble(self) -> Ensemble:
        if not hasattr(self._own, "ensemble"):
            ensemble = Ensemble(self.ensemble.members, self.ensemble.backend)
            with _turn:
                _ = ensemble.predictors
            self._own.ensemble = ensemble
        return self._own.ensemble

    def _prepare(self, record: Record, skipped: dict[str, str]) -> dict[Preprocessing, Prepared]:
        """At once, since a batch of whole pictures could be any size."""
        ways = self.ensemble.preprocessings
        try:
            picture = record.read(colour=any(way.colour for way in ways))
        except UnreadableImage as error:
            skipped[record.id] = str(error)
            return {}
        return {way: way.apply(picture) for way in ways}


def kernels_are_reentrant() -> bool:
    """Numba's plainest threading layer aborts if two threads start kernels."""
    numba.get_num_threads()  # It chooses its layer on first use.
    return numba.threading_layer() != "workqueue"


def classify_here(classifier: PageClassifier, pages: Sequence[bytes]) -> Generator[ClassifiedPage, None, None]:
    """On two threads with half the cores each, if that pays. The kernels release the GIL."""
    cores = numba.get_num_threads()
    if cores < 2 or len(pages) < FEWEST_PAGES_FOR_TWO_THREADS or not kernels_are_reentrant():
        yield from map(classifier, pages)
        return
    with ThreadPoolExecutor(2, initializer=numba.set_num_threads, initargs=(cores // 2,)) as pool:
        try:
            yield from in_order(lambda page: pool.submit(classifier, page), pages, ahead=lambda: 4)
        finally:
            classifier.stopped = True


def in_order(
    submit: Callable[[bytes], Any], pages: Iterable[bytes], ahead: Callable[[], int]
) -> Generator[ClassifiedPage, None, None]:
    """`submit` returns a future. No more than `ahead()` of them wait, which bounds the memory."""
    waiting: deque[Any] = deque()
    for page in pages:
        waiting.append(submit(page))
        while len(waiting) >= ahead():
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()

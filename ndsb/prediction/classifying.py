"""From a page of images to the ensemble's answers, with the reading of one page hidden behind another's network."""

import math
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from itertools import compress
from typing import Any, NamedTuple

import numba
import numpy as np

from ndsb.datasets import Picture, Preprocessing, UnreadableImage
from ndsb.datasets.images.preprocessing import Prepared, stacked
from ndsb.inference.ensemble import Ensemble
from ndsb.inference.predictor import in_batches
from ndsb.model.calibration import decide
from ndsb.prediction.pages import IMAGES_IN_A_PAGE, Page, unpack_page

SKIPPED = -2  # a label, beside UNCLASSIFIED
DECISION = np.dtype([("label", "<i4"), ("likeliest", "<i4"), ("probability", "<f4"), ("novelty", "<f4")])
# Fewer do not repay compiling the networks a second time.
FEWEST_IMAGES_FOR_TWO_THREADS = 8192

# Reading and compiling hold the GIL and change the warning filters, so threads take turns at them.
_turn = threading.Lock()


class ClassifiedPage(NamedTuple):
    """A row for each image of a page."""

    decisions: np.ndarray  # of DECISION
    scores: np.ndarray  # float32: each class's probability
    skipped: dict[str, str]  # the reason for each id
    features: np.ndarray | None = None  # unless no image could be read


class PageClassifier:
    """Any thread may call it. Each compiles the networks for itself, as a compiled function cannot be shared."""

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble, self.stopped = ensemble, False
        self._own = threading.local()

    def __call__(self, packed: bytes) -> ClassifiedPage:
        images, ensemble = unpack_page(packed), self._own_ensemble()
        decisions, scores = np.zeros(len(images), DECISION), np.zeros((len(images), len(ensemble.classes)), np.float32)
        decisions["label"] = SKIPPED
        skipped: dict[str, str] = {}
        features = None
        # Rounding depends on a batch's size, but not on its other images. So all batches are filled to one size.
        size = math.ceil(IMAGES_IN_A_PAGE / math.ceil(IMAGES_IN_A_PAGE / ensemble.batch_size))
        for batch in in_batches(np.arange(len(images)), size):
            if self.stopped:
                raise CancelledError
            ready = {}
            with _turn:
                for row in batch.tolist():
                    id_, read, _ = images[row]
                    try:
                        ready[row] = self._prepare(read)
                    except UnreadableImage as error:
                        skipped[id_] = str(error)
            if rows := list(ready):
                filled = rows + rows[:1] * (size - len(rows))
                answers = ensemble.answer(
                    {way: stacked([ready[row][way] for row in filled]) for way in ensemble.preprocessings}
                )
                probabilities = answers.probabilities.astype(np.float32)[: len(rows)]
                decisions[rows] = decided(probabilities, answers.novelty[: len(rows)], ensemble.thresholds)
                scores[rows] = probabilities
                if features is None:
                    features = np.zeros((len(images), answers.features.shape[1]), np.float32)
                features[rows] = answers.features[: len(rows)]
        return ClassifiedPage(decisions, scores, skipped, features)

    def _own_ensemble(self) -> Ensemble:
        if not hasattr(self._own, "ensemble"):
            ensemble = Ensemble(self.ensemble.members, self.ensemble.backend)
            with _turn:
                _ = ensemble.predictors
            self._own.ensemble = ensemble
        return self._own.ensemble

    def _prepare(self, read: Callable[..., Picture]) -> dict[Preprocessing, Prepared]:
        """At once, since a batch of whole pictures could be any size."""
        ways = self.ensemble.preprocessings
        picture = read(colour=any(way.colour for way in ways))
        return {way: way.apply(picture) for way in ways}


def decided(probabilities: np.ndarray, novelty: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """A DECISION for each image."""
    columns = decide(probabilities, thresholds, novelty), probabilities.argmax(1), probabilities.max(1), novelty
    return np.rec.fromarrays(columns, DECISION)


def reasons_unreadable(page: Page, decisions: np.ndarray) -> dict[str, str | None]:
    """For each image that was skipped: why it cannot be read here and now, or None if it can."""
    reasons: dict[str, str | None] = {}
    skipped = decisions["label"] == SKIPPED
    for id_, read, _ in compress(unpack_page(page.pack()), skipped) if skipped.any() else ():
        try:
            read()
            reasons[id_] = None
        except UnreadableImage as error:
            reasons[id_] = str(error)
    return reasons


def classify_here(classifier: PageClassifier, pages: Sequence[Page]) -> Generator[ClassifiedPage, None, None]:
    """On two threads with half the cores each, if that pays. The kernels release the GIL."""
    cores, n_images = numba.get_num_threads(), sum(len(page.rows) for page in pages)
    if cores < 2 or n_images < FEWEST_IMAGES_FOR_TWO_THREADS:
        yield from (classifier(page.pack()) for page in pages)
        return
    with ThreadPoolExecutor(2, initializer=numba.set_num_threads, initargs=(cores // 2,)) as pool:
        try:
            yield from in_order(lambda page: pool.submit(classifier, page.pack()), pages, ahead=lambda: 4)
        finally:
            classifier.stopped = True


def in_order(
    submit: Callable[[Page], Any], pages: Iterable[Page], ahead: Callable[[], int]
) -> Generator[ClassifiedPage, None, None]:
    """`submit` returns a future. No more than `ahead()` of them wait, which bounds the memory."""
    waiting: deque[Any] = deque()
    for page in pages:
        waiting.append(submit(page))
        while len(waiting) >= ahead():
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()

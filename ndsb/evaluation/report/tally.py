"""What the report needs of the scored images, gathered a batch at a time so that memory does not grow with them."""

import heapq
from collections import Counter
from typing import NamedTuple

import numpy as np

from ndsb.datasets import Dataset
from ndsb.inference.predictor import Batches, Predictor, in_batches
from ndsb.model import Model
from ndsb.model.calibration import UNCLASSIFIED, decide, is_novel, softmax

PICTURES_SHOWN = 18
# A model that is this sure of another class has often found a wrong label.
SUSPICIOUS = 0.9
CONFIDENCE_BINS = 100


class Mistake(NamedTuple):
    image: int  # its position in the dataset
    label: int
    answer: int
    label_probability: float
    answer_probability: float


class Tally:
    """The dataset's labels are positions among the model's classes."""

    def __init__(self, dataset: Dataset, thresholds: np.ndarray | None = None) -> None:
        n_classes = len(dataset.classes)
        self.dataset, self.thresholds = dataset, np.zeros(n_classes) if thresholds is None else thresholds
        # Images for each (label, likeliest class), and for each (label, class or UNCLASSIFIED after the thresholds).
        self.likeliest: Counter[tuple[int, int]] = Counter()
        self.decided: Counter[tuple[int, int]] = Counter()
        self.n_novel = 0
        # In each bin of the likeliest class's probability: the images, the right ones, and the sum of it.
        self.by_confidence = np.zeros((3, CONFIDENCE_BINS))
        # For each class, the image that the model is surest of, and how sure.
        self.examples: dict[int, tuple[float, int]] = {}
        self.suspects: list[Mistake] = []
        self._costliest: list[Mistake] = []

    @property
    def worst(self) -> list[Mistake]:
        """The mistakes that add most to the log loss, apart from the `suspects`."""
        return [mistake for mistake in self._costliest if mistake not in self.suspects][:PICTURES_SHOWN]

    def batches(self, model: Model, predictor: Predictor, indices: np.ndarray) -> Batches:
        """As `predictor.batches`, and each batch is added on the way, with the model's thresholds."""
        if model.calibration:
            self.thresholds = model.calibration.thresholds
        for batch in in_batches(indices, predictor.batch_size):
            logits, features = predictor.outputs(*self.dataset.batch(batch))
            views = softmax(logits, model.temperature)
            self.add(batch, views.mean(axis=0), model.statistics.novelty(features) if model.statistics else 0.0)
            yield batch, views

    def add(self, batch: np.ndarray, probabilities: np.ndarray, novelty: np.ndarray | float) -> np.ndarray:
        """Returns each image's class after the thresholds, or UNCLASSIFIED."""
        labels, answers = self.dataset.labels[batch], probabilities.argmax(axis=1)
        of_label, of_answer = probabilities[np.arange(len(batch)), labels], probabilities.max(axis=1)
        self.likeliest.update(zip(labels.tolist(), answers.tolist(), strict=True))
        decided = decide(probabilities, self.thresholds, novelty)
        self.decided.update(zip(labels.tolist(), decided.tolist(), strict=True))
        self.n_novel += int(np.sum(is_novel(novelty)))

        bins = (np.nan_to_num(of_answer) * CONFIDENCE_BINS).astype(int).clip(max=CONFIDENCE_BINS - 1)
        for sums, weights in zip(self.by_confidence, (None, labels == answers, of_answer), strict=True):
            sums += np.bincount(bins, weights, CONFIDENCE_BINS)

        for image, label, probability in zip(batch.tolist(), labels.tolist(), of_label.tolist(), strict=True):
            if label not in self.examples or probability > self.examples[label][0]:
                self.examples[label] = probability, image
        columns = (column[labels != answers].tolist() for column in (batch, labels, answers, of_label, of_answer))
        mistakes = list(map(Mistake, *columns))
        sure = [mistake for mistake in mistakes if mistake.answer_probability >= SUSPICIOUS]
        self.suspects = heapq.nlargest(PICTURES_SHOWN, self.suspects + sure, key=lambda m: m.answer_probability)
        self._costliest = heapq.nsmallest(
            2 * PICTURES_SHOWN, self._costliest + mistakes, key=lambda m: m.label_probability
        )
        return decided


class Scores(NamedTuple):
    """Numbers of images, for each class."""

    labelled: np.ndarray
    answered: np.ndarray
    right: np.ndarray
    unclassified: np.ndarray


def class_scores(pairs: Counter[tuple[int, int]], n_classes: int) -> Scores:
    scores = Scores(*np.zeros((4, n_classes), int))
    for (label, answer), count in pairs.items():
        scores.labelled[label] += count
        scores.right[label] += count * (label == answer)
        if answer == UNCLASSIFIED:
            scores.unclassified[label] += count
        else:
            scores.answered[answer] += count
    return scores

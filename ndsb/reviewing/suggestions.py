"""The last layer that is fitted again after each decision, and what it makes of each image."""

import numpy as np

from ndsb.reviewing.correction import Correction
from ndsb.reviewing.labelling import NO_CLASS, NO_LABEL
from ndsb.reviewing.space import DIMENSIONS, Space

MOST_EXAMPLES = 512  # of a class
SHRINKAGE = 0.1
SHARPNESS = 24  # A class's odds fall with this power of the squared distance.
NOVEL = 2.5  # times the squared distance of the usual example
SCORED_AT_ONCE = 16_384
MOST_RULED_OUT = 3
LEARNT_AT_ONCE = 2048
# The log odds that a suggestion is right, from those of: its corrected odds, the image's novelty, and its distance
# from the nearest rival. Fitted to simulated sessions on ZooLake and the North Sea set.
TRUST = np.array([0.6, -2, 1.25], np.float32)
USUAL_RIVAL, MOST_RIVALS = 0.4, 2048


class LastLayer:
    """Linear discriminants, which are fitted at a stroke. With heavy tails, so it is unsure of what is far off."""

    def __init__(self, points: np.ndarray, labels: np.ndarray) -> None:
        """`labels` are sorted."""
        self.classes, starts, counts = np.unique(labels, return_index=True, return_counts=True)
        centres = np.add.reduceat(points, starts) / counts[:, None].astype(np.float32)
        offsets = points - centres.repeat(counts, axis=0)
        # As if as many more images as there are dimensions had been spread evenly.
        scatter = offsets.T @ offsets + np.eye(DIMENSIONS) / 2
        scatter += SHRINKAGE * np.trace(scatter) / DIMENSIONS * np.eye(DIMENSIONS)
        self._weight = DIMENSIONS / (len(points) - len(counts) + DIMENSIONS)
        self._whitening = np.linalg.inv(np.linalg.cholesky(scatter * self._weight)).T.astype(np.float32)
        self._centres, self.counts = centres @ self._whitening, counts.astype(np.float32)

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Squared, to each class: about 1 for its own images."""
        whitened = points @ self._whitening
        squares = whitened @ (-2 * self._centres.T)
        squares += np.square(self._centres).sum(axis=1)
        squares += np.einsum("ij,ij->i", whitened, whitened)[:, None]
        return np.maximum(squares, 1e-3, out=squares)

    def odds(self, distances: np.ndarray) -> np.ndarray:
        """Their logarithms."""
        return np.log(distances) * -SHARPNESS + np.log(self.counts)

    def left_out(self, distances: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Examples' distances to their own classes, had each not drawn the centre and the spread towards itself."""
        growth = self.counts[columns] / np.maximum(self.counts[columns] - 1, 1)
        return growth**2 * distances / np.maximum(1 - growth * self._weight * distances, 0.05)


class Suggestions:
    """For each image: its likeliest class, that one's probability, how novel it is, and the doubt in its label.

    Of very many images, each decision renews only those that have waited longest, and a screen its own.
    """

    def __init__(self, space: Space) -> None:
        self._space, count = space, len(space.points)
        self.likeliest = np.full(count, NO_LABEL, np.int32)
        self.probability, self.novelty, self.doubt = np.zeros((3, count), np.float32)
        self._ruled_out = np.full((count, MOST_RULED_OUT), NO_LABEL, np.int32)
        self._rival = np.full(count, USUAL_RIVAL, np.float32)
        self._fit_of, self._fits = np.zeros(count, np.int32), 0
        self._shuffled = np.random.default_rng(0).permutation(count)
        self._layer: LastLayer | None = None
        self._correction = Correction()

    def fit(self, classes: np.ndarray) -> None:
        self._classes, self._fits = classes, self._fits + 1
        rows = self._shuffled[((classes > NO_CLASS) & self._space.is_ready)[self._shuffled]]
        rows = rows[classes[rows].astype(np.min_scalar_type(classes.max())).argsort(kind="stable")]
        labels, counts = classes[rows], np.bincount(classes[rows])
        rows = rows[np.arange(len(rows)) - (counts.cumsum() - counts)[labels] < MOST_EXAMPLES]
        self._examples, self._is_example = rows[:: len(rows) // MOST_RIVALS + 1], np.zeros(len(classes), bool)
        self._is_example[rows] = True
        self._layer = LastLayer(self._space.points[rows], classes[rows]) if len(rows) else None
        self.likeliest[~np.isin(self.likeliest, self._layer.classes if self._layer else [])] = NO_LABEL
        if self._layer:
            self._correct(self._layer)
        self.renew_some()

    def rule_out(self, rows: np.ndarray, position: int) -> None:
        """Strays are not suggested for the same class again."""
        self._ruled_out[rows] = np.column_stack([np.full(len(rows), position), self._ruled_out[rows, :-1]])
        self.renew(rows)

    def allow(self, rows: np.ndarray) -> None:
        """Take back the latest `rule_out` of these."""
        self._ruled_out[rows] = np.column_stack([self._ruled_out[rows, 1:], np.full(len(rows), NO_LABEL)])

    def are_ruled_out(self, position: int) -> np.ndarray:
        return np.any([column == position for column in self._ruled_out.T], axis=0)

    def renew_some(self) -> bool:
        """Whether any were out of date."""
        rows = self._shuffled[((self._fit_of < self._fits) & self._space.is_ready)[self._shuffled]]
        if len(rows) > SCORED_AT_ONCE:
            rows = rows[self._fit_of[rows].argpartition(SCORED_AT_ONCE)[:SCORED_AT_ONCE]]
        self.renew(np.sort(rows))
        return len(rows) > 0

    def weigh(self, rows: np.ndarray, position: int) -> None:
        """`renew` those suggested for one class, minding its rivals: the other classes' examples, and its strays."""
        strays = np.flatnonzero(self.are_ruled_out(position) & (self._classes != position))[:MOST_RIVALS]
        rivals = np.concatenate([self._examples[self._classes[self._examples] != position], strays])
        points = self._space.points
        self._rival[rows] = 1.02 - (points[rows] @ points[rivals].T).max(axis=1, initial=0.4)
        self.renew(rows)

    def _correct(self, layer: LastLayer) -> None:
        """From a draw of the images with a label, and of the strays without one."""
        is_stray = (self._classes == NO_LABEL) & (self._ruled_out[:, 0] != NO_LABEL)
        rows = np.flatnonzero(((self._classes > NO_CLASS) | is_stray) & self._space.is_ready)
        rows = np.random.default_rng(self._fits).choice(rows, min(len(rows), LEARNT_AT_ONCE), replace=False)
        points, labels = self._space.points[rows], self._classes[rows, None]
        is_open = (self._ruled_out[rows, :, None] != layer.classes).all(axis=1)
        is_possible = np.where(labels == NO_LABEL, is_open, labels == layer.classes)
        self._correction.learn(points, layer.odds(layer.distances(points)), layer.classes, is_possible)

    def renew(self, rows: np.ndarray) -> None:
        self._fit_of[rows] = self._fits
        if not (layer := self._layer) or not len(rows):
            return
        distances, each = layer.distances(self._space.points[rows]), np.arange(len(rows))
        own = np.flatnonzero(np.isin(self._classes[rows], layer.classes))
        columns = np.searchsorted(layer.classes, self._classes[rows[own]])
        taught = own[self._is_example[rows[own]]], columns[self._is_example[rows[own]]]
        distances[taught] = layer.left_out(distances[taught], taught[1])
        odds = layer.odds(distances)
        free = np.flatnonzero(self._classes[rows] == NO_LABEL)  # It has learnt the others' labels, right or wrong.
        odds[free] = self._correction.corrected(self._space.points[rows[free]], odds[free], layer.classes)
        for ruled_out in self._ruled_out[rows].T:
            barred = np.flatnonzero(np.isin(ruled_out, layer.classes))
            odds[barred, np.searchsorted(layer.classes, ruled_out[barred])] = -1e9
        best = odds.argmax(axis=1)
        is_open = odds[each, best] > -1e9
        odds -= odds[each, best][:, None]
        self.doubt[rows] = 0
        self.doubt[rows[own]] = -odds[own, columns]
        self.likeliest[rows] = np.where(is_open, layer.classes[best], NO_LABEL)
        self.novelty[rows] = distances[each, best] / NOVEL
        odds[each, best] = -14
        against = np.exp(odds.clip(-30)).sum(axis=1)
        evidence = TRUST @ np.log([1 / against, self.novelty[rows], self._rival[rows]])
        self.probability[rows] = 1 / (1 + np.exp(-evidence))

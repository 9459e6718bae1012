"""A small network that learns where the last layer's suggestions go wrong."""

import numpy as np

from ndsb.reviewing.space import DIMENSIONS

HIDDEN = 256
BATCH, RATE, DECAY = 128, 3e-3, 1e-3
SHARE_OF_ODDS = 0.25  # The last layer is too sure of itself.
GAIN = 10  # It brings a point's coordinates to about 1.


class Correction:
    """It adds to the log odds of each class. It starts by adding nothing, and learns on from each decision."""

    def __init__(self) -> None:
        first = np.random.default_rng(0).standard_normal((DIMENSIONS, HIDDEN), np.float32) / GAIN
        self._weights: list[np.ndarray] = [first, np.zeros(HIDDEN, np.float32), np.zeros((HIDDEN, 0), np.float32)]
        self._squares = [np.zeros_like(own) for own in self._weights]

    def corrected(self, points: np.ndarray, odds: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """`odds` has a column for each of `classes`."""
        return SHARE_OF_ODDS * odds + self._hidden(points) @ self._weights[2][:, classes]

    def learn(self, points: np.ndarray, odds: np.ndarray, classes: np.ndarray, is_possible: np.ndarray) -> None:
        """One pass of RMSProp, towards the classes that each image may have: its label, or all but those ruled out."""
        for arrays in self._weights, self._squares:
            arrays[2] = np.pad(arrays[2], [(0, 0), (0, max(0, classes.max() + 1 - arrays[2].shape[1]))])
        for start in range(0, len(points), BATCH):
            batch = slice(start, start + BATCH)
            hidden, last = self._hidden(points[batch]), self._weights[2][:, classes]
            logits = SHARE_OF_ODDS * odds[batch] + hidden @ last
            errors = (_softmax(logits) - _softmax(np.where(is_possible[batch], logits, -1e9))) / BATCH
            inner, outer = errors @ last.T * (hidden > 0), np.zeros_like(self._weights[2])
            outer[:, classes] = hidden.T @ errors
            slopes = GAIN * points[batch].T @ inner, inner.sum(axis=0), outer
            for weights, squares, slope in zip(self._weights, self._squares, slopes, strict=True):
                squares += 0.02 * (np.square(slope) - squares)
                weights -= RATE * slope / (np.sqrt(squares) + 1e-3)
            self._weights[2] *= 1 - DECAY

    def _hidden(self, points: np.ndarray) -> np.ndarray:
        hidden = points @ (GAIN * self._weights[0])
        hidden += self._weights[1]
        return np.maximum(hidden, 0, out=hidden)


def _softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp((logits - logits.max(axis=1, keepdims=True)).clip(-30))
    return odds / odds.sum(axis=1, keepdims=True)

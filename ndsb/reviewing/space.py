"""The images as points, which lie close together where they look alike."""

from pathlib import Path

import numpy as np

from ndsb.reviewing.features import FACTS, LOOKS, UNREADABLE, read_entries

DIMENSIONS = 128
IMAGES_FOR_THE_AXES = 4096
WEIGHT_OF_LOOKS = 3


class Space:
    """It follows a file of features as that grows. `points` have length 1, and a row for each of `keys`."""

    def __init__(self, path: Path, keys: np.ndarray) -> None:
        self.points = np.zeros((len(keys), DIMENSIONS), np.float32)
        self.facts = {name: np.zeros(len(keys), kind) for name, kind in FACTS[1:]}
        self.is_ready, self.is_unreadable = np.zeros((2, len(keys)), bool)
        self._path, self._order = path, keys.argsort()
        self._sorted_keys = keys[self._order]
        self._n_read = self._n_for_axes = 0

    def read_on(self) -> np.ndarray | None:
        """Take in some more entries. Return the rows that have moved, or None at the file's end."""
        if not len(entries := read_entries(self._path, self._n_read)):
            return None
        if self._n_for_axes < IMAGES_FOR_THE_AXES and self._n_read + len(entries) >= 2 * self._n_for_axes:
            entries, self._n_read = read_entries(self._path, 0), 0
            self._fit_axes(entries[entries["likeliest"] != UNREADABLE]["features"][:IMAGES_FOR_THE_AXES])
        self._n_read += len(entries)
        places = np.searchsorted(self._sorted_keys, entries["key"]).clip(max=len(self._order) - 1)
        is_ours, is_read = self._sorted_keys[places] == entries["key"], entries["likeliest"] != UNREADABLE
        self.is_unreadable[self._order[places[is_ours & ~is_read]]] = True
        entries, rows = entries[is_ours & is_read], self._order[places[is_ours & is_read]]
        if len(rows):
            self.points[rows] = unit(entries["features"].astype(np.float32) @ self._axes - self._origin)
            for name, values in self.facts.items():
                values[rows] = entries[name]
            self.is_unreadable[rows], self.is_ready[rows] = False, True
        return rows

    def _fit_axes(self, features: np.ndarray) -> None:
        """The principal axes of the standardised features."""
        if not len(features):
            return
        features = features.astype(np.float32)
        mean, spread = features.mean(axis=0), features.std(axis=0)
        scale = 1 / (spread + 1e-3)
        scale[-LOOKS:] = WEIGHT_OF_LOOKS / (spread[-LOOKS:] + 0.02)  # Grey pictures have only a trace of tint.
        standard = (features - mean) * scale
        axes = np.linalg.eigh(standard.T @ standard)[1][:, ::-1][:, :DIMENSIONS]
        self._axes = np.pad(axes * scale[:, None], [(0, 0), (0, DIMENSIONS - axes.shape[1])])
        self._origin, self._n_for_axes = mean @ self._axes, len(features)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)


def highest(scores: np.ndarray, count: int) -> np.ndarray:
    """The positions of that many, in falling order."""
    chosen = np.argpartition(-scores, count)[:count] if len(scores) > count else np.arange(len(scores))
    return chosen[np.argsort(-scores[chosen], kind="stable")]

"""Copies that stand as their original does: of one size, and with the `upright` bytes within RADIUS."""

import numpy as np
from numpy.typing import NDArray

from ndsb.datasets.images.fingerprints import SIZE_BYTES, UPRIGHT_BYTES

Pairs = tuple[np.ndarray, np.ndarray]

RADIUS = 11.0
SEARCH_DIMENSIONS = 12
SEARCH_BATCH = 128
ROUNDING_SLACK = 0.1
CROWD = 100


class _Search:
    """A k-d tree on the points' leading principal components; on all 66 bytes it is far slower.

    Projecting never lengthens a distance, so the tree proposes every true neighbour, and some others.
    """

    def __init__(self, points: NDArray[np.float32]) -> None:
        from scipy.spatial import KDTree

        self.points = points
        sample = points[:: len(points) // 4096 + 1]
        axes = np.linalg.eigh(np.cov(sample.T, bias=True))[1]
        self._axes = axes[:, -SEARCH_DIMENSIONS:].astype(np.float32)
        self._tree = KDTree(points @ self._axes, leafsize=32, balanced_tree=False)
        self.order = self._tree.indices  # Neighbours follow each other, which suits the CPU's cache.

    def within(self, queries: NDArray[np.float32], radius: float) -> list[list[int]]:
        proposed = self._tree.query_ball_point(queries @ self._axes, radius + ROUNDING_SLACK)
        return [
            np.compress(_are_close(self.points[rows], query, radius), rows).tolist() if rows else []
            for query, rows in zip(queries, proposed, strict=True)
        ]

    def one_within(self, queries: NDArray[np.float32], radius: float) -> np.ndarray:
        """A point near each query, or -1."""
        # The nearest proposal settles most queries, without listing a whole crowd for each.
        gaps, nearest = self._tree.query(queries @ self._axes, distance_upper_bound=radius + ROUNDING_SLACK)
        found = np.isfinite(gaps)
        doubtful = np.flatnonzero(found)[~_are_close(self.points[nearest[found]], queries[found], radius)]
        nearest[doubtful] = [max(self.within(queries[[row]], radius)[0], default=-1) for row in doubtful]
        return np.where(found, nearest, -1)


def upright_pairs(queries: np.ndarray, known: np.ndarray) -> Pairs:
    """Each row of `queries` that is a copy of a row of `known`, with one such row."""
    rows, others = (np.flatnonzero(part[:, :SIZE_BYTES].any(axis=1)) for part in (queries, known))
    if len(rows) == 0 or len(others) == 0:
        return rows[:0], others[:0]
    distinct, first = np.unique(known[others, :UPRIGHT_BYTES], axis=0, return_index=True)
    found = _Search(_points(distinct)).one_within(_points(queries[rows]), RADIUS)
    return rows[found >= 0], others[first[found[found >= 0]]]


def upright_links(fingerprints: np.ndarray) -> Pairs:
    """Enough pairs of rows to connect every two copies."""
    rows = np.flatnonzero(fingerprints[:, :SIZE_BYTES].any(axis=1))
    if len(rows) == 0:
        return rows, rows
    distinct, first, same = np.unique(fingerprints[rows, :UPRIGHT_BYTES], True, True, axis=0)
    one, other = (first[part] for part in _links(_Search(_points(distinct))))
    return np.concatenate([rows, rows[one]]), rows[np.concatenate([first[same.ravel()], other])]


def _links(search: _Search) -> tuple[list[int], list[int]]:
    first: list[int] = []
    second: list[int] = []
    pending = np.ones(len(search.points), bool)
    for batch in np.array_split(search.order, len(pending) // SEARCH_BATCH + 1):
        rows = batch[pending[batch]].tolist()
        for row, near in zip(rows, search.within(search.points[rows], RADIUS), strict=True):
            if not pending[row]:
                continue
            if len(near) > CROWD:
                # Thousands of blank frames would make millions of pairs. Twice the radius reaches
                # every copy of every member of the crowd, so those need no search of their own.
                pending[near] = False
                [near] = search.within(search.points[[row]], 2 * RADIUS)
            first += [row] * len(near)
            second += near
    return first, second


def _points(fingerprints: np.ndarray) -> NDArray[np.float32]:
    points = fingerprints[:, :UPRIGHT_BYTES].astype(np.float32)
    points[:, :SIZE_BYTES] *= 3 * RADIUS  # Any difference in size is out of reach.
    return points


def _are_close(points: np.ndarray, others: np.ndarray, radius: float) -> NDArray[np.bool_]:
    return np.square(points - others).sum(axis=1) <= radius**2

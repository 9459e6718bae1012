"""Finding the copies among fingerprints without comparing every pair."""

import numpy as np
from numpy.typing import NDArray

from ndsb.datasets.images.fingerprints import RADIUS, SIZE_BYTES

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

    def any_within(self, queries: NDArray[np.float32], radius: float) -> NDArray[np.bool_]:
        # The nearest proposal settles most queries, without listing a whole crowd for each.
        gaps, nearest = self._tree.query(queries @ self._axes, distance_upper_bound=radius + ROUNDING_SLACK)
        found = np.isfinite(gaps)
        doubtful = np.flatnonzero(found)[~_are_close(self.points[nearest[found]], queries[found], radius)]
        found[doubtful] = [bool(self.within(queries[[row]], radius)[0]) for row in doubtful]
        return found


def matches(fingerprints: np.ndarray, known: np.ndarray) -> NDArray[np.bool_]:
    """For each row of `fingerprints`, whether it is a copy of some row of `known`."""
    if len(fingerprints) == 0 or len(known) == 0:
        return np.zeros(len(fingerprints), bool)
    return _Search(_points(np.unique(known, axis=0))).any_within(_points(fingerprints), RADIUS)


def copy_groups(fingerprints: np.ndarray) -> NDArray[np.int64]:
    """For each row, the first row of its group: the copies of it, the copies of those, and so on."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if len(fingerprints) == 0:
        return np.zeros(0, np.int64)
    distinct, distinct_of_row = np.unique(fingerprints, axis=0, return_inverse=True)
    first, second = _links(_Search(_points(distinct)))
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(len(distinct),) * 2)
    components = connected_components(graph, directed=False)[1][distinct_of_row.ravel()]
    return np.unique(components, return_index=True)[1][components].astype(np.int64)


def _links(search: _Search) -> tuple[list[int], list[int]]:
    """Enough pairs of rows to connect every two copies."""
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
    points = np.array(fingerprints, np.float32)
    points[:, :SIZE_BYTES] *= 3 * RADIUS  # Any difference in size is out of reach.
    return points


def _are_close(points: np.ndarray, others: np.ndarray, radius: float) -> NDArray[np.bool_]:
    return np.square(points - others).sum(axis=1) <= radius**2


upright_groups, upright_matches = copy_groups, matches


def components(count: int, first: np.ndarray, second: np.ndarray) -> NDArray[np.int64]:
    """For each of `count` things, the first of all that these links connect it with."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    numbers = connected_components(coo_array((np.ones(len(first), bool), (first, second)), (count, count)), False)[1]
    return np.unique(numbers, return_index=True)[1][numbers].astype(np.int64)

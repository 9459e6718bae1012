"""Recognising a picture after it has been renamed, or saved again as JPEG.

Model files store fingerprints, so what `fingerprint` computes must never change. Its 66 bytes are:

    0-3     height and width, two bytes each; a copy has the same size
    4       mean brightness
    5-40    a 6 x 6 thumbnail, which tells shapes apart
    41-65   4-pixel blocks summed on a 5 x 5 grid that repeats across the picture, which tells
            apart small objects in a large frame, where a thumbnail is blank

Two pictures are copies if their fingerprints lie within RADIUS of each other.
"""

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ndsb.datasets.pictures import Picture

if TYPE_CHECKING:
    from scipy.spatial import KDTree

FINGERPRINT_BYTES = 66
RADIUS = 13.0
CROWD = 100
SEARCH_BATCH = 128


def fingerprint(picture: Picture) -> NDArray[np.uint8]:
    height, width = picture.shape
    mean = picture.mean()
    contrast = picture - np.float32(mean)
    thumbnail = np.asarray(Image.fromarray(contrast).resize((6, 6), Image.Resampling.BOX))
    # Blocks grow with large pictures, or the noise of ever more blocks would add up.
    block = 4 * math.ceil(math.sqrt(picture.size) / 256)
    folded = _folding(height, block) @ contrast @ _folding(width, block).T / block**2
    size = np.array([height, width]).astype(">u2").view(np.uint8)
    values = np.concatenate([size, [mean], _compressed(thumbnail, gain=8), _compressed(folded, gain=3)])
    return np.rint(values).clip(0, 255).astype(np.uint8)


def _folding(length: int, block: int) -> NDArray[np.float32]:
    return (np.arange(length) // block % 5 == np.arange(5)[:, None]).astype(np.float32)


def _compressed(values: np.ndarray, gain: float) -> np.ndarray:
    """JPEG's error grows as the root of the contrast. Dividing by that lets one radius suit all pictures."""
    return 128 + gain * values.ravel() / math.sqrt(np.linalg.norm(values) + 8)


def matches(fingerprints: np.ndarray, known: np.ndarray) -> NDArray[np.bool_]:
    """For each row of `fingerprints`, whether it is a copy of some row of `known`."""
    if len(fingerprints) == 0 or len(known) == 0:
        return np.zeros(len(fingerprints), bool)
    tree = _tree(np.unique(known, axis=0))
    distances, _ = tree.query(_points(fingerprints), distance_upper_bound=RADIUS + 1)
    return distances <= RADIUS


def copy_groups(fingerprints: np.ndarray) -> NDArray[np.int64]:
    """For each row, the first row of its group: the copies of it, the copies of those, and so on."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if len(fingerprints) == 0:
        return np.zeros(0, np.int64)
    distinct, distinct_of_row = np.unique(fingerprints, axis=0, return_inverse=True)
    first, second = _links(_tree(distinct))
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(len(distinct),) * 2)
    components = connected_components(graph, directed=False)[1][distinct_of_row.ravel()]
    return np.unique(components, return_index=True)[1][components].astype(np.int64)


def _links(tree: "KDTree") -> tuple[list[int], list[int]]:
    """Enough pairs of points to connect every two copies."""
    first: list[int] = []
    second: list[int] = []
    pending = np.ones(tree.n, bool)
    for start in range(0, tree.n, SEARCH_BATCH):
        batch = start + np.flatnonzero(pending[start : start + SEARCH_BATCH])
        for point, near in zip(batch.tolist(), tree.query_ball_point(tree.data[batch], RADIUS), strict=True):
            if not pending[point]:
                continue
            if len(near) > CROWD:
                # Thousands of blank frames would make millions of pairs. Twice the radius reaches
                # every copy of every member of the crowd, so those need no search of their own.
                pending[near] = False
                near = tree.query_ball_point(tree.data[point], 2 * RADIUS)
            first += [point] * len(near)
            second += near
    return first, second


def _points(fingerprints: np.ndarray) -> NDArray[np.float64]:
    points = np.array(fingerprints, np.float64)
    points[:, :4] *= 1000  # Any difference in size is out of reach.
    return points


def _tree(fingerprints: np.ndarray) -> "KDTree":
    from scipy.spatial import KDTree

    return KDTree(_points(fingerprints), balanced_tree=False)

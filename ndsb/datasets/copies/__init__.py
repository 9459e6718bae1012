"""Finding the copies among fingerprints without comparing every pair."""

import numpy as np
from numpy.typing import NDArray

from ndsb.datasets.copies.reshaped import reshaped_links, reshaped_pairs
from ndsb.datasets.copies.upright import Pairs, upright_links, upright_pairs


def copy_pairs(fingerprints: np.ndarray, known: np.ndarray) -> Pairs:
    """Rows of `fingerprints`, and the rows of `known` that they copy. Each copy is there at least once."""
    rows, others = upright_pairs(fingerprints, known)
    rest = np.setdiff1d(np.arange(len(fingerprints)), rows)
    more, theirs = reshaped_pairs(fingerprints[rest], known)
    return np.concatenate([rows, rest[more]]), np.concatenate([others, theirs])


def matches(fingerprints: np.ndarray, known: np.ndarray) -> NDArray[np.bool_]:
    """For each row of `fingerprints`, whether it is a copy of some row of `known`."""
    return np.isin(np.arange(len(fingerprints)), copy_pairs(fingerprints, known)[0])


def copy_groups(fingerprints: np.ndarray, labels: np.ndarray | None = None) -> NDArray[np.int64]:
    """For each row, the first row of its group of copies. `labels` help to find those that are much altered."""
    groups = components(len(fingerprints), *upright_links(fingerprints))
    originals = np.unique(groups)
    first, second = reshaped_links(fingerprints[originals], None if labels is None else labels[originals])
    return components(len(fingerprints), originals[first], originals[second])[groups]


def components(count: int, first: np.ndarray, second: np.ndarray) -> NDArray[np.int64]:
    """For each of `count` things, the first of all that these links connect it with."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    numbers = connected_components(coo_array((np.ones(len(first), bool), (first, second)), (count, count)), False)[1]
    return np.unique(numbers, return_index=True)[1][numbers].astype(np.int64)

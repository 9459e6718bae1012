"""Copies that were mirrored, turned or resized, and successive frames of one organism, known by their outlines.

Resampling moves the outline of a small organism about as far as the next of its kind lies. So no one distance will
do: a copy is either very near, or far nearer than the crowd of look-alikes around it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numba
import numpy as np

from ndsb.datasets.copies.upright import Pairs
from ndsb.datasets.images.fingerprints import MEASURE_UNIT, SHAPE_UNIT, TIME_UNIT, parts_of
from ndsb.datasets.images.outlines import FREQUENCIES

# Distances are in the tolerances of `_kinds`. A pair is a copy below SURELY, and not beyond what resampling can do:
# about 1 for USUAL_INK black pixels, and more for fewer, within these bounds.
SURELY, USUAL_INK, LEAST_NOISE, MOST_NOISE = 0.4, 250, 0.7, 2.5
# Between them, its distance is at most a share of that to the neighbour of rank CROWD.
PROPOSALS, CROWD = 16, 12
# Groups take a little more, so that they hold whatever would match.
SHARE_TO_MATCH, SHARE_TO_GROUP = 0.28, 0.31
FARTHEST_STRAY = 6.0
WIDEST_GROUP = 0.8  # between shapes. Unrelated ones lie about 1 apart.
SEARCH_DIMENSIONS, SEARCH_BATCH = 12, 8192

_TURNS = np.exp(1j * np.outer(np.arange(FREQUENCIES.max() + 1), np.linspace(0, np.pi, 129)))
_COSINES, _SINES = _TURNS.real.astype(np.float32), _TURNS.imag.astype(np.float32)


class _Kind(NamedTuple):
    """Outlines as one kind of copying leaves them."""

    rows: np.ndarray  # of the fingerprints that have what it takes
    kept: np.ndarray  # the measures that it keeps, each divided by how far it may move
    shapes: np.ndarray
    slack: np.ndarray  # how far each shape may move
    noise: np.ndarray  # how far off a copy can be
    is_timed: bool = False

    def points(self) -> np.ndarray:
        """For a k-d tree. Turning leaves the coefficients' magnitudes as they are."""
        return self.kept if self.is_timed else np.column_stack([self.kept, abs(self.shapes) / np.median(self.slack)])


class _Neighbours(NamedTuple):
    """Pairs of rows that might be copies."""

    rows: np.ndarray
    others: np.ndarray
    distances: np.ndarray
    crowds: np.ndarray  # the distance from the first of each pair to its crowd
    noise: np.ndarray

    def are_copies(self, share: float) -> np.ndarray:
        return self.distances <= np.clip(share * self.crowds, SURELY, self.noise)

    def nearest_first(self, chosen: np.ndarray) -> Pairs:
        order = np.flatnonzero(chosen)[np.argsort(self.distances[chosen], kind="stable")]
        return self.rows[order], self.others[order]


def _kinds(fingerprints: np.ndarray) -> Iterator[_Kind]:
    parts = parts_of(fingerprints)
    rows = np.flatnonzero(parts["measures"].any(axis=1))
    parts = parts[rows]
    shapes = (parts["shape"] / np.float32(SHAPE_UNIT)).view(np.complex64)
    length, width, ink, frame, aspect, nearer, farther, slant, lean, background = parts["measures"].T / MEASURE_UNIT
    light, ones = background / 0.05, np.ones(len(rows))
    noise = np.sqrt(USUAL_INK * 255 / np.exp(ink)).clip(LEAST_NOISE, MOST_NOISE)
    # Every disc is like every other, and every box. Where the frame says nothing, only lopsidedness is evidence.
    lopsided = np.maximum(np.linalg.norm(shapes[:, FREQUENCIES % 2 == 1], axis=1), 0.01)

    # Mirrored, turned by quarters or resized: the organism keeps its place in the frame.
    relative = (length - frame) / 0.08, (width - frame) / 0.2, (ink - 2 * frame) / 0.2
    place = aspect / 0.03, nearer / 0.008, farther / 0.008, slant / 0.06, lean / 0.06
    yield _Kind(rows, np.column_stack([*relative, *place, light]), shapes, 0.7 * ones, noise)
    # Turned by any angle: it keeps its size.
    yield _Kind(rows, np.column_stack([length / 0.06, width / 0.12, ink / 0.15, light]), shapes, 0.4 * lopsided, noise)
    # Both: it keeps its proportions.
    proportions = (width - length) / 0.2, (ink - width - length) / 0.3
    yield _Kind(rows, np.column_stack([*proportions, light]), shapes, 0.25 * lopsided, noise)
    # Seen again within seconds: it may have moved its limbs.
    timed = parts["time"] != 0
    kept = np.column_stack([parts["time"] / TIME_UNIT / 10, length / 0.2, width / 0.25, ink / 0.3])
    yield _Kind(rows[timed], kept[timed], shapes[timed], 0.45 * ones[timed], 1.6 * ones[timed], is_timed=True)


def reshaped_pairs(fingerprints: np.ndarray, known: np.ndarray) -> Pairs:
    """Rows of `fingerprints`, and the rows of `known` that they copy."""
    distinct, first = np.unique(known, axis=0, return_index=True)
    pairs = [np.zeros((2, 0), np.intp)]
    for ours, theirs in zip(_kinds(fingerprints), _kinds(distinct), strict=True):
        near = _neighbours(ours, theirs, MOST_NOISE)
        pairs.append(np.array([near.rows, first[near.others]])[:, near.are_copies(SHARE_TO_MATCH)])
    rows, others = np.concatenate(pairs, axis=1)
    return rows, others


def reshaped_links(fingerprints: np.ndarray, labels: np.ndarray | None) -> Pairs:
    """Each row, and the leader of its group of copies."""
    shapes = (parts_of(fingerprints)["shape"] / np.float32(SHAPE_UNIT)).view(np.complex64)
    leaders, sizes = np.arange(len(shapes)), np.ones(len(shapes), np.int64)
    near = _joined([_neighbours(kind, kind, MOST_NOISE) for kind in _kinds(fingerprints)])
    _join(leaders, sizes, shapes, *near.nearest_first(near.are_copies(SHARE_TO_GROUP)), 0)
    for label in [] if labels is None else np.unique(labels):
        rows = np.flatnonzero(labels == label)
        # Where most pictures have copies, one with few is likely a copy too: cut, shrunk or framed past recognition.
        middle, usual = np.quantile(sizes[leaders[rows]], [0.5, 0.75], method="lower").tolist()
        if middle > 1:
            near = _joined([_neighbours(kind, kind, FARTHEST_STRAY) for kind in _kinds(fingerprints[rows])])
            first, second = near.nearest_first(near.distances < FARTHEST_STRAY)
            _join(leaders, sizes, shapes, rows[first], rows[second], usual)
    return np.arange(len(shapes)), leaders


def _joined(parts: list[_Neighbours]) -> _Neighbours:
    return _Neighbours(*map(np.concatenate, zip(*parts, strict=True)))


def _neighbours(ours: _Kind, theirs: _Kind, reach: float) -> _Neighbours:
    from scipy.spatial import KDTree

    found = [_Neighbours(ours.rows[:0], theirs.rows[:0], *np.zeros((3, 0)))]
    if len(ours.rows) and len(theirs.rows):
        points, queries = theirs.points(), ours._replace(slack=theirs.slack).points()
        if points.shape[1] > SEARCH_DIMENSIONS:
            axes = np.linalg.eigh(np.cov(points[:: len(points) // 4096 + 1].T, bias=True))[1][:, -SEARCH_DIMENSIONS:]
            points, queries = points @ axes, queries @ axes
        tree = KDTree(points, leafsize=32, balanced_tree=False)
        ranks = range(1, min(PROPOSALS + (ours is theirs), len(points)) + 1)
        # Neighbours follow each other in the tree's order, which suits the CPU's cache.
        order = tree.indices if ours is theirs else np.arange(len(queries))
        for batch in np.array_split(order, len(order) // SEARCH_BATCH + 1):
            near = tree.query(queries[batch], ranks, eps=1)[1]
            gaps = _gaps(ours.shapes[batch], theirs.shapes, near) / ours.slack[batch, None]
            distances = np.hypot(gaps, np.linalg.norm(ours.kept[batch, None] - theirs.kept[near], axis=2))
            if ours.is_timed:
                distances[ours.kept[batch, :1] == theirs.kept[near, 0]] += reach  # Two in one frame are two.
            if ours is theirs:
                distances[near == batch[:, None]] = np.inf
            # Among a few pictures, the farthest stands for the crowd.
            crowds = np.sort(distances, axis=1)[:, min(CROWD, len(ranks) - (ours is theirs)) - 1]
            at, rank = np.nonzero(distances <= reach)
            one, other = batch[at], near[at, rank]
            noise = np.maximum(ours.noise[one], theirs.noise[other])
            found.append(_Neighbours(ours.rows[one], theirs.rows[other], distances[at, rank], crowds[at], noise))
    return _joined(found)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _gap(one: np.ndarray, other: np.ndarray) -> float:
    """The least distance between two shapes, over all turns of one and of its mirror image."""
    squares, best = 0.0, 0.0
    for term in range(len(one)):
        squares += one[term].real ** 2 + one[term].imag ** 2 + other[term].real ** 2 + other[term].imag ** 2
    for mirrored in range(2):
        sums = np.zeros(len(_COSINES), np.complex64)
        for term in range(len(one)):
            sums[FREQUENCIES[term]] += one[term] * (other[term] if mirrored else np.conj(other[term]))
        # A turn and its opposite share these two sums.
        even, odd = np.zeros(_COSINES.shape[1], np.float32), np.zeros(_COSINES.shape[1], np.float32)
        for frequency in range(len(sums)):
            real, imaginary = sums[frequency].real, sums[frequency].imag
            for turn in range(len(even)):
                even[turn] += real * _COSINES[frequency, turn]
                odd[turn] += imaginary * _SINES[frequency, turn]
        for turn in range(len(even)):
            best = max(best, even[turn] + abs(odd[turn]))
    return np.sqrt(max(squares - 2 * best, 0.0))


@numba.njit(cache=True, nogil=True)
def _gaps(shapes: np.ndarray, others: np.ndarray, near: np.ndarray) -> np.ndarray:
    gaps = np.empty(near.shape)
    for row in range(near.shape[0]):
        for rank in range(near.shape[1]):
            gaps[row, rank] = _gap(shapes[row], others[near[row, rank]])
    return gaps


@numba.njit(cache=True, nogil=True)
def _join(
    leaders: np.ndarray, sizes: np.ndarray, shapes: np.ndarray, first: np.ndarray, second: np.ndarray, usual: int
) -> None:
    """Join the links' groups in turn, but never into chains of look-alikes.

    So their leaders must be alike too; or, given a `usual` size, the two must make no more than three usual groups.
    """
    for link in range(len(first)):
        one, other = first[link], second[link]
        while leaders[one] != one:
            one = leaders[one]
        while leaders[other] != other:
            other = leaders[other]
        if sizes[one] < sizes[other]:
            one, other = other, one
        size = sizes[one] + sizes[other]
        if one == other:
            continue
        if usual:
            is_joined = sizes[other] < usual and size <= 3 * usual
        else:
            is_joined = size == 2 or _gap(shapes[one], shapes[other]) <= WIDEST_GROUP
        if is_joined:
            leaders[other], sizes[one] = one, size
    for row in range(len(leaders)):
        while leaders[leaders[row]] != leaders[row]:
            leaders[row] = leaders[leaders[row]]

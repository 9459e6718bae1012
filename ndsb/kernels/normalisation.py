"""The passes of batch norm, over a matrix with a column for each channel.

A residual sum and an activation ride along, so that neither costs a pass of its own.
"""

import numpy as np

from ndsb.kernels import memory
from ndsb.kernels.activations import IDENTITY, activate, pull_back
from ndsb.kernels.compiling import share, thread_count, threaded
from ndsb.kernels.vectors import add_first, lanes_at, load_first, pointer, store_first, zero_like

# Rows are summed this many at a time, which keeps the sums in registers and their rounding errors small.
CHUNK = 32


def moments(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and variance."""
    # About a rough mean, so that a large offset does not swamp a small variance.
    centre = x[:: max(1, len(x) // 7)].mean(axis=0)
    sums = np.zeros((thread_count(), 2, x.shape[1]), x.dtype)
    _moments(len(sums), x, centre, sums)
    shift, square = sums.sum(axis=0) / len(x)
    return centre + shift, np.maximum(square - shift * shift, 0)


def rescale(x: np.ndarray, terms: np.ndarray, residual: np.ndarray, activation: tuple[int, float]) -> np.ndarray:
    """activation((x - centre) * scale + shift + residual), for `terms` (centre, scale, shift).

    The residual may have no rows.
    """
    y = memory.empty(x.shape, x.dtype)
    _rescale(thread_count(), x, terms, residual, y, *activation)
    return y


def gradient_sums(
    x: np.ndarray, centre: np.ndarray, y: np.ndarray, dy: np.ndarray, activation: tuple[int, float]
) -> tuple[np.ndarray, np.ndarray]:
    """The gradient before the activation, g, and the column sums of g and of g * (x - centre)."""
    g, sums = memory.empty(x.shape, x.dtype), np.zeros((thread_count(), 2, x.shape[1]), x.dtype)
    _gradient_sums(len(sums), x, centre, y, dy, g, sums, *activation)
    return g, sums.sum(axis=0)


def add_bias(y: np.ndarray, b: np.ndarray, activation: tuple[int, float]) -> np.ndarray:
    """activation(y + b), in place, for an array whose last axis is the channel."""
    rows, terms = y.reshape(-1, len(b)), np.zeros((3, len(b)), b.dtype)
    terms[1], terms[2] = 1, b
    _rescale(thread_count(), rows, terms, rows[:0], rows, *activation)
    return y


def bias_gradient(y: np.ndarray, dy: np.ndarray, activation: tuple[int, float]) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of `add_bias`."""
    rows, zeros = dy.reshape(-1, y.shape[-1]), np.zeros(y.shape[-1], y.dtype)
    if activation == IDENTITY:
        sums = np.zeros((thread_count(), 2, len(zeros)), y.dtype)
        _moments(len(sums), rows, zeros, sums)
        return dy, sums[:, 0].sum(axis=0)
    g, sums = gradient_sums(rows, zeros, y.reshape(rows.shape), rows, activation)
    return g.reshape(y.shape), sums[0]


def input_gradient(x: np.ndarray, g: np.ndarray, terms: np.ndarray, dx: np.ndarray) -> np.ndarray:
    """dx = g * scale + (x - centre) * slope + shift, for `terms` (centre, scale, slope, shift). dx may be g."""
    _input_gradient(thread_count(), x, g, terms, dx)
    return dx


@threaded
def _moments(part: int, parts: int, x: np.ndarray, centre: np.ndarray, sums: np.ndarray) -> None:
    width, totals = x.shape[1], pointer(sums) + part * 2 * x.shape[1]
    start, stop = share(len(x), part, parts)
    for first in range(start, stop, CHUNK):
        for column in range(0, width, lanes_at(totals)):
            count = width - column
            middle = load_first(pointer(centre) + column, count)
            plain = zero_like(totals)
            square = zero_like(totals)
            for row in range(first, min(first + CHUNK, stop)):
                value = load_first(pointer(x) + (row * width + column), count) - middle
                plain, square = plain + value, square + value * value
            add_first(totals + column, plain, count)
            add_first(totals + (width + column), square, count)


@threaded
def _rescale(
    part: int,
    parts: int,
    x: np.ndarray,
    terms: np.ndarray,
    residual: np.ndarray,
    y: np.ndarray,
    code: int,
    slope: float,
) -> None:
    width = x.shape[1]
    start, stop = share(len(x), part, parts)
    for row in range(start, stop):
        for column in range(0, width, lanes_at(pointer(x))):
            at, term, count = row * width + column, pointer(terms) + column, width - column
            value = load_first(pointer(x) + at, count) - load_first(term, count)
            value = value * load_first(term + width, count) + load_first(term + 2 * width, count)
            if len(residual):
                value = value + load_first(pointer(residual) + at, count)
            store_first(pointer(y) + at, activate(value, code, slope), count)


@threaded
def _gradient_sums(
    part: int, parts: int, x: np.ndarray, centre: np.ndarray, y: np.ndarray, dy: np.ndarray, g: np.ndarray,
    sums: np.ndarray, code: int, slope: float,
) -> None:  # fmt: skip
    width, totals = x.shape[1], pointer(sums) + part * 2 * x.shape[1]
    start, stop = share(len(x), part, parts)
    for first in range(start, stop, CHUNK):
        for column in range(0, width, lanes_at(totals)):
            count = width - column
            middle = load_first(pointer(centre) + column, count)
            plain = zero_like(totals)
            weighted = zero_like(totals)
            for row in range(first, min(first + CHUNK, stop)):
                at = row * width + column
                value = pull_back(load_first(pointer(dy) + at, count), load_first(pointer(y) + at, count), code, slope)
                store_first(pointer(g) + at, value, count)
                plain = plain + value
                weighted = weighted + value * (load_first(pointer(x) + at, count) - middle)
            add_first(totals + column, plain, count)
            add_first(totals + (width + column), weighted, count)


@threaded
def _input_gradient(part: int, parts: int, x: np.ndarray, g: np.ndarray, terms: np.ndarray, dx: np.ndarray) -> None:
    width = x.shape[1]
    start, stop = share(len(x), part, parts)
    for row in range(start, stop):
        for column in range(0, width, lanes_at(pointer(x))):
            at, term, count = row * width + column, pointer(terms) + column, width - column
            centred = load_first(pointer(x) + at, count) - load_first(term, count)
            drift = centred * load_first(term + 2 * width, count) + load_first(term + 3 * width, count)
            store_first(
                pointer(dx) + at,
                load_first(pointer(g) + at, count) * load_first(term + width, count) + drift,
                count,
            )

"""Layer norm of each row of a matrix, and its gradients."""

import numpy as np

from ndsb.kernels import memory
from ndsb.kernels.compiling import share, thread_count, threaded
from ndsb.kernels.machine import CACHE_LINE
from ndsb.kernels.vectors import add_first, keep_first, lanes_at, load_first, pointer, store_first, sum_lanes, zero_like

# So many rows take each pass together, since one alone would wait for its own sums.
CHUNK = 8


def forward(x: np.ndarray, gain: np.ndarray, bias: np.ndarray, epsilon: float) -> tuple[np.ndarray, np.ndarray]:
    """The output, and each row's mean and the reciprocal of its spread."""
    y, moments = memory.empty(x.shape, x.dtype), np.empty((len(x), 2), x.dtype)
    _forward(thread_count(), x, gain, bias, epsilon, y, moments)
    return y, moments


def backward(x: np.ndarray, gain: np.ndarray, moments: np.ndarray, dy: np.ndarray) -> list[np.ndarray]:
    """The gradients of `x`, the gain and the bias."""
    threads = thread_count()
    dx, sums = memory.empty(x.shape, x.dtype), np.zeros((threads, 2, len(gain) + CACHE_LINE), x.dtype)
    _backward(threads, x, gain, moments, dy, dx, sums, np.empty((threads, CACHE_LINE), x.dtype))
    return [dx, *sums[:, :, : len(gain)].sum(axis=0)]


@threaded
def _forward(
    part: int, parts: int, x: np.ndarray, gain: np.ndarray, bias: np.ndarray, epsilon: float, y: np.ndarray,
    moments: np.ndarray,
) -> None:  # fmt: skip
    width, found, (start, stop) = x.shape[1], pointer(moments), share(len(x), part, parts)
    lanes, each = lanes_at(found), 1 / width
    for first in range(start, stop, CHUNK):
        last = min(first + CHUNK, stop)
        for row in range(first, last):
            total = zero_like(found)
            for column in range(0, width, lanes):
                total = total + load_first(pointer(x) + (row * width + column), width - column)
            found[2 * row] = sum_lanes(total) * each
        for row in range(first, last):
            total, mean = zero_like(found), found[2 * row]
            for column in range(0, width, lanes):
                centred = load_first(pointer(x) + (row * width + column), width - column) - mean
                total = total + keep_first(centred * centred, width - column)
            found[2 * row + 1] = 1 / np.sqrt(sum_lanes(total) * each + epsilon)
        for row in range(first, last):
            mean, inverse = found[2 * row], found[2 * row + 1]
            for column in range(0, width, lanes):
                at, count = row * width + column, width - column
                value = (load_first(pointer(x) + at, count) - mean) * inverse
                value = value * load_first(pointer(gain) + column, count) + load_first(pointer(bias) + column, count)
                store_first(pointer(y) + at, value, count)


@threaded
def _backward(
    part: int, parts: int, x: np.ndarray, gain: np.ndarray, moments: np.ndarray, dy: np.ndarray, dx: np.ndarray,
    sums: np.ndarray, scratch: np.ndarray,
) -> None:  # fmt: skip
    width, found, (start, stop) = x.shape[1], pointer(moments), share(len(x), part, parts)
    d_gain, means = pointer(sums) + part * 2 * sums.shape[2], pointer(scratch) + part * scratch.shape[1]
    lanes, each = lanes_at(found), 1 / width
    for first in range(start, stop, CHUNK):
        last = min(first + CHUNK, stop)
        for row in range(first, last):
            plain, weighted, mean, inverse = zero_like(found), zero_like(found), found[2 * row], found[2 * row + 1]
            for column in range(0, width, lanes):
                at, count = row * width + column, width - column
                scaled = load_first(pointer(dy) + at, count) * load_first(pointer(gain) + column, count)
                plain, weighted = plain + scaled, weighted + scaled * (load_first(pointer(x) + at, count) - mean)
            means[row - first], means[CHUNK + row - first] = (
                sum_lanes(plain) * each,
                sum_lanes(weighted) * inverse * each,
            )
        for column in range(0, width, lanes):
            plain, weighted, count = zero_like(found), zero_like(found), width - column
            factor = load_first(pointer(gain) + column, count)
            for row in range(first, last):
                at, inverse = row * width + column, found[2 * row + 1]
                standard = (load_first(pointer(x) + at, count) - found[2 * row]) * inverse
                gradient = load_first(pointer(dy) + at, count)
                plain, weighted = plain + gradient, weighted + gradient * standard
                drift = standard * means[CHUNK + row - first] + means[row - first]
                store_first(pointer(dx) + at, (gradient * factor - drift) * inverse, count)
            add_first(d_gain + column, weighted, count)
            add_first(d_gain + (sums.shape[2] + column), plain, count)

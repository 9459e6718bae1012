"""Maximum and mean pooling over windows of any size, overlapping or not."""

from typing import NamedTuple

import numpy as np

from ndsb.kernels import memory
from ndsb.kernels.compiling import inlined, share, thread_count, threaded
from ndsb.kernels.panels import clear
from ndsb.kernels.vectors import add_first, keep_nan, lanes_at, load_first, pointer, store_first, where, zero_like


class Pooling(NamedTuple):
    """Each pair is (rows, columns). Padding never wins a maximum, and does not count in a mean."""

    size: tuple[int, int]
    stride: tuple[int, int]
    padding: tuple[int, int]
    mean: bool

    def output_side(self, side: int, axis: int) -> int:
        return (side + 2 * self.padding[axis] - self.size[axis]) // self.stride[axis] + 1


def forward(x: np.ndarray, pooling: Pooling) -> np.ndarray:
    sides = (pooling.output_side(x.shape[1 + axis], axis) for axis in (0, 1))
    y = memory.empty((len(x), *sides, x.shape[3]), x.dtype)
    _forward(thread_count(), pooling, x, y)
    return y


def backward(x: np.ndarray, y: np.ndarray, dy: np.ndarray, pooling: Pooling) -> np.ndarray:
    """Of several equal maxima, the first gets the gradient."""
    dx = memory.empty(x.shape, x.dtype)
    _backward(thread_count(), pooling, x, y, dy, dx)
    return dx


@inlined
def _window(p: Pooling, axis: int, index: int, side: int) -> tuple[int, int]:
    start = index * p.stride[axis] - p.padding[axis]
    return max(start, 0), min(start + p.size[axis], side)


@threaded
def _forward(part: int, parts: int, p: Pooling, x: np.ndarray, y: np.ndarray) -> None:
    _, height, width, channels = x.shape
    start, stop = share(len(y) * y.shape[1], part, parts)
    for line in range(start, stop):
        image = pointer(x) + line // y.shape[1] * height * width * channels
        top, bottom = _window(p, 0, line % y.shape[1], height)
        for column in range(y.shape[2]):
            left, right = _window(p, 1, column, width)
            for channel in range(0, channels, lanes_at(image)):
                count = channels - channel
                pooled = zero_like(image) + (0.0 if p.mean else -np.inf)
                for i in range(top, bottom):
                    for j in range(left, right):
                        value = load_first(image + ((i * width + j) * channels + channel), count)
                        pooled = (
                            pooled + value if p.mean else keep_nan(where(pooled > value, pooled, value), pooled, value)
                        )
                if p.mean:
                    pooled = pooled * (1.0 / ((bottom - top) * (right - left)))
                store_first(pointer(y) + ((line * y.shape[2] + column) * channels + channel), pooled, count)


@threaded
def _backward(part: int, parts: int, p: Pooling, x: np.ndarray, y: np.ndarray, dy: np.ndarray, dx: np.ndarray) -> None:
    _, height, width, channels = x.shape
    start, stop = share(len(x), part, parts)
    for index in range(start, stop):
        image = pointer(x) + index * height * width * channels
        gradient = pointer(dx) + index * height * width * channels
        clear(gradient, height * width * channels)
        for row in range(y.shape[1]):
            top, bottom = _window(p, 0, row, height)
            for column in range(y.shape[2]):
                left, right = _window(p, 1, column, width)
                for channel in range(0, channels, lanes_at(image)):
                    at = ((index * y.shape[1] + row) * y.shape[2] + column) * channels + channel
                    count = channels - channel
                    best, owed = load_first(pointer(y) + at, count), load_first(pointer(dy) + at, count)
                    paid = owed * (1.0 / ((bottom - top) * (right - left)))
                    for i in range(top, bottom):
                        for j in range(left, right):
                            pixel = (i * width + j) * channels + channel
                            if not p.mean:
                                paid = where(best > load_first(image + pixel, count), 0.0, owed)
                                owed = owed - paid
                            add_first(gradient + pixel, paid, count)

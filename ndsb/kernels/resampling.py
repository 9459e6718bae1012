"""Images whose pixels are weighted sums of another's: upsampling, and the phases of a dilated convolution."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ndsb.kernels import memory
from ndsb.kernels.compiling import share, thread_count, threaded
from ndsb.kernels.vectors import lanes_at, load_first, pointer, store_first, zero_like


class Axis(NamedTuple):
    """Pixel i of phase p takes `weights[p, i, k]` of pixel `sources[p, i, k]`, unless that lies outside `side`."""

    side: int
    sources: np.ndarray
    weights: np.ndarray


class Resampling:
    """A linear map from each image to one for each pair of phases, down and across."""

    def __init__(self, down: Axis, across: Axis, dtype: np.dtype) -> None:
        def outer(combine: Callable, a: np.ndarray, b: np.ndarray) -> np.ndarray:
            pairs = combine(a[:, None, :, None, :, None], b[None, :, None, :, None, :])
            return pairs.reshape(-1, a.shape[2] * b.shape[2])

        self.before = (1, down.side, across.side)
        self.after = (len(down.sources) * len(across.sources), down.sources.shape[1], across.sources.shape[1])
        inside = (axis.weights * (axis.sources >= 0) * (axis.sources < axis.side) for axis in (down, across))
        weights = outer(np.multiply, *inside).astype(dtype)
        sources = outer(np.add, down.sources * across.side, across.sources)
        self.entries = np.nonzero(weights)[0], sources[weights != 0], weights[weights != 0]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return _apply(x, self.before, self.after, self._matrix)

    def transposed(self, y: np.ndarray) -> np.ndarray:
        return _apply(y, self.after, self.before, self._transpose)

    @functools.cached_property
    def _matrix(self) -> tuple[np.ndarray, ...]:
        return _by_rows(*self.entries, self.after)

    @functools.cached_property
    def _transpose(self) -> tuple[np.ndarray, ...]:
        targets, sources, weights = self.entries
        return _by_rows(sources, targets, weights, self.before)


@functools.lru_cache(maxsize=64)
def upsampling(sides: tuple[int, int], factor: int, linear: bool, dtype: np.dtype) -> Resampling:
    """Pixels are squares, and beyond the outermost centres their values hold."""

    def axis(side: int) -> Axis:
        pixels = np.arange(side * factor)[None, :, None]
        places = np.clip((pixels + 0.5) / factor - 0.5, 0, side - 1) if linear else pixels // factor
        sources = places.astype(np.intp) + np.arange(1 + linear)
        return Axis(side, sources, 1 - abs(sources - places))

    return Resampling(axis(sides[0]), axis(sides[1]), dtype)


def _by_rows(rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, shape: tuple) -> tuple[np.ndarray, ...]:
    """A sparse matrix: where each row starts, and its entries' columns and values."""
    order = np.argsort(rows, kind="stable")
    return np.searchsorted(rows[order], np.arange(np.prod(shape) + 1)), columns[order], weights[order]


def _apply(x: np.ndarray, before: tuple, after: tuple, matrix: tuple[np.ndarray, ...]) -> np.ndarray:
    images, channels = len(x) // before[0], x.shape[3]
    y = memory.empty((images * after[0], *after[1:], channels), x.dtype)
    _resample(thread_count(), *matrix, x, y, images)
    return y


@threaded
def _resample(
    part: int, parts: int, starts: np.ndarray, sources: np.ndarray, weights: np.ndarray, x: np.ndarray, y: np.ndarray,
    images: int,
) -> None:  # fmt: skip
    width, channels, lines = y.shape[2], y.shape[3], (len(starts) - 1) // y.shape[2]
    start, source, weight = pointer(starts), pointer(sources), pointer(weights)
    first, last = share(images * lines, part, parts)
    for line in range(first, last):
        image, entries = pointer(x) + line // lines * (x.size // images), start + line % lines * width
        for column in range(width):
            pixel, begin, end = pointer(y) + (line * width + column) * channels, entries[column], entries[column + 1]
            for channel in range(0, channels, lanes_at(image)):
                total, count = zero_like(image), channels - channel
                for entry in range(begin, end):
                    total = total + load_first(image + (source[entry] * channels + channel), count) * weight[entry]
                store_first(pixel + channel, total, count)

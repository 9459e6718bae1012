"""The convolution in which each channel has one filter of its own.

It works on a few columns of output at once, so that a pixel is loaded once for all the taps that meet it. Which
those are is settled while compiling: there is a kernel for each way of lying across a row.
"""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils

from ndsb.kernels import memory, normalisation
from ndsb.kernels.activations import IDENTITY, LEAKY, activate
from ndsb.kernels.compiling import inlined, share, thread_count, threaded, variant
from ndsb.kernels.machine import TILE_ROWS, lanes_of, round_up
from ndsb.kernels.plan import Window
from ndsb.kernels.prefetching import fetch_next
from ndsb.kernels.vectors import (
    INDEX,
    Vector,
    add_first,
    emit_fma,
    emit_load_first,
    lanes_at,
    load_first,
    pointer,
    primitive,
    store_first,
    vector_of,
    zero_like,
)


class Reach(NamedTuple):
    """Tap t of output o meets pixel (o * stride + t * dilation - padding) / spread, if that is whole."""

    taps: int
    stride: int
    dilation: int
    padding: int
    spread: int = 1

    def reversed(self) -> "Reach":
        """From the output's gradient to the input's, with the taps in the opposite order."""
        return Reach(self.taps, 1, self.dilation, (self.taps - 1) * self.dilation - self.padding, self.stride)


def forward(
    x: np.ndarray, w: np.ndarray, b: np.ndarray, window: Window, dilation: int, activation: tuple[int, float]
) -> np.ndarray:
    sides = (window.output_side(x.shape[1 + axis], (w.shape[2 + axis] - 1) * dilation + 1, axis) for axis in (0, 1))
    y, (down, across) = memory.empty((len(x), *sides, len(w)), x.dtype), _reaches(w, window, dilation)
    filters = w.reshape(len(w), -1).T[::-1].copy()
    _kernel(_correlate, across, _is_whole(w))(thread_count(), down, x, filters, b, y, *activation)
    return y


def backward(
    x: np.ndarray, w: np.ndarray, y: np.ndarray, dy: np.ndarray, window: Window, dilation: int,
    activation: tuple[int, float], input_gradient: bool, filter_gradient: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
    """The gradients of `x`, and of `w` and the bias, each if asked for."""
    if activation != IDENTITY:
        dy = normalisation.bias_gradient(y, dy, activation)[0]
    threads, (down, across) = thread_count(), _reaches(w, window, dilation)
    dx = dw = db = np.zeros(len(w), x.dtype)
    if input_gradient:
        dx, filters = memory.empty(x.shape, x.dtype), w.reshape(len(w), -1).T.copy()
        _kernel(_correlate, across.reversed(), _is_whole(w))(threads, down.reversed(), dy, filters, db, dx, *IDENTITY)
    if filter_gradient:
        sums = memory.empty((threads, w[0].size + 1, len(w)), w.dtype)
        sums[...] = 0
        _kernel(_filter_gradient, across, _is_whole(w))(threads, down, x, dy, sums)
        total = sums.sum(axis=0)
        dw, db = total[-2::-1].T.copy().reshape(w.shape), total[-1].copy()
    return dx, dw, db


def _reaches(w: np.ndarray, window: Window, dilation: int) -> list[Reach]:
    return [Reach(w.shape[2 + axis], window.stride, dilation, window.padding[axis]) for axis in (0, 1)]


def _is_whole(w: np.ndarray) -> bool:
    return len(w) % lanes_of(w.dtype) == 0


# The constants of a kernel, which `_kernel` sets.
ACROSS: Any = None
COLUMNS: Any = None
WHOLE: Any = None
LOAD_COLUMNS: Any = None
LOAD_TAPS: Any = None
MEET: Any = None


@functools.cache
def _kernel(function: Callable, across: Reach, whole: bool) -> Any:
    """`whole` says that the channels fill their last vector."""
    columns, meetings = round_up(TILE_ROWS, across.spread), defaultdict(list)
    for column, tap in np.ndindex(columns, across.taps):
        pixel, between = divmod(column * across.stride + tap * across.dilation - across.padding, across.spread)
        if not between:
            meetings[pixel].append((column, tap) if function is _correlate else (tap, column))

    @primitive(lambda sums, factors, row, first, width, step, count: sums)
    def meet(builder: Any, sums: Any, factors: Any, row: Any, first: Any, width: Any, step: Any, count: Any) -> Any:
        """Add a row's pixels, counted from `first`, times the factors that they meet to the sums."""
        totals = [cgutils.alloca_once_value(builder, total) for total in cgutils.unpack_tuple(builder, sums)]
        for pixel, pairs in sorted(meetings.items()):
            place = builder.add(first, INDEX(pixel))
            with builder.if_then(builder.icmp_unsigned("<", place, width), likely=True):
                value = emit_load_first(builder, builder.gep(row, [builder.mul(place, step)]), count, sums.type.element)
                for total, factor in pairs:
                    product = emit_fma(
                        builder, value, builder.extract_value(factors, factor), builder.load(totals[total])
                    )
                    builder.store(product, totals[total])
        return cgutils.pack_array(builder, [builder.load(total) for total in totals])

    name = "_".join(map(str, (*across, whole)))
    loaders = {"LOAD_COLUMNS": _loader(columns), "LOAD_TAPS": _loader(across.taps)}
    return threaded(variant(function, name, ACROSS=across, COLUMNS=columns, WHOLE=whole, MEET=meet, **loaders), name)


def _loader(size: int) -> Any:
    @primitive(lambda at, step, last, count: types.UniTuple(Vector(at.dtype), size))
    def load_several(builder: Any, at: Any, step: Any, present: Any, count: Any) -> Any:
        """Vectors that lie `step` apart, and zeros after the first `present` of them."""
        kind = vector_of(at.type.pointee)
        cells = [cgutils.alloca_once_value(builder, kind(None)) for _ in range(size)]
        for index, cell in enumerate(cells):
            with builder.if_then(builder.icmp_signed("<", INDEX(index), present), likely=True):
                builder.store(
                    emit_load_first(builder, builder.gep(at, [builder.mul(step, INDEX(index))]), count, kind), cell
                )
        return cgutils.pack_array(builder, [builder.load(cell) for cell in cells])

    return load_several


@inlined
def _rows(down: Reach, row: int, height: int) -> tuple[int, int, int, int, int]:
    """The taps that meet the image for a row of output, as a range; and the first row that they meet, and its step."""
    top, first, gap = row * down.stride - down.padding, 0, 1
    while first < down.taps and (top + first * down.dilation < 0 or (top + first * down.dilation) % down.spread):
        first += 1
    while gap * down.dilation % down.spread:
        gap += 1
    stop = min(down.taps, ((height - 1) * down.spread - top) // down.dilation + 1)
    return first, stop, gap, (top + first * down.dilation) // down.spread, gap * down.dilation // down.spread


def _correlate(
    part: int, parts: int, down: Reach, x: np.ndarray, filters: np.ndarray, b: np.ndarray, y: np.ndarray, code: int,
    slope: float,
) -> None:  # fmt: skip
    """`filters` is (taps, channels)."""
    (images, height, width, channels), lanes, x_row = y.shape, lanes_at(pointer(y)), x.shape[2] * x.shape[3]
    start, stop = share(images * height, part, parts)
    for line in range(start, stop):
        first_tap, last_tap, gap, top, drop = _rows(down, line % height, x.shape[1])
        rows, output = pointer(x) + (line // height * x.shape[1] + top) * x_row, pointer(y) + line * width * channels
        ahead = rows + ((last_tap - first_tap - 1) // gap * drop + 1) * x_row
        for column in range(0, width, COLUMNS):
            first = column * ACROSS.stride // ACROSS.spread
            for done in range(0, channels, lanes):
                count, row, tap = lanes if WHOLE else channels - done, rows + done, first_tap
                passed = column * channels + done * COLUMNS
                fetch_next(
                    ahead + passed * ACROSS.stride**2 // ACROSS.spread, COLUMNS * ACROSS.stride**2 // ACROSS.spread
                )
                fetch_next(output + (width * channels + passed), COLUMNS)
                sums = LOAD_COLUMNS(pointer(b) + done, 0, COLUMNS, count)
                while tap < last_tap:
                    taps = LOAD_TAPS(
                        pointer(filters) + (tap * ACROSS.taps * channels + done), channels, ACROSS.taps, count
                    )
                    sums = MEET(sums, taps, row, first, x.shape[2], channels, count)
                    row, tap = row + drop * x_row, tap + gap
                for k in range(COLUMNS):
                    if column + k < width:
                        store_first(output + ((column + k) * channels + done), sums[k], count)
        for at in range(0, 0 if code == LEAKY and slope == 1 else width * channels, lanes):
            count = width * channels - at
            store_first(output + at, activate(load_first(output + at, count), code, slope), count)


def _filter_gradient(part: int, parts: int, down: Reach, x: np.ndarray, dy: np.ndarray, sums: np.ndarray) -> None:
    """`sums` is (thread, taps and then the bias, channel)."""
    (images, height, width, channels), lanes, x_row = dy.shape, lanes_at(pointer(dy)), x.shape[2] * x.shape[3]
    own, (start, stop) = pointer(sums) + part * sums.shape[1] * channels, share(images * height, part, parts)
    for line in range(start, stop):
        first_tap, last_tap, _, top, drop = _rows(down, line % height, x.shape[1])
        rows, output = pointer(x) + (line // height * x.shape[1] + top) * x_row, pointer(dy) + line * width * channels
        ahead = rows + ((last_tap - first_tap - 1) * drop + 1) * x_row
        for column in range(0, width, COLUMNS):
            for done in range(0, channels, lanes):
                count, row, total = lanes if WHOLE else channels - done, rows + done, zero_like(own)
                passed = column * channels + done * COLUMNS
                fetch_next(ahead + passed * ACROSS.stride**2, COLUMNS * ACROSS.stride**2)
                fetch_next(output + (width * channels + passed), COLUMNS)
                gradients = LOAD_COLUMNS(output + (column * channels + done), channels, width - column, count)
                for tap in range(first_tap, last_tap):
                    at = own + (tap * ACROSS.taps * channels + done)
                    taps = MEET(
                        LOAD_TAPS(at, 0, 0, count), gradients, row, column * ACROSS.stride, x.shape[2], channels, count
                    )
                    for k in range(ACROSS.taps):
                        add_first(at + k * channels, taps[k], count)
                    row = row + drop * x_row
                for k in range(COLUMNS):
                    total = total + gradients[k]
                add_first(own + ((sums.shape[1] - 1) * channels + done), total, count)

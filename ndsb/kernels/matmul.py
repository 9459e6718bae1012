"""Matrix products on the kernels' own threads. A BLAS would keep a second set spinning beside them."""

import functools

import numpy as np

from ndsb.kernels import memory
from ndsb.kernels.compiling import share, thread_count, threaded
from ndsb.kernels.machine import TILE_VECTORS, lanes_of
from ndsb.kernels.panels import Gathered, Panels, clear, multiply, offsets, pack, unpack
from ndsb.kernels.sampling import some_rows
from ndsb.kernels.vectors import add_first, lanes_at, load_first, pointer

# A slice of the right operand this deep stays in the first-level cache, and sums this high in the second.
DEPTH, HEIGHT = 192, 512
# A trained ReLU leaves mostly zeros. Passing over them pays in a large, wide product.
FEWEST_FOR_SKIPPING = 20_000_000  # multiplications
NARROWEST_FOR_SKIPPING = 256  # columns
DENSEST_FOR_SKIPPING = 0.12  # the share of the left operand that is not zero
# So many elements of the right operand then stay in the second-level cache.
SKIPPING_SLICE = 1 << 17


def matmul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`a @ b`. A transposed operand is read in place."""
    c = memory.empty((len(a), b.shape[1]), a.dtype)
    if a.size == 0 or b.size == 0:
        c[...] = 0
    elif b.flags.c_contiguous and _is_worth_skipping_zeros(a, b):
        flat, steps = _flat(a)
        _skipping_zeros(thread_count(), c, flat, steps, memory.contiguous(b))
    elif b.flags.f_contiguous and b.size > a.size + c.size:
        # Packing a transposed operand goes an element at a time, but the left one is not packed at all.
        _multiply_into(c.T, b.T, a.T)
    else:
        _multiply_into(c, a, b)
    return c


def _is_worth_skipping_zeros(a: np.ndarray, b: np.ndarray) -> bool:
    if len(a) * b.size < FEWEST_FOR_SKIPPING or b.shape[1] < NARROWEST_FOR_SKIPPING:
        return False
    return bool(np.mean(some_rows(a if a.shape[0] > a.shape[1] else a.T) != 0) < DENSEST_FOR_SKIPPING)


@threaded
def _skipping_zeros(
    part: int, parts: int, c: np.ndarray, a: np.ndarray, a_steps: tuple[int, int], b: np.ndarray
) -> None:
    (depth, width), (first, last) = b.shape, share(len(c), part, parts)
    steps = max(1, SKIPPING_SLICE // width)
    for done in range(0, depth, steps):
        for row in range(first, last):
            target, factors = pointer(c) + row * width, pointer(a) + row * a_steps[0]
            if done == 0:
                clear(target, width)
            for step in range(done, min(done + steps, depth)):
                factor, source = factors[step * a_steps[1]], pointer(b) + step * width
                if factor != 0:
                    for at in range(0, width, lanes_at(target)):
                        add_first(target + at, load_first(source + at, width - at) * factor, width - at)


def _multiply_into(c: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    (height, depth), width, threads, lanes = a.shape, b.shape[1], thread_count(), lanes_of(c.dtype)
    (a, a_steps), (b, b_steps), (c, c_steps) = _flat(a), _flat(b), _flat(c)
    tables = _tables((height, a_steps[0]), (depth, a_steps[1]), (depth, b_steps[0]), (height, c_steps[0]))
    scratch = memory.empty((threads, TILE_VECTORS * (HEIGHT + 1 + DEPTH) * lanes), c.dtype)
    _multiply(threads, c, a, b, *tables, (height, depth, width), b_steps[1], c_steps[1], scratch)


def _flat(matrix: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    if matrix.flags.f_contiguous and not matrix.flags.c_contiguous:
        return memory.contiguous(matrix.T).ravel(), (1, len(matrix))
    return memory.contiguous(matrix).ravel(), (matrix.shape[1], 1)


@functools.lru_cache(maxsize=512)
def _tables(*axes: tuple[int, int]) -> list[np.ndarray]:
    return [offsets(axis) for axis in axes]


@threaded
def _multiply(
    part: int, parts: int, c: np.ndarray, a: np.ndarray, b: np.ndarray, a_rows: np.ndarray, a_columns: np.ndarray,
    b_rows: np.ndarray, c_rows: np.ndarray, sizes: tuple[int, int, int], b_step: int, c_step: int, scratch: np.ndarray,
) -> None:  # fmt: skip
    (height, depth, width), sums = sizes, pointer(scratch) + part * scratch.shape[1]
    lanes = lanes_at(sums)
    c_panel, across = (HEIGHT + 1) * lanes, (width + lanes - 1) // lanes
    right = sums + TILE_VECTORS * c_panel
    # A task is one panel of one band of rows.
    task, stop = share((height + HEIGHT - 1) // HEIGHT * across, part, parts)
    while task < stop:
        top, first = task // across * HEIGHT, task % across
        rows, panels = min(HEIGHT, height - top), min(TILE_VECTORS, stop - task, across - first)
        for done in range(0, depth, DEPTH):
            count = min(DEPTH, depth - done)
            for panel in range(panels):
                column = (first + panel) * lanes
                source = pointer(b) + column * b_step
                pack(right + panel * DEPTH * lanes, source, pointer(b_rows) + done, count, b_step, width - column)
            left = Gathered(pointer(a), pointer(a_rows) + top, pointer(a_columns) + done)
            multiply(Panels(sums, c_panel), left, Panels(right, DEPTH * lanes), (rows, count, panels), done > 0, False)
        for panel in range(panels):
            column = (first + panel) * lanes
            target = pointer(c) + column * c_step
            unpack(sums + panel * c_panel, target, pointer(c_rows) + top, rows, c_step, width - column)
        task += panels

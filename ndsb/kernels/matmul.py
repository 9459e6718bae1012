"""Matrix products on the kernels' own threads. A BLAS would keep a second set spinning beside them."""

import functools

import numpy as np

from ndsb.kernels import memory
from ndsb.kernels.compiling import share, thread_count, threaded
from ndsb.kernels.machine import TILE_VECTORS, lanes_of
from ndsb.kernels.panels import multiply, offsets, pack, unpack
from ndsb.kernels.vectors import lanes_at, pointer

# A slice of the right operand this deep stays in the first-level cache, and sums this high in the second.
DEPTH, HEIGHT = 192, 512


def matmul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`a @ b`. A transposed operand is read in place."""
    c = memory.empty((len(a), b.shape[1]), a.dtype)
    if a.size == 0 or b.size == 0:
        c[...] = 0
    elif b.flags.f_contiguous and b.size > a.size + c.size:
        # Packing a transposed operand goes an element at a time, but the left one is not packed at all.
        _multiply_into(c.T, b.T, a.T)
    else:
        _multiply_into(c, a, b)
    return c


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
            multiply(
                sums, c_panel,
                pointer(a), pointer(a_rows) + top, pointer(a_columns) + done,
                right, DEPTH * lanes,
                rows, count, panels, done > 0, False,
            )  # fmt: skip
        for panel in range(panels):
            column = (first + panel) * lanes
            unpack(
                sums + panel * c_panel,
                pointer(c) + column * c_step,
                pointer(c_rows) + top,
                rows,
                c_step,
                width - column,
            )
        task += panels

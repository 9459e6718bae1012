"""Matrix products on the kernels' own threads. A BLAS would keep a second set spinning beside them."""

import functools

import numpy as np

from ndsb.kernels import memory
from ndsb.kernels.compiling import share, thread_count, threaded
from ndsb.kernels.machine import TILE_ROWS, TILE_VECTORS, lanes_of, round_up
from ndsb.kernels.panels import multiply, offsets, pack, unpack
from ndsb.kernels.vectors import lanes_at, pointer

# A slice of the right operand this deep stays in the first-level cache.
DEPTH = 192


def matmul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`a @ b`. A transposed operand is read in place."""
    c = memory.empty((len(a), b.shape[1]), a.dtype)
    if a.size == 0 or b.size == 0:
        c[...] = 0
        return c
    (a, a_steps), (b, b_steps) = _flat(a), _flat(b)
    threads, depth = thread_count(), a.size // len(c)
    tables = _tables((len(c), a_steps[0]), (depth, a_steps[1]), (depth, b_steps[0]), (len(c), c.shape[1]))
    panel = (round_up(len(c), TILE_ROWS) + 1) * lanes_of(c.dtype)
    scratch = memory.empty((threads, TILE_VECTORS * (panel + DEPTH * lanes_of(c.dtype))), c.dtype)
    _multiply(threads, c, a, b, *tables, depth, b_steps[1], scratch, panel)
    return c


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
    b_rows: np.ndarray, c_rows: np.ndarray, depth: int, b_step: int, scratch: np.ndarray, c_panel: int,
) -> None:  # fmt: skip
    sums = pointer(scratch) + part * scratch.shape[1]
    right, lanes = sums + TILE_VECTORS * c_panel, lanes_at(sums)
    height, width = c.shape
    start, stop = share((width + lanes - 1) // lanes, part, parts)
    for first in range(start, stop, TILE_VECTORS):
        panels = min(TILE_VECTORS, stop - first)
        for done in range(0, depth, DEPTH):
            count = min(DEPTH, depth - done)
            for panel in range(panels):
                column = (first + panel) * lanes
                source = pointer(b) + column * b_step
                pack(
                    right + panel * DEPTH * lanes,
                    source,
                    pointer(b_rows) + done,
                    count,
                    b_step,
                    width - column,
                )
            multiply(
                sums, c_panel,
                pointer(a), pointer(a_rows), pointer(a_columns) + done,
                right, DEPTH * lanes,
                height, count, panels, done > 0,
            )  # fmt: skip
        for panel in range(panels):
            column = (first + panel) * lanes
            unpack(sums + panel * c_panel, pointer(c) + column, pointer(c_rows), height, 1, width - column)

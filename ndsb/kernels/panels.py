"""The one matrix multiplication under convolutions and dense layers, and its operands' layout.

A *panel* is a column of vectors, one after another in memory. A matrix in panels has its columns cut into
vectors: element (row, column) lies at `column // lanes * panel_size + row * lanes + column % lanes`.
A *gathered* matrix has element (row, column) at `rows[row] + columns[column]`, for two tables of offsets.
That covers the patches of an image, a transpose and a flipped filter, all without a copy.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from ndsb.kernels.compiling import helper
from ndsb.kernels.machine import TILE_ROWS, TILE_VECTORS, round_up
from ndsb.kernels.vectors import (
    INDEX,
    Pointer,
    add_first,
    emit_fma,
    emit_load,
    emit_splat,
    emit_store,
    lanes_at,
    load_first,
    primitive,
    store,
    store_first,
    vector_of,
    zero_like,
)


def offsets(*axes: tuple[int, int]) -> np.ndarray:
    """The table for nested loops, each a (count, step). It repeats its end, to fill a last register tile."""
    table = np.zeros(1, np.intp)
    for count, step in axes:
        table = (table[:, None] + np.arange(count) * step).ravel()
    return np.pad(table, (0, round_up(len(table), TILE_ROWS) - len(table) + TILE_ROWS), "edge")


def _register_tile(width: int) -> Any:
    """The product for `TILE_ROWS` rows and `width` panels. Its sums never leave the registers."""

    @primitive(lambda c, c_panel, a, rows, columns, b, b_panel, depth, accumulate: types.void)
    def tile(builder: Any, *operands: Any) -> None:
        c, c_panel, a, rows, columns, b, b_panel, depth, accumulate = operands
        vector = vector_of(c.type.pointee)

        def at(base: Any, offset: Any) -> Any:
            return builder.gep(base, [INDEX(offset) if isinstance(offset, int) else offset])

        a_rows = [at(a, builder.load(at(rows, row))) for row in range(TILE_ROWS)]
        b_panels = [at(b, builder.mul(b_panel, INDEX(panel))) for panel in range(width)]
        c_panels = [at(c, builder.mul(c_panel, INDEX(panel))) for panel in range(width)]
        targets = [at(panel, row * vector.count) for row in range(TILE_ROWS) for panel in c_panels]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in targets]
        with builder.if_then(accumulate):
            for total, target in zip(sums, targets, strict=True):
                builder.store(emit_load(builder, target), total)
        with cgutils.for_range(builder, depth) as loop:
            column = builder.load(at(columns, loop.index))
            b_row = builder.mul(loop.index, INDEX(vector.count))
            right = [emit_load(builder, at(panel, b_row)) for panel in b_panels]
            for index, row in enumerate(a_rows):
                left = emit_splat(builder, builder.load(at(row, column)), vector.count)
                for factor, total in zip(right, sums[index * width :], strict=False):
                    builder.store(emit_fma(builder, left, factor, builder.load(total)), total)
                # Without a barrier LLVM reads every row first, and runs out of registers.
                builder.fence("acq_rel", "singlethread")
        for total, target in zip(sums, targets, strict=True):
            emit_store(builder, target, builder.load(total))

    return tile


_tile1, _tile2, _tile3 = (_register_tile(width + 1) for width in range(TILE_VECTORS))


@helper
def multiply(
    c: Pointer,
    c_panel: int,
    a: Pointer,
    rows: Pointer,
    columns: Pointer,
    b: Pointer,
    b_panel: int,
    height: int,
    depth: int,
    panels: int,
    accumulate: bool,
) -> None:
    """c = a @ b, or c += a @ b. `a` is gathered, (height, depth); `b` and `c` are in panels.

    The height is rounded up to whole register tiles, for which `rows` and `c` must have room.
    """
    lanes, done = lanes_at(c), 0
    while done < panels:
        # Two and two is faster than three and one.
        width = 2 if panels - done == 4 else min(panels - done, TILE_VECTORS)
        left, right = c + done * c_panel, b + done * b_panel
        for row in range(0, height, TILE_ROWS):
            target = left + row * lanes
            if width == 3:
                _tile3(target, c_panel, a, rows + row, columns, right, b_panel, depth, accumulate)
            elif width == 2:
                _tile2(target, c_panel, a, rows + row, columns, right, b_panel, depth, accumulate)
            else:
                _tile1(target, c_panel, a, rows + row, columns, right, b_panel, depth, accumulate)
        done += width


@helper
def pack(panel: Pointer, source: Pointer, rows: Pointer, height: int, step: int, count: int) -> None:
    """Fill one panel from `source[rows[row] + lane * step]`, with zeros from lane `count` on."""
    lanes = lanes_at(panel)
    for row in range(height):
        target, start = panel + row * lanes, source + rows[row]
        if step == 1:
            store(target, load_first(start, count))
        else:
            store(target, zero_like(panel))
            for lane in range(min(count, lanes)):
                target[lane] = start[lane * step]


@helper
def unpack(panel: Pointer, target: Pointer, rows: Pointer, height: int, step: int, count: int) -> None:
    """The reverse of `pack`."""
    lanes = lanes_at(panel)
    for row in range(height):
        source, start = panel + row * lanes, target + rows[row]
        if step == 1:
            store_first(start, load_first(source, lanes), count)
        else:
            for lane in range(min(count, lanes)):
                start[lane * step] = source[lane]


@helper
def clear(target: Pointer, count: int) -> None:
    for at in range(0, count, lanes_at(target)):
        store_first(target + at, zero_like(target), count - at)


@helper
def copy(target: Pointer, source: Pointer, count: int) -> None:
    for at in range(0, count, lanes_at(target)):
        store_first(target + at, load_first(source + at, count - at), count - at)


@helper
def add(target: Pointer, source: Pointer, count: int) -> None:
    for at in range(0, count, lanes_at(target)):
        add_first(target + at, load_first(source + at, count - at), count - at)

"""The one matrix multiplication under convolutions and dense layers, and its operands' layout.

A *panel* is a column of vectors, one after another in memory. A matrix in panels has its columns cut into
vectors: element (row, column) lies at `column // lanes * panel_size + row * lanes + column % lanes`.
A *gathered* matrix has element (row, column) at `rows[row] + columns[column]`, for two tables of offsets.
That covers the patches of an image, a transpose and a flipped filter, all without a copy.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from ndsb.kernels.compiling import helper
from ndsb.kernels.machine import MULTIPLIES_PAIRS, ROW_STEP, TILE_ROWS, TILE_VECTORS, round_up
from ndsb.kernels.vectors import (
    INDEX,
    INT32,
    Pointer,
    add_first,
    emit_fma,
    emit_llvm,
    emit_load,
    emit_prefetch,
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


class Panels(NamedTuple):
    start: Pointer
    panel_size: int


class Gathered(NamedTuple):
    start: Pointer
    rows: Pointer
    columns: Pointer


def offsets(*axes: tuple[int, int]) -> np.ndarray:
    """The table for nested loops, each a (count, step). It repeats its end, to fill a last register tile."""
    table = np.zeros(1, np.intp)
    for count, step in axes:
        table = (table[:, None] + np.arange(count) * step).ravel()
    return np.pad(table, (0, round_up(len(table), TILE_ROWS) - len(table) + TILE_ROWS), "edge")


def _emit_pair_product(builder: Any, a: Any, b: Any, total: Any) -> Any:
    """All three are typed as floats, but hold integers."""
    words = ir.VectorType(INT32, a.type.count)
    operands = [builder.bitcast(operand, words) for operand in (total, a, b)]
    name = f"llvm.x86.avx512.vpdpwssd.{32 * words.count}"
    return builder.bitcast(emit_llvm(builder, name, words, words, *operands), a.type)


def _emit_scaled_back(builder: Any, a_scale: Any, b_scale: Any, total: Any) -> Any:
    """From a sum of pair products to the float that it stands for."""
    whole = builder.sitofp(builder.bitcast(total, ir.VectorType(INT32, total.type.count)), total.type)
    return builder.fmul(builder.fmul(whole, a_scale), b_scale)


def _emit_tile(builder: Any, height: int, width: int, paired: bool, operands: Sequence[Any]) -> None:
    """The product for `height` rows and `width` panels. Its sums never leave the registers."""
    c, c_panel, a, rows, columns, b, b_panel, depth, accumulate, upcoming = operands
    vector = vector_of(c.type.pointee)

    def at(base: Any, offset: Any) -> Any:
        return builder.gep(base, [INDEX(offset) if isinstance(offset, int) else offset])

    a_rows = [at(a, builder.load(at(rows, row))) for row in range(height)]
    b_panels = [at(b, builder.mul(b_panel, INDEX(panel))) for panel in range(width)]
    c_panels = [at(c, builder.mul(c_panel, INDEX(panel))) for panel in range(width)]
    targets = [at(panel, row * vector.count) for row in range(height) for panel in c_panels]
    sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in targets]
    for target in targets:
        emit_prefetch(builder, target, near=True)

    def fold_in(step: Any, combine: Any) -> None:
        column, b_row = builder.load(at(columns, step)), builder.mul(step, INDEX(vector.count))
        right = [emit_load(builder, at(panel, b_row)) for panel in b_panels]
        if width > 1:
            emit_prefetch(builder, at(upcoming, b_row), near=False)
        for index, row in enumerate(a_rows):
            left = emit_splat(builder, builder.load(at(row, column)), vector.count)
            for factor, total in zip(right, sums[index * width :], strict=False):
                builder.store(combine(builder, left, factor, builder.load(total)), total)
            # Without a barrier LLVM reads every row first, and runs out of registers.
            builder.fence("acq_rel", "singlethread")

    with cgutils.for_range(builder, depth) as loop:
        fold_in(loop.index, _emit_pair_product if paired else emit_fma)
    if paired:
        fold_in(depth, _emit_scaled_back)
    with builder.if_then(accumulate):
        for total, target in zip(sums, targets, strict=True):
            builder.store(builder.fadd(builder.load(total), emit_load(builder, target)), total)
    for total, target in zip(sums, targets, strict=True):
        emit_store(builder, target, builder.load(total))


@primitive(
    lambda height, width, paired, c, c_panel, a, rows, columns, b, b_panel, depth, accumulate, upcoming: types.void
)
def _register_tile(builder: Any, height: Any, width: Any, paired: Any, *operands: Any) -> None:
    """Branch to the code for this width, and for a whole tile's height or half of it."""
    whole = builder.icmp_signed(">", height, INDEX(ROW_STEP))
    kinds = (False, True) if MULTIPLIES_PAIRS and operands[0].type.pointee == ir.FloatType() else (False,)
    for panels, rows, kind in itertools.product(range(1, TILE_VECTORS + 1), (ROW_STEP, TILE_ROWS), kinds):
        fits = builder.and_(
            whole if rows == TILE_ROWS else builder.not_(whole), paired if kind else builder.not_(paired)
        )
        with builder.if_then(builder.and_(fits, builder.icmp_signed("==", width, INDEX(panels)))):
            _emit_tile(builder, rows, panels, kind, operands)


@helper
def multiply(
    product: Panels, first: Gathered, second: Panels, shape: tuple[int, int, int], accumulate: bool, paired: bool
) -> None:
    """product = first @ second, or product += that. `shape` is the height, the depth and the number of panels.

    The height is rounded up to a multiple of `ROW_STEP`, for which the rows' table and the product must have room.
    If `paired`, both operands are as `pairs.py` leaves them.
    """
    (c, c_panel), (a, rows, columns), (b, b_panel), (height, depth, panels) = product, first, second, shape
    lanes, done, depth = lanes_at(c), 0, (depth + 1) // 2 if paired else depth
    while done < panels:
        # Two and two is faster than three and one.
        width = 2 if panels - done == 4 else min(panels - done, TILE_VECTORS)
        left, right = c + done * c_panel, b + done * b_panel
        for row in range(0, height, TILE_ROWS):
            # The panels that lie after these are most likely next, and may be far away in memory.
            upcoming = right + (width + min(row // TILE_ROWS, TILE_VECTORS - 1)) * b_panel
            _register_tile(
                height - row, width, paired, left + row * lanes, c_panel, a, rows + row, columns,
                right, b_panel, depth, accumulate, upcoming,
            )  # fmt: skip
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

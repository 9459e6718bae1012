"""Matrices rounded to 16-bit integers, two to a word, which many CPUs multiply twice as fast as float32.

Each line along the product's depth is scaled to one length, so that no sum can overflow. Its error is then about
1e-4 of a typical element, a tenth of bfloat16's, which leaves room for Winograd's transforms to amplify it.
A paired line has half as many elements as the plain one, and then one more: the scale that undoes this.
"""

from typing import Any

from llvmlite import ir
from numba import types

from ndsb.kernels.compiling import helper, inlined
from ndsb.kernels.machine import VECTOR_BYTES
from ndsb.kernels.vectors import (
    INT32,
    Lanes,
    Pointer,
    emit_store,
    lanes_at,
    load,
    primitive,
    square_root,
    store,
    zero_like,
)

LENGTH = 32_000.0
# Adding this rounds a float32 to a whole number, and leaves that in its lowest bits.
ROUNDER = 1.5 * 2**23
SMALLEST_SQUARE = 1e-36


def _words(builder: Any, vector: Any) -> Any:
    """Float64 is never paired, but its kernels hold this code too."""
    return builder.bitcast(vector, ir.VectorType(ir.IntType(8 * VECTOR_BYTES // vector.type.count), vector.type.count))


@primitive(lambda low, high: low)
def _interleaved(builder: Any, low: Any, high: Any) -> Any:
    kind, low, high = low.type, _words(builder, low), _words(builder, high)
    return builder.bitcast(builder.or_(builder.and_(low, low.type(0xFFFF)), builder.shl(high, high.type(16))), kind)


@primitive(lambda at, vector: types.void)
def _store_halves(builder: Any, at: Any, vector: Any) -> None:
    emit_store(builder, at, builder.trunc(_words(builder, vector), ir.VectorType(ir.IntType(16), vector.type.count)))


@primitive(lambda vector: vector)
def _total_in_each_lane(builder: Any, vector: Any) -> Any:
    lanes = vector.type.count
    for bit in range(lanes.bit_length() - 1):
        partners = ir.VectorType(INT32, lanes)([lane ^ 1 << bit for lane in range(lanes)])
        vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, partners))
    return vector


@primitive(lambda vector: vector.dtype)
def _first_lane(builder: Any, vector: Any) -> Any:
    return builder.extract_element(vector, INT32(0))


@inlined
def _scale(squares: Lanes) -> Lanes:
    return square_root(squares + SMALLEST_SQUARE) * (1 / LENGTH)


@helper
def pair_rows(target: Pointer, target_panel: int, source: Pointer, source_panel: int, height: int, panels: int) -> None:
    """For a matrix in panels whose rows are the depth."""
    lanes, zero = lanes_at(source), zero_like(source)
    for panel in range(panels):
        plain, paired, even, odd = source + panel * source_panel, target + panel * target_panel, zero, zero
        for row in range(0, height, 2):
            low, high = load(plain + row * lanes), load(plain + (row + 1) * lanes) if row + 1 < height else zero
            even, odd = even + low * low, odd + high * high
        scale = _scale(even + odd)
        factor = 1.0 / scale
        for row in range(0, height, 2):
            low, high = load(plain + row * lanes), load(plain + (row + 1) * lanes) if row + 1 < height else zero
            store(paired + row // 2 * lanes, _interleaved(low * factor + ROUNDER, high * factor + ROUNDER))
        store(paired + (height + 1) // 2 * lanes, scale)


@helper
def pair_columns(target: Pointer, source: Pointer, panel_size: int, height: int, width: int) -> None:
    """For a matrix in panels whose columns are the depth. Its last panel must end in zeros."""
    lanes, pairs = lanes_at(source), (width + 1) // 2
    panels, scales = (width + lanes - 1) // lanes, target + (pairs // lanes * panel_size + pairs % lanes)
    for row in range(0, height * lanes, lanes):
        squares = zero_like(source)
        for panel in range(panels):
            value = load(source + (panel * panel_size + row))
            squares = squares + value * value
        scale = _scale(_total_in_each_lane(squares))
        factor = 1.0 / scale
        for panel in range(panels):
            value = load(source + (panel * panel_size + row)) * factor + ROUNDER
            _store_halves(target + (panel // 2 * panel_size + panel % 2 * (lanes // 2) + row), value)
        scales[row] = _first_lane(scale)

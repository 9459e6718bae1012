"""Winograd's minimal filtering, for any filter size.

For m outputs of a filter with r taps, `y = At @ ((G @ filter) * (Bt @ input))` takes m + r - 1
multiplications in place of m * r. In two dimensions each matrix is applied down and then across, and the
products, summed over channels, are one matrix multiplication for each point. Each matrix is compiled into
straight-line vector code.

A stride of s deals the input and the taps into s *phases*. Each is a convolution without a stride, and they add up.
"""

import functools
import itertools
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numba
import numpy as np
from numba import types

from ndsb.kernels.compiling import callback, inlined, variant
from ndsb.kernels.vectors import INDEX, Pointer, call, emit_fma, emit_load, emit_store, primitive

# The positive interpolation points for each count of points: those on a grid of eighths that amplify
# rounding errors least. Their negatives, infinity and, for an even count, zero complete them.
POSITIVE_POINTS = {
    4: (1,),
    5: (0.375, 1.25),
    6: (0.625, 1.5),
    7: (0.25, 0.875, 1.75),
    8: (0.5, 1, 2),
    9: (0.25, 0.625, 1.125, 2),
    10: (0.375, 0.75, 1.25, 2.5),
}
# Phases could add up to more, but their blocks would outgrow the cache.
MOST_POINTS = 10


def count_points(outputs: int, taps: int, stride: int) -> int:
    """Along one axis. There is one for each pixel that the tile reads."""
    return (outputs - 1) * stride + taps


def suits(outputs: int, taps: int, stride: int) -> bool:
    """Whether `matrices` can make a tile of this size, and gains by it."""
    phases = [len(range(phase, taps, stride)) for phase in range(stride)]
    has_points = all(size == 1 or outputs + size - 1 in POSITIVE_POINTS for size in phases)
    return taps > stride and has_points and count_points(outputs, taps, stride) <= MOST_POINTS


def matrices(outputs: int, taps: int, stride: int) -> dict[str, np.ndarray]:
    """`Bt`, `G` and `A`: they take a tile of input, a filter and a tile of output to the points.

    `G` flips the filter, as a true convolution does. With one output, the points are the taps themselves.
    """
    all_pixels, flipped_taps = np.eye(count_points(outputs, taps, stride)), np.eye(taps)[::-1]
    if outputs == 1:
        return {"filter": flipped_taps}
    to_input, to_filter, to_output = [], [], []
    for phase in range(stride):
        pixels, weights = all_pixels[phase::stride], flipped_taps[phase::stride]
        Bt, G, A = _correlation(outputs, len(weights))
        to_input.append(Bt @ pixels)
        to_filter.append(G @ weights)
        to_output.append(A)
    return {"input": np.vstack(to_input), "filter": np.vstack(to_filter), "output": np.vstack(to_output)}


def _correlation(outputs: int, taps: int) -> list[np.ndarray]:
    """The three for one phase."""
    if taps == 1:
        return [np.eye(outputs), np.ones((outputs, 1)), np.eye(outputs)]
    count = outputs + taps - 1
    points = [Fraction(0)] * (1 - count % 2)
    points += [sign * Fraction(point) for point in POSITIVE_POINTS[count] for sign in (1, -1)]

    def powers(size: int) -> np.ndarray:
        return np.array([[point**k for k in range(size)] for point in points] + [[0] * (size - 1) + [1]])

    def with_roots(roots: list[Fraction]) -> list[Any]:
        coefficients = functools.reduce(np.convolve, ([-root, 1] for root in roots), np.array([1], object))
        return [*coefficients, 0][:count]

    others = [[other for other in points if other != point] for point in points]
    to_input = np.array([with_roots(roots) for roots in [*others, points]])
    scales = np.append((to_input[:-1] * powers(count)[:-1]).sum(axis=1), 1)
    return [exact.astype(float) for exact in (to_input, powers(taps) / scales[:, None], powers(outputs))]


def _mirrored_pairs(matrix: np.ndarray) -> list[tuple[int, int]]:
    """Neighbouring rows that differ only in signs: those of a point and its negative."""
    neighbours = enumerate(itertools.pairwise(matrix))
    return [(i, i + 1) for i, (a, b) in neighbours if np.array_equal(abs(a), abs(b)) and not np.array_equal(a, b)]


def _emit_product(builder: Any, matrix: np.ndarray, inputs: list[Any]) -> list[Any]:
    """`matrix @ inputs`. Mirrored rows or columns share their even and odd parts, which halves the work."""
    kind, matrix, inputs = inputs[0].type, matrix.copy(), list(inputs)

    def butterfly(a: Any, b: Any) -> tuple[Any, Any]:
        return builder.fadd(a, b), builder.fsub(a, b)

    def even_and_odd(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (a + b) / 2, (a - b) / 2

    def dot(row: np.ndarray) -> Any:
        first, *rest = sorted(np.flatnonzero(row), key=lambda column: row[column] != 1)
        total = builder.fmul(kind(float(row[first])), inputs[first])
        for column in rest:
            total = emit_fma(builder, kind(float(row[column])), inputs[column], total)
        return total

    for i, j in _mirrored_pairs(matrix.T):
        inputs[i], inputs[j] = butterfly(inputs[i], inputs[j])
        matrix[:, i], matrix[:, j] = even_and_odd(matrix[:, i], matrix[:, j])
    pairs = _mirrored_pairs(matrix)
    for i, j in pairs:
        matrix[i], matrix[j] = even_and_odd(matrix[i], matrix[j])
    outputs = [dot(row) for row in matrix]
    for i, j in pairs:
        outputs[i], outputs[j] = butterfly(outputs[i], outputs[j])
    return outputs


APPLY: Any = None


def _sweep(
    values: Pointer, value_gap: int, value_inner: int, value_outer: int,
    points: Pointer, point_gap: int, point_inner: int, point_outer: int, inner: int, outer: int,
) -> None:  # fmt: skip
    for i in range(outer):
        for j in range(inner):
            value, point = values + (i * value_outer + j * value_inner), points + (i * point_outer + j * point_inner)
            APPLY(value, value_gap, point, point_gap)


@functools.cache
def transform(role: str, outputs: int, taps: int, stride: int, back: bool, dtype: np.dtype, overlap: int = 0) -> Any:
    """One of `matrices`, or with `back` its transpose, compiled for `sweep` to call by its `.address`.

    The first `overlap` results are added to what is there, which an earlier tile has written.
    """
    matrix = matrices(outputs, taps, stride)[role]
    matrix = matrix.T if back else matrix

    @primitive(lambda values, value_gap, points, point_gap: types.void)
    def apply(builder: Any, *operands: Any) -> None:
        def places(side: Sequence[Any], count: int) -> list[Any]:
            base, gap = side
            return [builder.gep(base, [builder.mul(gap, INDEX(k))]) for k in range(count)]

        source, target = (operands[2:], operands[:2]) if back else (operands[:2], operands[2:])
        inputs = [emit_load(builder, place) for place in places(source, matrix.shape[1])]
        results = _emit_product(builder, matrix, inputs)
        for k, (place, result) in enumerate(zip(places(target, len(matrix)), results, strict=True)):
            emit_store(builder, place, builder.fadd(result, emit_load(builder, place)) if k < overlap else result)

    side = (types.CPointer(numba.from_dtype(dtype)), types.intp, types.intp, types.intp)
    name = f"{role}_{outputs}_{taps}_{stride}_{back}_{overlap}"
    return callback(variant(_sweep, name, APPLY=apply), types.void(*side, *side, types.intp, types.intp))


@inlined
def sweep(
    address: int, values: Pointer, value_steps: tuple, points: Pointer, point_steps: tuple, counts: tuple
) -> None:
    """Run the `transform` at `address` in two nested loops, of (inner, outer) `counts`.

    The steps are three distances: between the elements of one vector product, and along each loop.
    """
    call(address, (values, *value_steps, points, *point_steps, *counts))

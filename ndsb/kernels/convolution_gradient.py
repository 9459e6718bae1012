"""The gradients of a convolution's images, filters and bias, in one pass. `plan.py` names the parts."""

import numpy as np

from ndsb.kernels import groups, memory, sparse_gradient
from ndsb.kernels.compiling import helper, share, thread_count, threaded
from ndsb.kernels.filters import Packing, pack_filters, packing, unpack_sum
from ndsb.kernels.machine import CACHE_LINE
from ndsb.kernels.pairs import pair_rows
from ndsb.kernels.panels import Gathered, Panels, clear, multiply
from ndsb.kernels.plan import Plan, Window
from ndsb.kernels.planning import Task, make_plan, sparse_plan
from ndsb.kernels.prefetching import Span, fetch, gradient_spans
from ndsb.kernels.strips import (
    add_slab,
    direct_piece,
    direct_pieces,
    fill_slab,
    output_of,
    times_filters,
    to_points,
    transform_slab,
    transform_sums,
    unfinish,
)
from ndsb.kernels.vectors import Pointer, add_first, lanes_at, load, pointer, store


def backward(
    x: np.ndarray,
    w: np.ndarray,
    y: np.ndarray,
    winners: np.ndarray,
    dy: np.ndarray,
    window: Window,
    activation: tuple[int, float],
    input_gradient: bool,
    filter_gradient: bool = True,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gradients of `x` and `w`, each if asked for, and of the bias."""
    if len(x) == 0:
        return np.zeros_like(x), np.zeros_like(w), np.zeros(len(w), w.dtype)
    threads, shape, w = min(thread_count(), len(x)), w.shape, groups.merged(w, x.shape[3])
    task = Task(x.shape, w.shape, window, x.dtype, threads, backward=True, input_gradient=input_gradient)
    plan, tables = make_plan(task)
    dx = memory.empty(x.shape if input_gradient else (0,) * 4, x.dtype)
    # Threads keep their sums a cache line apart, or they would keep taking it from each other.
    db = np.zeros((threads, plan.maps + CACHE_LINE), x.dtype)
    arrays = x, y, winners, dy, dx, db
    if prefers_sparse(plan, winners, activation, input_gradient):
        dw = sparse_gradient.gradients(threads, sparse_plan(task), w, arrays, activation)
    else:
        layout, transposed = packing(plan, x.dtype, back=True), packing(plan, x.dtype, transposed=True)
        filters = pack_filters(w, transposed) if input_gradient else np.empty((0, 0), x.dtype)
        parts, scratch = (
            memory.empty((threads, size), x.dtype) for size in (layout.size * filter_gradient, plan.scratch)
        )
        _backward(threads, plan, tables, scratch, layout, transposed, filters, parts, *arrays, *activation)
        dw = unpack_sum(parts, layout, w.shape) if filter_gradient else parts
    if filter_gradient and w.shape != shape:
        dw = groups.diagonal(dw, shape, x.shape[3]).copy().reshape(shape)
    return dx, dw, db[:, : plan.maps].sum(axis=0)


def prefers_sparse(plan: Plan, winners: np.ndarray, activation: tuple[int, float], input_gradient: bool) -> bool:
    """Only a layer that is large enough for Winograd's method repays the look at its winners."""
    if not plan.winograd or plan.pool == 1 or plan.groups > 1:
        return False
    return sparse_gradient.cost(plan, winners, activation, input_gradient) < plan.cost * (1 + input_gradient)


@threaded
def _backward(
    part: int, parts: int, p: Plan, tables: np.ndarray, scratch: np.ndarray, f: Packing, t: Packing,
    transposed: np.ndarray, dw: np.ndarray, x: np.ndarray, y: np.ndarray, winners: np.ndarray, dy: np.ndarray,
    dx: np.ndarray, db: np.ndarray, code: int, slope: float,
) -> None:  # fmt: skip
    slabs = pointer(scratch) + part * p.scratch
    table = pointer(tables)
    d_filters = pointer(dw) + part * f.size
    lanes, wanted = lanes_at(slabs), (dx.size > 0, dw.size > 0)
    clear(slabs, p.inputs_at)

    # Neighbouring strips add to the same rows of dx, so threads share whole images.
    images = share(p.images, part, parts)
    start, stop = images[0] * p.strips, images[1] * p.strips
    for first in range(start, stop, p.block):
        last = min(first + p.block, stop)
        for strip in range(first, last):
            at, rows = output_of(p, strip)
            for panel in range(p.map_panels):
                matrix = slabs + (p.outputs_at + panel * p.panel + (strip - first) * p.strip_rows * lanes)
                sums, done = slabs + p.strip_at if p.winograd else matrix, panel * lanes
                place, count = at + done, p.maps - done
                total = unfinish(
                    p, sums, rows, pointer(y) + place, pointer(winners) + place, pointer(dy) + place, count, code, slope
                )  # fmt: skip
                add_first(pointer(db) + (part * db.shape[1] + done), total, count)
                if p.winograd:
                    transform_sums(p, sums, matrix, slabs + p.halfway_at, False)
        outputs = pointer(y), pointer(winners), pointer(dy)
        spans = gradient_spans(p, pointer(x), pointer(dx), outputs, first, last, stop, wanted[0], code, slope)
        arrays, block = (pointer(x), pointer(dx), d_filters, pointer(transposed)), (first, last)
        if p.winograd:
            _winograd_gradients(p, table, slabs, f, t, arrays, block, spans, first > start, wanted)
        else:
            _direct_gradients(p, table, slabs, f, t, arrays, block, spans, first > start, wanted)


@helper
def _winograd_gradients(
    p: Plan, table: Pointer, slab: Pointer, f: Packing, t: Packing, arrays: tuple[Pointer, ...],
    block: tuple[int, int], spans: tuple[Span, ...], accumulate: bool, wanted: tuple[bool, bool],
) -> None:  # fmt: skip
    (x, dx, d_filters, transposed), (first, last), (input_gradient, filter_gradient) = arrays, block, wanted
    rows, columns, height = table + p.rows_at, table + p.columns_at, (last - first) * p.strip_rows
    if filter_gradient:
        to_points(p, slab, x, first, last)
    points = p.points_down * p.points_across
    for point in range(points):
        fetch(spans, point, points)
        left = inputs = slab + (p.inputs_at + point * p.input_point)
        right = d_sums = slab + (p.outputs_at + point * p.output_point)
        if p.paired and filter_gradient:
            left, right = slab + p.left_pairs_at, slab + p.right_pairs_at
            pair_rows(left, p.panel, inputs, p.panel, height, p.channel_panels)
            pair_rows(right, p.panel, d_sums, p.panel, height, p.map_panels)
        for group in range(p.groups if filter_gradient else 0):
            done, shape = group * p.group_map_panels, (p.group_channels, height, p.group_map_panels)
            total = Panels(d_filters + (point * f.point + done * f.panel), f.panel)
            own = Gathered(left, columns + group * p.group_channels, rows)
            multiply(total, own, Panels(right + done * p.panel, p.panel), shape, accumulate, p.paired > 0)
        if input_gradient:
            # The inputs have served, so their gradient takes their place while it is still in the cache.
            times_filters(p, table, slab, inputs, d_sums, t, transposed + point * t.point, height, True)
    for strip in range(first, last if input_gradient else first):
        d_slab = slab + p.slab_gradients_at
        d_inputs = slab + (p.inputs_at + (strip - first) * p.tiles * lanes_at(slab))
        transform_slab(p, d_slab, d_inputs, slab + p.halfway_at, True)
        add_slab(p, d_slab, dx, strip)


@helper
def _direct_gradients(
    p: Plan, table: Pointer, slabs: Pointer, f: Packing, t: Packing, arrays: tuple[Pointer, ...],
    block: tuple[int, int], spans: tuple[Span, ...], accumulate: bool, wanted: tuple[bool, bool],
) -> None:  # fmt: skip
    (x, dx, d_filters, transposed), (first, last), (input_gradient, filter_gradient) = arrays, block, wanted
    d_slabs, d_sums, d_inputs = slabs + p.slab_gradients_at, slabs + p.outputs_at, slabs + p.inputs_at
    taps, lanes, area = table + p.taps_at, lanes_at(slabs), p.filter_height * p.filter_width
    for strip in range(first, last if filter_gradient else first):
        fill_slab(p, slabs + (strip - first) * p.slab, x, strip)
    pieces = direct_pieces(p, last - first) if filter_gradient else 0
    for piece in range(pieces):
        fetch(spans, piece, pieces)
        _, _, start, count = direct_piece(p, slabs, last - first, piece)
        for group in range(p.groups):
            done, shape = group * p.group_map_panels, (area * p.group_channels, count, p.group_map_panels)
            patches = Gathered(slabs + group * p.group_channels, taps, table + start)
            sums = Panels(d_sums + (done * p.panel + start * lanes), p.panel)
            multiply(Panels(d_filters + done * f.panel, f.panel), patches, sums, shape, accumulate or piece > 0, False)
    if not input_gradient:
        return
    height = (last - first) * p.strip_rows
    clear(d_slabs, (last - first) * p.slab)
    for tap in range(area):
        times_filters(p, table, slabs, d_inputs, d_sums, t, transposed + tap * t.point, height, True)
        for row in range(height):
            pixel = d_slabs + (table[row] + taps[tap * p.group_channels])
            for panel in range(p.channel_panels):
                at = pixel + panel * lanes
                store(at, load(at) + load(d_inputs + (panel * p.panel + row * lanes)))
    for strip in range(first, last):
        add_slab(p, d_slabs + (strip - first) * p.slab, dx, strip)

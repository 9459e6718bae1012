"""Convolution, 2x2 max-pooling, bias and activation in one pass.

The map before pooling exists only a strip at a time. `plan.py` names the parts.
"""

import numpy as np

from ndsb.kernels import groups, memory
from ndsb.kernels.compiling import helper, share, thread_count, threaded
from ndsb.kernels.filters import Packing, pack_filters, packing
from ndsb.kernels.panels import Gathered, Panels, clear, multiply
from ndsb.kernels.plan import Plan, Window
from ndsb.kernels.planning import Task, make_plan
from ndsb.kernels.prefetching import Span, fetch, input_span, output_span
from ndsb.kernels.strips import (
    direct_piece,
    direct_pieces,
    fill_slab,
    finish,
    output_of,
    times_filters,
    to_points,
    transform_sums,
)
from ndsb.kernels.vectors import Pointer, lanes_at, load_first, pointer, zero_like


def forward(
    x: np.ndarray,
    w: np.ndarray,
    b: np.ndarray,
    window: Window,
    activation: tuple[int, float],
    scale: np.ndarray | None = None,
    residual: np.ndarray | None = None,
    bands: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """activation(pooled * scale + b + residual), and which pixel of each window won. Arrays are contiguous.

    With 1 x 1 filters, the maps may be cut into `bands` of whole vectors. Each then makes its own row in memory.
    """
    threads, w = thread_count(), groups.merged(w, x.shape[3])
    plan, tables = make_plan(Task(x.shape, w.shape, window, x.dtype, threads, reused=memory.is_frozen(w)))
    pixels = (len(x), plan.out_height, plan.out_width)
    y = memory.empty((*pixels, plan.maps), x.dtype)
    winners = memory.empty((*pixels, plan.maps if plan.pool > 1 else 0), np.uint8)
    layout, scratch = packing(plan, x.dtype), memory.empty((threads, plan.scratch), x.dtype)
    filters = memory.derived(w, layout, pack_filters)
    scale, residual = b[:0] if scale is None else scale, y[:0] if residual is None else residual
    _forward(threads, plan, tables, scratch, layout, filters, x, scale, b, residual, y, winners, bands, *activation)
    return y, winners


@threaded
def _forward(
    part: int, parts: int, p: Plan, tables: np.ndarray, scratch: np.ndarray, f: Packing, filters: np.ndarray,
    x: np.ndarray, scale: np.ndarray, b: np.ndarray, residual: np.ndarray, y: np.ndarray, winners: np.ndarray,
    bands: int, code: int, slope: float,
) -> None:  # fmt: skip
    slabs, table = pointer(scratch) + part * p.scratch, pointer(tables)
    lanes, has_residual, pixel = lanes_at(slabs), residual.size > 0, p.maps // bands
    clear(slabs, p.slab_gradients_at)

    # Threads share strips and not images, so that a batch of one uses them all.
    start, stop = share(p.images * p.strips, part, parts)
    for first in range(start, stop, p.block):
        last = min(first + p.block, stop)
        spans = (
            input_span(p, pointer(x), last, min(last + p.block, stop), True),
            output_span(p, pointer(y), first, last, True),
            output_span(p, pointer(residual), first, last, has_residual),
        )
        if p.winograd:
            _winograd_sums(p, table, slabs, f, pointer(filters), pointer(x), first, last, spans)
        else:
            _direct_sums(p, table, slabs, f, pointer(filters), pointer(x), first, last, spans)
        for strip in range(first, last):
            at, rows = output_of(p, strip)
            for panel in range(p.map_panels):
                sums = slabs + (p.outputs_at + panel * p.panel + (strip - first) * p.strip_rows * lanes)
                if p.winograd:
                    transform_sums(p, slabs + p.strip_at, sums, slabs + p.halfway_at, True)
                    sums = slabs + p.strip_at
                done = panel * lanes
                place, count = at + done + done // pixel * (p.out_width - 1) * pixel, p.maps - done
                factor = load_first(pointer(scale) + done, count) if scale.size else zero_like(sums) + 1.0
                finish(
                    p, sums, rows, pointer(y) + place, pointer(winners) + place, pointer(residual) + place,
                    has_residual, factor, load_first(pointer(b) + done, count), count, pixel, code, slope,
                )  # fmt: skip


@helper
def _winograd_sums(
    p: Plan, table: Pointer, slab: Pointer, f: Packing, filters: Pointer, x: Pointer, first: int, last: int,
    spans: tuple[Span, ...],
) -> None:  # fmt: skip
    to_points(p, slab, x, first, last)
    points, height = p.points_down * p.points_across, (last - first) * p.strip_rows
    for point in range(points):
        fetch(spans, point, points)
        inputs = slab + (p.inputs_at + point * p.input_point)
        sums = slab + (p.outputs_at + point * p.output_point)
        times_filters(p, table, slab, sums, inputs, f, filters + point * f.point, height, False)


@helper
def _direct_sums(
    p: Plan, table: Pointer, slabs: Pointer, f: Packing, filters: Pointer, x: Pointer, first: int, last: int,
    spans: tuple[Span, ...],
) -> None:  # fmt: skip
    outputs = slabs + p.outputs_at
    lanes = lanes_at(slabs)
    depth = p.filter_height * p.filter_width * p.group_channels
    for strip in range(first, last):
        fill_slab(p, slabs + (strip - first) * p.slab, x, strip)
    pieces = direct_pieces(p, last - first)
    for piece in range(pieces):
        fetch(spans, piece, pieces)
        begin, size, start, count = direct_piece(p, slabs, last - first, piece)
        if count < size:
            for panel in range(p.map_panels):
                clear(outputs + (panel * p.panel + begin * lanes), size * lanes)
        for group in range(p.groups):
            done = group * p.group_map_panels
            patches = Gathered(slabs + group * p.group_channels, table + start, table + p.taps_at)
            sums, own = (
                Panels(outputs + (done * p.panel + start * lanes), p.panel),
                Panels(filters + done * f.panel, f.panel),
            )
            multiply(sums, patches, own, (count, depth, p.group_map_panels), False, False)

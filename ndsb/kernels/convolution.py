"""Convolution, 2x2 max-pooling, bias and activation in one pass, and their gradients in another.

The map before pooling exists only a strip at a time. `plan.py` names the parts.
"""

import numpy as np

from ndsb.kernels import memory
from ndsb.kernels.compiling import helper, share, thread_count, threaded
from ndsb.kernels.filters import Packing, pack_filters, packing, unpack_sum
from ndsb.kernels.panels import clear, multiply
from ndsb.kernels.plan import Plan, Window, make_plan
from ndsb.kernels.strips import finish, stage, transform_inputs, transform_sums, unfinish
from ndsb.kernels.vectors import Pointer, add_first, lanes_at, load, load_first, pointer, store


def forward(
    x: np.ndarray, w: np.ndarray, b: np.ndarray, window: Window, activation: tuple[int, float]
) -> tuple[np.ndarray, np.ndarray]:
    """The output, and which pixel of each pooling window won. All arrays are contiguous."""
    threads = thread_count()
    plan, tables = make_plan(x.shape, w.shape, window, x.dtype, threads)
    pixels = (len(x), plan.out_height, plan.out_width)
    y = memory.empty((*pixels, plan.maps), x.dtype)
    winners = memory.empty((*pixels, plan.maps if plan.pool > 1 else 0), np.uint8)
    layout, scratch = packing(plan, x.dtype), memory.empty((threads, plan.scratch), x.dtype)
    _forward(threads, plan, tables, scratch, layout, pack_filters(w, layout), x, b, y, winners, *activation)
    return y, winners


def backward(
    x: np.ndarray,
    w: np.ndarray,
    y: np.ndarray,
    winners: np.ndarray,
    dy: np.ndarray,
    window: Window,
    activation: tuple[int, float],
    input_gradient: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gradients of `x` (empty unless asked for), `w` and the bias."""
    if len(x) == 0:
        return np.zeros_like(x), np.zeros_like(w), np.zeros(len(w), w.dtype)
    threads = min(thread_count(), len(x))
    plan, tables = make_plan(x.shape, w.shape, window, x.dtype, threads, True, input_gradient)
    layout, transposed = packing(plan, x.dtype, back=True), packing(plan, x.dtype, transposed=True)
    filters = pack_filters(w, transposed) if input_gradient else np.empty((0, 0), x.dtype)
    dx = memory.empty(x.shape if input_gradient else (0,) * 4, x.dtype)
    dw, db = memory.empty((threads, layout.size), x.dtype), np.zeros((threads, plan.maps), x.dtype)
    scratch = memory.empty((threads, plan.scratch), x.dtype)
    _backward(
        threads,
        plan,
        tables,
        scratch,
        layout,
        transposed,
        filters,
        x,
        y,
        winners,
        dy,
        dx,
        dw,
        db,
        *activation,
    )
    return dx, unpack_sum(dw, layout, w.shape), db.sum(axis=0)


@helper
def _output_of(p: Plan, image: int, strip: int) -> tuple[int, int]:
    """Where a strip of the group that starts at `image` lies in the output, and its number of rows there."""
    rows = p.tile // p.pool
    row = strip % p.strips * rows
    return ((image + strip // p.strips) * p.out_height + row) * p.out_width * p.maps, min(
        rows, p.out_height - row
    )


@threaded
def _forward(
    part: int, parts: int, p: Plan, tables: np.ndarray, scratch: np.ndarray, f: Packing, packed: np.ndarray,
    x: np.ndarray, b: np.ndarray, y: np.ndarray, winners: np.ndarray, code: int, slope: float,
) -> None:  # fmt: skip
    staged, table, filters = pointer(scratch) + part * p.scratch, pointer(tables), pointer(packed)
    inputs, outputs, halfway = staged + p.inputs_at, staged + p.outputs_at, staged + p.halfway_at
    lanes = lanes_at(staged)
    clear(staged, p.group * p.staged_image)

    # Threads share strips and not images, so that a batch of one uses them all.
    start, stop = share(p.images * p.strips, part, parts)
    for image in range(start // p.strips, (stop + p.strips - 1) // p.strips, p.group):
        end = min(p.group * p.strips, stop - image * p.strips)
        count = (end + p.strips - 1) // p.strips
        stage(p, staged, pointer(x) + image * p.height * p.width * p.channels, count, False)
        for first in range(max(0, start - image * p.strips), end, p.block):
            last = min(first + p.block, end)
            height = (last - first) * p.strip_rows
            if p.winograd:
                transform_inputs(p, staged, inputs, halfway, (first, last), False)
                for point in range(p.points_down * p.points_across):
                    multiply(
                        outputs + point * p.output_point, p.panel,
                        inputs + point * p.input_point, table + p.rows_at, table + p.columns_at,
                        filters + point * f.point, f.panel,
                        height, p.channels, p.map_panels, False,
                    )  # fmt: skip
            else:
                multiply(
                    outputs, p.panel,
                    staged, table + (p.pixels_at + first * p.strip_rows), table + p.taps_at,
                    filters, f.panel,
                    height, p.filter_height * p.filter_width * p.channels, p.map_panels, False,
                )  # fmt: skip
            for strip in range(first, last):
                at, rows = _output_of(p, image, strip)
                for panel in range(p.map_panels):
                    sums = outputs + (panel * p.panel + (strip - first) * p.strip_rows * lanes)
                    if p.winograd:
                        transform_sums(p, staged + p.strip_at, sums, halfway, True)
                        sums = staged + p.strip_at
                    done = panel * lanes
                    bias, place = load_first(pointer(b) + done, p.maps - done), at + done
                    finish(
                        p,
                        sums,
                        rows,
                        pointer(y) + place,
                        pointer(winners) + place,
                        bias,
                        p.maps - done,
                        code,
                        slope,
                    )


@threaded
def _backward(
    part: int, parts: int, p: Plan, tables: np.ndarray, scratch: np.ndarray, f: Packing, t: Packing,
    transposed: np.ndarray, x: np.ndarray, y: np.ndarray, winners: np.ndarray, dy: np.ndarray,
    dx: np.ndarray, dw: np.ndarray, db: np.ndarray, code: int, slope: float,
) -> None:  # fmt: skip
    staged, table, d_filters = (
        pointer(scratch) + part * p.scratch,
        pointer(tables),
        pointer(dw) + part * f.size,
    )
    d_staged, outputs = staged + p.staged_gradient_at, staged + p.outputs_at
    lanes, image_size = lanes_at(staged), p.height * p.width * p.channels
    clear(staged, p.group * p.staged_image)

    start, stop = share(p.images, part, parts)
    for image in range(start, stop, p.group):
        count = min(p.group, stop - image)
        stage(p, staged, pointer(x) + image * image_size, count, False)
        if dx.size:
            clear(d_staged, count * p.staged_image)
        for first in range(0, count * p.strips, p.block):
            last = min(first + p.block, count * p.strips)
            for strip in range(first, last):
                at, rows = _output_of(p, image, strip)
                for panel in range(p.map_panels):
                    matrix = outputs + (panel * p.panel + (strip - first) * p.strip_rows * lanes)
                    sums, done = staged + p.strip_at if p.winograd else matrix, panel * lanes
                    place, left, d_bias = at + done, p.maps - done, pointer(db) + (part * p.maps + done)
                    total = unfinish(
                        p, sums, rows, pointer(y) + place, pointer(winners) + place, pointer(dy) + place, left, code, slope
                    )  # fmt: skip
                    add_first(d_bias, total, left)
                    if p.winograd:
                        transform_sums(p, sums, matrix, staged + p.halfway_at, False)
            later, wanted = image > start or first > 0, dx.size > 0
            if p.winograd:
                _winograd_gradients(
                    p, table, staged, f, d_filters, t, pointer(transposed), (first, last), later, wanted
                )
            else:
                _direct_gradients(
                    p, table, staged, f, d_filters, t, pointer(transposed), (first, last), later, wanted
                )
        if dx.size:
            stage(p, d_staged, pointer(dx) + image * image_size, count, True)


@helper
def _winograd_gradients(
    p: Plan, table: Pointer, staged: Pointer, f: Packing, d_filters: Pointer, t: Packing, transposed: Pointer,
    strips: tuple[int, int], accumulate: bool, input_gradient: bool,
) -> None:  # fmt: skip
    rows, columns, height = table + p.rows_at, table + p.columns_at, (strips[1] - strips[0]) * p.strip_rows
    transform_inputs(p, staged, staged + p.inputs_at, staged + p.halfway_at, strips, False)
    for point in range(p.points_down * p.points_across):
        inputs, d_sums = (
            staged + (p.inputs_at + point * p.input_point),
            staged + (p.outputs_at + point * p.output_point),
        )
        multiply(
            d_filters + point * f.point, f.panel,
            inputs, columns, rows,
            d_sums, p.panel,
            p.channels, height, p.map_panels, accumulate,
        )  # fmt: skip
        if input_gradient:
            multiply(
                inputs, p.panel,
                d_sums, rows, columns,
                transposed + point * t.point, t.panel,
                height, p.maps, p.channel_panels, False,
            )  # fmt: skip
    if input_gradient:
        transform_inputs(
            p, staged + p.staged_gradient_at, staged + p.inputs_at, staged + p.halfway_at, strips, True
        )


@helper
def _direct_gradients(
    p: Plan, table: Pointer, staged: Pointer, f: Packing, d_filters: Pointer, t: Packing, transposed: Pointer,
    strips: tuple[int, int], accumulate: bool, input_gradient: bool,
) -> None:  # fmt: skip
    pixels, taps = table + (p.pixels_at + strips[0] * p.strip_rows), table + p.taps_at
    d_sums, d_inputs, lanes = staged + p.outputs_at, staged + p.inputs_at, lanes_at(staged)
    height, area = (strips[1] - strips[0]) * p.strip_rows, p.filter_height * p.filter_width
    multiply(
        d_filters, f.panel,
        staged, taps, pixels,
        d_sums, p.panel,
        area * p.channels, height, p.map_panels, accumulate,
    )  # fmt: skip
    for tap in range(area if input_gradient else 0):
        multiply(
            d_inputs, p.panel,
            d_sums, table + p.rows_at, table + p.columns_at,
            transposed + tap * t.point, t.panel,
            height, p.maps, p.channel_panels, False,
        )  # fmt: skip
        for row in range(height):
            pixel = staged + (p.staged_gradient_at + pixels[row] + taps[tap * p.channels])
            for panel in range(p.channel_panels):
                at = pixel + panel * lanes
                store(at, load(at) + load(d_inputs + (panel * p.panel + row * lanes)))

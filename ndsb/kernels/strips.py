"""The steps that a convolution's two passes share, on their way from a strip's pixels to its sums and back.

`plan.py` names the parts. Strips are numbered through the whole batch. A strip of sums holds one vector of
maps, as (tile, tiles * tile) vectors.
"""

from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from ndsb.kernels.activations import LEAKY, activate, pull_back
from ndsb.kernels.compiling import helper, inlined
from ndsb.kernels.filters import Packing
from ndsb.kernels.pairs import pair_columns
from ndsb.kernels.panels import Gathered, Panels, add, clear, copy, multiply
from ndsb.kernels.plan import Plan
from ndsb.kernels.vectors import (
    Lanes,
    Pointer,
    keep_nan,
    lanes_at,
    load,
    load_bytes,
    load_first,
    nonzero_lanes,
    store,
    store_bytes,
    store_first,
    where,
    zero_like,
)
from ndsb.kernels.winograd import sweep

# A winner is 0 to 3, for the place in its window. This is added where the output is not positive.
NOT_POSITIVE = 4.0
MOST_PICTURE_CHANNELS = 4


@inlined
def input_of(p: Plan, strip: int) -> tuple[int, int]:
    """Where a strip's image starts in the batch, and the row of it, perhaps negative, where its slab starts."""
    return (
        strip // p.strips * p.height * p.width * p.channels,
        strip % p.strips * p.tile * p.stride - p.pad_top,
    )


@inlined
def output_of(p: Plan, strip: int) -> tuple[int, int]:
    """Where a strip starts in the output, and its number of rows there."""
    rows = p.tile // p.pool
    row = strip % p.strips * rows
    return (strip // p.strips * p.out_height + row) * p.out_width * p.maps, min(rows, p.out_height - row)


@inlined
def _runs(p: Plan) -> tuple[int, int]:
    """The number and length of the unbroken pieces that a row of input makes in a slab."""
    return (1, p.width * p.channels) if p.slab_pixel == p.channels else (p.width, p.channels)


@helper
def fill_slab(p: Plan, slab: Pointer, x: Pointer, strip: int) -> None:
    """The padding at the sides is never written, and stays zero."""
    (image, top), (runs, run) = input_of(p, strip), _runs(p)
    for row in range(p.slab_height):
        if 0 <= top + row < p.height:
            source = x + (image + (top + row) * runs * run)
            for at in range(runs):
                copy(slab + (row * p.slab_row + (p.pad_left + at) * p.slab_pixel), source + at * run, run)
        else:
            clear(slab + row * p.slab_row, p.slab_row)


@helper
def add_slab(p: Plan, slab: Pointer, dx: Pointer, strip: int) -> None:
    """The gradient of `fill_slab`. An image's strips come in order, and each clears the rows that are new."""
    (image, top), (runs, run), index = input_of(p, strip), _runs(p), strip % p.strips
    bottom = min(max(top + p.slab_height, 0), p.height)
    reached = min(max(top + p.slab_height - p.tile * p.stride, 0), p.height) if index else 0
    clear(
        dx + (image + reached * runs * run),
        ((p.height if index == p.strips - 1 else bottom) - reached) * runs * run,
    )
    for row in range(max(top, 0), bottom):
        target = dx + (image + row * runs * run)
        for at in range(runs):
            add(target + at * run, slab + ((row - top) * p.slab_row + (p.pad_left + at) * p.slab_pixel), run)


@helper
def _ink(p: Plan, slab: Pointer) -> tuple[int, int]:
    """The first column of sums, and the number of them, whose patches may hold anything but zeros."""
    first, last = p.slab_row, 0
    for at in range(0, p.slab_row, lanes_at(slab)):
        bits = 0
        for row in range(p.slab_height):
            bits |= nonzero_lanes(load_first(slab + (row * p.slab_row + at), p.slab_row - at))
        if bits:
            first, last = min(first, at + trailing_zeros(bits)), at + 63 - leading_zeros(bits)
    start = max(0, (first // p.slab_pixel - p.filter_width) // p.stride + 1)
    stop = min(p.tiles * p.tile, last // p.slab_pixel // p.stride + 1)
    return start, max(0, stop - start)


@inlined
def direct_pieces(p: Plan, strips: int) -> int:
    """The direct method takes a block whole or, to skip a picture's blank background, a line at a time."""
    return strips * p.tile if p.channels <= MOST_PICTURE_CHANNELS else 1


@helper
def direct_piece(p: Plan, slabs: Pointer, strips: int, piece: int) -> tuple[int, int, int, int]:
    """The first matrix row of a piece and their number; then the same for those that may not be zero."""
    if p.channels > MOST_PICTURE_CHANNELS:
        return 0, strips * p.strip_rows, 0, strips * p.strip_rows
    line = p.tiles * p.tile
    start, count = _ink(p, slabs + piece // p.tile * p.slab)
    return piece * line, line, piece * line + min(start, line), count


@helper
def to_points(p: Plan, slab: Pointer, x: Pointer, first: int, last: int) -> None:
    """Transform a block's input. `slab` is the start of the thread's scratch memory."""
    for strip in range(first, last):
        fill_slab(p, slab, x, strip)
        transform_slab(
            p,
            slab,
            slab + (p.inputs_at + (strip - first) * p.tiles * lanes_at(slab)),
            slab + p.halfway_at,
            False,
        )


@helper
def transform_slab(p: Plan, slab: Pointer, points: Pointer, halfway: Pointer, back: bool) -> None:
    """Take a slab to the points, or with `back` the points' gradient to the slab's."""
    lanes, width = lanes_at(slab), p.read_width
    line = width * lanes
    pixel_steps, down_steps = (p.slab_row, p.slab_pixel, 0), (line, lanes, 0)
    across_steps = (lanes, p.tile * p.stride * lanes, line)
    point_steps = (p.input_point, lanes, p.points_across * p.input_point)
    for panel in range(p.channel_panels):
        pixels, matrix = slab + panel * lanes, points + panel * p.panel
        if back:
            for row in range(p.points_down):
                for column in range(p.filter_width - p.stride):
                    store(halfway + (row * line + column * lanes), zero_like(halfway))
            sweep(p.input_across_back, halfway, across_steps, matrix, point_steps, (p.tiles, p.points_down))
            sweep(p.input_down_back, pixels, pixel_steps, halfway, down_steps, (width, 1))
        else:
            sweep(p.input_down, pixels, pixel_steps, halfway, down_steps, (width, 1))
            sweep(p.input_across, halfway, across_steps, matrix, point_steps, (p.tiles, p.points_down))


@helper
def transform_sums(p: Plan, sums: Pointer, points: Pointer, halfway: Pointer, back: bool) -> None:
    """Take a strip of gradients to the points, or with `back` the points to a strip of sums."""
    lanes, width = lanes_at(sums), p.tiles * p.tile
    line = width * lanes
    down_steps, across_steps = (line, lanes, 0), (lanes, p.tile * lanes, line)
    point_steps = (p.output_point, lanes, p.points_across * p.output_point)
    if not back:
        sweep(p.output_down, sums, down_steps, halfway, down_steps, (width, 1))
    sweep(p.output_across, halfway, across_steps, points, point_steps, (p.tiles, p.points_down))
    if back:
        sweep(p.output_down, sums, down_steps, halfway, down_steps, (width, 1))


@helper
def times_filters(
    p: Plan, table: Pointer, scratch: Pointer, target: Pointer, source: Pointer, f: Packing, filters: Pointer,
    height: int, transposed: bool,
) -> None:  # fmt: skip
    """One point's product of a block and the filters, or their transpose."""
    if p.paired:
        pair_columns(scratch + p.left_pairs_at, source, p.panel, height, f.rows)
        source = scratch + p.left_pairs_at
    lanes = lanes_at(target)
    depth, width = (f.rows // p.groups, f.columns) if transposed else (f.rows, p.group_map_panels * lanes)
    panels = (width + lanes - 1) // lanes
    for group in range(p.groups):
        block = Gathered(source + group * depth // lanes * p.panel, table + p.rows_at, table + p.columns_at)
        own = Panels(filters + group * (depth * lanes if transposed else panels * f.panel), f.panel)
        product = Panels(target + group * panels * p.panel, p.panel)
        multiply(product, block, own, (height, depth, panels), False, p.paired > 0)


@helper
def finish(
    p: Plan, sums: Pointer, rows: int, y: Pointer, winners: Pointer, residual: Pointer, has_residual: bool,
    scale: Lanes, bias: Lanes, count: int, pixel: int, code: int, slope: float,
) -> None:  # fmt: skip
    """Pool a strip of sums, scale, add the bias and any residual, activate, and store `count` maps of each `pixel`."""
    lanes = lanes_at(sums)
    line, zero = p.tiles * p.tile * lanes, zero_like(sums)
    for row in range(rows):
        for column in range(p.out_width):
            window, at = sums + (row * line + column * lanes) * p.pool, (row * p.out_width + column) * pixel
            best, winner = load(window), zero
            if p.pool == 2:
                right, below, last = load(window + lanes), load(window + line), load(window + (line + lanes))
                top, bottom = where(right > best, right, best), where(last > below, last, below)
                winner = where(bottom > top, where(last > below, zero + 3.0, 2.0), where(right > best, 1.0, zero))
                best = keep_nan(keep_nan(where(bottom > top, bottom, top), best, right), below, last)
            best = best * scale + bias
            if has_residual:
                best = best + load_first(residual + at, count)
            store_first(y + at, activate(best, code, slope), count)
            if p.pool == 2:
                store_bytes(winners + at, where(best > 0.0, winner, winner + NOT_POSITIVE), count)


@inlined
def reads_output(p: Plan, code: int, slope: float) -> bool:
    """Whether `window_gradient` needs y. The winners, a quarter of its size, are enough for a leaky ReLU."""
    return code != LEAKY or (slope != 1.0 and p.pool == 1)


@inlined
def window_gradient(
    p: Plan, y: Pointer, winners: Pointer, gradient: Pointer, count: int, code: int, slope: float
) -> tuple[Lanes, Lanes]:
    """The gradient of one window's winning sums, and their places in it."""
    value, winner = load_first(gradient, count), zero_like(gradient)
    if reads_output(p, code, slope):
        value = pull_back(value, load_first(y, count), code, slope)
    if p.pool == 2:
        winner = load_bytes(winners, value, count)
        if code == LEAKY:
            value = where(winner > 3.5, value * slope, value)
    return value, where(winner > 3.5, winner - NOT_POSITIVE, winner)


@helper
def unfinish(
    p: Plan, sums: Pointer, rows: int, y: Pointer, winners: Pointer, gradient: Pointer,
    count: int, code: int, slope: float,
) -> Lanes:  # fmt: skip
    """The gradient of `finish`: fill the strip with that of the sums, and return that of the bias."""
    lanes = lanes_at(sums)
    line, total = p.tiles * p.tile * lanes, zero_like(sums)
    used = p.out_width * p.pool * lanes
    if used < line or rows * p.pool < p.tile:
        for row in range(p.tile):
            start = used if row < rows * p.pool else 0
            clear(sums + (row * line + start), line - start)
    for row in range(rows):
        for column in range(p.out_width):
            window, at = sums + (row * line + column * lanes) * p.pool, (row * p.out_width + column) * p.maps
            value, winner = window_gradient(p, y + at, winners + at, gradient + at, count, code, slope)
            if p.pool == 2:
                top, bottom = where(winner > 1.5, 0.0, value), where(winner > 1.5, value, 0.0)
                store(window, where(winner > 0.5, 0.0, top))
                store(window + lanes, where(winner > 0.5, top, 0.0))
                store(window + line, where(winner > 2.5, 0.0, bottom))
                store(window + (line + lanes), where(winner > 2.5, bottom, 0.0))
            else:
                store(window, value)
            total = total + value
    return total

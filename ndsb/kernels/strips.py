"""What happens to one strip of a convolution before and after its matrix multiplication.

`plan.py` names the parts. A strip of sums holds one vector of maps, as (tile, tiles * tile) vectors.
"""

from ndsb.kernels.activations import LEAKY, activate, pull_back
from ndsb.kernels.compiling import helper
from ndsb.kernels.panels import clear, copy
from ndsb.kernels.plan import Plan
from ndsb.kernels.vectors import (
    Lanes,
    Pointer,
    lanes_at,
    load,
    load_bytes,
    load_first,
    store,
    store_bytes,
    store_first,
    where,
    zero_like,
)
from ndsb.kernels.winograd import sweep


@helper
def stage(p: Plan, staged: Pointer, images: Pointer, count: int, back: bool) -> None:
    """Copy images into the middle of the staging area, or with `back` out of it."""
    dense = p.staged_pixel == p.channels
    runs, run = (1, p.width * p.channels) if dense else (p.width, p.channels)
    for image in range(count):
        for row in range(p.height):
            inner = staged + (
                image * p.staged_image + (p.pad_top + row) * p.staged_row + p.pad_left * p.staged_pixel
            )
            outer = images + (image * p.height + row) * p.width * p.channels
            for at in range(runs):
                padded, plain = inner + at * p.staged_pixel, outer + at * run
                copy(plain if back else padded, padded if back else plain, run)


@helper
def transform_inputs(
    p: Plan, staged: Pointer, points: Pointer, halfway: Pointer, strips: tuple[int, int], back: bool
) -> None:
    """Take a block's staged pixels to the points, or with `back` add their gradient to the staged one."""
    lanes = lanes_at(staged)
    width = p.tiles * p.tile + p.filter_width - 1
    line = width * lanes
    pixel_steps, down_steps = (p.staged_row, p.staged_pixel, 0), (line, lanes, 0)
    across_steps, point_steps = (
        (lanes, p.tile * lanes, line),
        (p.input_point, lanes, p.points_across * p.input_point),
    )
    for strip in range(strips[0], strips[1]):
        start = staged + (strip // p.strips * p.staged_image + strip % p.strips * p.tile * p.staged_row)
        for panel in range(p.channel_panels):
            pixels = start + panel * lanes
            matrix = points + (panel * p.panel + (strip - strips[0]) * p.tiles * lanes)
            if back:
                for row in range(p.points_down):
                    for column in range(p.filter_width - 1):
                        store(halfway + (row * line + column * lanes), zero_like(halfway))
                sweep(
                    p.input_across_back, halfway, across_steps, matrix, point_steps, (p.tiles, p.points_down)
                )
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
    if back:
        sweep(p.output_across_back, halfway, across_steps, points, point_steps, (p.tiles, p.points_down))
        sweep(p.output_down_back, sums, down_steps, halfway, down_steps, (width, 1))
    else:
        sweep(p.output_down, sums, down_steps, halfway, down_steps, (width, 1))
        sweep(p.output_across, halfway, across_steps, points, point_steps, (p.tiles, p.points_down))


@helper
def finish(
    p: Plan,
    sums: Pointer,
    rows: int,
    y: Pointer,
    winners: Pointer,
    bias: Lanes,
    count: int,
    code: int,
    slope: float,
) -> None:
    """Pool a strip of sums, add the bias, activate, and store `rows` rows of `count` maps."""
    lanes = lanes_at(sums)
    line, zero = p.tiles * p.tile * lanes, zero_like(sums)
    for row in range(rows):
        for column in range(p.out_width):
            window, at = sums + (row * line + column * lanes) * p.pool, (row * p.out_width + column) * p.maps
            best = load(window)
            if p.pool == 2:
                right, below, last = load(window + lanes), load(window + line), load(window + (line + lanes))
                top, bottom = where(right > best, right, best), where(last > below, last, below)
                winner = where(
                    bottom > top, where(last > below, zero + 3.0, 2.0), where(right > best, 1.0, zero)
                )
                store_bytes(winners + at, winner, count)
                best = where(bottom > top, bottom, top)
            store_first(y + at, activate(best + bias, code, slope), count)


@helper
def unfinish(
    p: Plan,
    sums: Pointer,
    rows: int,
    y: Pointer,
    winners: Pointer,
    gradient: Pointer,
    count: int,
    code: int,
    slope: float,
) -> Lanes:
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
            value = load_first(gradient + at, count)
            if code != LEAKY or slope != 1.0:
                value = pull_back(value, load_first(y + at, count), code, slope)
            total = total + value
            if p.pool == 2:
                winner = load_bytes(winners + at, value, count)
                top, bottom = where(winner > 1.5, 0.0, value), where(winner > 1.5, value, 0.0)
                store(window, where(winner > 0.5, 0.0, top))
                store(window + lanes, where(winner > 0.5, top, 0.0))
                store(window + line, where(winner > 2.5, 0.0, bottom))
                store(window + (line + lanes), where(winner > 2.5, bottom, 0.0))
            else:
                store(window, value)
    return total

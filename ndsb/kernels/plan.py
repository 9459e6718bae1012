"""How one convolution is cut up: the method, the size of its tiles and blocks, and its scratch memory.

A thread copies a *group* of images into a padded staging area. The output is cut into square *tiles*; a
row of tiles is a *strip*, and the strips that share one matrix multiplication are a *block*.
The direct method multiplies the patches themselves, and its tile is the pooling window.
Winograd's multiplies once for each *point* of a transformed tile.
"""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from ndsb.kernels import winograd
from ndsb.kernels.machine import TILE_ROWS, ceil_div, lanes_of, round_up
from ndsb.kernels.panels import offsets

# Below this many multiplications the direct method is quick enough, and exact on ties.
FEWEST_FOR_WINOGRAD = 20_000_000
# A block should fit the second-level cache, yet have enough rows to pay for reading the filters.
BLOCK_BYTES = 320 << 10
FEWEST_BLOCK_ROWS, MOST_BLOCK_ROWS = 24, 256


class Window(NamedTuple):
    """The settings of a convolution that its arrays' shapes do not give."""

    padding: tuple[int, int] = (0, 0)
    stride: int = 1
    pool: int = 1

    def output_side(self, side: int, taps: int, axis: int) -> int:
        return ((side + 2 * self.padding[axis] - taps) // self.stride + 1) // self.pool


class Plan(NamedTuple):
    """All in elements. Kernels read these at run time, so a new shape needs no compiling."""

    images: int
    height: int
    width: int
    channels: int
    maps: int
    out_height: int
    out_width: int
    filter_height: int
    filter_width: int
    pad_top: int
    pad_left: int
    pool: int

    winograd: int
    tile: int
    points_down: int
    points_across: int
    tiles: int  # in a strip
    strips: int  # in an image
    strip_rows: int  # matrix rows that a strip makes
    block: int  # strips
    group: int  # images

    channel_panels: int
    map_panels: int
    staged_pixel: int
    staged_row: int
    staged_image: int
    panel: int
    input_point: int  # from one point's matrix to the next
    output_point: int

    # Where each table starts.
    pixels_at: int
    taps_at: int
    rows_at: int
    columns_at: int

    # Where each part of a thread's scratch memory starts; the staged images come first.
    staged_gradient_at: int
    inputs_at: int
    outputs_at: int
    strip_at: int
    halfway_at: int
    scratch: int

    # Addresses of compiled transforms: to the points and back, down and across.
    input_down: int = 0
    input_across: int = 0
    input_down_back: int = 0
    input_across_back: int = 0
    output_down: int = 0
    output_across: int = 0
    output_down_back: int = 0
    output_across_back: int = 0


def choose_tile(x_shape: tuple[int, ...], w_shape: tuple[int, ...], window: Window, lanes: int) -> int:
    """The side of the cheapest Winograd tile, or 1 for the direct method. Costs are rough cycle counts."""
    maps, channels, *taps = w_shape
    sides = [window.output_side(x_shape[1 + axis], taps[axis], axis) * window.pool for axis in (0, 1)]
    panels, patch = ceil_div(maps, lanes), channels * taps[0] * taps[1]
    pixels = x_shape[0] * sides[0] * sides[1]
    if window.stride > 1 or min(taps) == 1 or pixels * patch * maps < FEWEST_FOR_WINOGRAD:
        return 1

    def cost(tile: int) -> float:
        if tile == 1:
            return panels * (pixels * (patch / 2 + 4) + 8 * patch)
        points = (tile + taps[0] - 1) * (tile + taps[1] - 1)
        tiles = x_shape[0] * ceil_div(sides[0], tile) * ceil_div(sides[1], tile)
        transforms = 4 * (panels + ceil_div(channels, lanes))
        return points * (tiles * (channels * panels / 2 + transforms) + 8 * channels * panels)

    fitting = (
        tile
        for tile in range(2, 7)
        if tile % window.pool == 0 and all(tile + size - 1 in winograd.POSITIVE_POINTS for size in taps)
    )
    return min((1, *fitting), key=cost)


@functools.lru_cache(maxsize=512)
def make_plan(
    x_shape: tuple[int, ...],
    w_shape: tuple[int, ...],
    window: Window,
    dtype: np.dtype,
    threads: int,
    backward: bool = False,
    input_gradient: bool = False,
) -> tuple[Plan, np.ndarray]:
    """The plan, and its tables of offsets in one array."""
    (images, height, width, channels), (maps, _, *taps) = x_shape, w_shape
    lanes, stride = lanes_of(dtype), window.stride
    out_height, out_width = (window.output_side(x_shape[1 + axis], taps[axis], axis) for axis in (0, 1))
    channel_panels, map_panels = ceil_div(channels, lanes), ceil_div(maps, lanes)

    outputs = choose_tile(x_shape, w_shape, window, lanes)
    fast = outputs > 1
    tile = outputs if fast else window.pool
    points_down, points_across = (outputs + size - 1 for size in taps)
    points = points_down * points_across if fast else 1
    strips, tiles = ceil_div(out_height * window.pool, tile), ceil_div(out_width * window.pool, tile)
    strip_rows = tiles if fast else tiles * tile * tile

    staged_height = max((strips * tile - 1) * stride + taps[0], window.padding[0] + height)
    staged_width = max((tiles * tile - 1) * stride + taps[1], window.padding[1] + width)
    staged_pixel = channel_panels * lanes if fast or input_gradient else channels
    staged_row = staged_width * staged_pixel
    staged_image = staged_height * staged_row

    row_bytes = points * (channel_panels + map_panels) * lanes * dtype.itemsize
    filter_bytes = points_down * points_across * channels * maps * dtype.itemsize
    wanted = BLOCK_BYTES // row_bytes if filter_bytes < 2 * BLOCK_BYTES else MOST_BLOCK_ROWS // 2
    block = _block_strips(min(max(wanted, FEWEST_BLOCK_ROWS), MOST_BLOCK_ROWS), strip_rows, strips)
    block = min(
        block, ceil_div(images, threads) * strips if images > 1 or backward else ceil_div(strips, threads)
    )
    group = ceil_div(block, strips)
    panel = _odd_vectors(round_up(block * strip_rows, TILE_ROWS) * lanes, lanes)
    input_point, output_point = (_odd_vectors(count * panel, lanes) for count in (channel_panels, map_panels))

    tables = [
        offsets(
            (group, staged_image), (strips * tile, stride * staged_row), (tiles * tile, stride * staged_pixel)
        ),
        offsets((taps[0], staged_row), (taps[1], staged_pixel), (channels, 1)),
        offsets((block * strip_rows, lanes)),
        offsets((max(channel_panels, map_panels), panel), (lanes, 1)),
    ]
    sizes = [
        group * staged_image,
        group * staged_image if input_gradient else 0,
        points * input_point,
        points * output_point,
        tile * tiles * tile * lanes,
        points_down * staged_width * lanes,
    ]
    transforms = {
        f"{role}_{direction}{'_back' * back}": winograd.transform(role, outputs, size, back, dtype).address
        for role, back in _transforms_needed(backward, input_gradient) * fast
        for direction, size in zip(("down", "across"), taps, strict=True)
    }
    plan = Plan._make(
        (
            *(
                images,
                height,
                width,
                channels,
                maps,
                out_height,
                out_width,
                *taps,
                *window.padding,
                window.pool,
            ),
            *(int(fast), tile, points_down, points_across, tiles, strips, strip_rows, block, group),
            *(
                channel_panels,
                map_panels,
                staged_pixel,
                staged_row,
                staged_image,
                panel,
                input_point,
                output_point,
            ),
            *itertools.accumulate(map(len, tables[:-1]), initial=0),
            *itertools.accumulate(round_up(size, lanes) for size in sizes),
            *(Plan._field_defaults | transforms).values(),
        )
    )
    return plan, np.concatenate(tables)


def _transforms_needed(backward: bool, input_gradient: bool) -> list[tuple[str, bool]]:
    return [("input", False), ("output", not backward)] + [("input", True)] * input_gradient


def _block_strips(wanted_rows: int, strip_rows: int, strips: int) -> int:
    """About `wanted_rows` of strips: whole images or an even share of one, wasting little of a register tile."""
    most = max(1, 3 * wanted_rows // (2 * strip_rows))
    choices = [count for count in range(1, most + 1) if count <= strips or count % strips == 0]

    def cost(count: int) -> float:
        whole, rest = divmod(max(count, strips), count)
        padded = whole * round_up(count * strip_rows, TILE_ROWS) + round_up(rest * strip_rows, TILE_ROWS)
        waste = padded / (max(count, strips) * strip_rows)
        return waste + 0.1 * abs(np.log(count * strip_rows / wanted_rows))

    return min(choices, key=cost)


def _odd_vectors(size: int, lanes: int) -> int:
    """Streams that lie an odd number of vectors apart do not compete for the same cache sets."""
    return (size // lanes | 1) * lanes

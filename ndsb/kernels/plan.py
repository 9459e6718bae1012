"""How one convolution is cut up: the method, the size of its tiles and blocks, and its scratch memory.

The output is cut into *tiles*. A row of tiles is a *strip*, and the rows of input that it reads,
with their padding, are its *slab*. The strips that share one matrix multiplication are a *block*.
The direct method multiplies the patches themselves, and its tile is the pooling window.
Winograd's multiplies once for each *point* of a transformed tile. The sparse method, which only
finds gradients, has no matrices, and makes its tiles as tall as the cache allows.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from ndsb.kernels import winograd
from ndsb.kernels.machine import MULTIPLIES_PAIRS, ROW_STEP, ceil_div, lanes_of, round_up
from ndsb.kernels.panels import offsets

# Below this many multiplications the direct method is quick enough. It rounds less, so that fewer near ties
# in pooling send their gradient the other way.
FEWEST_FOR_WINOGRAD = 100_000_000
# A block should fit the second-level cache, yet have enough rows to pay for reading the filters.
BLOCK_BYTES = 400 << 10
FEWEST_BLOCK_ROWS, MOST_BLOCK_ROWS = 24, 256
# The sparse method crosses a slab once for each map, so it should be about as large as the first-level cache.
SPARSE_SLAB_BYTES = 48 << 10
# With fewer channels or maps, rounding to pairs costs more than it saves.
FEWEST_PAIRED_CHANNELS = 48
PAIRED_COST = 0.75  # of the same layer in float32


class Window(NamedTuple):
    """The settings of a convolution that its arrays' shapes do not give."""

    padding: tuple[int, int] = (0, 0)
    stride: int = 1
    pool: int = 1
    reduced_precision: bool = False

    def output_side(self, side: int, taps: int, axis: int) -> int:
        return ((side + 2 * self.padding[axis] - taps) // self.stride + 1) // self.pool

    def summed_sides(self, x_shape: tuple[int, ...], w_shape: tuple[int, ...]) -> list[int]:
        """The height and width of the sums that pooling reads."""
        return [self.output_side(x_shape[1 + axis], w_shape[2 + axis], axis) * self.pool for axis in (0, 1)]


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
    stride: int
    pool: int

    winograd: int
    paired: int  # whether it multiplies in 16 bits, as `pairs.py` describes
    cost: int  # roughly, the cycles of a forward pass
    tile: int
    points_down: int
    points_across: int
    tiles: int  # in a strip
    strips: int  # in an image
    strip_rows: int  # matrix rows that a strip makes
    block: int  # strips

    channel_panels: int
    map_panels: int
    slab_height: int
    read_width: int  # the pixels of a slab's row that the tiles read
    slab_pixel: int
    slab_row: int
    slab: int
    panel: int
    input_point: int  # from one point's matrix to the next
    output_point: int

    # Where each table starts; that of the pixels in a block's slabs comes first.
    taps_at: int
    rows_at: int
    columns_at: int

    # Where each part of a thread's scratch memory starts; the slabs come first.
    slab_gradients_at: int
    inputs_at: int
    outputs_at: int
    strip_at: int
    halfway_at: int
    left_pairs_at: int
    right_pairs_at: int
    scratch: int

    # Addresses of compiled transforms: down and across, to the points and back.
    input_down: int
    input_across: int
    input_down_back: int
    input_across_back: int
    output_down: int  # back from the points in the forward pass, and to them in the backward pass
    output_across: int


def choose_tile(x_shape: tuple[int, ...], w_shape: tuple[int, ...], window: Window, lanes: int, reused: bool) -> int:
    """The side of the cheapest Winograd tile, or 1 for the direct method."""
    multiplications = x_shape[0] * math.prod(window.summed_sides(x_shape, w_shape)) * math.prod(w_shape)
    if multiplications < FEWEST_FOR_WINOGRAD and not reused:
        return 1
    fitting = (
        tile
        for tile in range(2, 7)
        if tile % window.pool == 0 and all(winograd.suits(tile, size, window.stride) for size in w_shape[2:])
    )
    return min((1, *fitting), key=functools.partial(_cost, x_shape, w_shape, window, lanes, reused))


def _cost(
    x_shape: tuple[int, ...], w_shape: tuple[int, ...], window: Window, lanes: int, reused: bool, tile: int
) -> float:
    """A rough count of the cycles of a forward pass."""
    (maps, channels, *taps), sides = w_shape, window.summed_sides(x_shape, w_shape)
    panels, patch, filter_vector = ceil_div(maps, lanes), channels * taps[0] * taps[1], 6 if reused else 16
    if tile == 1:
        return panels * (x_shape[0] * sides[0] * sides[1] * (patch / 2 + 4) + filter_vector * patch)
    points = math.prod(winograd.count_points(tile, size, window.stride) for size in taps)
    tiles = round_up(x_shape[0] * ceil_div(sides[0], tile) * ceil_div(sides[1], tile), ROW_STEP)
    transforms = 6 * (panels + ceil_div(channels, lanes))
    return points * (tiles * (channels * panels / 2 + transforms) + filter_vector * channels * panels)


@functools.lru_cache(maxsize=512)
def make_plan(
    x_shape: tuple[int, ...],
    w_shape: tuple[int, ...],
    window: Window,
    dtype: np.dtype,
    threads: int,
    *,
    reused: bool = False,
    backward: bool = False,
    input_gradient: bool = False,
    sparse: bool = False,
) -> tuple[Plan, np.ndarray]:
    """The plan, and its tables of offsets in one array. Filters are `reused` if they are packed only once."""
    (images, height, width, channels), (maps, _, *taps) = x_shape, w_shape
    lanes, stride = lanes_of(dtype), window.stride
    sums_down, sums_across = window.summed_sides(x_shape, w_shape)
    channel_panels, map_panels = ceil_div(channels, lanes), ceil_div(maps, lanes)

    outputs = 1 if sparse else choose_tile(x_shape, w_shape, window, lanes, reused)
    fast = outputs > 1
    may_pair = window.reduced_precision and MULTIPLIES_PAIRS and dtype == np.float32
    paired = may_pair and fast and min(channels, maps) >= FEWEST_PAIRED_CHANNELS
    slab_pixel = channel_panels * lanes if fast or sparse or input_gradient else channels
    tile = tile_across = outputs if fast else window.pool
    if sparse:
        bands = ceil_div(sums_down * stride * width * slab_pixel * dtype.itemsize, SPARSE_SLAB_BYTES)
        tile = round_up(ceil_div(sums_down, bands), window.pool)
    points_down, points_across = (winograd.count_points(outputs, size, stride) for size in taps)
    points = points_down * points_across if fast else 1
    strips, tiles = ceil_div(sums_down, tile), ceil_div(sums_across, tile_across)
    line = tiles * tile_across
    strip_rows = tiles if fast else tile * line

    slab_height = winograd.count_points(tile, taps[0], stride)
    read_width = winograd.count_points(line, taps[1], stride)
    slab_width = max(read_width, window.padding[1] + width)
    slab_row = slab_width * slab_pixel
    slab = round_up(slab_height * slab_row, lanes)

    row_bytes = points * (channel_panels + map_panels) * lanes * dtype.itemsize
    row_bytes += 0 if fast else slab * dtype.itemsize // strip_rows
    filter_bytes = points_down * points_across * channels * maps * dtype.itemsize
    block = _block_strips(row_bytes, filter_bytes * (1 + backward), strip_rows, ceil_div(images * strips, threads))
    slabs = 1 if fast else block
    # A multiplication may start at any row, and ends on a whole register tile.
    panel = _odd_vectors((block * strip_rows + ROW_STEP) * lanes, lanes)
    input_point, output_point = (_odd_vectors(count * panel, lanes) for count in (channel_panels, map_panels))

    tables = {
        "pixels": offsets((slabs, slab), (tile, stride * slab_row), (line, stride * slab_pixel)),
        "taps": offsets((taps[0], slab_row), (taps[1], slab_pixel), (channels, 1)),
        "rows": offsets((block * strip_rows + 1, lanes)),  # Even a single paired row is followed by its scale.
        "columns": offsets((max(channel_panels, map_panels), panel), (lanes, 1)),
    }
    sizes = {
        "slabs": slabs * slab,
        "slab_gradients": slabs * slab * input_gradient,
        "inputs": points * input_point * (not sparse),
        "outputs": points * output_point * (not sparse),
        "strip": tile * line * lanes,
        "halfway": points_down * slab_width * lanes,
        "left_pairs": max(input_point, output_point) * paired,
        "right_pairs": output_point * paired,
    }

    def transforms(name: str, role: str, back: bool, needed: bool, overlap: int = 0) -> dict[str, int]:
        def address(size: int, shared: int) -> int:
            return winograd.transform(role, outputs, size, stride, back, dtype, shared).address if needed else 0

        return {name.format("down"): address(taps[0], 0), name.format("across"): address(taps[1], overlap)}

    plan = Plan(
        images=images, height=height, width=width, channels=channels, maps=maps,
        out_height=sums_down // window.pool, out_width=sums_across // window.pool,
        filter_height=taps[0], filter_width=taps[1],
        pad_top=window.padding[0], pad_left=window.padding[1], stride=stride, pool=window.pool,
        winograd=int(fast), paired=int(paired), tile=tile, points_down=points_down, points_across=points_across,
        tiles=tiles, strips=strips, strip_rows=strip_rows, block=block,
        cost=round(_cost(x_shape, w_shape, window, lanes, reused, outputs) * (PAIRED_COST if paired else 1)),
        channel_panels=channel_panels, map_panels=map_panels,
        slab_height=slab_height, read_width=read_width, slab_pixel=slab_pixel, slab_row=slab_row, slab=slab,
        panel=panel, input_point=input_point, output_point=output_point,
        **_starts({name: len(table) for name, table in tables.items()}),
        **_starts({name: round_up(size, lanes) for name, size in sizes.items()}),
        scratch=sum(round_up(size, lanes) for size in sizes.values()),
        **transforms("input_{}", "input", False, fast),
        **transforms("input_{}_back", "input", True, fast and input_gradient, overlap=taps[1] - stride),
        **transforms("output_{}", "output", not backward, fast),
    )  # fmt: skip
    return plan, np.concatenate(list(tables.values()))


def _starts(sizes: dict[str, int]) -> dict[str, int]:
    """Where each part but the first starts, when they lie one after another."""
    return {
        f"{name}_at": start for name, start in zip(list(sizes)[1:], itertools.accumulate(sizes.values()), strict=False)
    }


def _block_strips(row_bytes: int, filter_bytes: int, strip_rows: int, available: int) -> int:
    """The number of strips that comes near the best number of rows, and wastes little of a register tile."""
    wanted = max(BLOCK_BYTES // row_bytes, FEWEST_BLOCK_ROWS)
    # Filters that the cache cannot hold are read again for every block, so blocks should be no smaller.
    wanted = min(max(wanted, filter_bytes // row_bytes if filter_bytes > 2 * BLOCK_BYTES else 0), MOST_BLOCK_ROWS)

    def cost(count: int) -> float:
        rows = count * strip_rows
        return round_up(rows, ROW_STEP) / rows + 0.15 * abs(math.log(rows / wanted))

    return min(range(1, max(1, min(2 * wanted // strip_rows, available)) + 1), key=cost)


def _odd_vectors(size: int, lanes: int) -> int:
    """Streams that lie an odd number of vectors apart do not compete for the same cache sets."""
    return (size // lanes | 1) * lanes

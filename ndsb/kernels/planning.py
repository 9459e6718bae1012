"""A planner for each method of convolution, and the choice between them. `plan.py` names the parts."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from ndsb.kernels import winograd
from ndsb.kernels.machine import MULTIPLIES_PAIRS, ROW_STEP, ceil_div, lanes_of, round_up
from ndsb.kernels.panels import offsets
from ndsb.kernels.plan import Plan, Window

# Below this many multiplications the direct method is quick enough. It rounds less, so it serves longer where near
# ties in pooling could send their gradient the other way.
FEWEST_FOR_WINOGRAD, FEWEST_POOLED_FOR_WINOGRAD = 4_000_000, 100_000_000
# A block should fit the second-level cache, yet have enough rows to pay for reading the filters.
BLOCK_BYTES = 400 << 10
FEWEST_BLOCK_ROWS, MOST_BLOCK_ROWS = 24, 256
# The sparse method crosses a slab once for each map, so it should be about as large as the first-level cache.
SPARSE_SLAB_BYTES = 48 << 10
# With fewer channels or maps, rounding to pairs costs more than it saves.
FEWEST_PAIRED_CHANNELS = 48
PAIRED_COST = 0.75  # of the same layer in float32


class Task(NamedTuple):
    """One pass of one convolution."""

    x_shape: tuple[int, ...]
    w_shape: tuple[int, ...]
    window: Window
    dtype: np.dtype
    threads: int
    reused: bool = False  # whether the filters are packed only once
    backward: bool = False
    input_gradient: bool = False

    @property
    def sides(self) -> list[int]:
        return self.window.summed_sides(self.x_shape, self.w_shape)

    @property
    def lanes(self) -> int:
        return lanes_of(self.dtype)


@functools.lru_cache(maxsize=512)
def make_plan(task: Task) -> tuple[Plan, np.ndarray]:
    """The cheaper of the direct and Winograd's plans, and its tables of offsets in one array."""
    tile = choose_tile(task)
    return direct_plan(task) if tile == 1 else winograd_plan(task, tile)


def choose_tile(task: Task) -> int:
    """The side of the cheapest Winograd tile, or 1 for the direct method."""
    fewest = FEWEST_POOLED_FOR_WINOGRAD if task.window.pool > 1 else FEWEST_FOR_WINOGRAD
    if task.x_shape[0] * math.prod(task.sides) * math.prod(task.w_shape) < fewest and not task.reused:
        return 1
    fitting = (
        tile
        for tile in range(2, 7)
        if tile % task.window.pool == 0 and all(winograd.suits(tile, n, task.window.stride) for n in task.w_shape[2:])
    )
    return min((1, *fitting), key=functools.partial(_cost, task))


def direct_plan(task: Task) -> tuple[Plan, np.ndarray]:
    p = _cut(task, task.window.pool, task.window.pool, whole_vectors=task.input_gradient)
    p = _with_matrices(task, _with_block(task, p, points=1))
    pixels = offsets((p.block, p.slab), (p.tile, p.stride * p.slab_row), (p.tiles * p.tile, p.stride * p.slab_pixel))
    taps = offsets((p.filter_height, p.slab_row), (p.filter_width, p.slab_pixel), (p.group_channels, 1))
    p = _with_scratch(task, p, slabs=p.block, inputs=p.input_point, outputs=p.output_point)
    return _with_tables(task, p, pixels, taps)


def winograd_plan(task: Task, tile: int) -> tuple[Plan, np.ndarray]:
    p, taps, stride = _cut(task, tile, tile, whole_vectors=True), task.w_shape[2:], task.window.stride
    may_pair = task.window.reduced_precision and MULTIPLIES_PAIRS and task.dtype == np.float32
    paired = may_pair and p.groups == 1 and min(p.channels, p.maps) >= FEWEST_PAIRED_CHANNELS
    down, across = (winograd.count_points(tile, size, stride) for size in taps)

    def transforms(name: str, role: str, back: bool, overlap: int = 0) -> dict[str, int]:
        return {
            name.format(way): winograd.transform(role, tile, size, stride, back, task.dtype, shared).address
            for way, size, shared in zip(("down", "across"), taps, (0, overlap), strict=True)
        }

    p = p._replace(
        winograd=1, paired=int(paired), cost=round(_cost(task, tile) * (PAIRED_COST if paired else 1)),
        strip_rows=p.tiles, points_down=down, points_across=across,
        **transforms("input_{}", "input", False),
        **transforms("input_{}_back", "input", True, taps[1] - stride) if task.input_gradient else {},
        **transforms("output_{}", "output", not task.backward),
    )  # fmt: skip
    p = _with_matrices(task, _with_block(task, p, down * across))
    p = _with_scratch(
        task, p, slabs=1, inputs=down * across * p.input_point, outputs=down * across * p.output_point,
        strip=tile * tile * p.tiles * task.lanes, halfway=down * p.slab_row // p.slab_pixel * task.lanes,
        left_pairs=max(p.input_point, p.output_point) * paired, right_pairs=p.output_point * paired,
    )  # fmt: skip
    return _with_tables(task, p, *np.zeros((2, 0), np.intp))


@functools.lru_cache(maxsize=512)
def sparse_plan(task: Task) -> Plan:
    (_, _, width, channels), height, (_, stride, pool, _) = task.x_shape, task.sides[0], task.window
    bands = ceil_div(height * stride * width * round_up(channels, task.lanes) * task.dtype.itemsize, SPARSE_SLAB_BYTES)
    p = _with_block(task, _cut(task, round_up(ceil_div(height, bands), pool), pool, whole_vectors=True), points=1)
    return _with_scratch(task, p, slabs=p.block, strip=2 * task.lanes)


def _cost(task: Task, tile: int) -> float:
    """A rough count of the cycles of a forward pass."""
    (maps, channels, *taps), sides, images = task.w_shape, task.sides, task.x_shape[0]
    panels, patch, filter_vector = ceil_div(maps, task.lanes), channels * taps[0] * taps[1], 6 if task.reused else 16
    if tile == 1:
        return panels * (images * sides[0] * sides[1] * (patch / 2 + 4) + filter_vector * patch)
    points = math.prod(winograd.count_points(tile, size, task.window.stride) for size in taps)
    tiles = round_up(images * ceil_div(sides[0], tile) * ceil_div(sides[1], tile), ROW_STEP)
    transforms = 6 * (panels + ceil_div(task.x_shape[3], task.lanes))
    return points * (tiles * (channels * panels / 2 + transforms) + filter_vector * channels * panels)


def _cut(task: Task, tile_down: int, tile_across: int, whole_vectors: bool) -> Plan:
    """Into tiles, strips and slabs, with a matrix row for each sum. A slab's pixels may be padded to whole vectors."""
    (images, height, width, channels), (maps, seen, *taps) = task.x_shape, task.w_shape
    (padding, stride, pool, _), (down, across), lanes = task.window, task.sides, task.lanes
    line, slab_pixel = round_up(across, tile_across), round_up(channels, lanes) if whole_vectors else channels
    slab_height = winograd.count_points(tile_down, taps[0], stride)
    read_width = winograd.count_points(line, taps[1], stride)
    slab_row = max(read_width, padding[1] + width) * slab_pixel
    return Plan(
        images, height, width, channels, maps, down // pool, across // pool,
        taps[0], taps[1], padding[0], padding[1], stride, pool,
        tile=tile_down, tiles=line // tile_across, strips=ceil_div(down, tile_down), strip_rows=tile_down * line,
        points_down=taps[0], points_across=taps[1],
        channel_panels=ceil_div(channels, lanes), map_panels=ceil_div(maps, lanes),
        slab_height=slab_height, read_width=read_width, slab_pixel=slab_pixel, slab_row=slab_row,
        slab=round_up(slab_height * slab_row, lanes),
        groups=channels // seen, group_channels=seen, group_map_panels=ceil_div(maps * seen // channels, lanes),
    )  # fmt: skip


def _with_block(task: Task, p: Plan, points: int) -> Plan:
    """The number of strips that comes near the best number of rows, and wastes little of a register tile."""
    row_bytes = points * (p.channel_panels + p.map_panels) * task.lanes * task.dtype.itemsize
    row_bytes += 0 if p.winograd else p.slab * task.dtype.itemsize // p.strip_rows
    filter_bytes = (
        p.points_down * p.points_across * p.group_channels * p.maps * task.dtype.itemsize * (1 + task.backward)
    )
    wanted = max(BLOCK_BYTES // row_bytes, FEWEST_BLOCK_ROWS)
    # Filters that the cache cannot hold are read again for every block, so blocks should be no smaller.
    wanted = min(max(wanted, filter_bytes // row_bytes if filter_bytes > 2 * BLOCK_BYTES else 0), MOST_BLOCK_ROWS)

    def cost(count: int) -> float:
        rows = count * p.strip_rows
        return round_up(rows, ROW_STEP) / rows + 0.15 * abs(math.log(rows / wanted))

    most = min(2 * wanted // p.strip_rows, ceil_div(p.images * p.strips, task.threads))
    return p._replace(block=min(range(1, max(1, most) + 1), key=cost))


def _with_matrices(task: Task, p: Plan) -> Plan:
    """Streams that lie an odd number of vectors apart do not compete for the same cache sets."""
    # A multiplication may start at any row, and ends on a whole register tile.
    rows = p.block * p.strip_rows + ROW_STEP | 1
    panel, input_point, output_point = (
        (count * rows | 1) * task.lanes for count in (1, p.channel_panels, p.map_panels)
    )
    return p._replace(panel=panel, input_point=input_point, output_point=output_point)


def _with_scratch(task: Task, p: Plan, slabs: int, **sizes: int) -> Plan:
    """Lay the parts one after another. Those that are not named are empty."""
    sizes["slab_gradients"] = slabs * p.slab * task.input_gradient
    names = ("slab_gradients", "inputs", "outputs", "strip", "halfway", "left_pairs", "right_pairs")
    *starts, end = itertools.accumulate((sizes.get(name, 0) for name in names), initial=slabs * p.slab)
    return p._replace(scratch=end, **{f"{name}_at": start for name, start in zip(names, starts, strict=True)})


def _with_tables(task: Task, p: Plan, pixels: np.ndarray, taps: np.ndarray) -> tuple[Plan, np.ndarray]:
    rows = offsets((p.block * p.strip_rows + 1, task.lanes))  # Even a single paired row is followed by its scale.
    tables = [pixels, taps, rows, offsets((max(p.channel_panels, p.map_panels), p.panel), (task.lanes, 1))]
    taps_at, rows_at, columns_at = itertools.accumulate(map(len, tables[:-1]))
    return p._replace(taps_at=taps_at, rows_at=rows_at, columns_at=columns_at), np.concatenate(tables)

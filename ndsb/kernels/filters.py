"""Filters between Theano's layout, (maps, channels, rows, columns), and the panels that kernels multiply."""

import functools
from typing import NamedTuple

import numpy as np

from ndsb.kernels import memory, winograd
from ndsb.kernels.compiling import helper, share, thread_count, threaded
from ndsb.kernels.machine import TILE_ROWS, ceil_div, lanes_of, round_up
from ndsb.kernels.pairs import pair_rows
from ndsb.kernels.panels import add, offsets, pack, unpack
from ndsb.kernels.plan import Plan
from ndsb.kernels.vectors import Pointer, lanes_at, pointer
from ndsb.kernels.winograd import sweep

# Rows are transformed this many at a time, to stay in the first-level cache.
CHUNK = 8


class Packing(NamedTuple):
    """One matrix for each point. Its rows are channels and its columns maps, or the other way round."""

    rows: int
    row_step: int  # in Theano's layout
    columns: int
    column_step: int
    height: int
    width: int
    points_down: int
    points_across: int
    point: int  # from one point's matrix to the next
    panel: int
    size: int
    paired: int
    stage_point: int  # the same as `point`, in the plain panel that waits to be paired
    down: int  # addresses of the transforms
    across: int


@functools.lru_cache(maxsize=512)
def packing(plan: Plan, dtype: np.dtype, transposed: bool = False, back: bool = False) -> Packing:
    lanes, taps = lanes_of(dtype), (plan.filter_height, plan.filter_width)
    area, points = taps[0] * taps[1], plan.points_down * plan.points_across
    axes = [(plan.group_channels, area), (plan.maps, plan.group_channels * area)]
    (rows, row_step), (columns, column_step) = axes[::-1] if transposed else axes
    paired = int(plan.paired and not back)
    stage_point = (rows | 1) * lanes * paired
    if plan.winograd or transposed:
        panel = (round_up(ceil_div(rows, 2) if paired else rows, TILE_ROWS) + 1) * lanes
        point = (ceil_div(columns, lanes) * panel // lanes | 1) * lanes
        size = points * point
    else:
        # The direct method multiplies all taps at once, so their rows follow on in one panel.
        point = rows * lanes
        panel = (round_up(points * rows, TILE_ROWS) + 1) * lanes
        size = ceil_div(columns, lanes) * panel
    outputs, stride = (plan.tile, plan.stride) if plan.winograd else (1, 1)
    down, across = (winograd.transform("filter", outputs, count, stride, back, dtype).address for count in taps)
    shape = (*taps, plan.points_down, plan.points_across)
    return Packing(rows, row_step, columns, column_step, *shape, point, panel, size, paired, stage_point, down, across)


def pack_filters(w: np.ndarray, layout: Packing) -> np.ndarray:
    packed = memory.empty((1, layout.size), w.dtype)
    _convert(layout, w, packed, False)
    return packed


def unpack_sum(parts: np.ndarray, layout: Packing, shape: tuple[int, ...]) -> np.ndarray:
    """The gradient of the filters, from each thread's share of the gradient of the packed ones."""
    w = memory.empty(shape, parts.dtype)
    _convert(layout, w, parts, True)
    return w


def _convert(layout: Packing, w: np.ndarray, packed: np.ndarray, back: bool) -> None:
    threads = thread_count()
    scratch = memory.empty((threads, 2, CHUNK * layout.points_down * layout.width * lanes_of(w.dtype)), w.dtype)
    stages = memory.empty((threads, layout.points_down * layout.points_across * layout.stage_point), w.dtype)
    _convert_part(threads, layout, _chunk_table(layout), w, packed, scratch, stages, back)


@functools.lru_cache(maxsize=512)
def _chunk_table(layout: Packing) -> np.ndarray:
    return offsets((CHUNK, layout.row_step), (layout.height * layout.width, 1))


@helper
def _sweep_down(f: Packing, taps: Pointer, halfway: Pointer, rows: int) -> None:
    lanes = lanes_at(taps)
    line = f.width * lanes
    sweep(f.down, taps, (line, lanes, f.height * line), halfway, (line, lanes, f.points_down * line), (f.width, rows))


@helper
def _sweep_across(f: Packing, halfway: Pointer, points: Pointer, rows: int) -> None:
    lanes = lanes_at(points)
    line, point = f.width * lanes, f.stage_point if f.paired else f.point
    steps = point, lanes, f.points_across * point
    sweep(f.across, halfway, (lanes, f.points_down * line, line), points, steps, (rows, f.points_down))


@threaded
def _convert_part(
    part: int, parts: int, f: Packing, table: np.ndarray, w: np.ndarray, packed: np.ndarray, scratch: np.ndarray,
    stages: np.ndarray, back: bool,
) -> None:  # fmt: skip
    taps = pointer(scratch) + part * 2 * scratch.shape[2]
    halfway, lanes = taps + scratch.shape[2], lanes_at(taps)
    chunks = (f.rows + CHUNK - 1) // CHUNK
    # Pairing needs a whole panel.
    together, stage = chunks if f.paired else 1, pointer(stages) + part * stages.shape[1]
    first, last = share((f.columns + lanes - 1) // lanes * chunks // together, part, parts)
    for task in range(first * together, last * together):
        panel, row = task // chunks, task % chunks * CHUNK
        rows, columns = min(CHUNK, f.rows - row), f.columns - panel * lanes
        plain = pointer(w) + (panel * lanes * f.column_step + row * f.row_step)
        points = pointer(packed) + (panel * f.panel + row * lanes)
        if back:
            for other in range(1, len(packed)):
                for point in range(f.points_down * f.points_across):
                    add(points + point * f.point, points + (other * f.size + point * f.point), rows * lanes)
            _sweep_across(f, halfway, points, rows)
            _sweep_down(f, taps, halfway, rows)
            unpack(taps, plain, pointer(table), rows * f.height * f.width, f.column_step, columns)
        else:
            pack(taps, plain, pointer(table), rows * f.height * f.width, f.column_step, columns)
            _sweep_down(f, taps, halfway, rows)
            _sweep_across(f, halfway, stage + row * lanes if f.paired else points, rows)
            if f.paired and row + rows == f.rows:
                target = pointer(packed) + panel * f.panel
                pair_rows(target, f.point, stage, f.stage_point, f.rows, f.points_down * f.points_across)

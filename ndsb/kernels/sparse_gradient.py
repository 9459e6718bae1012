"""A pooled convolution's gradients, from only the sums that have one. `plan.py` names the parts.

Pooling leaves a gradient to one sum in four, and a trained ReLU to few of those. Each of them is an *entry* in its
map's list: a value, and the place in the slab of the patch that it came from.
"""

import functools
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros

from ndsb.kernels import memory
from ndsb.kernels.activations import LEAKY
from ndsb.kernels.compiling import callback, helper, share, threaded, variant
from ndsb.kernels.machine import CACHE_LINE, REGISTERS, ceil_div, lanes_of
from ndsb.kernels.panels import clear, offsets
from ndsb.kernels.plan import Plan
from ndsb.kernels.prefetching import fetch, gradient_spans
from ndsb.kernels.sampling import some_rows
from ndsb.kernels.strips import NOT_POSITIVE, add_slab, fill_slab, input_of, output_of, window_gradient
from ndsb.kernels.vectors import (
    INDEX,
    Pointer,
    add_first,
    call,
    emit_fma,
    emit_load,
    emit_splat,
    emit_store,
    lanes_at,
    nonzero_lanes,
    pointer,
    primitive,
    store,
    vector_of,
    zero_like,
)

# A filter is held in the registers, this many vectors at a time.
MOST_HELD = REGISTERS - 3
# Cycles: to list an entry, and for each vector of its patch to be read, and to be added to.
LISTING_COST, READING_COST, ADDING_COST = 12, 1.0, 1.7


def cost(p: Plan, winners: np.ndarray, activation: tuple[int, float], input_gradient: bool) -> float:
    """A rough count of cycles, like `Plan.cost`."""
    active = np.mean(some_rows(winners.reshape(-1, p.maps)) < NOT_POSITIVE) if activation == (LEAKY, 0.0) else 1.0
    patch = p.filter_height * p.filter_width * p.channel_panels
    return float(active) * winners.size * (LISTING_COST + patch * (READING_COST + ADDING_COST * input_gradient))


def gradients(
    threads: int, p: Plan, w: np.ndarray, arrays: tuple[np.ndarray, ...], activation: tuple[int, float]
) -> np.ndarray:
    """Returns dw. `arrays` are x, y, winners and dy, and then dx and each thread's db, which are filled in."""
    lanes, patch = lanes_of(w.dtype), (p.filter_height, p.filter_width, p.slab_pixel)
    table, held = _patch_table(p, lanes)
    filters = memory.empty((1 + threads, p.maps, len(table) * lanes), w.dtype)
    filters[...] = 0
    # The filters, and then each thread's gradient of them, as views in Theano's layout.
    plain = filters[..., : np.prod(patch)].reshape(-1, p.maps, *patch)[:, :, ::-1, ::-1, : p.channels]
    plain = plain.transpose(0, 1, 4, 2, 3)
    plain[0] = w
    # Lists of an odd length do not compete for the same cache sets.
    lists = (threads, p.maps, p.block * p.strip_rows // p.pool**2 | 1)
    places, values = memory.empty(lists, np.intp), memory.empty(lists, w.dtype)
    counts, scratch = np.empty((threads, p.maps + CACHE_LINE), np.intp), memory.empty((threads, p.scratch), w.dtype)
    address = _compiled(held, w.dtype).address
    _backward(threads, p, table, held, address, scratch, places, values, counts, filters, *arrays, *activation)
    for other in filters[2:]:
        filters[1] += other
    return np.ascontiguousarray(plain[1])


@functools.lru_cache(maxsize=512)
def _patch_table(p: Plan, lanes: int) -> tuple[np.ndarray, int]:
    """Where each vector of a patch lies, and how many are held at once. The last is repeated, to fill its group."""
    run = p.filter_width * p.channel_panels
    count = p.filter_height * run
    groups = ceil_div(count, MOST_HELD)
    held = ceil_div(count, groups)
    return np.pad(offsets((p.filter_height, p.slab_row), (run, lanes)), (0, groups), "edge")[: groups * held], held


@threaded
def _backward(
    part: int, parts: int, p: Plan, table: np.ndarray, held: int, address: int, scratch: np.ndarray,
    places: np.ndarray, values: np.ndarray, counts: np.ndarray, filters: np.ndarray, x: np.ndarray, y: np.ndarray,
    winners: np.ndarray, dy: np.ndarray, dx: np.ndarray, db: np.ndarray, code: int, slope: float,
) -> None:  # fmt: skip
    own, room, size = pointer(scratch) + part * p.scratch, places.shape[2], filters.shape[2]
    lanes, wanted = lanes_at(own), dx.size > 0
    # Without padding, of the sides or of the channels, the images can be their own slabs.
    in_place = p.pad_top == 0 and p.slab_row == p.width * p.channels
    slabs, d_slabs = (pointer(x), pointer(dx)) if in_place else (own, own + p.slab_gradients_at)
    own_places, own_values = pointer(places) + part * p.maps * room, pointer(values) + part * p.maps * room
    own_counts, own_db = pointer(counts) + part * counts.shape[1], pointer(db) + part * db.shape[1]
    d_filters = pointer(filters) + (1 + part) * p.maps * size
    outputs = pointer(y), pointer(winners), pointer(dy)
    clear(own, p.slab_gradients_at)

    images = share(p.images, part, parts)
    start, stop = images[0] * p.strips, images[1] * p.strips
    for first in range(start, stop, p.block):
        last = min(first + p.block, stop)
        for map_ in range(p.maps):
            own_counts[map_] = 0
        for strip in range(first, last):
            image, top = input_of(p, strip)
            slab = image + top * p.slab_row if in_place else (strip - first) * p.slab
            if not in_place:
                fill_slab(p, slabs + slab, pointer(x), strip)
                clear(d_slabs + slab, p.slab * wanted)
            elif top == 0:
                clear(d_slabs + slab, p.height * p.slab_row * wanted)
            lists = own_places, own_values, own_counts
            _list_entries(p, strip, slab, lists, room, own + p.strip_at, outputs, own_db, code, slope)
        spans = gradient_spans(p, pointer(x), pointer(dx), outputs, first, last, stop, wanted, code, slope)
        for map_ in range(p.maps):
            fetch(spans, map_, p.maps)
            if own_counts[map_] == 0:
                continue
            entries = own_places + map_ * room, own_values + map_ * room, own_counts[map_]
            for vector in range(0, len(table), held):
                at = map_ * size + vector * lanes
                targets = d_filters + at, slabs, pointer(filters) + at, d_slabs, pointer(table) + vector
                call(address, (*targets, *entries, own_counts[map_] * wanted))
        if wanted and not in_place:
            for strip in range(first, last):
                add_slab(p, d_slabs + (strip - first) * p.slab, pointer(dx), strip)


@helper
def _list_entries(
    p: Plan, strip: int, slab: int, lists: tuple[Pointer, ...], room: int, spare: Pointer,
    outputs: tuple[Pointer, ...], db: Pointer, code: int, slope: float,
) -> None:  # fmt: skip
    """Add a strip's entries to the lists, each of which has `room` for so many, and their sums to `db`."""
    (places, values, counts), (y, winners, dy), (start, rows) = lists, outputs, output_of(p, strip)
    down, across, lanes = p.stride * p.slab_row, p.stride * p.slab_pixel, lanes_at(spare)
    for done in range(0, p.maps, lanes):
        total = zero_like(spare)
        for row in range(rows):
            for column in range(p.out_width):
                at = start + (row * p.out_width + column) * p.maps + done
                corner = slab + p.pool * (row * down + column * across)
                value, winner = window_gradient(p, y + at, winners + at, dy + at, p.maps - done, code, slope)
                store(spare, value)
                store(spare + lanes, winner)
                total, bits = total + value, nonzero_lanes(value)
                while bits:
                    lane = trailing_zeros(bits)
                    map_, won = done + lane, np.intp(spare[lanes + lane])
                    entry = map_ * room + counts[map_]
                    counts[map_] += 1
                    places[entry], values[entry] = corner + (won >> 1) * down + (won & 1) * across, spare[lane]
                    bits &= bits - 1
        add_first(db + done, total, p.maps - done)


READ: Any = None
ADD: Any = None


def _both_ways(
    d_filter: Pointer, slab: Pointer, weights: Pointer, d_slab: Pointer, table: Pointer,
    places: Pointer, values: Pointer, n_read: int, n_added: int,
) -> None:  # fmt: skip
    READ(d_filter, slab, table, places, values, n_read)
    ADD(weights, d_slab, table, places, values, n_added)


@functools.cache
def _compiled(held: int, dtype: np.dtype) -> Any:
    floats, indices = types.CPointer(numba.from_dtype(dtype)), types.CPointer(types.intp)
    signature = types.void(floats, floats, floats, floats, indices, indices, floats, types.intp, types.intp)
    return callback(variant(_both_ways, str(held), READ=_pass(held, False), ADD=_pass(held, True)), signature)


def _pass(held: int, adding: bool) -> Any:
    """For each entry, add its value times its patch to `vectors` or, if `adding`, times `vectors` to its patch."""

    @primitive(lambda vectors, slab, table, places, values, count: types.void)
    def run(builder: Any, vectors: Any, slab: Any, table: Any, places: Any, values: Any, count: Any) -> None:
        lanes = vector_of(slab.type.pointee).count
        homes = [builder.gep(vectors, [INDEX(k * lanes)]) for k in range(held)]
        patch = [builder.gep(slab, [builder.load(builder.gep(table, [INDEX(k)]))]) for k in range(held)]
        registers = [cgutils.alloca_once_value(builder, emit_load(builder, home)) for home in homes]
        with cgutils.for_range(builder, count) as loop:
            place = builder.load(builder.gep(places, [loop.index]))
            value = emit_splat(builder, builder.load(builder.gep(values, [loop.index])), lanes)
            for register, vector in zip(registers, patch, strict=True):
                pixel = builder.gep(vector, [place])
                kept, found = builder.load(register), emit_load(builder, pixel)
                if adding:
                    emit_store(builder, pixel, emit_fma(builder, value, kept, found))
                else:
                    builder.store(emit_fma(builder, value, found, kept), register)
        if not adding:
            for home, register in zip(homes, registers, strict=True):
                emit_store(builder, home, builder.load(register))

    return run

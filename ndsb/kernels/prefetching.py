"""Asking memory for a block's images and outputs early, so that they arrive during a multiplication."""

from ndsb.kernels.compiling import helper, inlined
from ndsb.kernels.machine import CACHE_LINE, VECTOR_BYTES
from ndsb.kernels.plan import Plan
from ndsb.kernels.strips import input_of, output_of, reads_output
from ndsb.kernels.vectors import Pointer, address_of, prefetch

# An address, and a number of bytes from there.
Span = tuple[int, int]


@inlined
def _span(array: Pointer, start: int, stop: int, wanted: bool) -> Span:
    return address_of(array + start), (address_of(array + stop) - address_of(array + start)) * wanted


@helper
def input_span(p: Plan, array: Pointer, first: int, last: int, wanted: bool) -> Span:
    """The part of an array like the input that these strips are the first to touch."""
    (image, top), (next_image, next_top), row = input_of(p, first), input_of(p, last), p.width * p.channels
    ahead = p.slab_height - p.tile * p.stride
    return _span(array, image + (top + ahead) * row, next_image + (next_top + ahead) * row, wanted)


@helper
def output_span(p: Plan, array: Pointer, first: int, last: int, wanted: bool) -> Span:
    return _span(array, output_of(p, first)[0], output_of(p, last)[0], wanted)


@inlined
def gradient_spans(
    p: Plan, x: Pointer, dx: Pointer, outputs: tuple[Pointer, ...], first: int, last: int, stop: int,
    input_gradient: bool, code: int, slope: float,
) -> tuple[Span, ...]:  # fmt: skip
    """What this block of a backward pass will write, and the next will read."""
    (y, winners, dy), after = outputs, min(last + p.block, stop)
    return (
        input_span(p, x, last, after, True),
        input_span(p, dx, first, last, input_gradient),
        output_span(p, dy, last, after, True),
        output_span(p, y, last, after, reads_output(p, code, slope)),
        output_span(p, winners, last, after, p.pool > 1),
    )


@inlined
def fetch_next(at: Pointer, vectors: int) -> None:
    for offset in range(0, vectors * VECTOR_BYTES, CACHE_LINE):
        prefetch(address_of(at) + offset)


@inlined
def fetch(spans: tuple[Span, ...], step: int, steps: int) -> None:
    """Ask for one of `steps` shares of each span."""
    for address, size in spans:
        lines = size // CACHE_LINE // steps + (size > 0)
        for line in range(step * lines, (step + 1) * lines):
            prefetch(address + line * CACHE_LINE)

"""Arithmetic on large arrays, vectorised and threaded, for the updates of weights.

A program is a list of (operation, target, first, second), on numbered slots: the inputs, the outputs, and
then temporaries. It runs on a short stretch of the arrays at a time, so the temporaries stay in the cache.
One compiled kernel serves every update rule.
"""

from collections.abc import Sequence

import numpy as np

from ndsb.kernels import memory
from ndsb.kernels.compiling import helper, inlined, share, thread_count, threaded
from ndsb.kernels.machine import CACHE_LINE
from ndsb.kernels.vectors import (
    Pointer,
    lanes_at,
    load_first,
    pointer,
    pointer_at,
    prefetch,
    square_root,
    store_first,
    where,
)

OPERATIONS = ("add", "subtract", "multiply", "divide", "maximum", "minimum", "sqrt")
ADD, SUBTRACT, MULTIPLY, DIVIDE, MAXIMUM, MINIMUM, SQRT = range(len(OPERATIONS))
STRETCH = 256


def run_program(program: np.ndarray, inputs: Sequence[np.ndarray], n_outputs: int) -> list[np.ndarray]:
    """Inputs are contiguous, and either all of one shape or single numbers."""
    like, threads = max(inputs, key=lambda array: array.size), thread_count()
    outputs = [memory.empty(like.shape, like.dtype) for _ in range(n_outputs)]
    scratch = memory.empty((threads, program[:, 1:].max() + 1, STRETCH), like.dtype)
    addresses = np.zeros(scratch.shape[1], np.intp)
    for slot, array in enumerate([*inputs, *outputs]):
        if array.shape == like.shape:
            addresses[slot] = array.ctypes.data
        else:
            scratch[:, slot] = array.item()
    _run(threads, program, addresses, scratch, like.size)
    return outputs


@helper
def _apply(operation: int, target: Pointer, first: Pointer, second: Pointer, count: int) -> None:
    for at in range(0, count, lanes_at(target)):
        a, b = load_first(first + at, count - at), load_first(second + at, count - at)
        if operation == MULTIPLY:
            result = a * b
        elif operation == ADD:
            result = a + b
        elif operation == SUBTRACT:
            result = a - b
        elif operation == DIVIDE:
            result = a / b
        elif operation == SQRT:
            result = square_root(a)
        else:
            # A NaN in the first operand comes through, so clipping does not hide a diverging run.
            result = where(b > a if operation == MAXIMUM else a > b, b, a)
        store_first(target + at, result, count - at)


@inlined
def _place(arrays: Pointer, own: Pointer, slot: int, start: int) -> Pointer:
    return pointer_at(arrays[slot], own) + start if arrays[slot] else own + slot * STRETCH


@threaded
def _run(part: int, parts: int, program: np.ndarray, addresses: np.ndarray, scratch: np.ndarray, size: int) -> None:
    own = pointer(scratch) + part * len(addresses) * STRETCH
    steps = pointer(program)
    arrays = pointer(addresses)
    first, last = share((size + STRETCH - 1) // STRETCH, part, parts)
    for start in range(first * STRETCH, last * STRETCH, STRETCH):
        for slot in range(len(addresses)):
            for ahead in range(0, STRETCH * scratch.itemsize if arrays[slot] else 0, CACHE_LINE):
                prefetch(arrays[slot] + (start + 2 * STRETCH) * scratch.itemsize + ahead)
        for index in range(len(program)):
            step = steps + 4 * index
            target = _place(arrays, own, step[1], start)
            a = _place(arrays, own, step[2], start)
            b = _place(arrays, own, step[3], start)
            _apply(step[0], target, a, b, min(STRETCH, size - start))

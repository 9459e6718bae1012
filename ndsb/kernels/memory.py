"""Aligned arrays whose memory is used again, since a fresh large array costs a page fault every 4 kB."""

import math
import weakref
from collections import deque

import numpy as np
from numpy.typing import DTypeLike

ALIGNMENT = 64
SMALLEST_KEPT_BYTES = 1 << 16
MOST_IDLE_BYTES = 768 << 20

_idle: deque[np.ndarray] = deque()


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Like `numpy.empty`, on a cache-line boundary."""
    dtype, count = np.dtype(dtype), math.prod(shape)
    size = count * dtype.itemsize
    if size < SMALLEST_KEPT_BYTES:
        return _aligned(size).view(dtype).reshape(shape)
    block = _take(size)
    # Through a memoryview, NumPy makes `flat` the base of every later view, so it dies last.
    flat = np.frombuffer(block.data, dtype, count)
    weakref.finalize(flat, _idle.append, block).atexit = False
    return flat.reshape(shape)


def contiguous(array: np.ndarray) -> np.ndarray:
    """The array, or a copy if a kernel cannot take it. Numba would compile again for a read-only one."""
    if array.flags.carray:
        return array
    copy = empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def _aligned(size: int) -> np.ndarray:
    raw = np.empty(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size]


def _take(size: int) -> np.ndarray:
    """The idle block freed last that fits closely, or else a new one. Single deque calls need no lock."""
    passed = []
    try:
        while not size <= (block := _idle.pop()).size <= size + size // 2:
            passed.append(block)
    except IndexError:
        block = _aligned(size)
        while sum(idle.size for idle in passed) > MOST_IDLE_BYTES:
            passed.pop()
    _idle.extend(reversed(passed))
    return block

"""Aligned arrays whose memory is used again, since a fresh large array costs a page fault every 4 kB."""

import math
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ndsb.kernels.machine import CACHE_LINE

SMALLEST_KEPT_BYTES = 1 << 16
MOST_IDLE_BYTES = 768 << 20

_idle: deque[np.ndarray] = deque()
_derived: dict[int, tuple[Any, np.ndarray] | None] = {}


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


def frozen(array: np.ndarray) -> np.ndarray:
    """A copy that its owner promises never to change, so that what is `derived` from it can be kept."""
    copy = np.array(array, order="C")
    _derived[id(copy)] = None
    weakref.finalize(copy, _derived.pop, id(copy))
    return copy


def is_frozen(array: np.ndarray) -> bool:
    return id(array) in _derived


def derived(array: np.ndarray, key: Any, derive: Callable[[np.ndarray, Any], np.ndarray]) -> np.ndarray:
    """`derive(array, key)`. For a frozen array the last result is kept."""
    if not is_frozen(array):
        return derive(array, key)
    kept = _derived[id(array)]
    if kept is None or kept[0] != key:
        kept = _derived[id(array)] = key, derive(array, key)
    return kept[1]


def _aligned(size: int) -> np.ndarray:
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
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

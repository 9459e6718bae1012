"""x times the normal distribution function of x, and its gradient."""

import math

import numpy as np

from ndsb.kernels import memory
from ndsb.kernels.activations import LOG2_E
from ndsb.kernels.compiling import inlined, share, thread_count, threaded
from ndsb.kernels.vectors import Lanes, lanes_at, load_first, nearest_whole, pointer, power_of_two, store_first, where

# Abramowitz and Stegun's formula 26.2.17 for the upper tail, which is right to 7.5e-8. The highest power is first.
STRETCH, TAIL = 0.2316419, (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)
PEAK = 1 / math.sqrt(2 * math.pi)
# PEAK * 2 ** x as a series, for x within a half of zero.
SERIES = tuple(PEAK * math.log(2) ** power / math.factorial(power) for power in range(6, -1, -1))


def gelu(x: np.ndarray, dy: np.ndarray | None = None) -> np.ndarray:
    """The function or, given the gradient of its output, that of `x`."""
    if x.dtype == np.float64:
        from scipy.special import ndtr

        return np.asarray(x * ndtr(x) if dy is None else dy * (ndtr(x) + x * PEAK * np.exp(-x * x / 2)))
    result, flat = memory.empty(x.shape, x.dtype), x.ravel()
    _gelu(thread_count(), flat, flat[:0] if dy is None else dy.ravel(), result.ravel())
    return result


@inlined
def _polynomial(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    total = x * coefficients[0] + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


@threaded
def _gelu(part: int, parts: int, x: np.ndarray, dy: np.ndarray, result: np.ndarray) -> None:
    lanes = lanes_at(pointer(x))
    start, stop = share((x.size + lanes - 1) // lanes, part, parts)
    for at in range(start * lanes, stop * lanes, lanes):
        value = load_first(pointer(x) + at, x.size - at)
        exponent = value * value * (-LOG2_E / 2)
        whole = nearest_whole(exponent)
        # Far out it is zero, and never a denormal number, which would be slow.
        density = where(exponent > -60.0, _polynomial(SERIES, exponent - whole) * power_of_two(whole), 0.0)
        t = 1.0 / (where(value > 0.0, value, 0.0 - value) * STRETCH + 1.0)
        tail = density * t * _polynomial(TAIL, t)
        below = where(value > 0.0, 1.0 - tail, tail)
        value = load_first(pointer(dy) + at, x.size - at) * (below + value * density) if dy.size else value * below
        store_first(pointer(result) + at, value, x.size - at)

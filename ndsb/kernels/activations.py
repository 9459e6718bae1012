"""The activations that kernels apply on their way out, and their derivatives.

An activation is a (code, slope) pair. The identity and ReLU are leaky, with slopes 1 and 0.
"""

import math

from ndsb.kernels.compiling import inlined
from ndsb.kernels.vectors import Lanes, is_single, nearest_whole, power_of_two, where

LEAKY, TANH, SIGMOID = range(3)
IDENTITY = (LEAKY, 1.0)

LOG2_E = 1 / math.log(2)
# ln 2 in two parts; multiples of the first are exact in float32.
LN2_HIGH, LN2_LOW = 0.693359375, -2.1219444005469058e-4


@inlined
def _expm1(x: Lanes, terms: int) -> Lanes:
    x = where(x > 80.0, 80.0, where(-80.0 > x, -80.0, x))  # noqa: SIM300 (vectors have only >)
    twos = nearest_whole(x * LOG2_E)
    rest = x - twos * LN2_HIGH - twos * LN2_LOW
    series = rest * 0.0
    for term in range(terms, 0, -1):
        series = (series + 1.0) * (rest * (1.0 / term))
    scale = power_of_two(twos)
    return scale * series + (scale - 1.0)


@inlined
def activate(x: Lanes, code: int, slope: float) -> Lanes:
    if code == LEAKY:
        return where(x > 0.0, x, x * slope)
    terms = 7 if is_single(x) else 13
    if code == TANH:
        grown = _expm1(x + x, terms)
        return grown / (grown + 2.0)
    return 1.0 / (_expm1(0.0 - x, terms) + 2.0)


@inlined
def pull_back(gradient: Lanes, y: Lanes, code: int, slope: float) -> Lanes:
    """The gradient before the activation, from the one after it and the activation's output `y`."""
    if code == LEAKY:
        return where(y > 0.0, gradient, gradient * slope)
    return gradient * (1.0 - y * y if code == TANH else y - y * y)

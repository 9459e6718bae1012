"""From the organisms that were imaged to those in the water."""

from collections.abc import Mapping

import numpy as np
from scipy.special import gammaincinv

from ndsb.inference.abundance import COVERAGE, Estimate

_TAIL = (1 - COVERAGE) / 2


def in_the_water(fractions: Mapping[float, Estimate]) -> Estimate:
    """The sum of the counts, each times its factor. The interval gains the Poisson chance of what was imaged.

    That chance is by Fay and Feuer's gamma interval (1997), which for a single factor is the exact one.
    """
    factors, counts = np.array(list(fractions)), np.array(list(fractions.values()), float)
    (value, low, high), variance = np.tensordot(factors, counts, 1), factors**2 @ counts[:, 0]
    fewest = _gamma_quantile(value + 1e-9, variance + 1e-9, _TAIL)
    most = _gamma_quantile(value + factors.max(), variance + factors.max() ** 2, 1 - _TAIL)
    below, above = np.hypot(value - low, value - fewest), np.hypot(high - value, most - value)
    return Estimate(value, (value - below).clip(0), value + above)


def _gamma_quantile(mean: np.ndarray, variance: np.ndarray, probability: float) -> np.ndarray:
    return variance / mean * gammaincinv(mean**2 / variance, probability)

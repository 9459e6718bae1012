"""Pillow 13's bilinear resize, bit for bit. For a small picture, the way into Pillow and back outweighs the work."""

import numba
import numpy as np

BITS = 22  # behind the point, in a weight


def resized(plane: np.ndarray, height: int, width: int) -> np.ndarray:
    """Each pass rounds to 8 bits, so their order matters. This is Pillow's."""
    if len(plane) - height > max(0, 2 * (plane.shape[1] - width)):
        return _resample_and_turn(_resample_and_turn(plane.copy(), height), width)
    return _resample_and_turn(_resample_and_turn(plane.T.copy(), width), height).T


@numba.njit(cache=True)
def _resample_and_turn(plane: np.ndarray, count: int) -> np.ndarray:
    """To `count` rows, transposed. Whole rows are summed at a time, which suits the CPU's vectors."""
    rows, length = plane.shape
    scale = rows / count
    reach = max(scale, 1.0)
    turned, sums = np.empty((length, count), np.uint8), np.empty(length, np.int32)
    for row in range(count):
        centre, total = (row + 0.5) * scale, 0.0
        taps = range(max(int(centre - reach + 0.5), 0), min(int(centre + reach + 0.5), rows))
        for tap in taps:
            total += max(1 - abs((tap - centre + 0.5) * (1 / reach)), 0.0)
        for x in range(length):
            sums[x] = 1 << (BITS - 1)
        for tap in taps:
            share = max(1 - abs((tap - centre + 0.5) * (1 / reach)), 0.0) / total
            weight = np.int32(0.5 + share * (1 << BITS))
            for x in range(length):
                sums[x] += weight * plane[tap, x]
        for x in range(length):
            turned[x, row] = min(sums[x] >> BITS, 255)
    return turned

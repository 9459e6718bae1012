"""Standing an organism upright, so that a network need not spend itself on learning every angle.

Numba's cache watches only this file, so whatever the kernels need from another comes to them as an argument.
"""

import math

import numba
import numpy as np

from ndsb.datasets.images.foreground import FAINTEST_INK, Ink

MARGIN = 2
MOST_SAMPLES = 16  # along each side of an output pixel
# The root keeps a dark gut from outweighing a faint body.
_WEIGHTS = np.sqrt(np.maximum(np.arange(256.0) - FAINTEST_INK, 0))


def aligned(ink: Ink, side: int) -> tuple[np.ndarray, tuple[int, int]]:
    """The (channels, side, side) picture with its long axis upright, and the organism's length and width.

    A slender organism is widened by the root of its aspect, which keeps both its detail and some of its shape.
    """
    axes, centre, size = _measure(ink.max(axis=2) if ink.shape[2] > 1 else ink[..., 0].copy(), _WEIGHTS)
    planes = [_sample(ink[..., channel].copy(), axes, centre, size, side) for channel in range(ink.shape[2])]
    return np.array(planes), (round(size[0]), round(size[1]))


@numba.njit(cache=True, nogil=True)
def _measure(plane: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ink's principal axes as rows, each pointing to its longer tail, and the centre and size of its box."""
    height, width = plane.shape
    mass = y1 = x1 = yy = xx = yx = 0.0
    for y in range(height):
        for x in range(width):
            weight = weights[plane[y, x]]
            if weight > 0:
                mass, y1, x1 = mass + weight, y1 + weight * y, x1 + weight * x
                yy, xx, yx = yy + weight * y * y, xx + weight * x * x, yx + weight * y * x
    if not mass:
        return np.eye(2), np.array([height - 1, width - 1]) / 2, np.array([height, width]) + 2.0 * MARGIN
    angle = math.atan2(2 * (yx - y1 * x1 / mass), yy - y1 * y1 / mass - (xx - x1 * x1 / mass)) / 2
    axes = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    mean_y, mean_x = y1 / mass, x1 / mass
    centre, size = np.array([mean_y, mean_x]), np.empty(2)
    for axis in range(2):
        down, right = axes[axis, 0], axes[axis, 1]
        low = high = skew = 0.0
        for y in range(height):
            for x in range(width):
                weight = weights[plane[y, x]]
                if weight > 0:
                    along = (y - mean_y) * down + (x - mean_x) * right
                    low, high, skew = min(low, along), max(high, along), skew + weight * along**3
        centre += axes[axis] * (low + high) / 2
        size[axis] = high - low + 1 + 2 * MARGIN
        if skew < 0:
            axes[axis, 0], axes[axis, 1] = -down, -right
    return axes, centre, size


@numba.njit(cache=True, nogil=True)
def _sample(plane: np.ndarray, axes: np.ndarray, centre: np.ndarray, size: np.ndarray, side: int) -> np.ndarray:
    """Each pixel is the mean of a grid of bilinear samples, about one for each pixel that it covers."""
    height, width = plane.shape
    pitch = np.sqrt(size * size.max()) / side
    down, across = min(int(pitch[0] + 0.5), MOST_SAMPLES) or 1, min(int(pitch[1] + 0.5), MOST_SAMPLES) or 1
    yu, xu, yv, xv = axes[0, 0] * pitch[0], axes[0, 1] * pitch[0], axes[1, 0] * pitch[1], axes[1, 1] * pitch[1]
    framed, sums = np.zeros((height + 2, width + 2), np.uint8), np.zeros((side, side))
    for y in range(height):
        for x in range(width):
            framed[y + 1, x + 1] = plane[y, x]
    for row in range(side * down):
        u, target = (row + 0.5) / down - side / 2, sums[row // down]
        for part in range(across):
            v = (part + 0.5) / across - side / 2
            y_start, x_start = centre[0] + 1 + u * yu + v * yv, centre[1] + 1 + u * xu + v * xv
            for column in range(side):
                y_at, x_at = y_start + column * yv, x_start + column * xv
                if 0 <= y_at < height + 1 and 0 <= x_at < width + 1:
                    y, x = int(y_at), int(x_at)
                    upper = framed[y, x] * (x + 1 - x_at) + framed[y, x + 1] * (x_at - x)
                    lower = framed[y + 1, x] * (x + 1 - x_at) + framed[y + 1, x + 1] * (x_at - x)
                    target[column] += upper + (y_at - y) * (lower - upper)
    return (sums / (down * across) + 0.5).astype(np.uint8)

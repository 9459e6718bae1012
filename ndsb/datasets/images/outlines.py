"""Describing a picture by numbers that stay the same when it is mirrored, turned, enlarged or shrunk.

Model files store these, so what is computed here must never change. That is also why nothing here is shared with
preprocessing, which may.

The ink's centre and second moments give a frame of its own, in which every organism fills the same disc. There it is
expanded in Gauss-Laguerre functions. Turning it by an angle only multiplies each coefficient by exp(i m angle), and
mirroring it conjugates them.
"""

import math
from functools import cache

import numba
import numpy as np
from PIL import Image

# The degree n and the angular frequency m of each coefficient.
_TERMS = [(n, m) for n in range(10) for m in range(n % 2, n + 1, 2)]
FREQUENCIES = np.array([m for _, m in _TERMS])
# The logarithms of the ink's two standard deviations, of its sum, and of the picture's mean side and aspect; how far
# the ink is off the two middle lines; its angle, whichever side is up; and the background's brightness.
MEASURES = "length", "width", "ink", "frame", "aspect", "nearer", "farther", "slant", "lean", "background"

LARGEST_SIDE = 128
GRID, REACH, ENVELOPE = 32, 3.6, 0.7  # The last two are in standard deviations of the ink.
FAINTEST = 0.05  # of the ink's typical strength


def outline(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shape, as complex coefficients of norm 1 (or 0, for a blank picture), and the MEASURES."""
    height, width = grey.shape
    factor = math.ceil(max(height, width) / LARGEST_SIDE)
    small = np.array(Image.fromarray(grey).reduce(factor) if factor > 1 else grey, np.float32)
    ink, background = _ink(small)
    total, y, x, yy, xx, yx = _moments(ink)
    angle, mean, half_gap = math.atan2(2 * yx, yy - xx) / 2, (yy + xx) / 2, math.hypot((yy - xx) / 2, yx)
    length, breadth = math.sqrt(mean + half_gap), math.sqrt(mean - half_gap)
    shape = (_sampled(ink, y, x, angle, length, breadth).ravel() @ _basis()).view(np.complex64)
    offsets = sorted([abs((y - 0.5) * factor / height - 0.5), abs((x - 0.5) * factor / width - 0.5)])
    sizes = length * factor, breadth * factor, total * factor**2 + 1, math.sqrt(grey.size)
    framing = abs(math.log(height / width)), *offsets, abs(yx) / mean, abs(yy - xx) / mean / 2, background / 255
    return shape / (np.linalg.norm(shape) or 1), np.array([*map(math.log, sizes), *framing])


@cache
def _basis() -> np.ndarray:
    """(pixels, 2 * terms): the real and the imaginary part of each function, times its weight."""
    line = ((np.arange(GRID) + 0.5) * 2 / GRID - 1) * REACH / ENVELOPE
    z = (line[:, None] + 1j * line).ravel()
    squares, columns = abs(z) ** 2, []
    for n, m in _TERMS:
        rings = (n - m) // 2
        laguerre = sum(math.comb(rings + m, rings - k) * (-squares) ** k / math.factorial(k) for k in range(rings + 1))
        function = z**m * laguerre * np.exp(-squares / 2)
        # What is lopsided (odd m) tells individuals apart. What is symmetric is common to a kind, and blur changes it.
        weight = math.sqrt(n + 2) * (1 if m % 2 else 0.4 if m else 0.1)
        columns.append(weight * function / np.linalg.norm(function))
    return np.column_stack(columns).astype(np.complex64).view(np.float32)


def _ink(picture: np.ndarray) -> tuple[np.ndarray, float]:
    """The difference from the background, with a margin of one blank pixel, and that background."""
    border = np.sort(np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]]))
    background = float(border[len(border) // 2])
    ink = np.zeros((picture.shape[0] + 2, picture.shape[1] + 2), np.float32)
    ink[1:-1, 1:-1] = picture - background
    first, last, fill = _between_filled_corners(picture)
    if (last - first).clip(0).sum() > picture.size / 5:
        outer, inner, core = (_eroded(first, last, picture.shape[1], depth) for depth in (1, 2, 5))
        rim = outer & ~inner
        level = np.median(picture[rim]) if rim.any() else fill
        is_plain = abs(picture - level) < abs(level - fill) / 8
        if is_plain[rim].sum() > 0.7 * rim.sum():
            background = float(np.median(picture[outer & is_plain]))
            # JPEG leaves ripples along so sharp an edge.
            ink[1:-1, 1:-1] = (picture - background) * (core | (inner & ~is_plain))
    return ink, background


@numba.njit(cache=True, nogil=True)
def _between_filled_corners(picture: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Turning leaves corners, which scripts fill with one colour. What they surround spans the picture.

    Returns its first and last column in each row, and the fill. Rows are empty if there is no such thing.
    """
    height, width = picture.shape
    first, last = np.full(height, width), np.full(height, -1)
    a, b, c, d = picture[0, 0], picture[0, -1], picture[-1, 0], picture[-1, -1]
    fill, total, count = (a + b + c + d - min(a, b, c, d) - max(a, b, c, d)) / 2.0, 0.0, 0
    for y in range(height):
        for x in range(width):
            if abs(picture[y, x] - fill) > 16:
                total, count = total + abs(picture[y, x] - fill), count + 1
    top, bottom, left, right = height, -1, width, -1
    if count:
        for y in range(height):
            for x in range(width):
                if abs(picture[y, x] - fill) > total / count / 2:
                    first[y], last[y], top, bottom = min(first[y], x), x, min(top, y), y
            left, right = min(left, first[y]), max(right, last[y])
    if min(top + height - 1 - bottom, left + width - 1 - right) > 2:
        last[:] = -1
    return first, last, fill


@numba.njit(cache=True, nogil=True)
def _eroded(first: np.ndarray, last: np.ndarray, width: int, depth: int) -> np.ndarray:
    """The pixels that lie at least `depth` inside the edge of a convex region."""
    inside = np.zeros((len(first), width), np.bool_)
    for y in range(len(first)):
        above, below = max(y - depth, 0), min(y + depth, len(first) - 1)
        for x in range(
            max(first[above], first[y] + depth, first[below]), min(last[above], last[y] - depth, last[below]) + 1
        ):
            inside[y, x] = True
    return inside


@numba.njit(cache=True, nogil=True)
def _moments(ink: np.ndarray) -> tuple[float, float, float, float, float, float]:
    """The amount of ink, its centre, and its variances and covariance."""
    height, width = ink.shape
    squares = cubes = total = mass = y1 = x1 = yy = xx = yx = 0.0
    for y in range(height):
        for x in range(width):
            squares, cubes = squares + ink[y, x] ** 2, cubes + abs(ink[y, x]) ** 3
    if not squares:
        return 0.0, (height - 1) / 2, (width - 1) / 2, (height - 2) ** 2 / 12, (width - 2) ** 2 / 12, 0.0
    faintest = FAINTEST * cubes / squares
    for y in range(height):
        for x in range(width):
            weight = abs(ink[y, x]) - faintest
            if weight > 0:
                total, mass, y1, x1 = total + abs(ink[y, x]), mass + weight, y1 + weight * y, x1 + weight * x
                yy, xx, yx = yy + weight * y * y, xx + weight * x * x, yx + weight * y * x
    y1, x1, pixel = y1 / mass, x1 / mass, 0.2  # An interpolated pixel has a variance of its own.
    return total, y1, x1, yy / mass - y1 * y1 + pixel, xx / mass - x1 * x1 + pixel, yx / mass - y1 * x1


@numba.njit(cache=True, nogil=True)
def _sampled(ink: np.ndarray, y0: float, x0: float, angle: float, length: float, width: float) -> np.ndarray:
    """Each cell of the grid is the sum of bilinear samples, at least one for each pixel that it covers."""
    grid, cos, sin = np.zeros((GRID, GRID), np.float32), math.cos(angle), math.sin(angle)
    along, across = 2 * REACH * length / GRID, 2 * REACH * width / GRID
    rows, columns = int(along) + 1, int(across) + 1
    for row in range(GRID * rows):
        u, target = ((row + 0.5) / rows - GRID / 2) * along, grid[row // rows]
        for part in range(columns):
            for column in range(GRID):
                v = (column + (part + 0.5) / columns - GRID / 2) * across
                y_at, x_at = y0 + u * cos - v * sin, x0 + u * sin + v * cos
                if 0 <= y_at < ink.shape[0] - 1 and 0 <= x_at < ink.shape[1] - 1:
                    y, x = int(y_at), int(x_at)
                    upper = ink[y, x] + (x_at - x) * (ink[y, x + 1] - ink[y, x])
                    lower = ink[y + 1, x] + (x_at - x) * (ink[y + 1, x + 1] - ink[y + 1, x])
                    target[column] += upper + (y_at - y) * (lower - upper)
    return grid

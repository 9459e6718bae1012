"""Cutting off the strip in which an instrument's software draws a scale bar and its caption."""

import numpy as np
from numpy.typing import NDArray

from ndsb.datasets.images.decoding import Picture

# The strip's usual height, for the row in which the bar begins: MorphoCut and PlanktoScope; ZooScan and UVP5; UVP6.
STRIP_ROWS = {-7: 32, -6: 31, -5: 31, -4: 31}
# Distances from the strip's own shade.
DRAWN, BLANK, JPEG_ERROR = 160, 40, 12


def without_scale_bar(picture: Picture) -> Picture:
    plane = picture if picture.ndim == 2 else picture[..., 1]
    rows = _strip_rows(plane)
    return picture[_original(plane, rows)] if rows else picture


def _strip_rows(plane: NDArray[np.uint8]) -> int:
    """A bar is a level line, at most two pixels thick, from the tenth or eleventh column of a plain strip."""
    if len(plane) <= min(STRIP_ROWS.values()) or plane.shape[1] < 20:
        return 0
    shade = int(plane[-1, 0])
    if all(abs(int(plane[row, 14]) - shade) < DRAWN for row in STRIP_ROWS):
        return 0
    corner = abs(plane[-12:, :18].astype(int) - shade)
    for row, rows in STRIP_ROWS.items():
        above, line, below, before = corner[row - 1, 10:], corner[row, 10:], corner[row + 2 :, 12:], corner[:, :7]
        # A large caption may touch the line from above.
        if line.min() >= DRAWN > above.min() and max(below.mean(), before.mean()) < BLANK and rows < len(plane):
            return rows
    return 0


def _original(plane: NDArray[np.uint8], rows: int) -> tuple[slice, slice]:
    """Where the picture lies, at the top left or top centre of a canvas that the strip may have widened.

    Its edges show only if its background differs from the canvas. If not, the strip is taken to have its usual height.
    """
    distance = abs(plane.astype(np.int16) - plane[-1, 0])
    for tolerance in JPEG_ERROR, 0:
        differs = distance > tolerance
        is_own = differs[:-rows].mean(axis=0) > 0.5
        left, right = int(is_own.argmax()), len(is_own) - int(is_own[::-1].argmax())
        shares = differs[:, left:right].mean(axis=1)
        bottom = int((shares < 0.1).argmax())
        is_placed = left == 0 or abs(left + right - len(is_own)) <= 1
        if is_own.any() and is_placed and bottom and shares[[0, bottom - 1]].min() > 0.5:
            beside = np.delete(distance[:bottom], np.s_[left:right], axis=1)
            if beside.max(initial=0) < BLANK:
                return slice(bottom), slice(left, right)
    return slice(-rows), slice(None)

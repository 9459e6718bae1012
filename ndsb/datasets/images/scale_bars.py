"""Cutting off the strip in which an instrument's software draws a scale bar and its caption."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ndsb.datasets.images.decoding import Picture


class Strip(NamedTuple):
    rows: int  # as a rule
    drawn_rows: int  # ZooProcess draws over the picture, which goes on above the caption.


ZOOPROCESS, UVP6, MORPHOCUT = Strip(31, 20), Strip(31, 31), Strip(32, 32)
STRIP_OF_BARS_ROW = {-7: MORPHOCUT, -6: ZOOPROCESS, -5: ZOOPROCESS, -4: UVP6}
# Distances from the strip's own shade.
DRAWN, BLANK, JPEG_ERROR = 160, 40, 12


def without_scale_bar(picture: Picture, sparingly: bool = False) -> Picture:
    """`sparingly` keeps as much of the organism as it can. Stored models have learnt without those rows."""
    plane = picture if picture.ndim == 2 else picture[..., 1]
    if not (strip := _find_strip(plane)):
        return picture
    return picture[_original(plane, strip.rows) or slice(-strip.drawn_rows if sparingly else -strip.rows)]


def _find_strip(plane: NDArray[np.uint8]) -> Strip | None:
    """A bar is a level line, at most two pixels thick, from the tenth or eleventh column of a plain strip."""
    if len(plane) <= ZOOPROCESS.rows or plane.shape[1] < 20:
        return None
    shade = int(plane[-1, 0])
    if all(abs(int(plane[row, 14]) - shade) < DRAWN for row in STRIP_OF_BARS_ROW):
        return None
    corner = abs(plane[-12:, :18].astype(int) - shade)
    for row, strip in STRIP_OF_BARS_ROW.items():
        above, line, below, before = corner[row - 1, 10:], corner[row, 10:], corner[row + 2 :, 12:], corner[:, :7]
        # A large caption may touch the line from above.
        if line.min() >= DRAWN > above.min() and max(below.mean(), before.mean()) < BLANK and strip.rows < len(plane):
            return strip
    return None


def _original(plane: NDArray[np.uint8], rows: int) -> tuple[slice, slice] | None:
    """Where the picture lies, at the top left or top centre of a canvas that the strip may have widened.

    Its edges show only if its background differs from the canvas.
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
    return None

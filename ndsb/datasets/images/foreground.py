"""Setting an organism apart from whatever its instrument puts around it."""

import numpy as np
from numpy.typing import NDArray

from ndsb.datasets.images.decoding import Picture

Ink = NDArray[np.uint8]  # (height, width, channels); 0 is the background

FOOTER = 31  # The rows in which ZooScan and UVP vignettes carry their scale bar.
FAINTEST_INK = 12

_LEVELS = np.arange(256)
# For each background, each value's distance from it, stretched so that the farthest is 255.
_INK = np.rint(255 * abs(_LEVELS - _LEVELS[:, None]) / np.maximum(_LEVELS, 255 - _LEVELS)[:, None]).astype(np.uint8)


def to_ink(picture: Picture) -> Ink:
    """How far each pixel is from the background, which is the median of the border, be it white, black or grey."""
    if picture.ndim == 3:
        return np.dstack([to_ink(picture[..., channel]) for channel in range(picture.shape[2])])
    border = np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]])
    border.sort(kind="stable")
    # Bytes are looked up several times faster than an array's elements.
    return np.frombuffer(picture.tobytes().translate(_INK[border[len(border) // 2]]), np.uint8).reshape(
        *picture.shape, 1
    )


def without_scale_bar(ink: Ink) -> Ink:
    """The bar is a line two pixels thick, from the tenth column, with nothing close above, below or before it."""
    if len(ink) <= FOOTER or ink.shape[1] < 20 or ink[-6:-3, 14, 0].max() < 160:
        return ink
    corner = ink[-9:, :18, 0]
    has_line = corner[3:6, 10:].min(axis=1).max() >= 160
    is_alone = max(corner[[0, 1, -1], 10:].mean(), corner[3:6, :7].mean()) < 40
    return ink[:-FOOTER] if has_line and is_alone else ink


def trimmed(ink: Ink) -> Ink:
    """The box around all the ink. A blank picture stays whole."""
    height, _, channels = ink.shape
    marked = ink.reshape(height, -1) > FAINTEST_INK
    rows, columns = marked.any(axis=1).tobytes(), marked.any(axis=0).tobytes()
    if 1 not in rows:
        return ink
    return ink[rows.find(1) : rows.rfind(1) + 1, columns.find(1) // channels : columns.rfind(1) // channels + 1]


def are_blank(pixels: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Which images of a preprocessed batch, (images, channels, side, side), show nothing."""
    return ~pixels.any(axis=(1, 2, 3))

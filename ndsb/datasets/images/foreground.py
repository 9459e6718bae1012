"""Setting an organism apart from whatever its instrument puts around it."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ndsb.datasets.images.decoding import Picture, in_grey

Ink = NDArray[np.uint8]  # (height, width, channels); 0 is the background

FAINTEST_INK = 12
MOST_NOISE = 16  # a standard deviation, in grey levels

_LEVELS = np.arange(256)
# For each background, each value's distance from it, stretched so that the farthest is 255.
_INK = np.rint(255 * abs(_LEVELS - _LEVELS[:, None]) / np.maximum(_LEVELS, 255 - _LEVELS)[:, None]).astype(np.uint8)


def to_ink(picture: Picture) -> Ink:
    """How far each pixel is from the background, which is the median of the border, be it white, black or grey."""
    if picture.ndim == 3:
        return np.dstack([to_ink(picture[..., channel]) for channel in range(picture.shape[2])])
    # Bytes are looked up several times faster than an array's elements.
    ink = picture.tobytes().translate(_INK[border_median(picture)])
    return np.frombuffer(ink, np.uint8).reshape(*picture.shape, 1)


def border_median(plane: NDArray[np.uint8]) -> int:
    border = np.concatenate([plane[0], plane[-1], plane[:, 0], plane[:, -1]])
    border.sort(kind="stable")
    return int(border[len(border) // 2])


def is_only_noise(picture: Picture) -> bool:
    """Whether no pixel, and no patch of 4 x 4, stands out further than a sensor's or JPEG's noise would."""
    if picture.ndim == 3:
        return all(map(is_only_noise, picture.transpose(2, 0, 1))) and is_only_noise(in_grey(picture))
    if int(picture.max()) - int(picture.min()) > 8 * MOST_NOISE:
        return False
    contrast = picture - np.float32(picture.mean())
    noise = float(contrast.std())
    farthest = noise * math.sqrt(2 * math.log(picture.size))  # among this many normal values
    if noise > MOST_NOISE or abs(contrast).max() > 4 + 1.5 * farthest:
        return False
    # A patch of independent pixels has a quarter of their noise. JPEG makes neighbours more alike.
    patches = sliding_window_view(np.pad(contrast, 2), (4, 4)).mean(axis=(2, 3))
    return bool(abs(patches).max() <= 3 + 0.28 * farthest)


def trimmed(ink: Ink) -> Ink:
    """The box around all the ink. A blank picture stays whole."""
    height, _, channels = ink.shape
    marked = ink.reshape(height, -1) > FAINTEST_INK
    rows, columns = marked.any(axis=1).tobytes(), marked.any(axis=0).tobytes()
    if 1 not in rows:
        return ink
    return ink[rows.find(1) : rows.rfind(1) + 1, columns.find(1) // channels : columns.rfind(1) // channels + 1]


def are_blank(pixels: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Which images of a batch, (images, channels, side, side), show nothing. Preprocessing clears mere noise."""
    return pixels.max(axis=(1, 2, 3)) == 0

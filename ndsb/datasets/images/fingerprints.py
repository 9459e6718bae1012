"""What is kept of a picture to recognise its copies. Model files store it, so it must never change.

A fingerprint is a row of bytes, laid out as LAYOUT. A part that is not known is all zeros.

`upright` recognises the picture as it stands, renamed or saved again as JPEG. It is all that format 1 has:

    0-3     height and width, two bytes each; a copy has the same size
    4       mean brightness
    5-40    a 6 x 6 thumbnail, which tells shapes apart
    41-65   4-pixel blocks summed on a 5 x 5 grid that repeats across the picture, which tells
            apart small objects in a large frame, where a thumbnail is blank

`shape` and `measures` are its outline, which also recognises it mirrored, turned or resized.
"""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ndsb.datasets.images.decoding import Picture, in_grey
from ndsb.datasets.images.outlines import FREQUENCIES, MEASURES, outline

UPRIGHT_BYTES, SIZE_BYTES = 66, 4
LAYOUT = np.dtype(
    [
        ("upright", "u1", UPRIGHT_BYTES),
        ("shape", "i1", 2 * len(FREQUENCIES)),
        ("measures", "<i2", len(MEASURES)),
        ("time", "<i8"),
    ]
)
FINGERPRINT_BYTES = LAYOUT.itemsize
# What the stored integers have been multiplied by.
SHAPE_UNIT, MEASURE_UNIT, TIME_UNIT = 80, 1000, 100
LEAST_OUTLINED_SIDE = 16  # The outlines of smaller pictures are all alike.


def fingerprint(picture: Picture, time: float | None = None) -> NDArray[np.uint8]:
    """With a `time`, in Unix seconds, the next frames of the same organism are copies too."""
    grey = in_grey(picture)
    shape, measures = outline(grey)
    if max(grey.shape) < LEAST_OUTLINED_SIDE:
        shape[:], measures[:] = 0, 0
    parts = _upright(grey), np.rint(shape.view(np.float32) * SHAPE_UNIT), np.rint(measures * MEASURE_UNIT)
    return np.array([(*parts, round((time or 0) * TIME_UNIT))], LAYOUT).view(np.uint8)


def widened(fingerprints: np.ndarray) -> NDArray[np.uint8]:
    """Rows of format 1 end after `upright`."""
    return np.pad(np.asarray(fingerprints, np.uint8), [(0, 0), (0, FINGERPRINT_BYTES - fingerprints.shape[1])])


def parts_of(fingerprints: np.ndarray) -> np.ndarray:
    """A copy, with the fields of LAYOUT."""
    return np.ascontiguousarray(widened(fingerprints)).view(LAYOUT)[:, 0]


def outlines_only(fingerprints: np.ndarray) -> NDArray[np.uint8]:
    """Half as much to store, since `upright` is left out wherever there is an outline."""
    parts = parts_of(fingerprints)
    parts["upright"][parts["measures"].any(axis=1)] = 0
    return np.unique(parts[:, None].view(np.uint8), axis=0)


def _upright(picture: Picture) -> NDArray[np.uint8]:
    height, width = picture.shape
    mean = picture.mean()
    contrast = picture - np.float32(mean)
    thumbnail = np.asarray(Image.fromarray(contrast).resize((6, 6), Image.Resampling.BOX))
    # Blocks grow with large pictures, or the noise of ever more blocks would add up.
    block = 4 * math.ceil(math.sqrt(picture.size) / 256)
    folded = _folding(height, block) @ contrast @ _folding(width, block).T / block**2
    size = np.array([height, width]).astype(">u2").view(np.uint8)
    values = np.concatenate([size, [mean], _compressed(thumbnail, gain=8), _compressed(folded, gain=3)])
    return np.rint(values).clip(0, 255).astype(np.uint8)


def _folding(length: int, block: int) -> NDArray[np.float32]:
    return (np.arange(length) // block % 5 == np.arange(5)[:, None]).astype(np.float32)


def _compressed(values: np.ndarray, gain: float) -> np.ndarray:
    """JPEG's error grows as the root of the contrast. Dividing by that lets one radius suit all pictures."""
    return 128 + gain * values.ravel() / math.sqrt(np.linalg.norm(values) + 8)

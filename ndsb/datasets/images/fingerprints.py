"""Recognising a picture after it has been renamed, or saved again as JPEG.

Model files store fingerprints, so what `fingerprint` computes must never change. Its 66 bytes are:

    0-3     height and width, two bytes each; a copy has the same size
    4       mean brightness
    5-40    a 6 x 6 thumbnail, which tells shapes apart
    41-65   4-pixel blocks summed on a 5 x 5 grid that repeats across the picture, which tells
            apart small objects in a large frame, where a thumbnail is blank

Two pictures of one size are copies if their fingerprints lie within RADIUS of each other.
"""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ndsb.datasets.images.decoding import Picture, in_grey

FINGERPRINT_BYTES = 66
SIZE_BYTES = 4
RADIUS = 11.0


def fingerprint(picture: Picture) -> NDArray[np.uint8]:
    picture = in_grey(picture)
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

"""Arrays as PNG files inside the page."""

import base64
import io

import numpy as np
from PIL import Image

LARGEST_SIDE = 128


def picture(ink: np.ndarray) -> str:
    """A preprocessed image, (channels, side, side), as dark on white."""
    return _data_uri(255 - ink)


def filter_picture(weights: np.ndarray) -> str:
    """(1 or 3, rows, columns), with zero as mid grey. It is flipped, to show the pattern that the filter answers to."""
    return _data_uri(127.5 * (1 + weights[:, ::-1, ::-1] / (np.abs(weights).max() or 1)))


def map_picture(values: np.ndarray) -> str:
    """(rows, columns), from black for its least value to white for its greatest."""
    return _data_uri(255 * (values[None] - values.min()) / (np.ptp(values) or 1))


def _data_uri(planes: np.ndarray) -> str:
    pixels = np.rint(planes).astype(np.uint8).transpose(1, 2, 0)
    image, file = Image.fromarray(pixels if len(planes) == 3 else pixels[..., 0]), io.BytesIO()
    image.thumbnail((LARGEST_SIDE, LARGEST_SIDE))
    image.save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"

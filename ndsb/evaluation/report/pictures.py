"""Arrays as pictures inside the page."""

import base64
import io

import numpy as np
from PIL import Image

from ndsb.datasets import Dataset
from ndsb.datasets.images.decoding import UnreadableImage

LARGEST_SIDE = 128


def original_picture(dataset: Dataset, image: int, side: int) -> str:
    try:
        return data_uri(dataset.picture(image), "jpeg", side)
    except (UnreadableImage, OSError):  # A long run keeps its report though its images have moved.
        return input_picture(dataset, image)


def input_picture(dataset: Dataset, image: int) -> str:
    """As the network gets it, shown dark on white."""
    return _png(255 - dataset.pixels([image])[0])


def filter_picture(weights: np.ndarray) -> str:
    """(1 or 3, rows, columns), with zero as mid grey. It is flipped, to show the pattern that the filter answers to."""
    return _png(127.5 * (1 + weights[:, ::-1, ::-1] / (np.abs(weights).max() or 1)))


def map_picture(values: np.ndarray) -> str:
    """(rows, columns), from black for its least value to white for its greatest."""
    return _png(255 * (values[None] - values.min()) / (np.ptp(values) or 1))


def _png(planes: np.ndarray) -> str:
    pixels = np.rint(planes).astype(np.uint8).transpose(1, 2, 0)
    return data_uri(pixels if len(planes) == 3 else pixels[..., 0], "png", LARGEST_SIDE)


def data_uri(pixels: np.ndarray, kind: str, side: int) -> str:
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((side, side))
    image.save(file, kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"

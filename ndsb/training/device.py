"""The `jax` backend's training images, which stay on its device and are augmented there."""

import functools
from typing import Any

import jax
import numpy as np
from jax import numpy

from ndsb.datasets import Dataset
from ndsb.inference.predictor import in_batches
from ndsb.kernels.warping import cubic_weights

# A larger set stays on disk, and each batch is sent as bytes.
MOST_RESIDENT_BYTES = 2**31
IMAGES_IN_A_TRANSFER = 4096


class DeviceImages:
    """In the place of a dataset, for the `batch` of those images that are `used`."""

    def __init__(self, dataset: Dataset, used: np.ndarray) -> None:
        self._dataset, self._used, self._pixels = dataset, np.sort(used), None
        if len(used) * dataset.pixels([0]).size <= MOST_RESIDENT_BYTES:
            parts = in_batches(self._used, IMAGES_IN_A_TRANSFER)
            self._pixels = numpy.concatenate([jax.device_put(dataset.pixels(part)) for part in parts])

    def batch(self, indices: np.ndarray) -> tuple[Any, np.ndarray]:
        rows = np.searchsorted(self._used, indices)
        pixels = jax.device_put(self._dataset.pixels(indices)) if self._pixels is None else self._pixels[rows]
        return pixels, self._dataset.sizes[indices]


@functools.partial(jax.jit, static_argnames="pixel_scale")
def device_images(pixels: Any, pixel_scale: float, transforms: Any) -> Any:
    """What `inference.network_images` gives."""
    images = pixels.astype("float32") * np.float32(1 / pixel_scale)
    return images if transforms is None else jax.vmap(_warp)(images, transforms.astype("float32"))


def _warp(image: Any, transform: Any) -> Any:
    side = image.shape[-1]
    centre = (side - 1) / 2
    rows, columns = numpy.indices((side, side), "float32") - centre
    taps = []
    for down, across, shift in transform:
        source = down * rows + across * columns + shift * side + centre
        before = numpy.floor(source)
        weights = cubic_weights.py_func(source - before)
        places = [numpy.clip(before.astype("int32") + step, -1, side) + 1 for step in range(-1, 3)]
        taps.append(list(zip(places, weights, strict=True)))
    framed = numpy.pad(image, ((0, 0), (1, 1), (1, 1)))
    total = sum(y_weight * x_weight * framed[:, y, x] for y, y_weight in taps[0] for x, x_weight in taps[1])
    return numpy.maximum(total, 0)

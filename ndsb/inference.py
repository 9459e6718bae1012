"""From preprocessed images to probabilities."""

from collections.abc import Iterator

import numpy as np

from ndsb.augment import warp
from ndsb.datasets import Dataset
from ndsb.kernels import memory
from ndsb.ops.backends import compile_graph
from ndsb.recipes.network import Network

# Part of the model format: stored networks expect sizes on this scale.
TYPICAL_SIDE, SPREAD_OF_LOG_SIDE = 64, 0.5
PIXELS_IN_A_BATCH = 500_000


def network_inputs(
    pixels: np.ndarray, sizes: np.ndarray, pixel_scale: float, transforms: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The images and sizes as a network takes them, in training and prediction alike."""
    if transforms is None:
        images = np.multiply(pixels, np.float32(1 / pixel_scale), out=memory.empty(pixels.shape, np.float32))
    else:
        images = warp(pixels, transforms, pixels.shape[1], 1 / pixel_scale)
    return images[:, None], (np.log(sizes / TYPICAL_SIDE) / SPREAD_OF_LOG_SIDE).astype(np.float32)


class Predictor:
    """A network's compiled `validate` function. It follows the network's weights as they change."""

    def __init__(self, network: Network, pixel_scale: float, backend: str = "auto") -> None:
        self.pixel_scale, self.n_classes = pixel_scale, network.n_classes
        inputs = [network.inputs.images, network.inputs.sizes]
        self.validate = compile_graph(inputs, network.prediction_logits, backend)
        self.batch_size = max(1, PIXELS_IN_A_BATCH // network.inputs.images.type.shape[2] ** 2)

    def views(self, pixels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The probabilities of each view that the network makes: (views, images, classes)."""
        logits = np.asarray(self.validate(*network_inputs(pixels, sizes, self.pixel_scale)), np.float64)
        exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
        return (exponentials / exponentials.sum(axis=1, keepdims=True)).reshape(
            -1, len(pixels), self.n_classes
        )

    def batches(self, dataset: Dataset, indices: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each batch's indices and `views`. The last batch may be short."""
        for start in range(0, len(indices), self.batch_size):
            batch = indices[start : start + self.batch_size]
            yield batch, self.views(dataset.pixels(batch), dataset.sizes[batch])

"""From preprocessed images to probabilities."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pytensor
from pytensor.graph import graph_replace
from pytensor.graph.traversal import ancestors

from ndsb import augment
from ndsb.datasets import Dataset
from ndsb.datasets.images.preprocessing import Fit
from ndsb.inference.views import upright_view_transforms, view_transforms
from ndsb.kernels import memory
from ndsb.model import Model
from ndsb.model.calibration import softmax
from ndsb.networks.building import Network
from ndsb.ops.backends import choose, compile_graph
from ndsb.ops.cyclic import CyclicSlice

# Part of the model format: stored networks expect sizes on this scale.
TYPICAL_SIDE, SPREAD_OF_LOG_SIDE = 64, 0.5
PIXELS_IN_A_BATCH, MOST_IN_A_BATCH = 500_000, 256

# Each batch's positions in a dataset, and its probabilities: (views, images, classes).
Batches = Iterator[tuple[np.ndarray, np.ndarray]]


def network_inputs(
    pixels: np.ndarray, sizes: np.ndarray, pixel_scale: float, transforms: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The images and sizes as a network takes them."""
    return network_images(pixels, pixel_scale, transforms), network_sizes(sizes)


def network_images(pixels: np.ndarray, pixel_scale: float, transforms: np.ndarray | None) -> np.ndarray:
    if transforms is None:
        return np.multiply(pixels, np.float32(1 / pixel_scale), out=memory.empty(pixels.shape, np.float32))
    _, channels, side, _ = pixels.shape
    planes = augment.warp(pixels.reshape(-1, side, side), transforms.repeat(channels, 0), side, 1 / pixel_scale)
    return planes.reshape(pixels.shape)


def network_sizes(sizes: np.ndarray) -> np.ndarray:
    return (np.log(sizes / TYPICAL_SIDE) / SPREAD_OF_LOG_SIDE).astype(np.float32)


def in_batches(indices: np.ndarray, size: int) -> list[np.ndarray]:
    """The last may be short."""
    return [indices[start : start + size] for start in range(0, len(indices), size)]


def makes_quarter_turns(network: Network) -> bool:
    """Read from the graph, since a network that was built in Python has no list of layers."""
    return any(x.owner and isinstance(x.owner.op, CyclicSlice) for x in ancestors([network.prediction_logits]))


def keep_on_device(variables: Iterable[Any], backend: str) -> None:
    """JAX would send these shared variables with every call, unless the call updates them."""
    if choose(backend) == "jax":
        import jax

        for variable in variables:
            # `set_value` would make a NumPy array of it again.
            variable.container.storage[0] = jax.device_put(variable.get_value(borrow=True))


class Predictor:
    """A network's compiled `validate` function.

    It follows the network's weights as they change or, if `frozen`, copies them and packs its filters only once.
    `fit` is how its images were preprocessed, which decides the views that suit them.
    """

    def __init__(
        self,
        network: Network,
        pixel_scale: float,
        backend: str = "auto",
        views: int = 1,
        frozen: bool = False,
        temperature: float = 1.0,
        *,
        fit: Fit,
    ) -> None:
        self.pixel_scale, self.temperature = pixel_scale, temperature
        inputs = [network.inputs.images, network.inputs.sizes]
        outputs: Any = [network.prediction_logits, network.features]
        if frozen:
            copies = {
                old: pytensor.shared(memory.frozen(old.get_value()), borrow=True, shape=old.type.shape)
                for old in network.variables.values()
            }
            outputs = graph_replace(outputs, copies, strict=False)
        self.validate = compile_graph(inputs, outputs, backend)
        if frozen:
            keep_on_device(copies.values(), backend)
        side = network.inputs.images.type.shape[2]
        self.batch_size = min(max(1, PIXELS_IN_A_BATCH // side**2), MOST_IN_A_BATCH)
        # JAX compiles for seconds at each new size of batch, and each sample ends in a short one.
        self._fewest_rows = self.batch_size if frozen and choose(backend) == "jax" else 0
        quarter_turns = not makes_quarter_turns(network)
        series = upright_view_transforms(views) if fit == "align" else view_transforms(views, quarter_turns)
        # The plain image needs no resampling.
        self._transforms = [None, *series[1:]]

    @classmethod
    def of(cls, model: Model, network: Network, backend: str = "auto", views: int = 1) -> "Predictor":
        """For a stored model and its `network()`, with its temperature and the views that suit its images."""
        fit = model.preprocessing.fit
        return cls(network, model.pixel_scale, backend, views, frozen=True, temperature=model.temperature, fit=fit)

    def plain(self) -> "Predictor":
        """The same function, without our further views."""
        twin = copy.copy(self)
        twin._transforms = [None]
        return twin

    def outputs(self, pixels: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The logits of each view, ours and those that the network makes: (views, images, classes).

        Also the plain view's features: (images, features).
        """
        if (count := len(pixels)) < self._fewest_rows:
            repeated = np.arange(self._fewest_rows) % count
            pixels, sizes = pixels[repeated], sizes[repeated]
        logits, features = zip(*(self._view(pixels, sizes, transform) for transform in self._transforms), strict=True)
        return np.concatenate(logits)[:, :count], features[0].mean(axis=0)[:count]

    def views(self, pixels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The probabilities of each view: (views, images, classes)."""
        return softmax(self.outputs(pixels, sizes)[0], self.temperature)

    def batches(self, dataset: Dataset, indices: np.ndarray) -> Batches:
        """Each batch's indices and `views`."""
        for batch in in_batches(indices, self.batch_size):
            yield batch, self.views(*dataset.batch(batch))

    def _view(self, pixels: np.ndarray, sizes: np.ndarray, transform: np.ndarray | None) -> list[np.ndarray]:
        transforms = None if transform is None else np.broadcast_to(transform, (len(pixels), 2, 3))
        # The sizes are not turned with the image, as they are not in training.
        outputs = self.validate(*network_inputs(pixels, sizes, self.pixel_scale, transforms))
        return [np.array(rows, np.float32).reshape(-1, len(pixels), rows.shape[1]) for rows in outputs]

"""What a network is shown: each epoch's batches, with their augmentation and their targets."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ndsb.augment import Augmentation, composed, posted_copies
from ndsb.datasets import Dataset
from ndsb.errors import UserError
from ndsb.inference.predictor import network_images, network_sizes
from ndsb.networks.user_code import running_user_code
from ndsb.ops import backends
from ndsb.recipes import Recipe

# The second post makes eight copies of an image, but only the four upright ones in its four largest classes.
COPIES, UPRIGHT_COPIES, LARGEST_CLASSES = 8, 4, 4
# As the winners did: one unlabelled image for each two labelled ones.
LABELLED_FOR_EACH_UNLABELLED = 2


class SoftTargets(NamedTuple):
    """Images of a dataset, and the teachers' probabilities for each of them, `softened` by the recipe's temperature."""

    dataset: Dataset
    indices: np.ndarray
    probabilities: np.ndarray


class Batch(NamedTuple):
    images: Any  # as the network takes them, and on the backend's device
    sizes: np.ndarray
    targets: list[np.ndarray]  # each (images, classes): the labels, then any teachers' softened probabilities


class Batches:
    """An example is a training image, or one of its copies: its position in `training` x COPIES + the copy."""

    def __init__(
        self,
        recipe: Recipe,
        dataset: Dataset,
        training: np.ndarray,
        soft: SoftTargets | None = None,
        unlabelled: SoftTargets | None = None,
        augment: Callable[..., Any] | None = None,
    ) -> None:
        self.recipe, self.dataset, self.training = recipe, dataset, training
        self.soft, self.unlabelled, self.augment = soft, unlabelled, augment
        keep, self._network_images = _image_handling(recipe.backend)
        self._labelled_images = keep(dataset, training)
        self._unlabelled_images: Any = keep(unlabelled.dataset, unlabelled.indices) if unlabelled else None
        self.examples = _examples(dataset.labels[training], recipe.copies)
        self.steps_an_epoch = math.ceil(len(self.examples) / recipe.batch_size)

    def of_epoch(self, epoch: int) -> Sequence[np.ndarray]:
        """They differ in size by one at most: a last batch of a few images would be a noisy step."""
        order = np.random.default_rng([self.recipe.seed, epoch]).permutation(self.examples)
        return np.array_split(order, self.steps_an_epoch)

    def load(self, examples: np.ndarray, rng: np.random.Generator) -> Batch:
        positions, copies = np.divmod(examples, COPIES)
        images = self.training[positions]
        pixels, sizes = self._labelled_images.batch(images)
        targets = [(self.dataset.labels[images, None] == np.arange(len(self.dataset.classes))).astype(np.float32)]
        if self.soft:
            targets.append(self.soft.probabilities[positions].astype(np.float32))
        if extra := self.unlabelled:
            drawn = rng.integers(len(extra.indices), size=math.ceil(len(images) / LABELLED_FOR_EACH_UNLABELLED))
            more_pixels, more_sizes = self._unlabelled_images.batch(extra.indices[drawn])
            pixels = pixels.__array_namespace__().concat([pixels, more_pixels])
            sizes = np.concatenate([sizes, more_sizes])
            copies = np.concatenate([copies, rng.choice(copies, len(drawn))])
            soft = extra.probabilities[drawn].astype(np.float32)
            labels = softened(soft, 1 / self.recipe.teacher_temperature)
            targets = [np.concatenate(parts) for parts in zip(targets, (labels, soft), strict=True)]
        changes = [posted_copies(copies, sizes if self.recipe.fit == "stretch" else None)] if self.recipe.copies else []
        if (augmentation := self.recipe.augmentation) != Augmentation():
            changes.append(augmentation.draw(rng, len(pixels)))
        transforms = composed(changes) if changes else None
        inputs = self._network_images(pixels, self.recipe.pixel_scale, transforms)
        return Batch(_augmented(self.augment, rng, inputs) if self.augment else inputs, network_sizes(sizes), targets)


def _augmented(augment: Callable[..., Any], rng: np.random.Generator, images: Any) -> np.ndarray:
    with running_user_code():
        changed = augment(rng, np.array(images))
    if getattr(changed, "shape", None) != images.shape:
        raise UserError(f"`augment` must return an array of the shape that it was given, {images.shape}.")
    return np.ascontiguousarray(changed, np.float32)


def softened(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    """As if their logits had been divided by `temperature`."""
    powers = probabilities ** (1 / temperature)
    return powers / powers.sum(axis=1, keepdims=True)


def _image_handling(backend: str) -> tuple[Any, Any]:
    """How a dataset's pixels are kept, and how a batch of them becomes the network's input."""
    if backends.choose(backend) != "jax":
        return (lambda dataset, _: dataset), network_images
    from ndsb.training.device import DeviceImages, device_images

    return DeviceImages, device_images


def _examples(labels: np.ndarray, copies: bool) -> np.ndarray:
    counts = np.ones(len(labels), int)
    if copies:
        largest = np.argsort(-np.bincount(labels), kind="stable")[:LARGEST_CLASSES]
        counts = np.where(np.isin(labels, largest), UPRIGHT_COPIES, COPIES)
    return np.flatnonzero(np.arange(COPIES) < counts[:, None])

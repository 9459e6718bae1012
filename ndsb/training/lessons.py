"""What a network is shown: each epoch's batches, with their augmentation and their targets."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ndsb.augment import Augmentation, composed, posted_copies
from ndsb.datasets import Dataset
from ndsb.recipes import Recipe

# The second post makes eight copies of an image, but only the four upright ones in its four largest classes.
COPIES, UPRIGHT_COPIES, LARGEST_CLASSES = 8, 4, 4
# As the winners did: one unlabelled image for each two labelled ones.
LABELLED_FOR_EACH_UNLABELLED = 2


class Taught(NamedTuple):
    """Images of a dataset, and the teachers' probabilities for each of them."""

    dataset: Dataset
    indices: np.ndarray
    probabilities: np.ndarray


class Lesson(NamedTuple):
    pixels: np.ndarray
    sizes: np.ndarray
    transforms: np.ndarray | None
    targets: np.ndarray  # (images, classes)


class Lessons:
    """An example is a training image, or one of its copies: its position in `training` x COPIES + the copy."""

    def __init__(
        self,
        recipe: Recipe,
        dataset: Dataset,
        training: np.ndarray,
        taught: Taught | None = None,
        unlabelled: Taught | None = None,
    ) -> None:
        self.recipe, self.dataset, self.training = recipe, dataset, training
        self.taught, self.unlabelled = taught, unlabelled
        self.augmentation = Augmentation(**recipe.model_dump(include=set(Augmentation.__annotations__)))
        self.examples = _examples(dataset.labels[training], recipe.copies)
        self.steps_an_epoch = math.ceil(len(self.examples) / recipe.batch_size)

    def batches(self, epoch: int) -> Sequence[np.ndarray]:
        """They differ in size by one at most: a last batch of a few images would be a noisy step."""
        order = np.random.default_rng([self.recipe.seed, epoch]).permutation(self.examples)
        return np.array_split(order, self.steps_an_epoch)

    def lesson(self, examples: np.ndarray, rng: np.random.Generator) -> Lesson:
        positions, copies = np.divmod(examples, COPIES)
        images = self.training[positions]
        pixels, sizes = self.dataset.batch(images)
        targets = (self.dataset.labels[images, None] == np.arange(len(self.dataset.classes))).astype(np.float32)
        if self.taught:
            targets += self.recipe.teacher_weight * (self.taught.probabilities[positions] - targets)
        if extra := self.unlabelled:
            drawn = rng.integers(len(extra.indices), size=math.ceil(len(images) / LABELLED_FOR_EACH_UNLABELLED))
            more = (
                *extra.dataset.batch(extra.indices[drawn]),
                extra.probabilities[drawn],
                rng.choice(copies, len(drawn)),
            )
            pixels, sizes, targets, copies = map(
                np.concatenate, zip((pixels, sizes, targets, copies), more, strict=True)
            )
        changes = [posted_copies(copies, sizes if self.recipe.fit == "stretch" else None)] if self.recipe.copies else []
        if self.augmentation != Augmentation():
            changes.append(self.augmentation.draw(rng, len(pixels)))
        return Lesson(pixels, sizes, composed(changes) if changes else None, targets)


def _examples(labels: np.ndarray, copies: bool) -> np.ndarray:
    counts = np.ones(len(labels), int)
    if copies:
        largest = np.argsort(-np.bincount(labels), kind="stable")[:LARGEST_CLASSES]
        counts = np.where(np.isin(labels, largest), UPRIGHT_COPIES, COPIES)
    return np.flatnonzero(np.arange(COPIES) < counts[:, None])

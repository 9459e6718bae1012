"""Random affine changes to images, all made in one resampling."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ndsb.kernels.warping import warp

__all__ = ["Augmentation", "composed", "posted_copies", "transforms", "warp"]


@dataclass(frozen=True)
class Augmentation:
    """How far each change may go, either way. The defaults change nothing."""

    rotation: float = 0.0  # degrees
    half_turn: bool = False
    flip: bool = False
    zoom: float = 1.0  # a factor, such as 1.2 for 1 / 1.2 to 1.2
    shift: float = 0.0  # a fraction of the side
    shear: float = 0.0  # degrees
    stretch: float = 1.0  # a factor, of the height over the width

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """`count` random transforms for `warp`."""
        angle, turn, flip, zoom, shear, stretch, *shift = rng.uniform(-1, 1, (8, count))
        return transforms(
            rotation=angle * self.rotation + 180 * (self.half_turn & (turn > 0)),
            flip=self.flip & (flip > 0),
            zoom=self.zoom**zoom,
            shift=np.transpose(shift) * self.shift,
            shear=shear * self.shear,
            stretch=self.stretch**stretch,
        )


def transforms(
    rotation: ArrayLike = 0.0,
    flip: ArrayLike = False,
    zoom: ArrayLike = 1.0,
    shift: ArrayLike = (0.0, 0.0),
    shear: ArrayLike = 0.0,
    stretch: ArrayLike = 1.0,
) -> np.ndarray:
    """Transforms for `warp`, each argument being one value or one for each image.

    The picture moves by `shift` (down, right), is mirrored left to right, turned clockwise, sheared, and enlarged.
    """
    turn, flip, zoom, lean, tall = np.broadcast_arrays(
        np.radians(np.atleast_1d(rotation)), flip, zoom, np.tan(np.radians(shear)), np.sqrt(stretch)
    )
    zero, one, cos, sin = np.zeros_like(turn), np.ones_like(turn), np.cos(turn), np.sin(turn)
    # `warp` asks where each output pixel comes from, so these are the inverses, last change first.
    steps = [
        [[one, zero], [zero, np.where(flip, -one, one)]],
        [[cos, -sin], [sin, cos]],
        [[one, zero], [lean, one]],
        [[1 / (zoom * tall), zero], [zero, tall / zoom]],
    ]
    linear = functools.reduce(np.matmul, np.moveaxis(np.array(steps), -1, 1))
    offset = -np.reshape(shift, (-1, 2, 1))
    count = max(len(linear), len(offset))
    return np.concatenate([np.broadcast_to(linear, (count, 2, 2)), np.broadcast_to(offset, (count, 2, 1))], axis=2)


def posted_copies(copies: np.ndarray, stretched_from: np.ndarray | None) -> np.ndarray:
    """The second post's copies, by number: 0 to 3 are quarter turns, and 4 to 7 are turned 45 degrees more.

    Those are turned in their own shape, on a square canvas that just holds them. `stretched_from` gives that
    shape, as (height, width), if the images have lost it.
    """
    slanted, turns = np.divmod(copies, 4)
    sides = np.ones((len(copies), 2)) if stretched_from is None else stretched_from
    changes = transforms(rotation=90 * turns + 45 * slanted)
    canvas = sides.sum(axis=1, keepdims=True) / np.sqrt(2)
    return changes * np.where(slanted[:, None], canvas / sides, 1)[..., None]


def composed(changes: Sequence[np.ndarray]) -> np.ndarray:
    """One transform for each image that makes its `changes` in order."""
    whole, *later = changes
    for change in later:
        whole = whole[..., :2] @ change + whole * [0, 0, 1]
    return whole

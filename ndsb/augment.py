"""Random affine changes to images, all made in one resampling."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ndsb.kernels.warping import warp

__all__ = ["Augmentation", "transforms", "warp"]


@dataclass(frozen=True)
class Augmentation:
    """How far each change may go, either way. The defaults change nothing."""

    rotation: float = 0.0  # degrees
    flip: bool = False
    zoom: float = 1.0  # a factor, such as 1.2 for 1 / 1.2 to 1.2
    shift: float = 0.0  # a fraction of the side
    shear: float = 0.0  # degrees
    stretch: float = 1.0  # a factor, of the height over the width

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """`count` random transforms for `warp`."""
        angle, flip, zoom, shear, stretch, *shift = rng.uniform(-1, 1, (7, count))
        return transforms(
            rotation=angle * self.rotation,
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

"""The one path from a picture to a network's input, for training and prediction alike."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ndsb.datasets.pictures import Picture
from ndsb.errors import UserError

MAX_SIDE = 2048


@dataclass(frozen=True)
class Preprocessing:
    """Fit a picture into a square: "pad" keeps its aspect and centres it, "stretch" fills the square."""

    side: int
    fit: Literal["pad", "stretch"] = "pad"

    def __post_init__(self) -> None:
        if type(self.side) is not int or not 1 <= self.side <= MAX_SIDE:
            raise UserError(f"side must be a whole number of pixels from 1 to {MAX_SIDE}, not {self.side!r}.")
        if self.fit not in ("pad", "stretch"):
            raise UserError(f"fit must be 'pad' or 'stretch', not {self.fit!r}.")

    def apply(self, picture: Picture) -> NDArray[np.uint8]:
        """Return (side, side) pixels, inverted so that white background and padding are 0."""
        if picture.dtype != np.uint8 or picture.ndim != 2 or picture.size == 0:
            raise UserError(
                f"A picture must be a grey uint8 array of shape (height, width), "
                f"not {picture.dtype} of shape {picture.shape}."
            )
        height = width = self.side
        if self.fit == "pad":
            height, width = (max(1, round(n * self.side / max(picture.shape))) for n in picture.shape)
        resized = Image.fromarray(picture).resize((width, height), Image.Resampling.BILINEAR)
        top, left = (self.side - height) // 2, (self.side - width) // 2
        square = np.zeros((self.side, self.side), np.uint8)
        square[top : top + height, left : left + width] = 255 - np.asarray(resized)
        return square

"""The one path from a picture to a network's input, for training and prediction alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ndsb.datasets.images.aligning import aligned
from ndsb.datasets.images.decoding import Picture, in_colour, in_grey
from ndsb.datasets.images.foreground import is_only_noise, to_ink, trimmed
from ndsb.datasets.images.scale_bars import without_scale_bar
from ndsb.errors import UserError

Fit = Literal["pad", "stretch", "align"]

MAX_SIDE = 2048
# Around a trimmed organism, in its own pixels: room to turn it, and a limit to how far a speck is enlarged.
MARGIN = 4


class Prepared(NamedTuple):
    pixels: NDArray[np.uint8]  # (channels, side, side), with 0 as the background
    size: tuple[int, int]  # The height and width of what was fitted into the square.


def stacked(images: Sequence[Prepared]) -> tuple[np.ndarray, np.ndarray]:
    """A batch's pixels and sizes."""
    return np.stack([image.pixels for image in images]), np.array([image.size for image in images])


@dataclass(frozen=True)
class Preprocessing:
    """Fit a picture into a square: "pad" keeps its aspect, "stretch" fills the square, "align" stands it upright.

    `trim` first cuts away blank margins. `colour` keeps red, green and blue apart.
    """

    side: int
    fit: Fit = "pad"
    trim: bool = False
    colour: bool = False

    def __post_init__(self) -> None:
        if type(self.side) is not int or not 1 <= self.side <= MAX_SIDE:
            raise UserError(f"side must be a whole number of pixels from 1 to {MAX_SIDE}, not {self.side!r}.")
        if self.fit not in get_args(Fit):
            raise UserError(f"fit must be 'pad', 'stretch' or 'align', not {self.fit!r}.")

    @property
    def shape(self) -> tuple[int, int, int]:
        return 3 if self.colour else 1, self.side, self.side

    def apply(self, picture: Picture) -> Prepared:
        if picture.dtype != np.uint8 or picture.ndim < 2 or picture.shape[2:] not in ((), (3,)) or picture.size == 0:
            raise UserError(
                "A picture must be a uint8 array of shape (height, width) or (height, width, 3), "
                f"not {picture.dtype} of shape {picture.shape}."
            )
        picture = without_scale_bar(in_colour(picture) if self.colour else in_grey(picture))
        ink = to_ink(np.zeros_like(picture) if is_only_noise(picture) else picture)
        if self.fit == "align":
            return Prepared(*aligned(ink, self.side))
        ink, margin = (trimmed(ink), MARGIN) if self.trim else (ink, 0)
        size = ink.shape[0] + 2 * margin, ink.shape[1] + 2 * margin
        frame = (max(size),) * 2 if self.fit == "pad" else size
        height, width = (max(1, round(n * self.side / whole)) for n, whole in zip(ink.shape, frame, strict=False))
        top, left = (self.side - height) // 2, (self.side - width) // 2
        pixels = np.zeros(self.shape, np.uint8)
        for channel in range(len(pixels)):
            plane = Image.fromarray(ink[..., channel]).resize((width, height), Image.Resampling.BILINEAR)
            pixels[channel, top : top + height, left : left + width] = np.asarray(plane)
        return Prepared(pixels, size)

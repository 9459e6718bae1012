"""Turning an image file of any mode into a plain 8-bit picture."""

import io
import warnings
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from ndsb.errors import UserError

Picture: TypeAlias = NDArray[np.uint8]  # (height, width) if grey, or (height, width, 3); 0 is black, 255 is white

FORMAT_OF_SUFFIX = {
    ".bmp": "BMP",
    ".gif": "GIF",
    ".jpeg": "JPEG",
    ".jpg": "JPEG",
    ".pgm": "PPM",
    ".png": "PNG",
    ".ppm": "PPM",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".webp": "WEBP",
}
FORMATS = tuple(dict.fromkeys(FORMAT_OF_SUFFIX.values()))
MAX_PIXELS = 50_000_000
LEAST_COLOUR = 16
WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))  # A camera's depth is seldom that of its files.
# Pillow's names for 16-bit colour, each with that of the opposite byte order.
OTHER_BYTE: dict[object, str] = {"RGB;16B": "RGB;16L", "RGB;16L": "RGB;16B", "RGB;16N": "RGB;16B"}
TOO_MANY_PIXELS = f"more than the limit of {MAX_PIXELS:,} pixels"


class UnreadableImage(UserError):
    """One image cannot be used. The message is the reason; callers name the image and go on."""


def decode(content: bytes, colour: bool = True) -> Picture:
    """Without `colour`, the result is `in_grey` of the picture, by a shorter way."""
    if not content:
        raise UnreadableImage("the file is empty")
    try:
        # Pillow warns of odd metadata, which we do not use, and of sizes that we refuse anyway.
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(content), formats=FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise UnreadableImage(TOO_MANY_PIXELS)
            layouts = {_layout(tile) for tile in image.tile}
            ImageOps.exif_transpose(image, in_place=True)
            if layouts and layouts <= OTHER_BYTE.keys() and np.asarray(image).max() <= WHITES[-2] >> 8:
                picture = _to_eight_bits(np.asarray(image, np.uint16) << 8 | _low_bytes(content))
                return picture if colour else in_grey(picture)
            return to_picture(image, colour)
    except (UnreadableImage, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableImage(TOO_MANY_PIXELS) from error
    except UnidentifiedImageError as error:
        raise UnreadableImage("not an image, or its header is damaged") from error
    except Exception as error:  # Pillow's decoders raise many types on damaged files.
        raise UnreadableImage(f"the image is damaged ({error})") from error


def to_picture(image: Image.Image, colour: bool = True) -> Picture:
    if image.mode == "F" or image.mode.startswith("I"):
        return _to_eight_bits(np.asarray(image))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode not in ("L", "RGB"):
        image = image.convert("RGB")
    return np.asarray(image if colour or image.mode == "L" else image.convert("L"))


def in_grey(picture: Picture) -> Picture:
    return picture if picture.ndim == 2 else np.asarray(Image.fromarray(picture).convert("L"))


def in_colour(picture: Picture) -> Picture:
    return picture if picture.ndim == 3 else np.dstack([picture] * 3)


def is_colourful(picture: Picture) -> bool:
    """A grey picture is not, even if it was saved as RGB."""
    tint = in_colour(picture).astype(np.int16) - in_grey(picture)[..., None]
    return bool(np.ptp(tint, axis=(0, 1)).max() > LEAST_COLOUR)


def _layout(tile: Any) -> object:
    return tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args


def _low_bytes(content: bytes) -> Picture:
    """Pillow keeps the high byte of 16-bit colour. Told the wrong byte order, it keeps the other."""
    image = Image.open(io.BytesIO(content), formats=FORMATS)
    other = OTHER_BYTE[_layout(image.tile[0])]
    image.tile = [t._replace(args=(other, *t.args[1:]) if isinstance(t.args, tuple) else other) for t in image.tile]
    return np.asarray(ImageOps.exif_transpose(image))


def _to_eight_bits(values: np.ndarray) -> Picture:
    """White is the least of the usual ones that holds every pixel. Pillow's own conversion clips at 255."""
    if not np.isfinite(values).all():
        raise UnreadableImage("some pixels are NaN or infinite")
    darkest, brightest = float(values.min()), float(values.max())
    if values.itemsize != 2:
        whites, slack = (1, *WHITES), 0.25  # Filters may overshoot a little.
    elif (values % 257).any():
        whites, slack = WHITES, 0
    else:
        whites, slack = WHITES[-1:], 0  # 8 bits that were stretched to 16, however dark the picture.
    for white in whites:
        if darkest >= -slack * white and brightest <= (1 + slack) * white:
            return np.rint(values * np.float32(255 / white)).clip(0, 255).astype(np.uint8)
    raise UnreadableImage(f"its pixels run from {darkest:g} to {brightest:g}, outside 0 to 65,535")

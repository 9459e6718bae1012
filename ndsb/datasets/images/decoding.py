"""Turning an image file of any mode into a plain 8-bit picture."""

import io
import warnings
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from ndsb.datasets.images.plain_jpeg import plain_jpeg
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
TOO_MANY_PIXELS = f"more than the limit of {MAX_PIXELS:,} pixels"


class UnreadableImage(UserError):
    """One image cannot be used. The message is the reason; callers name the image and go on."""


def decode(content: bytes, colour: bool = True) -> Picture:
    """Without `colour`, the result is `in_grey` of the picture, by a shorter way."""
    if not content:
        raise UnreadableImage("the file is empty")
    if plain := plain_jpeg(content):
        return to_picture(plain, colour)
    try:
        # Pillow warns of odd metadata, which we do not use, and of sizes that we refuse anyway.
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(content), formats=FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise UnreadableImage(TOO_MANY_PIXELS)
            ImageOps.exif_transpose(image, in_place=True)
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


def _to_eight_bits(values: np.ndarray) -> Picture:
    """Pillow's own conversion clips at 255, which would turn a 16-bit picture white."""
    if not np.isfinite(values).all():
        raise UnreadableImage("some pixels are NaN or infinite")
    # Floats and 32-bit integers do not say which value is white. Filters may overshoot it a little.
    whites = (65535,) if values.itemsize == 2 else (1, 255, 65535)
    darkest, brightest = float(values.min()), float(values.max())
    for white in whites:
        if darkest >= -0.25 * white and brightest <= 1.25 * white:
            return np.rint(values * np.float32(255 / white)).clip(0, 255).astype(np.uint8)
    raise UnreadableImage(f"its pixels run from {darkest:g} to {brightest:g}, outside 0 to 65,535")

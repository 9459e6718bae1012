"""The original pictures, in formats that a browser shows."""

import base64
import io
import threading
from typing import Any

import numpy as np
from PIL import Image

from ndsb.datasets import Picture
from ndsb.datasets.images.decoding import in_grey
from ndsb.datasets.images.foreground import FAINTEST_INK, to_ink
from ndsb.reviewing.catalogue import Catalogue
from ndsb.reviewing.features import background_of

THUMBNAIL_SIDE = 256

# Decoding changes the warning filters, which threads share.
_turn = threading.Lock()


def thumbnail(catalogue: Catalogue, row: int) -> dict[str, Any]:
    """It travels with its screen, so nobody can accept an image that has not yet appeared."""
    whole = _read(catalogue, row)
    image = _without_margins(whole)
    facts = {"width": image.width, "height": image.height, "pixels": [whole.shape[1], whole.shape[0]]}
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR)
    image.save(content := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    return facts | {
        "src": f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}",
        "background": "#" + bytes(np.broadcast_to(background_of(whole), 3).astype(np.uint8)).hex(),
    }


def png(catalogue: Catalogue, row: int, whole: bool) -> bytes:
    picture = _read(catalogue, row)
    image = Image.fromarray(picture) if whole else _without_margins(picture)
    image.save(content := io.BytesIO(), "PNG", compress_level=1)
    return content.getvalue()


def _without_margins(picture: Picture) -> Image.Image:
    """Some cameras give an organism a frame four times its area. A little stays, for faint spines."""
    image, is_ink = Image.fromarray(picture), to_ink(in_grey(picture))[..., 0] > FAINTEST_INK
    left, top, right, bottom = Image.fromarray(is_ink).getbbox() or (0, 0, *image.size)
    margin = 4 + max(right - left, bottom - top) // 16
    box = np.add((left, top, right, bottom), (-margin, -margin, margin, margin)).clip(0, image.size * 2)
    return image.crop(tuple(box.tolist()))


def _read(catalogue: Catalogue, row: int) -> Picture:
    with _turn:
        return catalogue.picture(row)

"""scikit-learn's `X` and `y` as pictures and classes."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from scipy.sparse import issparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

from ndsb.datasets import Picture, UnreadableImage
from ndsb.datasets.files import locations
from ndsb.datasets.images.decoding import to_picture
from ndsb.errors import UserError

CHANNELS = (1, 3, 4)
ROUNDING_ERROR = 1e-3


def as_images(X: Any) -> list[Any]:
    """One item for each image, of which none is read or converted yet."""
    if issparse(X):
        raise UserError("X is a sparse matrix, which cannot hold images. Pass paths or arrays of pixels.")
    if hasattr(X, "__array__") and not isinstance(X, Image.Image):
        X = _unambiguous(np.asarray(X))
    if is_path(X) or isinstance(X, Mapping | set) or not hasattr(X, "__iter__"):
        raise UserError(f"X must be a sequence of images, not a {type(X).__name__}. For one image, pass [image].")
    if not (images := list(X)):
        raise UserError("X is empty. Pass at least one image.")
    return images


def _unambiguous(X: np.ndarray) -> np.ndarray:
    if X.ndim == 2 and X.shape[1] == 1 and X.dtype.kind in "OU":
        return X[:, 0]  # A table's one column.
    # One picture must not pass for a stack of its rows.
    is_one_picture = X.ndim == 2 or (X.ndim == 3 and X.shape[2] in CHANNELS[1:])
    if is_one_picture or X.ndim == 0 or (X.ndim == 1 and X.dtype.kind not in "OUT" and len(X)):
        raise UserError(
            f"X has the shape {X.shape}, which is not that of several images. Reshape your data to "
            "(images, height, width) or (images, height, width, channels), or pass a list, such as [image]."
        )
    return X


def is_path(image: Any) -> bool:
    return isinstance(image, str | os.PathLike)


def checked_file(image: Any, position: int) -> Path:
    if not (path := Path(image)).is_file():
        raise UserError(f"X[{position}] is {path}, which is not a file. Give each image's own path.")
    return path


def read_picture(image: Any, position: int, colour: bool = True) -> Picture:
    """Without `colour`, it may come in grey, where that is quicker."""
    try:
        if is_path(image):
            return locations.read_picture(str(checked_file(image, position)), colour)
        if isinstance(image, Image.Image):
            return to_picture(ImageOps.exif_transpose(image))
        return _from_array(np.asarray(image))
    except UnreadableImage as error:
        name = f"X[{position}], {image}," if is_path(image) else f"X[{position}]"
        raise UserError(f"{name} cannot be used: {error}. Mend it, or leave it out.") from None


def _from_array(values: np.ndarray) -> Picture:
    if values.ndim == 3 and values.shape[0] in CHANNELS and values.shape[2] not in CHANNELS:
        values = np.moveaxis(values, 0, 2)
    is_shaped = values.ndim == 2 or (values.ndim == 3 and values.shape[2] in CHANNELS)
    if not is_shaped or not values.size or values.dtype.kind not in "buif":
        raise UnreadableImage(
            f"it is {values.dtype} of shape {values.shape}, not a path or "
            "real numbers of shape (height, width) or (height, width, 1, 3 or 4)"
        )
    # Standardised pixels would pass for a nearly black picture.
    if values.min() < -ROUNDING_ERROR:
        raise UnreadableImage(f"its pixels go down to {values.min():.3g}, and must run from 0 to 1, 255 or 65,535")
    if values.dtype != np.uint8:
        # As one grey image, so that all channels get the scale that a file of this depth would.
        plane = values.reshape(len(values), -1).astype(np.uint16 if values.dtype == np.uint16 else np.float32)
        values = to_picture(Image.fromarray(plane)).reshape(values.shape)
    return to_picture(Image.fromarray(values[..., 0] if values.shape[2:] == (1,) else values))


def as_classes(y: Any, n_images: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each image's position among them."""
    if y is None:
        raise UserError("Fitting requires y to be passed, but the target y is None. Give each image a label.")
    y = column_or_1d(y, warn=True)
    if len(y) != n_images:
        raise UserError(f"X and y have inconsistent lengths, {n_images} and {len(y)}. Give each image one label.")
    if y.dtype.kind == "f":
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
    try:
        classes, positions = np.unique(y, return_inverse=True)
    except TypeError:
        raise UserError("y has missing labels, or types that cannot be sorted. Give labels of one type.") from None
    if len(classes) < 2:
        raise UserError(f"y has only one class, {classes[0]}. Give images of two or more classes.")
    return classes, positions

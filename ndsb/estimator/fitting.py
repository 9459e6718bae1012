"""Running the command's training on images that Python holds, and leaving no file behind."""

import dataclasses
import json
import math
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ndsb.datasets import Record
from ndsb.datasets.files import locations
from ndsb.errors import UserError
from ndsb.estimator.inputs import checked_file, is_path, read_picture
from ndsb.recipes.reading import Rank, Source, given
from ndsb.recipes.resolving import resolve
from ndsb.support.wording import name_some
from ndsb.training import Result, train

# The caller does the scoring, so the loop holds out little.
HELD_OUT_SHARE, FEWEST_HELD_OUT = 0.05, 2
# A recipe's epochs suit thousands of images. On a hundred they would be a handful of steps.
FEWEST_STEPS = 100
# To a record, an empty label is no label.
EMPTY_NAME = "(empty)"


def sources_for(n_images: int, recipe: Source, changes: Mapping[str, Any]) -> list[Source]:
    """The recipe and the `changes` to it, over defaults that suit this many images."""
    # Grids hand out NumPy's numbers, which a recipe refuses.
    plain = json.loads(json.dumps(changes, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x)))
    sources = [recipe, given("the parameters", plain | {"validation_list": "", "labels": ""})]
    usual = resolve(sources).recipe
    defaults = {
        "validation": max(HELD_OUT_SHARE, min(0.5, FEWEST_HELD_OUT / n_images)),
        "calibration": min(HELD_OUT_SHARE, usual.calibration),
        "epochs": max(usual.epochs, math.ceil(FEWEST_STEPS / math.ceil(n_images / usual.batch_size))),
    }
    return [Source("the estimator's defaults", defaults, Rank.DEFAULTS, chosen=False), *sources]


def fit_model(
    sources: list[Source], images: Sequence[Any], names: list[str], labels: np.ndarray, quiet: bool
) -> Result:
    """`labels` are positions in `names`. The result's folder is gone."""
    records = [_record(image, row, names[labels[row]] or EMPTY_NAME) for row, image in enumerate(images)]
    with TemporaryDirectory(prefix="ndsb-") as scratch:
        result = train(sources, scratch, records=records, quiet=quiet)

    skipped = {str(images[int(row)]): why for row, why in result.metrics["skipped_images"].items()}
    if skipped:
        reasons = [f"{path} ({why})" for path, why in skipped.items()]
        warnings.warn(f"Unreadable files skipped: {name_some(reasons)}.", stacklevel=3)
    classes = ["" if name == EMPTY_NAME and name not in names else name for name in result.model.classes]
    if lost := [name for name in names if name not in classes]:
        raise UserError(f"Training found no usable image of {name_some(lost)}. Mend those, or leave the class out.")
    model = dataclasses.replace(result.model, classes=classes)
    return dataclasses.replace(result, model=model, metrics=result.metrics | {"skipped_images": skipped})


def _record(image: Any, row: int, label: str) -> Record:
    """A damaged file is skipped, as by the command. A bad array is the caller's mistake, and stops the fit."""
    if is_path(image):
        return Record(str(row), label, None, partial(locations.read_picture, str(checked_file(image, row))), "")
    return Record(str(row), label, None, partial(read_picture, image, row), "")

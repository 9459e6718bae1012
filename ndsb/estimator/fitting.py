"""Running the command's training on images that Python holds, and leaving no file behind."""

import dataclasses
import json
import math
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

from ndsb.errors import UserError
from ndsb.estimator.inputs import checked_file, is_path, read_picture
from ndsb.model import Model, load_model
from ndsb.networks.building import Builder, read_python
from ndsb.recipes import Recipe, make_recipe, read_settings
from ndsb.support.tables import as_text, from_text, writing_table
from ndsb.support.wording import name_some
from ndsb.training import Result, train

# The caller does the scoring, so the loop holds out little.
HELD_OUT_SHARE, FEWEST_HELD_OUT = 0.05, 2
# A recipe's epochs suit thousands of images. On a hundred they would be a handful of steps.
FEWEST_STEPS = 100
LENGTHS = ("epochs", "minutes", "steps")


def read_recipe(source: str | os.PathLike | Builder) -> tuple[Builder | None, dict[str, Any]]:
    """The code, if the network has any, and the settings that `source` stands for."""
    if callable(source):
        return source, {"network": "python"}
    if str(source).lower().endswith(".py"):
        build, settings = read_python(Path(source))
        return build, settings | {"network": "python"}
    return None, read_settings(str(source))


def recipe_for(n_images: int, stated: Mapping[str, Any], changes: Mapping[str, Any]) -> Recipe:
    """With the `changes` to what the recipe has `stated`, and defaults that suit this many images."""
    if any(key in changes for key in LENGTHS):
        stated = {key: value for key, value in stated.items() if key not in LENGTHS}
    # Grids hand out NumPy's numbers, which a recipe refuses.
    plain = json.dumps({**stated, **changes}, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))
    settings = json.loads(plain) | {"validation_list": ""}
    usual = make_recipe(**settings)
    defaults = {
        "validation": max(HELD_OUT_SHARE, min(0.5, FEWEST_HELD_OUT / n_images)),
        "calibration": min(HELD_OUT_SHARE, usual.calibration),
    }
    if not any(key in settings for key in LENGTHS):
        defaults["epochs"] = max(usual.epochs, math.ceil(FEWEST_STEPS / math.ceil(n_images / usual.batch_size)))
    return make_recipe(**defaults | settings)


def fit_model(
    recipe: Recipe, build: Builder | None, images: Sequence[Any], names: list[str], labels: np.ndarray, quiet: bool
) -> tuple[Model, Result]:
    """`labels` are positions in `names`. The result's folder is gone."""
    cells = [_as_cell(name, index) for index, name in enumerate(names)]
    with TemporaryDirectory(prefix="ndsb-") as scratch, _image_cache_in(scratch):
        table = _write_table(Path(scratch), images, [cells[label] for label in labels])
        result = train(recipe.model_copy(update={"data": [str(table)]}), Path(scratch, "run"), build=build, quiet=quiet)
        model = load_model(result.folder)

    skipped = {str(images[int(Path(id_).stem)]): why for id_, why in result.metrics["skipped_images"].items()}
    if skipped:
        reasons = [f"{path} ({why})" for path, why in skipped.items()]
        warnings.warn(f"Unreadable files skipped: {name_some(reasons)}.", stacklevel=3)
    name_of = dict(zip(cells, names, strict=True))
    if lost := [name for cell, name in name_of.items() if cell not in model.classes]:
        raise UserError(f"Training found no usable image of {name_some(lost)}. Mend those, or leave the class out.")
    return (
        dataclasses.replace(model, classes=[name_of[cell] for cell in model.classes]),
        dataclasses.replace(result, metrics=result.metrics | {"skipped_images": skipped}),
    )


def _as_cell(name: str, index: int) -> str:
    """The class's own name if a table keeps it as it is, since `init` and teachers know classes by name."""
    is_kept = name and name.isprintable() and from_text(as_text(name)) == name
    return name if is_kept and not name.startswith("#") else f"#{index}"


def _write_table(folder: Path, images: Sequence[Any], labels: list[str]) -> Path:
    """Each row gets a file of its own, as `X` may repeat a path: a link, or an array without compression."""
    with writing_table(table := folder / "labels.csv", ["image", "label"]) as write_row:
        for position, (image, label) in enumerate(zip(images, labels, strict=True)):
            # Files are decoded by their content, whatever the suffix.
            place = folder / f"{position}.ppm"
            if is_path(image):
                place.symlink_to(checked_file(image, position).absolute())
            else:
                Image.fromarray(read_picture(image, position)).save(place)
            write_row([place.name, label])
    return table


@contextmanager
def _image_cache_in(folder: str) -> Iterator[None]:
    """No later run could use an entry for these temporary files."""
    before = os.environ.get("NDSB_CACHE")
    os.environ["NDSB_CACHE"] = folder
    try:
        yield
    finally:
        if before is None:
            del os.environ["NDSB_CACHE"]
        else:
            os.environ["NDSB_CACHE"] = before

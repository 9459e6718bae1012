"""Reading a folder's scores, history and settings back."""

import csv
import json
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ndsb.errors import UserError
from ndsb.metrics import class_scores, image_losses
from ndsb.model import member_folders
from ndsb.recipes import as_toml, make_recipe, read_settings
from ndsb.support.run_files import HISTORY, METRICS, RECIPE, VALIDATION
from ndsb.support.tables import from_text


class StoredRun(NamedTuple):
    name: str
    classes: frozenset[str]
    rows: dict[tuple[str, str], int]  # The place of each (id, label) in `by_image`.
    by_image: np.ndarray  # (images, 2): the log loss, and 1 if the likeliest class is right
    macro_f1: float
    epoch_chosen_on_validation: bool
    history: list[dict[str, float]]
    settings: dict[str, Any]


class Variant(NamedTuple):
    """One run, or the runs of one recipe with several seeds."""

    name: str
    runs: list[StoredRun]
    ensemble: StoredRun | None


def read_variant(folder: Path) -> Variant:
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Name the --out of train or evaluate.")
    if members := member_folders(folder):
        ensemble = read_run(folder) if (folder / METRICS).exists() else None
        return Variant(str(folder), list(map(read_run, members)), ensemble)
    return Variant(str(folder), [read_run(folder)], None)


def read_run(folder: Path) -> StoredRun:
    if not ((folder / METRICS).is_file() and (folder / VALIDATION).is_file()):
        if (folder / RECIPE).is_file():
            raise UserError(f"The run in {folder} has no scores yet. Let it end, or go on with `ndsb train --resume`.")
        raise UserError(f"{folder} holds no {METRICS} and {VALIDATION}. Name the --out of train or evaluate.")
    try:
        metrics = json.loads((folder / METRICS).read_bytes())
        classes, rows, table = _read_validation(folder / VALIDATION)
        if len(rows) != metrics["n_validation"]:
            raise ValueError(f"{VALIDATION} has {len(rows):,} images, and {METRICS} {metrics['n_validation']:,}")
        history = _read_history(folder / HISTORY) if (folder / HISTORY).is_file() else []
    except (ValueError, LookupError, TypeError, csv.Error) as error:
        raise UserError(
            f"The scores in {folder} are not as ndsb wrote them ({error}). Write them again with `ndsb evaluate`."
        ) from error
    losses, labels, answers = table[:, 0], *table[:, 1:].T.astype(int)
    return StoredRun(
        name=folder.name,
        classes=frozenset(classes),
        rows=rows,
        by_image=np.column_stack([losses, labels == answers]),
        macro_f1=class_scores(labels, answers, len(classes)).macro_f1,
        epoch_chosen_on_validation=metrics.get("epoch_chosen_on_validation", False),
        history=history,
        settings=_read_settings(folder / RECIPE) if (folder / RECIPE).is_file() else {},
    )


def _read_validation(path: Path) -> tuple[list[str], dict[tuple[str, str], int], np.ndarray]:
    """The classes, the images, and each one's loss, label and likeliest class."""
    with path.open(newline="", encoding="utf-8") as file:
        reader = csv.reader(file)
        classes = list(map(_class_name, next(reader, [])[2:]))
        position_of, rows = {name: index for index, name in enumerate(classes)}, {}
        table: list[tuple[Any, ...]] = []
        for image, name, *cells in reader:
            probabilities, label = np.array(cells, float).reshape(1, len(classes)), position_of[_class_name(name)]
            rows[from_text(image), classes[label]] = len(table)
            table.append((*image_losses(probabilities, np.array([label])), label, probabilities.argmax()))
    return classes, rows, np.array(table)


def _class_name(cell: str) -> str:
    """The header marks a class that is called `label` or `image`."""
    return from_text(cell).removesuffix(" (class)")


def _read_history(path: Path) -> list[dict[str, float]]:
    with path.open(newline="", encoding="utf-8") as file:
        return [{key: float(cell) for key, cell in row.items() if cell} for row in csv.DictReader(file)]


def _read_settings(path: Path) -> dict[str, Any]:
    """As this release would write them, so that runs of different releases differ only where it matters."""
    return tomllib.loads(as_toml(make_recipe(**read_settings(str(path)))))

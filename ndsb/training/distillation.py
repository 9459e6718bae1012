"""Knowledge transfer: the teachers' probabilities for labelled and unlabelled images, found once before training."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ndsb.datasets import Dataset, load_dataset
from ndsb.errors import UserError
from ndsb.inference.ensemble import Ensemble
from ndsb.support.wording import name_some
from ndsb.training.batches import Taught, softened


def ask_teachers(
    teachers: Ensemble,
    classes: list[str],
    temperature: float,
    show: bool,
    paths: Sequence[Path],
    dataset: Dataset,
    indices: np.ndarray,
    merges: Mapping[str, str] | None = None,
) -> Taught:
    """`dataset` came from `paths`. The teachers read them again, in their own ways."""
    if unshared := set(classes) ^ set(teachers.classes):
        raise UserError(
            f"Only the teachers, or only the data, have {name_some(sorted(unshared))}. "
            "Name teachers that have the data's classes."
        )
    datasets = teachers.load(lambda way: load_dataset(paths, way, show, bool(dataset.classes), merges))
    if any(theirs.ids != dataset.ids for theirs in datasets.values()):
        raise UserError("The teachers found other images than the run did. Run again once all are in place.")
    columns = [teachers.classes.index(name) for name in classes]
    batches = teachers.batches(datasets, indices, show)
    rows = [softened(answers.probabilities[:, columns], temperature).astype(np.float16) for _, answers in batches]
    return Taught(dataset, indices, np.concatenate(rows))

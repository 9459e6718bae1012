"""Knowledge transfer: the teachers' probabilities for labelled and unlabelled images, found once before training."""

import hashlib

import numpy as np

from ndsb.datasets import Dataset, load_dataset
from ndsb.datasets.selection import Selection
from ndsb.errors import UserError
from ndsb.inference.ensemble import Ensemble
from ndsb.support.wording import name_some
from ndsb.training.batches import SoftTargets, softened


def ask_teachers(
    teachers: Ensemble,
    classes: list[str],
    temperature: float,
    show: bool,
    images: Selection,
    dataset: Dataset,
    indices: np.ndarray,
) -> SoftTargets:
    """`dataset` came from `images`. The teachers read them again, in their own ways."""
    if unshared := set(classes) ^ set(teachers.classes):
        raise UserError(
            f"Only the teachers, or only the data, have {name_some(sorted(unshared))}. "
            "Name teachers that have the data's classes."
        )
    datasets = teachers.load(lambda way: load_dataset(images, way, show))
    if any(theirs.ids != dataset.ids for theirs in datasets.values()):
        raise UserError("The teachers found other images than the run did. Run again once all are in place.")
    columns = [teachers.classes.index(name) for name in classes]
    batches = teachers.batches(datasets, indices, show)
    rows = [softened(answers.probabilities[:, columns], temperature).astype(np.float16) for _, answers in batches]
    return SoftTargets(dataset, indices, np.concatenate(rows))


def digest_of(teachers: Ensemble | None, unlabelled: SoftTargets | None) -> str:
    """Other teachers may have learnt the images that a run holds out."""
    weights = [member.model.weights for member in teachers.members] if teachers else []
    digest = hashlib.sha256(b"".join(own[name].tobytes() for own in weights for name in sorted(own)))
    return f"{digest.hexdigest()} {len(unlabelled.dataset) if unlabelled else 0}"

"""Resuming from a checkpoint of format 1, which holds neither its model nor its split, but only a digest of that.

The split is drawn again by the rules of release 0.3.1, so what this file computes must never change.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ndsb.datasets import Dataset, listed_images
from ndsb.datasets.copies import components
from ndsb.datasets.copies.upright import upright_links, upright_pairs
from ndsb.datasets.images.fingerprints import UPRIGHT_BYTES
from ndsb.errors import UserError
from ndsb.model import Model, learnt_by, load_model, members_of
from ndsb.recipes import Recipe
from ndsb.training.split import Split


def first_model(folder: Path) -> Model | None:
    """From the run's own `model.h5`, if it has got that far."""
    try:
        own = load_model(folder)
    except (FileNotFoundError, UserError):
        return None
    kept = "layers", "preprocessing", "pixel_scale", "classes", "fingerprints", "training", "category_ids", "merges"
    return Model(**{name: getattr(own, name) for name in kept}, weights={})


def recover_split(job: dict[str, Any], recipe: Recipe, dataset: Dataset) -> Split | None:
    """The split whose digest `job` holds, if these images give it. Then `job` is brought up to date."""
    names = [*filter(None, [recipe.init]), *recipe.teachers]
    earlier = [load_model(member) for name in names for member in members_of(Path(name))]
    # The digest of the images covers their samples, and release 0.3.1 found none in some inputs that now have them.
    is_same = job["images"] == dataset.digest
    split = _split(recipe, dataset, dataset.samples if is_same else [], earlier)
    learnt = np.unique(
        np.concatenate([learnt_by(earlier), dataset.fingerprints[split.training]])[:, :UPRIGHT_BYTES], axis=0
    )
    if _digest(split.validation) != job["validation images"]:
        return None
    if not is_same and not (any(dataset.samples) and _digest(learnt) == job["learnt images"]):
        return None
    del job["validation images"], job["learnt images"]
    job["images"] = dataset.digest
    return split


def _digest(array: np.ndarray) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()


def _split(recipe: Recipe, dataset: Dataset, samples: Sequence[str | None], earlier: list[Model]) -> Split:
    prints, everything = dataset.fingerprints, np.arange(len(dataset))
    groups = components(len(prints), *upright_links(prints))
    numbers: dict[str | int, int] = {}
    units = np.array([numbers.setdefault(name or row, len(numbers)) for row, name in enumerate(samples)])

    def hold_out(among: np.ndarray, fraction: float, seed: int) -> np.ndarray:
        labels = dataset.labels[among]
        chosen = _whole_samples(units[among], groups[among], labels, fraction, seed) if any(samples) else None
        return among[_share_of_each_class(groups[among], labels, fraction, seed) if chosen is None else chosen]

    if recipe.validation_list:
        validation = listed_images(dataset, recipe.validation_list)
    else:
        validation = hold_out(everything, recipe.validation, recipe.seed_of_split)
    training = np.flatnonzero(~np.isin(groups, groups[validation]))
    seen = np.isin(everything, upright_pairs(prints, learnt_by(earlier))[0])
    scored = validation[~seen[validation]]
    if recipe.calibration:
        choices = [hold_out(training, min(recipe.calibration * len(training), 1500) / len(training), 0)]
        for model in earlier:
            if model.calibration and model.was_calibrated_apart:
                theirs = training[upright_pairs(prints[training], model.calibration.fingerprints)[0]]
                choices += [theirs] * (2 * len(theirs) < len(training))
        calibration = max((rows[~np.isin(groups[rows], groups[seen])] for rows in choices), key=len)
        training = np.setdiff1d(training, calibration)
    else:
        count = min(1500 * (recipe.keep == "best"), len(scored))
        calibration = scored[np.linspace(0, len(scored), count, endpoint=False).astype(int)]
    return Split(training, scored, calibration, len(validation) - len(scored))


def _whole_samples(
    samples: np.ndarray, groups: np.ndarray, labels: np.ndarray, fraction: float, seed: int
) -> np.ndarray | None:
    _, first, positions = np.unique(groups, return_index=True, return_inverse=True)
    for units in (components(samples.max() + 1, samples, samples[first][positions])[samples], samples):
        members, left = _class_counts(units, labels), np.bincount(labels).tolist()
        wanted, held_out = fraction * len(units), []
        for unit in np.random.default_rng(seed).permutation(list(members)).tolist():
            counts = members[unit]
            if counts.total() <= 2 * wanted and all(count < left[label] for label, count in counts.items()):
                held_out.append(unit)
                wanted -= counts.total()
                for label, count in counts.items():
                    left[label] -= count
        chosen = np.isin(units, held_out)
        chosen &= ~np.isin(groups, groups[~chosen])
        if chosen.sum() >= fraction * len(units) / 2:
            return chosen
    return None


def _share_of_each_class(groups: np.ndarray, labels: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    rng, sizes = np.random.default_rng(seed), np.bincount(labels)
    shares = sizes * fraction
    quotas = shares.astype(int)
    remainders = np.where(quotas + 1 < sizes, shares - quotas, 0)
    rounded_up = np.lexsort((rng.random(len(shares)), -remainders))[: round(shares.sum()) - quotas.sum()]
    quotas[rounded_up] += remainders[rounded_up] > 0
    wanted, left, members, held_out = quotas.tolist(), sizes.tolist(), _class_counts(groups, labels), []
    for group in rng.permutation(list(members)).tolist():
        counts = members[group].items()
        if all(count <= 2 * wanted[label] and count < left[label] for label, count in counts):
            held_out.append(group)
            for label, count in counts:
                wanted[label] -= count
                left[label] -= count
    return np.isin(groups, held_out)


def _class_counts(units: np.ndarray, labels: np.ndarray) -> dict[int, Counter[int]]:
    members: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for unit, label in zip(units.tolist(), labels.tolist(), strict=True):
        members[unit][label] += 1
    return members

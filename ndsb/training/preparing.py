"""From a recipe and its data to all that the loop needs."""

import dataclasses
import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ndsb.datasets import Dataset, Preprocessing, Record, load_dataset, matches, split_note
from ndsb.datasets.colours import have_colour
from ndsb.datasets.selection import select_images
from ndsb.datasets.splits import chosen_by_folders
from ndsb.errors import UserError
from ndsb.inference.ensemble import load_ensemble
from ndsb.model import Model, learnt_by, load_model
from ndsb.networks.building import Network
from ndsb.recipes import Recipe
from ndsb.recipes.resolving import Resolved
from ndsb.support.wording import name_some
from ndsb.training.batches import Batches
from ndsb.training.checkpoints import Checkpoint
from ndsb.training.distillation import ask_teachers, digest_of
from ndsb.training.split import Split, choose_split
from ndsb.training.transfer import first_model, new_network

Say = Callable[[str], None]


class Job(NamedTuple):
    batches: Batches
    split: Split
    model: Model  # before its first step
    network: Network
    functions: dict[str, Any]  # a Python recipe's
    class_weights: np.ndarray | None
    digests: dict[str, str]  # of what must be the same when the run resumes


def prepare(
    resolved: Resolved,
    data: Sequence[Path] | Sequence[Record],
    checkpoint: Checkpoint | None,
    say: Say,
    show: bool,
) -> Job:
    recipe, functions = resolved.recipe, resolved.functions
    begun, build = checkpoint.model if checkpoint else None, functions.get("build")
    earlier = begun or (load_model(recipe.init) if recipe.init else None)
    teachers = load_ensemble(list(map(Path, recipe.teachers)), backend=recipe.backend) if recipe.teachers else None
    models = [*([earlier] if earlier else []), *(member.model for member in (teachers.members if teachers else []))]

    merges, labels = (Path(name) if name else None for name in (recipe.classes, recipe.labels))
    images = select_images(data, merges=merges, labels=labels)
    colour = have_colour(images.records) if recipe.colour == "auto" else recipe.colour
    preprocessing = begun.preprocessing if begun else Preprocessing(recipe.side, recipe.fit, recipe.trim, colour)
    dataset = _announced(load_dataset(images, preprocessing, show), say)
    if len(dataset.classes) < 2:
        raise UserError(
            f"There is only one class, {dataset.classes[0]}. Name a folder that holds two or more class folders."
        )
    split = checkpoint.split_of(recipe, dataset) if checkpoint else choose_split(recipe, dataset, models)
    _describe(recipe, dataset, split, bool(models), say)
    if begun:  # The loop takes its weights from the checkpoint.
        model, network = begun, new_network(begun.layers, build, preprocessing, dataset.classes, recipe.seed)
    else:
        model, network = first_model(recipe, preprocessing, dataset.classes, build, earlier)
        if earlier and recipe.takes_network and (gone := sorted({*earlier.classes} - {*dataset.classes})):
            say(
                f"Classes of --init that are dropped, since the data has none of them ({len(gone)}): {name_some(gone)}."
            )
    learnt = [learnt_by(models), dataset.fingerprints[split.training]]

    soft = unlabelled = None
    if teachers:
        say("The teachers are labelling the images.")
        ask = partial(ask_teachers, teachers, dataset.classes, recipe.teacher_temperature, show)
        soft = ask(images, dataset, split.training)
    if teachers and recipe.unlabelled:
        others = select_images(list(map(Path, recipe.unlabelled)), labelled=False)
        pool = _announced(load_dataset(others, preprocessing, show), say)
        usable = np.flatnonzero(~matches(pool.fingerprints, np.delete(dataset.fingerprints, split.training, axis=0)))
        if not len(usable):
            raise UserError("Every unlabelled image is a copy of a held-out one. Name other images.")
        say(f"Unlabelled images: {len(usable):,}, without {len(pool) - len(usable):,} copies of held-out ones.")
        unlabelled = ask(others, pool, usable)
        learnt.append(pool.fingerprints[usable])

    model = dataclasses.replace(
        model,
        fingerprints=np.unique(np.concatenate(learnt), axis=0),
        validation_fingerprints=dataset.fingerprints[split.validation],
        merges=images.merges,
        category_ids=dataset.category_ids,
        class_sizes=np.bincount(dataset.labels[split.training], minlength=len(dataset.classes)).tolist(),
    )
    digests = {"images": dataset.digest, "teachers or unlabelled images": digest_of(teachers, unlabelled)}
    if resolved.code:
        digests["code"] = hashlib.sha256(resolved.code.encode()).hexdigest()
    batches = Batches(recipe, dataset, split.training, soft, unlabelled, functions.get("augment"))
    return Job(batches, split, model, network, functions, _class_weights(recipe, model), digests)


def _class_weights(recipe: Recipe, model: Model) -> np.ndarray | None:
    """Scaled so that the training images' mean weight is 1, which keeps the learning rate's meaning."""
    asked, sizes = recipe.class_weights, np.array(model.class_sizes)
    if not asked:
        return None
    if isinstance(asked, str):
        weights = 1 / np.maximum(sizes, 1)
    elif unknown := sorted(asked.keys() - {*model.classes}):
        raise UserError(f"class_weights names {name_some(unknown)}. The classes are {name_some(model.classes)}.")
    else:
        weights = np.array([asked.get(name, 1) for name in model.classes])
    return (weights / np.average(weights, weights=sizes)).astype(np.float32)


def _announced(dataset: Dataset, say: Say) -> Dataset:
    for remark in dataset.remarks(for_training=True):
        say(remark)
    return dataset


def _describe(recipe: Recipe, dataset: Dataset, split: Split, after_models: bool, say: Say) -> None:
    calibrating = f", {len(split.calibration):,} to calibrate on" if recipe.calibration else ""
    left_out = f" Left out of validation: {split.n_learnt:,} that an earlier model learnt from." * (split.n_learnt > 0)
    say(
        f"{len(dataset.classes)} classes: {len(split.training):,} images to train on{calibrating} "
        f"and {len(split.validation):,} to validate on.{left_out}"
    )
    if recipe.calibration and not len(split.calibration):
        why = "An earlier model learnt the images to calibrate on" if after_models else "Too few images to calibrate on"
        say(f"{why}, so this model will have no thresholds and no corrected counts. Add new labelled images.")
    if not recipe.validation_list and (note := split_note(dataset, split.training, split.validation)):
        say(note)
    if "validation" in recipe.model_fields_set and chosen_by_folders(dataset) is not None:
        say("The setting validation has no effect, since the input's folders choose the split.")

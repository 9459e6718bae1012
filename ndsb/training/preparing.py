"""From a recipe and its data to all that the loop needs."""

import dataclasses
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from ndsb.datasets import Dataset, Preprocessing, list_images, load_dataset, matches, read_merges, split_note
from ndsb.datasets.colours import have_colour
from ndsb.errors import UserError
from ndsb.inference.ensemble import load_ensemble
from ndsb.model import Model, learnt_by
from ndsb.networks.building import Builder, Network
from ndsb.recipes import Recipe
from ndsb.training.batches import Lessons
from ndsb.training.distillation import ask_teachers
from ndsb.training.split import Parts, divide
from ndsb.training.transfer import first_model

Say = Callable[[str], None]


def prepare(
    recipe: Recipe, paths: list[Path], build: Builder | None, earlier: Model | None, say: Say, show: bool
) -> tuple[Lessons, Parts, Model, Network]:
    if recipe.unlabelled and not recipe.teachers:
        raise UserError("Unlabelled images need a model to label them. Add --set teachers=MODEL.")
    teachers = load_ensemble(list(map(Path, recipe.teachers)), backend=recipe.backend) if recipe.teachers else None
    colour = have_colour(paths) if recipe.colour == "auto" else recipe.colour
    way = Preprocessing(recipe.side, recipe.fit, recipe.trim, colour)
    merges = _merges(recipe, paths)
    dataset = _announced(load_dataset(paths, way, show, merges=merges), say)
    if len(dataset.classes) < 2:
        raise UserError(
            f"There is only one class, {dataset.classes[0]}. Name a folder that holds two or more class folders."
        )

    first, network = first_model(recipe, way, dataset.classes, build, earlier)
    models = [*([earlier] if earlier else []), *(member.model for member in (teachers.members if teachers else []))]
    parts = divide(recipe, dataset, models)
    say(_division(recipe, dataset, parts))
    if recipe.calibration and not len(parts.calibration):
        cause = "An earlier model learnt the images to calibrate on" if models else "Too few images to calibrate on"
        say(f"{cause}, so this model will have no thresholds and no corrected counts. Add new labelled images.")
    if not recipe.validation_list and (note := split_note(dataset, parts.training, parts.validation)):
        say(note)
    learnt = [learnt_by(models), dataset.fingerprints[parts.training]]

    soft = extra = None
    if teachers:
        say("The teachers are labelling the images.")
        ask = partial(ask_teachers, teachers, dataset.classes, recipe.teacher_temperature, show)
        soft = ask(paths, dataset, parts.training, merges)
    if teachers and (places := list(map(Path, recipe.unlabelled))):
        pool = _announced(load_dataset(places, way, show, labelled=False), say)
        usable = np.flatnonzero(~matches(pool.fingerprints, np.delete(dataset.fingerprints, parts.training, axis=0)))
        if not len(usable):
            raise UserError("Every unlabelled image is a copy of a held-out one. Name other images.")
        say(f"Unlabelled images: {len(usable):,}, without {len(pool) - len(usable):,} copies of held-out ones.")
        extra = ask(places, pool, usable)
        learnt.append(pool.fingerprints[usable])

    fingerprints = np.unique(np.concatenate(learnt), axis=0)
    first = dataclasses.replace(first, fingerprints=fingerprints, merges=merges, category_ids=dataset.category_ids)
    return Lessons(recipe, dataset, parts.training, soft, extra), parts, first, network


def _merges(recipe: Recipe, paths: list[Path]) -> dict[str, str]:
    if not recipe.classes:
        return {}
    records = list_images(paths, labelled=True, note=lambda _: None)
    return read_merges(Path(recipe.classes), {str(record.label) for record in records})


def _announced(dataset: Dataset, say: Say) -> Dataset:
    for remark in dataset.remarks(for_training=True):
        say(remark)
    return dataset


def _division(recipe: Recipe, dataset: Dataset, parts: Parts) -> str:
    calibrating = f", {len(parts.calibration):,} to calibrate on" if recipe.calibration else ""
    left_out = f" Left out of validation: {parts.n_learnt:,} that an earlier model learnt from." * (parts.n_learnt > 0)
    return (
        f"{len(dataset.classes)} classes: {len(parts.training):,} images to train on{calibrating} "
        f"and {len(parts.validation):,} to validate on.{left_out}"
    )

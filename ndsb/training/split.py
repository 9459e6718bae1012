"""Which images a run trains, calibrates and validates on."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ndsb.datasets import Dataset, matches, split_by_list
from ndsb.datasets.copies import components, copy_pairs
from ndsb.datasets.splits import chosen_by_folders, hold_out, left_to_learn, nothing_to_validate_on, scorable
from ndsb.errors import UserError
from ndsb.evaluation.calibration import spread
from ndsb.model import Model, learnt_by
from ndsb.recipes import Recipe

MOST_CALIBRATION_IMAGES = 1500
# Counts learn from the calibration images how the errors vary between samples or days.
CALIBRATION_PIECES = 6
MOST_DRAWS = 4


class Split(NamedTuple):
    """Positions in the dataset."""

    training: np.ndarray
    validation: np.ndarray
    calibration: np.ndarray
    n_learnt: int  # images of a list or folder left out of validation because an earlier model learnt from them


class _History(NamedTuple):
    """For each image, what earlier models did with it."""

    learnt: np.ndarray
    validated: np.ndarray
    calibrated: np.ndarray


def choose_split(recipe: Recipe, dataset: Dataset, earlier: Sequence[Model] = ()) -> Split:
    """What `earlier` models learnt from can only be trained on, and what they held out stays held out."""
    history = _history(dataset, earlier)
    for _ in range(MOST_DRAWS):
        split = _draw(recipe, dataset, history)
        # The test that `evaluate` will make. It can find a few pairs that the groups lack.
        held_out = np.union1d(split.validation, split.calibration)
        rows, copied = copy_pairs(dataset.fingerprints[held_out], dataset.fingerprints[split.training])
        if not len(rows):
            return split
        ends = dataset.groups[held_out[rows]], dataset.groups[split.training[copied]]
        dataset = dataclasses.replace(dataset, groups=components(len(dataset), *ends)[dataset.groups])
    return split._replace(training=np.delete(split.training, copied))


def _history(dataset: Dataset, earlier: Sequence[Model]) -> _History:
    learnt = matches(dataset.fingerprints, learnt_by(earlier))
    validated, calibrated = np.zeros((2, len(dataset)), bool)
    for model in earlier:
        if model.calibration and model.was_calibrated_apart:
            calibrated |= matches(dataset.fingerprints, model.calibration.fingerprints)
        if len(model.validation_fingerprints):
            validated |= matches(dataset.fingerprints, model.validation_fingerprints)
        else:
            # Format 1 does not say. They are what little it left of a class that it otherwise learnt.
            left = ~learnt & ~calibrated
            shares = np.bincount(dataset.labels, left) / np.maximum(np.bincount(dataset.labels), 1)
            validated |= left & (shares <= min(2 * model.training.get("validation", 0), 0.75))[dataset.labels]
    return _History(learnt, validated, calibrated)


def _draw(recipe: Recipe, dataset: Dataset, history: _History) -> Split:
    unseen = np.setdiff1d(scorable(dataset), np.flatnonzero(_with_copies(dataset, history.learnt)))
    if recipe.validation_list:
        training, validation = split_by_list(dataset, recipe.validation_list)
    else:
        chosen = chosen_by_folders(dataset)
        if chosen is None:
            chosen = _validation(recipe, dataset, unseen, history)
        training, validation = left_to_learn(dataset, chosen), chosen
    scored = validation[~history.learnt[validation]]
    if not len(scored) and not history.learnt.any():
        raise nothing_to_validate_on(dataset, recipe.validation)
    if not len(scored):
        raise UserError(
            "An earlier model learnt from every validation image, so no honest score is left. "
            "Add the images that it was validated on, or new ones."
        )
    if recipe.calibration:
        among = np.intersect1d(training, unseen)
        theirs = _still_held_out(dataset, training, among[_with_copies(dataset, history.calibrated)[among]])
        share = min(recipe.calibration, MOST_CALIBRATION_IMAGES / (len(training) if len(theirs) else len(among) or 1))
        # With no seed of the run's, so that all runs on one split can join in an ensemble or teach each other.
        ours = hold_out(dataset, np.setdiff1d(among, theirs), share, seed=0, pieces=CALIBRATION_PIECES)
        calibration = np.union1d(theirs, ours)
        training = np.intersect1d(training, left_to_learn(dataset, np.union1d(validation, calibration)))
    else:
        # The posts choose on their validation images.
        calibration = spread(scored, MOST_CALIBRATION_IMAGES * (recipe.keep == "best"))
    return Split(training, scored, calibration, len(validation) - len(scored))


def _validation(recipe: Recipe, dataset: Dataset, unseen: np.ndarray, history: _History) -> np.ndarray:
    """The earlier models' own, and the recipe's share of the new images."""
    everything = np.arange(len(dataset))
    theirs = _still_held_out(dataset, everything, unseen[_with_copies(dataset, history.validated)[unseen]])
    calibrated = _still_held_out(dataset, everything, unseen[_with_copies(dataset, history.calibrated)[unseen]])
    new = np.setdiff1d(unseen, np.union1d(theirs, calibrated))
    return np.union1d(theirs, hold_out(dataset, new, recipe.validation, recipe.seed_of_split))


def _still_held_out(dataset: Dataset, among: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """But for the classes that have nothing else to learn from: there, the user means these to be learnt."""
    bare = ~np.isin(dataset.labels[held_out], dataset.labels[np.setdiff1d(among, held_out)])
    return held_out[~np.isin(dataset.groups[held_out], dataset.groups[held_out[bare]])]


def _with_copies(dataset: Dataset, marked: np.ndarray) -> np.ndarray:
    return np.isin(dataset.groups, dataset.groups[marked])

"""A run's parts of the data: what it trains, calibrates and validates on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ndsb.datasets import Dataset, matches, split, split_by_list
from ndsb.datasets.splits import hold_out
from ndsb.errors import UserError
from ndsb.evaluation.calibration import spread
from ndsb.model import Model, learnt_by
from ndsb.recipes import Recipe

MOST_CALIBRATION_IMAGES = 1500


class Split(NamedTuple):
    """Positions in the dataset."""

    training: np.ndarray
    validation: np.ndarray
    calibration: np.ndarray
    n_learnt: int  # validation images left out because an earlier model learnt from them


def choose_split(recipe: Recipe, dataset: Dataset, earlier: Sequence[Model] = ()) -> Split:
    """The images that `earlier` models learnt from can only be trained on."""
    if recipe.validation_list:
        training, validation = split_by_list(dataset, recipe.validation_list)
    else:
        training, validation = split(dataset, recipe.validation, recipe.seed_of_split)
    unseen = ~matches(dataset.fingerprints, learnt_by(earlier))
    scored = validation[unseen[validation]]
    if not len(scored):
        raise UserError(
            "An earlier model learnt from every validation image, so no honest score is left. "
            "Use that run's --seed and --validation, or add new images."
        )
    if recipe.calibration:
        # With no seed of the run's, so that all runs on one split can join in an ensemble or teach each other.
        count = min(recipe.calibration * len(training), MOST_CALIBRATION_IMAGES)
        choices = [hold_out(dataset, training, count / len(training), seed=0)]
        # On another split, an earlier model has learnt most of those, but not the ones that it was calibrated on.
        for model in earlier:
            if model.calibration and model.training.get("calibration"):
                theirs = training[matches(dataset.fingerprints[training], model.calibration.fingerprints)]
                choices += [theirs] * (2 * len(theirs) < len(training))
        calibration = max((c[~np.isin(dataset.groups[c], dataset.groups[~unseen])] for c in choices), key=len)
        training = np.setdiff1d(training, calibration)
    else:
        # The posts choose on their validation images.
        calibration = spread(scored, MOST_CALIBRATION_IMAGES * (recipe.keep == "best"))
    return Split(training, scored, calibration, len(validation) - len(scored))


Parts, divide = Split, choose_split

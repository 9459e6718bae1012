"""Where a run starts: its parts of the data, and the recipe's own network or what `init` takes from a model."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ndsb.datasets import Dataset, Preprocessing, matches, split, split_by_list
from ndsb.datasets.splits import hold_out
from ndsb.errors import UserError
from ndsb.model import Model, learnt_by
from ndsb.recipes import Recipe
from ndsb.recipes.network import Builder, Network, get_values

MOST_CALIBRATION_IMAGES = 1500


class Parts(NamedTuple):
    """Positions in the dataset."""

    training: np.ndarray
    validation: np.ndarray
    calibration: np.ndarray
    n_learnt: int  # validation images left out because an earlier model learnt from them


def with_network_of(recipe: Recipe, earlier: Model | None) -> Recipe:
    """A network that is taken whole brings its settings and its preprocessing, though it may gain colour."""
    if earlier is None or recipe.init_layers == "conv":
        return recipe
    way, same_kind = earlier.preprocessing, earlier.training.get("network") == recipe.network
    taken = {key: value for key, value in earlier.training.items() if same_kind and key in recipe.decided_by_init()}
    taken |= {"side": way.side, "fit": way.fit, "trim": way.trim, "pixel_scale": earlier.pixel_scale}
    return recipe.model_copy(update=taken | {"colour": way.colour or recipe.colour})


def divide(recipe: Recipe, dataset: Dataset, earlier: Sequence[Model] = ()) -> Parts:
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
    return Parts(training, scored, calibration, len(validation) - len(scored))


def spread(indices: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of them, evenly spaced."""
    return indices[np.linspace(0, len(indices), min(count, len(indices)), endpoint=False).astype(int)]


def first_model(
    recipe: Recipe, way: Preprocessing, classes: list[str], build: Builder | None, earlier: Model | None
) -> tuple[Model, Network]:
    """The model before its first step, and its network."""
    whole = earlier is not None and recipe.init_layers == "all"
    layers = earlier.layers if earlier and whole else recipe.describe()
    source = layers or build
    if source is None:
        raise UserError(f"The network of {recipe.init} was built in Python. Name it again with --recipe FILE.py.")
    published = {} if whole else recipe.starting_weights()
    network = Network(source, way.side, len(classes), recipe.seed, channels=way.shape[0], coming=published)
    _copy(_fitting(published, network), network)
    if earlier:
        _copy(_taken(earlier, network, whole, classes), network)
    return Model(layers, way, recipe.pixel_scale, classes, get_values(network.variables)), network


def _taken(earlier: Model, network: Network, whole: bool, classes: list[str]) -> dict[str, np.ndarray]:
    fitting = _fitting(earlier.weights, network)
    if whole:
        new = set() if earlier.classes == classes else {param.name for param in network.last_params}
        names = set(network.variables) - new
        if unfit := names - set(fitting):
            raise UserError(f"The model of --init has no {min(unfit)} that fits this network. Name its own FILE.py.")
    else:
        filters = {name for name, value in fitting.items() if value.ndim == 4}
        names = filters | ({re.sub(r"W(#\d+)?$", r"b\1", name) for name in filters} & set(fitting))
        if not names:
            raise UserError("No convolution of --init has the name and shape of one in this network. Leave it out.")
    return {name: fitting[name] for name in names}


def _fitting(weights: dict[str, np.ndarray], network: Network) -> dict[str, np.ndarray]:
    """Those that have a place in the network. Filters go between grey and colour, and act as before on grey."""
    fitting = {}
    for name in weights.keys() & network.variables.keys():
        value, shape = weights[name], network.variables[name].get_value(borrow=True).shape
        if value.ndim == len(shape) == 4 and {value.shape[1], shape[1]} == {1, 3}:
            value = value.sum(axis=1, keepdims=True).repeat(shape[1], axis=1) / np.float32(shape[1])
        if value.shape == shape:
            fitting[name] = value
    return fitting


def _copy(weights: dict[str, np.ndarray], network: Network) -> None:
    for name, value in weights.items():
        network.variables[name].set_value(np.ascontiguousarray(value).reshape(value.shape))

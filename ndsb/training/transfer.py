"""Where a run starts: the recipe's own network, or what `init` takes from a model."""

import dataclasses
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ndsb.datasets import Preprocessing
from ndsb.errors import UserError
from ndsb.model import Model, load_model
from ndsb.networks.building import Builder, Network, get_values
from ndsb.recipes import Recipe

# Among this many, a new last layer finds useful ones from zero, and a random start would only add noise.
# Fewer must themselves change, which takes longer behind zeros.
MANY_FEATURES = 128


def earlier_model(recipe: Recipe, resumed: Path | None) -> Model | None:
    """The model of `init`. A `resumed` run keeps the network that it took then: a release may replace `pretrained`."""
    if not recipe.init:
        return None
    earlier = load_model(recipe.init)
    if resumed:
        with suppress(FileNotFoundError, UserError):
            own = load_model(resumed)
            way = dataclasses.replace(own.preprocessing, colour=earlier.preprocessing.colour)
            training = own.training | {"calibration": earlier.training.get("calibration")}
            return dataclasses.replace(
                own,
                preprocessing=way,
                training=training,
                fingerprints=earlier.fingerprints,
                calibration=earlier.calibration,
            )
    return earlier


def with_network_of(recipe: Recipe, earlier: Model | None) -> Recipe:
    """A network that is taken whole brings its settings and its preprocessing, though it may gain colour."""
    if earlier is None or recipe.init_layers == "conv":
        return recipe
    way, theirs = earlier.preprocessing, _settings_that_apply(recipe, earlier)
    taken = {key: theirs[key] for key in recipe.decided_by_init() & theirs.keys()}
    taken |= {"side": way.side, "fit": way.fit, "trim": way.trim, "pixel_scale": earlier.pixel_scale}
    return recipe.model_copy(update=taken | {"colour": way.colour or recipe.colour})


def overruled(asked: Recipe, recipe: Recipe, earlier: Model | None) -> list[str]:
    """Those that the user named, and that the network of `init` makes void."""
    used, fields = recipe.model_dump(), type(recipe).model_fields
    if earlier and not _settings_that_apply(recipe, earlier):
        used |= {key: fields[key].default for key in fields.keys() - Recipe.model_fields.keys()}
    return sorted(key for key in recipe.decided_by_init() & asked.model_fields_set if getattr(asked, key) != used[key])


def _settings_that_apply(recipe: Recipe, earlier: Model) -> dict[str, Any]:
    """It has none if it is another kind of network than the recipe's own."""
    return earlier.training if earlier.training.get("network") == recipe.network else {}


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
        new = [] if earlier.classes == classes else network.last_params
        names = set(network.variables) - {param.name for param in new}
        if unfit := names - set(fitting):
            raise UserError(f"The model of --init has no {min(unfit)} that fits this network. Name its own FILE.py.")
        # A user's own code chooses for itself.
        if earlier.layers and any(param.ndim == 2 and len(param.get_value()) >= MANY_FEATURES for param in new):
            return fitting | {param.name: np.zeros_like(param.get_value()) for param in new}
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

"""Where a run starts: the recipe's own network, or what `init` takes from a model."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from ndsb.datasets import Preprocessing
from ndsb.errors import UserError
from ndsb.model import Model, load_model
from ndsb.networks.building import Builder, Network, get_values
from ndsb.networks.wiring import Layers
from ndsb.recipes import Recipe

# Among this many, a new last layer finds useful ones from zero, and a random start would only add noise.
# Fewer must themselves change, which takes longer behind zeros.
MANY_FEATURES = 128


def settings_of(init: str) -> dict[str, Any]:
    model = load_model(init)
    return model.training | vars(model.preprocessing) | {"pixel_scale": model.pixel_scale}


def new_network(
    layers: Layers,
    build: Builder | None,
    preprocessing: Preprocessing,
    classes: list[str],
    seed: int,
    coming: Collection[str] = (),
) -> Network:
    if (source := layers or build) is None:
        raise UserError("The recipe has no layers. List them, or name the file that builds them with --recipe FILE.py.")
    return Network(source, preprocessing.side, len(classes), seed, channels=preprocessing.shape[0], coming=coming)


def first_model(
    recipe: Recipe, preprocessing: Preprocessing, classes: list[str], build: Builder | None, earlier: Model | None
) -> tuple[Model, Network]:
    """The model before its first step, and its network."""
    if earlier and recipe.takes_network and earlier.layers and build:
        raise UserError("`build` has no effect, since --init brings its own network. Add --set init_layers=conv.")
    layers, published = (earlier.layers, {}) if earlier and recipe.takes_network else recipe.start()
    network = new_network(layers, build, preprocessing, classes, recipe.seed, published)
    if not layers:
        _check_built(recipe, network)
    _copy(_fitting(published, network), network)
    if earlier:
        _copy(_whole(earlier, network, classes) if recipe.takes_network else _convolutions(earlier, network), network)
    return Model(layers, preprocessing, recipe.pixel_scale, classes, get_values(network.variables)), network


def _check_built(recipe: Recipe, network: Network) -> None:
    if "sizes" in recipe.model_fields_set and recipe.sizes != network.uses_sizes:
        uses = "uses" if network.uses_sizes else "does not use"
        raise UserError(f"The setting sizes has no effect, since `build` {uses} `inputs.sizes`. Leave it out.")
    rows = network.answer_probe()
    if rows.min() >= 0 and np.allclose(rows.sum(axis=1), 1, atol=1e-4):
        raise UserError("`build` returns probabilities. Return the logits, such as a LogisticLayer's `logits`.")


def _whole(earlier: Model, network: Network, classes: list[str]) -> dict[str, np.ndarray]:
    """In the last layer, each class that remains keeps its own weights."""
    weights = _fitting(earlier.weights, network)
    last = [] if earlier.classes == classes else network.last_params
    if unfit := network.variables.keys() - {param.name for param in last} - weights.keys():
        raise UserError(f"The model of --init has no {min(unfit)} that fits this network. Name its own FILE.py.")
    # A user's own code chooses for itself.
    from_zero = earlier.layers and any(param.ndim == 2 and len(param.get_value()) >= MANY_FEATURES for param in last)
    remaining = [name for name in classes if name in earlier.classes]
    ours, theirs = ([names.index(name) for name in remaining] for names in (classes, earlier.classes))
    for param in last:
        weights[param.name] = value = np.zeros_like(param.get_value()) if from_zero else param.get_value()
        old = earlier.weights.get(param.name)
        if old is not None and value.ndim and old.shape == (*value.shape[:-1], len(earlier.classes)):
            value[..., ours] = old[..., theirs]
    return weights


def _convolutions(earlier: Model, network: Network) -> dict[str, np.ndarray]:
    fitting = _fitting(earlier.weights, network)
    filters = {name for name, value in fitting.items() if value.ndim == 4}
    if not filters:
        raise UserError("No convolution of --init has the name and shape of one in this network. Leave it out.")
    biases = {re.sub(r"W(#\d+)?$", r"b\1", name) for name in filters}
    return {name: fitting[name] for name in (filters | biases) & fitting.keys()}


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

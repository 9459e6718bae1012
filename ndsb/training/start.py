"""Where a run starts: the recipe's own network, or what `init` takes from an earlier model."""

import re

import numpy as np

from ndsb.datasets import Dataset, Preprocessing, matches, split, split_by_list
from ndsb.datasets.splits import Split
from ndsb.errors import UserError
from ndsb.model import Model
from ndsb.recipes import Recipe
from ndsb.recipes.network import Builder, Network, connect, get_values


def with_preprocessing_of(recipe: Recipe, earlier: Model | None) -> Recipe:
    """A network that is taken whole needs its images as it has always had them."""
    if earlier is None or recipe.init_layers == "conv":
        return recipe
    side, fit = earlier.preprocessing.side, earlier.preprocessing.fit
    return recipe.model_copy(update={"side": side, "fit": fit, "pixel_scale": earlier.pixel_scale})


def split_unseen(recipe: Recipe, dataset: Dataset, earlier: Model | None) -> tuple[Split, int]:
    """The split, less the validation images that the earlier model learnt from, and their number."""
    listed = recipe.validation_list
    training, validation = split_by_list(dataset, listed) if listed else split(dataset, recipe.validation, recipe.seed)
    if earlier is None:
        return (training, validation), 0
    learnt = matches(dataset.fingerprints[validation], earlier.fingerprints)
    if learnt.all():
        raise UserError(
            f"{recipe.init} learnt from every validation image, so no honest score is left. "
            "Use that run's --seed and --validation, or add new images."
        )
    return (training, validation[~learnt]), int(learnt.sum())


def first_model(
    recipe: Recipe, dataset: Dataset, training: np.ndarray, build: Builder | None, earlier: Model | None
) -> tuple[Model, Network]:
    """The model before its first step, and its network."""
    whole = earlier is not None and recipe.init_layers == "all"
    layers = earlier.layers if earlier and whole else connect(recipe.describe())
    source = layers or build
    if source is None:
        raise UserError(f"The network of {recipe.init} was built in Python. Name it again with --recipe FILE.py.")
    network = Network(source, recipe.side, len(dataset.classes), recipe.seed)
    fingerprints = dataset.fingerprints[training]
    if earlier:
        _copy_weights(earlier, network, whole, same_classes=earlier.classes == dataset.classes)
        fingerprints = np.unique(np.concatenate([earlier.fingerprints, fingerprints]), axis=0)
    preprocessing, weights = Preprocessing(recipe.side, recipe.fit), get_values(network.variables)
    return Model(layers, preprocessing, recipe.pixel_scale, dataset.classes, weights, fingerprints, {}), network


def _copy_weights(earlier: Model, network: Network, whole: bool, same_classes: bool) -> None:
    stored = earlier.weights
    fitting = {
        name
        for name, variable in network.variables.items()
        if name in stored and stored[name].shape == variable.get_value(borrow=True).shape
    }
    if whole:
        names = set(network.variables) - (set() if same_classes else {param.name for param in network.last_params})
        if unfit := names - fitting:
            raise UserError(f"The model of --init has no {min(unfit)} that fits this network. Name its own FILE.py.")
    else:
        filters = {name for name in fitting if stored[name].ndim == 4}
        names = filters | ({re.sub(r"W(#\d+)?$", r"b\1", name) for name in filters} & fitting)
        if not names:
            raise UserError("No convolution of --init has the name and shape of one in this network. Leave it out.")
    for name in names:
        network.variables[name].set_value(stored[name])

"""From names, TOML files and `KEY=VALUE` text to a checked recipe, and back to TOML."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from ndsb.errors import UserError
from ndsb.networks.options import explain
from ndsb.recipes.cyclic import Cyclic
from ndsb.recipes.fast import Fast
from ndsb.recipes.lenet import LeNet
from ndsb.recipes.resnet18 import ResNet18
from ndsb.recipes.settings import Coded, Listed, Recipe
from ndsb.recipes.vgg10 import Vgg10

RECIPES: dict[str, type[Recipe]] = {
    "lenet": LeNet,
    "vgg10": Vgg10,
    "fast": Fast,
    "cyclic": Cyclic,
    "resnet18": ResNet18,
}
PLACES = {"data", "classes", "validation_list", "init", "teachers", "unlabelled", "backend"}
# What a run had if its recipe.toml is older than the setting.
FORMER_DEFAULTS = {"reduced_precision": False, "teacher_temperature": 1.0}
FORMER_RESNET18 = {"n_stages": 4, "hidden": 0}
_KINDS: dict[str, type[Recipe]] = {**RECIPES, "layers": Listed, "python": Coded}


def make_recipe(network: str = "lenet", **settings: Any) -> Recipe:
    """The defaults of a built-in recipe, or of "layers" or "python", with `settings` in their place."""
    if not isinstance(network, str) or network not in _KINDS:
        raise UserError(f"There is no network {network!r}. Choose {', '.join(_KINDS)}.")
    try:
        recipe = _KINDS[network](network=network, **settings)
        as_toml(recipe).encode()
        return recipe
    except UnicodeEncodeError:
        raise UserError("A path or name is not valid Unicode, so recipe.toml cannot hold it. Rename it.") from None
    except ValidationError as error:
        raise UserError(f"Bad setting: {explain(error, _KINDS[network].model_fields)}") from None


def read_settings(source: str) -> dict[str, Any]:
    """The settings that a built-in recipe's name, or a TOML file, stands for."""
    if source in RECIPES:
        return {"network": source}
    if not source.lower().endswith(".toml"):
        raise UserError(f"There is no recipe {source!r}. Choose {', '.join(RECIPES)}, a .toml file or a .py file.")
    try:
        settings = tomllib.loads(Path(source).read_text("utf-8-sig"))
    except ValueError as error:
        raise UserError(f"{source} is not TOML in UTF-8: {error}.") from None
    is_a_runs = Recipe.model_fields.keys() - FORMER_DEFAULTS.keys() - {"split_seed"} <= settings.keys()
    settings = _former_defaults(settings["network"]) | settings if is_a_runs else settings
    return {"network": "layers"} | settings if "layers" in settings else settings


def as_new_as(stored: Recipe, recipe: Recipe) -> Recipe:
    """`recipe`, without any default that came after the `stored` run began."""
    newer = _former_defaults(recipe.network).keys() - recipe.model_fields_set
    return recipe.model_copy(update=stored.model_dump(include=newer))


def _former_defaults(network: str) -> dict[str, Any]:
    return FORMER_DEFAULTS | (FORMER_RESNET18 if network == "resnet18" else {})


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Each is KEY=VALUE, with the value as in TOML, or else as plain text."""
    settings = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise UserError(f"A setting is written KEY=VALUE, such as batch_size=64, not {assignment!r}.")
        try:
            settings[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key] = text
    return settings


def as_toml(recipe: Recipe) -> str:
    return tomli_w.dumps(recipe.model_dump(exclude_none=True))


def differences(recipe: Recipe, settings: Mapping[str, Any]) -> list[str]:
    """What `recipe` has that `settings` would change. The data may move and the backend change."""
    if settings.get("network", recipe.network) != recipe.network:
        return [f"network = {recipe.network}"]
    stored = recipe.model_dump()
    changed = make_recipe(**stored | dict(settings)).model_dump()
    free = PLACES | recipe.decided_by_init()
    return [f"{key} = {value!r}" for key, value in stored.items() if changed[key] != value and key not in free]

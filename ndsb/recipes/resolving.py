"""Which setting wins."""

import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from pydantic import ValidationError

from ndsb.errors import UserError
from ndsb.networks.options import explain
from ndsb.recipes.reading import KINDS, Rank, Source, as_toml, given
from ndsb.recipes.settings import PLACES, PREPROCESSING, Recipe

# These say one thing in several ways, so each takes the place of what weaker sources said of the others.
REPLACES = {
    "epochs": ["minutes", "steps"],
    "minutes": ["epochs"],
    "steps": ["epochs", "minutes"],
    "validation": ["validation_list"],
    "validation_list": ["validation"],
}


class Resolved(NamedTuple):
    recipe: Recipe
    functions: dict[str, Callable[..., Any]]
    explanation: str


def make_recipe(network: str = "lenet", **settings: Any) -> Recipe:
    """The defaults of a built-in recipe, or of "layers" or "python", with `settings` in their place."""
    return resolve([given("given", {"network": network} | settings)]).recipe


def resolve(sources: Iterable[Source], settings_of: Callable[[str], dict[str, Any]] | None = None) -> Resolved:
    """The recipe's defaults give way to those that suit the job, those to `sources`, and all to the model of `init`.

    `settings_of` gives that model's.
    """
    sources = sorted(sources, key=lambda source: source.rank)
    asked = _values(_winners(sources))
    if not isinstance(network := asked.setdefault("network", "lenet"), str) or network not in KINDS:
        raise UserError(f"There is no network {network!r}. Choose {', '.join(KINDS)}.")
    kind, resumed = KINDS[network], next((source for source in sources if source.rank == Rank.RESUMED), None)
    if resumed and (before := resumed.settings.get("network", network)) != network:
        raise UserError(f"That run was started with network = {before}. Resume it so, or choose another --out.")
    job, suited = kind.defaults_for_the_job(asked)
    defaults = {"": kind.defaults | {"network": network}, f"its defaults for {job}": suited}
    winners = _winners([*(Source(name, part, Rank.DEFAULTS, False) for name, part in defaults.items()), *sources])
    recipe, notes = _checked(kind, winners), []

    if recipe.takes_network and settings_of:
        theirs, fixed = (
            resumed.settings if resumed else settings_of(recipe.init),
            PREPROCESSING | kind.network_settings(),
        )
        if keys := [key for key in sorted(fixed & recipe.model_fields_set) if getattr(recipe, key) != theirs.get(key)]:
            notes += [
                f"The model of --init keeps its own {', '.join(keys)}. To have yours, add --set init_layers=conv."
            ]
        # It may gain colour, but not lose it.
        taken = {key for key in theirs if key in PREPROCESSING or (key == "colour" and theirs[key] is True)}
        winners = {key: winners[key] for key in winners if key not in fixed or not winners[key].chosen}
        winners |= dict.fromkeys(sorted(taken), Source("the model of --init", theirs, chosen=False))
        recipe = _checked(kind, winners)
    if resumed and (changed := _changes(resumed, recipe)):
        raise UserError(f"That run was started with {', '.join(changed)}. Resume it so, or choose another --out.")
    functions = {name: function for source in sources for name, function in source.functions.items()}
    return Resolved(recipe, functions, "\n".join([*_explained(recipe, winners), *([] if resumed else notes)]))


def _winners(sources: Iterable[Source]) -> dict[str, Source]:
    winners: dict[str, Source] = {}
    for source in sources:
        said = source.settings
        replaced = {other for key in REPLACES if said.get(key) for other in REPLACES[key]}
        if "minutes" in winners and said.get("minutes") not in (None, winners["minutes"].settings["minutes"]):
            replaced.add("steps")  # which the earlier minutes came to
        winners = {key: winners[key] for key in winners if key not in replaced} | dict.fromkeys(said, source)
    return winners


def _values(winners: dict[str, Source]) -> dict[str, Any]:
    return {key: source.settings[key] for key, source in winners.items()}


def _checked(kind: type[Recipe], winners: dict[str, Source]) -> Recipe:
    try:
        as_toml(recipe := kind(**_values(winners)))
    except UnicodeEncodeError:
        raise UserError("A path or name is not valid Unicode, so recipe.toml cannot hold it. Rename it.") from None
    except ValidationError as error:
        raise UserError(f"Bad setting: {explain(error, kind.model_fields)}") from None
    recipe.model_fields_set.intersection_update(key for key, source in winners.items() if source.chosen)
    return recipe


def _changes(resumed: Source, recipe: Recipe) -> list[str]:
    """What the run had where `recipe` differs."""
    before, now = resolve([resumed._replace(rank=Rank.GIVEN)]).recipe.in_effect(), recipe.in_effect()
    keys = [key for key in before | now if before.get(key) != now.get(key) and key not in PLACES]
    return [f"{key} = {before[key]!r}" if key in before else f"no {key}" for key in keys]


def _explained(recipe: Recipe, winners: dict[str, Source]) -> list[str]:
    """A line for each source that changed the recipe's usual defaults."""
    lines: dict[str, list[str]] = {}
    for key, value in recipe.in_effect().items():
        if key in winners and winners[key].name and key not in ("network", "data", "layers"):
            text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
            lines.setdefault(winners[key].name, []).append(f"{key}={text}")
    return [f"Recipe {recipe.network}.", *(f"  From {name}: {' '.join(said)}" for name, said in lines.items())]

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
    code: str  # of the files that they came from
    explanation: str


def make_recipe(network: str = "lenet", **settings: Any) -> Recipe:
    """The defaults of a built-in recipe, or of "layers" or "python", with `settings` in their place."""
    return resolve([given("given", {"network": network} | settings)]).recipe


def resolve(sources: Iterable[Source], settings_of: Callable[[str], dict[str, Any]] | None = None) -> Resolved:
    """The recipe's defaults give way to those that suit the job, those to `sources`, and all to the model of `init`.

    `settings_of` gives that model's.
    """
    sources = sorted(sources, key=lambda source: source.rank)
    functions = {name: function for source in sources for name, function in source.functions.items()}
    asked = _values(_winners(sources))
    if own := functions.keys() - {"build"}:
        sources.append(Source("Python", {"functions": sorted({*own, *asked.get("functions", ())})}, chosen=False))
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
        theirs = resumed.settings if resumed else settings_of(recipe.init)
        # It may gain colour, but not lose it.
        taken = PREPROCESSING | ({"colour"} if theirs.get("colour") is True else set())
        fixed = taken | kind.network_settings()
        if keys := [key for key in sorted(fixed & recipe.model_fields_set) if getattr(recipe, key) != theirs.get(key)]:
            notes = [f"The model of --init keeps its own {', '.join(keys)}. To have yours, add --set init_layers=conv."]
        winners = {key: winners[key] for key in winners if key not in fixed or not winners[key].chosen}
        winners |= dict.fromkeys(taken & theirs.keys(), Source("the model of --init", theirs, Rank.DEFAULTS, False))
        recipe = _checked(kind, winners)
    if resumed and (changed := _changes(resumed, recipe)):
        raise UserError(f"That run was started with {', '.join(changed)}. Resume it so, or choose another --out.")
    explanation = "\n".join(_explained(recipe, winners) + ([] if resumed else notes))
    return Resolved(recipe, functions, "".join(source.code for source in sources), explanation)


def check_runnable(resolved: Resolved) -> None:
    """Refuse a recipe without its code, and a chosen setting that would change nothing: an ablation would mislead."""
    recipe, functions, chosen = resolved.recipe, resolved.functions, resolved.recipe.model_fields_set
    needed = ["build", *recipe.functions] if recipe.network == "python" else recipe.functions
    if missing := [name for name in needed if name not in functions]:
        raise UserError(f"This recipe needs its function `{missing[0]}`. Name its code with --recipe FILE.py.")
    if "build" in functions and recipe.network != "python":
        raise UserError(f"`build` has no effect with the network {recipe.network}. Leave out one of them.")
    idle = recipe.without_effect() | ({"minutes": "beside steps"} if recipe.steps and "steps" in chosen else {})
    # A network's own settings are checked against the network. A list that overrules the split is only noted.
    for key in sorted((idle.keys() & chosen) - recipe.network_settings() - {"validation", "split_seed"}):
        if getattr(recipe, key):  # Turning a setting off asks for no effect.
            raise UserError(f"The setting {key} has no effect {idle[key]}. Leave it out.")


def _winners(sources: Iterable[Source]) -> dict[str, Source]:
    winners: dict[str, Source] = {}
    for source in sources:
        said = source.settings
        replaced = {other for key in REPLACES if said.get(key) for other in REPLACES[key]}
        steps = winners.get("steps")
        if steps and not steps.chosen and said.get("minutes") not in (None, steps.settings.get("minutes")):
            replaced.add("steps")  # A run's record yields to another length.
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
    said = [f"Recipe {recipe.network}.", *(f"  From {name}: {' '.join(part)}" for name, part in lines.items())]
    named = [key for key, source in winners.items() if source.rank >= Rank.CODE and source.name]
    unused = recipe.without_effect().keys() - recipe.network_settings()
    if idle := [key for key in named if key in unused and winners[key].settings[key]]:
        said.append(f"  Without effect: {', '.join(idle)}")
    return said

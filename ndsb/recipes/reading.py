"""Where settings come from: a recipe's name, a TOML or Python file, or `KEY=VALUE` text. And a run's own TOML."""

import ast
import hashlib
import os
import tomllib
from collections.abc import Callable, Iterable
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from ndsb.errors import UserError
from ndsb.networks.user_code import run_recipe_file
from ndsb.recipes.lenet import LeNet
from ndsb.recipes.modern import Cyclic, Fast, ResNet18
from ndsb.recipes.settings import PLACES, Listed, Recipe
from ndsb.recipes.vgg10 import Vgg10

RECIPES: dict[str, type[Recipe]] = dict(lenet=LeNet, vgg10=Vgg10, fast=Fast, cyclic=Cyclic, resnet18=ResNet18)
KINDS = RECIPES | {"layers": Listed, "python": Recipe}
HEADER = "# The settings of a run, as ndsb train wrote them. Checksum: "

Rank = IntEnum("Rank", "DEFAULTS CODE RESUMED GIVEN")


class Source(NamedTuple):
    """A higher rank wins, and within a rank the later source."""

    name: str
    settings: dict[str, Any]
    rank: Rank = Rank.GIVEN
    chosen: bool = True  # by a person: not a default, nor what a run has recorded
    functions: dict[str, Callable[..., Any]] = {}
    code: str = ""  # of its file, without comments and layout


def given(name: str, settings: dict[str, Any], **more: Any) -> Source:
    """With whole paths, so that the run resumes and repeats from any folder."""
    paths = (settings.keys() & PLACES) - {"backend"}
    if os.path.exists(str(settings.get("hub", ""))):
        paths.add("hub")
    return Source(name, settings | {key: _whole_path(settings[key]) for key in paths}, **more)


def _whole_path(name: Any) -> Any:
    if isinstance(name, list):
        return list(map(_whole_path, name))
    return str(Path(name).resolve()) if isinstance(name, str) and name not in ("", "pretrained", "winners") else name


def read_source(source: str | os.PathLike | Callable[..., Any]) -> Source:
    """Of a built-in recipe's name, a file, or a `build` function."""
    if callable(source):
        return Source("build", {"network": "python"}, functions={"build": source})
    if (name := os.fspath(source)) in RECIPES:
        return Source(name, {"network": name})
    if name.lower().endswith(".py"):
        functions, settings = run_recipe_file(Path(name))
        network = {"network": "python"} if "build" in functions else {}
        code = ast.unparse(ast.parse(Path(name).read_bytes()))
        return given(name, settings | network, rank=Rank.CODE, functions=functions, code=code)
    if not name.lower().endswith(".toml"):
        raise UserError(f"There is no recipe {name!r}. Choose {', '.join(RECIPES)}, a .toml file or a .py file.")
    try:
        settings = tomllib.loads(text := Path(name).read_text("utf-8-sig"))
    except ValueError as error:
        raise UserError(f"{name} is not TOML in UTF-8: {error}.") from None
    if _lists_everything(settings):
        # What the runs of release 0.1.0 had, before these were settings.
        stages = {"n_stages": 4, "hidden": 0} if settings["network"] == "resnet18" else {}
        return given(name, {"reduced_precision": False, "teacher_temperature": 1.0} | stages | settings, chosen=False)
    network = {"network": "layers"} if "layers" in settings else {}
    return given(name, network | settings, chosen=text != _signed(text.partition("\n")[2]))


def read_settings(source: str) -> dict[str, Any]:
    return read_source(source).settings


def _lists_everything(settings: dict[str, Any]) -> bool:
    """As a run's recipe.toml did up to release 0.3.1. Nobody would write all these by hand."""
    return settings.keys() >= {"network", "classes", "validation_list", "init", "unlabelled", "clip", "muon_rate"}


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
    return _signed(tomli_w.dumps(recipe.in_effect()))


def _signed(text: str) -> str:
    return f"{HEADER}{hashlib.sha256(text.encode()).hexdigest()[:12]}\n{text}"

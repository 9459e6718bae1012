"""Write the manual's tables of options and settings from the code: python docs/make_tables.py"""

import argparse
import importlib
import json
from pathlib import Path
from typing import Any

from ndsb.__main__ import COMMANDS
from ndsb.recipes import RECIPES, Recipe

REFERENCE = Path(__file__).parent / "reference"
NOTICE = "<!-- Written by docs/make_tables.py. Edit the code, and run that. -->\n"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in [header, ["---"] * len(header), *rows]]
    return "".join(f"| {line} |\n" for line in lines)


def commands() -> str:
    parts = ["# Commands\n\n    ndsb predict --help\n\nThat prints a command's options, which are also below."]
    parts[0] += " Each `ndsb NAME` is also `python -m ndsb.NAME`.\n"
    for name in COMMANDS:
        parser = importlib.import_module(f"ndsb.{name}").make_parser()
        rows = [
            [f"`{_usage(action)}`", action.help % vars(action)] for action in parser._actions if action.dest != "help"
        ]
        summary = parser.description.partition("\n")[0]
        parts.append(f"## `{name}`\n\n{summary}\n\n{table(['option', 'meaning'], rows)}")
    return "\n".join([*parts, NOTICE])


def _usage(action: argparse.Action) -> str:
    value = action.metavar or "|".join(action.choices or [action.dest.upper()])
    return " ".join(
        [*action.option_strings, *[str(value)] * (action.nargs != 0), *["..."] * (action.nargs in ("+", "*"))]
    )


def settings() -> str:
    parts = ["# Settings\n\n    ndsb train my_images --recipe fast --set batch_size=64 flip=false\n"]
    parts.append("That changes two settings of a [recipe](recipes.md). A recipe's own default stands in brackets.\n")
    common = [name for name in Recipe.model_fields if name != "network"]
    rows = [[f"`{name}`", _defaults(name), Recipe.model_fields[name].description or ""] for name in common]
    parts.append(table(["setting", "default", "meaning"], rows))
    for network, recipe in RECIPES.items():
        own = {name: field for name, field in recipe.model_fields.items() if name not in Recipe.model_fields}
        rows = [
            [f"`{name}`", _shown(recipe.defaults.get(name, field.default)), field.description or ""]
            for name, field in own.items()
        ]
        parts.append(f"## `{network}`\n\n{table(['setting', 'default', 'meaning'], rows)}")
    return "\n".join([*parts, NOTICE])


def _defaults(name: str) -> str:
    usual, recipes_with = Recipe.model_fields[name].default, dict[str, list[str]]()
    for network, recipe in RECIPES.items():
        if (own := recipe.defaults.get(name, usual)) != usual:
            recipes_with.setdefault(_shown(own), []).append(network)
    others = "; ".join(f"{', '.join(networks)}: {value}" for value, networks in recipes_with.items())
    return f"{_shown(usual)} ({others})" if others else _shown(usual)


def _shown(value: Any) -> str:
    return "none" if value in (None, "", []) else json.dumps(value).strip('"')


PAGES = {"commands.md": commands, "settings.md": settings}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (REFERENCE / page).write_text(write(), "utf-8")

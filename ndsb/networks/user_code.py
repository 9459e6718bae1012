"""Running a recipe that is written in Python, and saying which of its lines failed."""

import os
import runpy
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from ndsb.errors import UserError

FUNCTIONS = ("build", "loss", "schedule", "updates", "augment")
_LIBRARIES = ("<frozen", f"{Path(__file__).parents[1]}{os.sep}", *map(sysconfig.get_path, ["stdlib", "purelib"]))


def run_recipe_file(path: Path) -> tuple[dict[str, Callable[..., Any]], dict[str, Any]]:
    """Run a file that the user has named, for its functions and its `settings`."""
    with running_user_code():
        names = runpy.run_path(str(path))
    # `from ndsb import updates` defines no function.
    functions = {name: names[name] for name in FUNCTIONS if name in names and not isinstance(names[name], ModuleType)}
    settings = names.get("settings", {})
    if not functions or not all(map(callable, functions.values())) or not isinstance(settings, dict):
        raise UserError(
            f"{path} must define one or more of the functions {', '.join(FUNCTIONS)}, and nothing else by those names. "
            "Its settings go in a dict `settings`."
        )
    return functions, settings


def read_build(path: Path) -> Callable[..., Any]:
    functions, _ = run_recipe_file(path)
    if "build" not in functions:
        raise UserError(f"{path} defines no `build(rng, inputs, n_classes)`. Name the file that built the network.")
    return functions["build"]


@contextmanager
def running_user_code() -> Iterator[None]:
    """Show the innermost line of theirs. From Python, the whole traceback is the error's cause."""
    try:
        yield
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(_LIBRARIES)]
        cause = f"{type(error).__name__}: {error}"
        if frames:
            cause = f"{frames[-1].filename}, line {frames[-1].lineno}: {cause}\n    {frames[-1].line}".rstrip()
        raise UserError(cause) from error

"""The run folder: its recipe, finding one to resume, and keeping two runs apart."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ndsb.errors import UserError
from ndsb.recipes import Recipe, as_toml, make_recipe, read_settings
from ndsb.recipes.reading import PLACES, differences
from ndsb.support.files import lock_or_refuse, write_bytes
from ndsb.support.run_files import CHECKPOINT, HISTORY, METRICS, MODEL, RECIPE, REPORT, VALIDATION

RUNS = Path("runs")
_LOCK = ".lock"


def stored_recipe(folder: Path) -> Recipe | None:
    file = folder / RECIPE
    return make_recipe(**read_settings(str(file))) if file.is_file() else None


def write_recipe(folder: Path, recipe: Recipe) -> None:
    write_bytes(folder / RECIPE, as_toml(recipe).encode())


def find_run(folder: Path | None, settings: Mapping[str, Any]) -> tuple[Path | None, Recipe | None]:
    """The run to resume, and its recipe: `folder`, or else the newest numbered one that has `settings`."""
    if folder:
        return folder, stored_recipe(folder)
    for run in _numbered_runs():
        recipe = stored_recipe(run)
        if recipe and not differences(recipe, settings) and _same_places(recipe, settings):
            return run, recipe
    return None, None


def _same_places(recipe: Recipe, settings: Mapping[str, Any]) -> bool:
    return all(
        settings.get(key, stored) == stored for key, stored in recipe.model_dump(include=PLACES - {"backend"}).items()
    )


def _numbered_runs() -> list[Path]:
    """The folders that runs without `--out` have made here, the newest first."""
    return sorted((run for run in RUNS.glob("*") if run.name.isdecimal()), key=lambda run: -int(run.name))


def check_free(folder: Path) -> None:
    """Hidden files do not count: they are all that a run leaves if it is killed as it starts."""
    if (folder / RECIPE).exists():
        raise UserError(f"{folder} already holds a run. Add --resume to go on with it, or choose another --out.")
    if folder.exists() and any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise UserError(f"{folder} is not empty, and holds no run. Choose a new or empty folder for --out.")


@contextmanager
def claim(folder: Path | None, recipe: Recipe, resume: bool) -> Iterator[Path]:
    """Hold the folder, or a new numbered one, against other runs."""
    folder = folder or new_numbered_run()
    folder.mkdir(parents=True, exist_ok=True)
    with lock_or_refuse(folder / _LOCK, f"Another run is writing to {folder}."):
        if not resume:
            check_free(folder)
            write_recipe(folder, recipe)
        for name in (RECIPE, MODEL, CHECKPOINT, HISTORY, VALIDATION, METRICS, REPORT):
            for left_by_a_kill in folder.glob(f".{name}.*.partial"):
                left_by_a_kill.unlink()
        yield folder


def new_numbered_run() -> Path:
    RUNS.mkdir(exist_ok=True)
    number = max((int(run.name) for run in _numbered_runs()), default=0)
    while True:
        number += 1
        with suppress(FileExistsError):
            (folder := RUNS / f"{number:03}").mkdir()
            return folder

"""The run folder: its recipe, finding one to resume, and keeping two runs apart."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ndsb.errors import UserError
from ndsb.recipes.reading import HEADER, Rank, Source, as_toml, read_source
from ndsb.recipes.resolving import resolve
from ndsb.recipes.settings import PLACES, Recipe
from ndsb.support.files import delete_partials, lock_or_refuse, write_bytes
from ndsb.support.run_files import CHECKPOINT, HISTORY, MODEL, RECIPE, SCORE_FILES

RUNS = Path("runs")
WHAT_A_RUN_HAS = f"A run has the {RECIPE} and {CHECKPOINT} that it wrote."
_LOCK = ".lock"


def stored_settings(folder: Path) -> Source | None:
    """Those of the run that `folder` holds, if any. A person's own recipe.toml makes no run, nor does a copy."""
    names, file = _visible(folder), folder / RECIPE
    if not file.is_file() or not (CHECKPOINT in names or names == {RECIPE}):
        return None
    source, has_header = read_source(file), file.read_text("utf-8-sig").startswith(HEADER)
    if CHECKPOINT in names:
        is_a_run = has_header or not source.chosen
    else:  # It was stopped as it began. Before the header, only its lock told.
        is_a_run = not source.chosen and (has_header or (folder / _LOCK).exists())
    return source._replace(name="", rank=Rank.RESUMED, chosen=False) if is_a_run else None


def _visible(folder: Path) -> set[str]:
    """Hidden files do not count: they are all that a run leaves if it is killed as it starts."""
    return {entry.name for entry in folder.iterdir() if not entry.name.startswith(".")} if folder.exists() else set()


def write_recipe(folder: Path, recipe: Recipe) -> None:
    write_bytes(folder / RECIPE, as_toml(recipe).encode())


def newest_run(sources: Sequence[Source]) -> Path | None:
    """Among the numbered ones that have these settings, and these data."""
    for run in _numbered_runs():
        with suppress(UserError):
            if stored := stored_settings(run):
                before, now = (resolve([stored, *more], lambda _: {}).recipe for more in ([], sources))
                if all(getattr(before, key) == getattr(now, key) for key in PLACES - {"backend"}):
                    return run
    return None


def _numbered_runs() -> list[Path]:
    """The folders that runs without `--out` have made here, the newest first."""
    return sorted((run for run in RUNS.glob("*") if run.name.isdecimal()), key=lambda run: -int(run.name))


def check_free(folder: Path) -> None:
    if stored_settings(folder):
        raise UserError(f"{folder} already holds a run. Add --resume to go on with it, or choose another --out.")
    if _visible(folder):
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
        for name in (RECIPE, MODEL, CHECKPOINT, HISTORY, *SCORE_FILES):
            delete_partials(folder / name)
        yield folder


def new_numbered_run() -> Path:
    RUNS.mkdir(exist_ok=True)
    number = max((int(run.name) for run in _numbered_runs()), default=0)
    while True:
        number += 1
        with suppress(FileExistsError):
            (folder := RUNS / f"{number:03}").mkdir()
            return folder

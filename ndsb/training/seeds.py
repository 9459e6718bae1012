"""Training an ensemble: one recipe and one split with several seeds, here or on a Dask cluster."""

import shlex
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ndsb.errors import UserError
from ndsb.evaluation.job import write_evaluation
from ndsb.inference.ensemble import load_ensemble
from ndsb.model import member_folder, member_folders
from ndsb.networks.building import read_python
from ndsb.recipes import Recipe
from ndsb.recipes.reading import as_new_as, differences
from ndsb.support.progress import say
from ndsb.support.run_files import RECIPE
from ndsb.training import train
from ndsb.training.folder import check_free, new_numbered_run, stored_recipe

# Does a rehearsal, then the runs side by side, and gives their losses in order.
RunAll = Callable[[Callable[[], None], list[Callable[[], float]]], Iterator[float]]


def train_seeds(
    recipe: Recipe, count: int, out: Path | None, code: Path | None, resume: bool, run_all: RunAll | None
) -> tuple[Path, dict[str, Any]]:
    """The ensemble's folder and its metrics. `code` is the file that builds the network, if one does."""
    if resume and not (recipe.data and out):
        raise UserError("To resume an ensemble, give its whole command again, with DATA, --resume and --out.")
    if not recipe.data:
        raise UserError("--seeds needs DATA, as in: ndsb train my_images --recipe fast --seeds 4")
    folder = out or new_numbered_run()
    if not member_folders(folder):
        if (folder / RECIPE).exists():
            raise UserError(f"{folder} holds a single run. Leave out --seeds, or choose another --out.")
        check_free(folder)
    elif not resume:
        raise UserError(f"{folder} already holds runs. Add --resume to go on with them, or choose another --out.")

    for stored in filter(None, map(stored_recipe, member_folders(folder))):
        recipe = as_new_as(stored, recipe)
        if changed := differences(stored, _shared(recipe)):
            raise UserError(f"The runs in {folder} have {', '.join(changed)}. Set the same, or choose another --out.")
    members = {
        member_folder(folder.resolve(), seed): recipe.model_copy(update={"seed": seed} | _shared(recipe))
        for seed in range(recipe.seed, recipe.seed + count)
    }
    folder.mkdir(parents=True, exist_ok=True)
    runs: list[Callable[[], float]] = [
        partial(_train_member, member, place, code, quiet=bool(run_all)) for place, member in members.items()
    ]
    losses = (
        run_all(partial(_rehearse, next(iter(members.values())), code), runs) if run_all else (run() for run in runs)
    )
    try:
        for place, loss in zip(members, losses, strict=True):
            say(f"{place.name} has ended, with log loss {loss:.3f}.")
    except (KeyboardInterrupt, OSError) as stop:
        # In place of the advice for one member.
        stop.__notes__ = [f"To go on, give the same command with --resume --out {shlex.quote(str(folder))}"]
        raise

    ensemble = load_ensemble(member_folders(folder), [code] if code else [], backend=recipe.backend)
    return folder, write_evaluation(folder, list(map(Path, recipe.data)), recipe.validation_list or None, ensemble)


def _shared(recipe: Recipe) -> dict[str, Any]:
    """The settings that decide the split, which all members must have in common."""
    return recipe.model_dump(include={"validation", "calibration"}) | {"split_seed": recipe.seed_of_split}


def _rehearse(recipe: Recipe, code: Path | None) -> None:
    with TemporaryDirectory() as folder:
        _train_member(recipe.model_copy(update={"steps": 1, "views": 1}), Path(folder), code)


def _train_member(recipe: Recipe, folder: Path, code: Path | None, quiet: bool = True) -> float:
    """It always resumes, since Dask hands a dead worker's run to another."""
    if not folder.parent.is_dir():
        raise UserError(f"{folder.parent} is not there. Choose an --out on a file system that every worker has.")
    build = read_python(code)[0] if code else None
    return train(recipe, folder, build=build, resume=True, quiet=quiet).metrics["log_loss"]

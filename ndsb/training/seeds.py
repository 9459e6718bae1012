"""Training an ensemble: one recipe and one split with several seeds, here or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ndsb.errors import UserError
from ndsb.evaluation.job import score_seeds
from ndsb.inference.ensemble import load_ensemble
from ndsb.model import member_folder, member_folders
from ndsb.recipes.reading import Source
from ndsb.recipes.resolving import check_runnable, resolve
from ndsb.support.progress import say
from ndsb.support.wording import quoted
from ndsb.training import train
from ndsb.training.folder import check_free, new_numbered_run, stored_settings

# Does a rehearsal, then the runs side by side, and gives their losses in order.
RunAll = Callable[[Callable[[], None], list[Callable[[], float]]], Iterator[float]]


def train_seeds(
    sources: Sequence[Source], count: int, out: Path | None, resume: bool, run_all: RunAll | None
) -> tuple[Path, dict[str, Any]]:
    """The ensemble's folder and its metrics."""
    check_runnable(resolved := resolve(sources))
    recipe = resolved.recipe
    if resume and not (recipe.data and out):
        raise UserError("To resume an ensemble, give its whole command again, with DATA, --resume and --out.")
    if not recipe.data:
        raise UserError("--seeds needs DATA, as in: ndsb train my_images --recipe fast --seeds 4")
    folder = out or new_numbered_run()
    if not member_folders(folder):
        if stored_settings(folder):
            raise UserError(f"{folder} holds a single run. Leave out --seeds, or choose another --out.")
        check_free(folder)
    elif not resume:
        raise UserError(f"{folder} already holds runs. Add --resume to go on with them, or choose another --out.")

    shared = {} if recipe.validation_list else {"split_seed": recipe.seed_of_split}
    split = {key: value for key, value in recipe.in_effect().items() if key in ("validation", "calibration")} | shared
    for stored in filter(None, map(stored_settings, member_folders(folder))):
        resolve([stored, Source("--seeds", split)])  # It refuses new members that would have another split.
    members = {
        member_folder(folder.resolve(), seed): [*sources, Source("--seeds", shared | {"seed": seed}, chosen=False)]
        for seed in range(recipe.seed, recipe.seed + count)
    }
    folder.mkdir(parents=True, exist_ok=True)
    runs: list[Callable[[], float]] = [partial(_train_member, *run, quiet=bool(run_all)) for run in members.items()]
    losses = run_all(partial(_rehearse, sources), runs) if run_all else (run() for run in runs)
    try:
        for place, loss in zip(members, losses, strict=True):
            say(f"{place.name} has ended, with log loss {loss:.3f}.")
    except (KeyboardInterrupt, OSError) as stop:
        # In place of the advice for one member.
        stop.__notes__ = [f"To go on, give the same command with --resume --out {quoted(folder)}"]
        raise

    code = [Path(source.name) for source in sources if "build" in source.functions][-1:]
    ensemble = load_ensemble(member_folders(folder), code, backend=recipe.backend)
    data, labels = list(map(Path, recipe.data)), Path(recipe.labels) if recipe.labels else None
    return folder, score_seeds(folder, data, ensemble, labels)


def _rehearse(sources: Sequence[Source]) -> None:
    with TemporaryDirectory() as folder:
        _train_member(Path(folder), [*sources, Source("", {"steps": 1, "views": 1})])


def _train_member(folder: Path, sources: Sequence[Source], quiet: bool = True) -> float:
    """It always resumes, since Dask hands a dead worker's run to another."""
    if not folder.parent.is_dir():
        raise UserError(f"{folder.parent} is not there. Choose an --out on a file system that every worker has.")
    return train(sources, folder, resume=True, quiet=quiet).metrics["log_loss"]

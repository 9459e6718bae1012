"""One run from start to end: the settings, the data, the loop, and the final scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ndsb.datasets import Record, generate
from ndsb.errors import UserError
from ndsb.evaluation.calibration import calibrated
from ndsb.evaluation.scoring import score_run
from ndsb.model import Model
from ndsb.networks.building import set_values
from ndsb.networks.user_code import FUNCTIONS
from ndsb.ops import backends
from ndsb.recipes import Recipe
from ndsb.recipes.reading import Rank, Source, given
from ndsb.recipes.resolving import check_runnable, resolve
from ndsb.support import progress
from ndsb.support.run_files import CHECKPOINT, MODEL, RECIPE
from ndsb.support.wording import quoted
from ndsb.training.checkpoints import read_checkpoint
from ndsb.training.folder import check_free, claim, stored_settings
from ndsb.training.loop import Diverged, Loop
from ndsb.training.preparing import Say, prepare
from ndsb.training.transfer import settings_of

DEMO = Source("the demo", {"epochs": 12}, Rank.DEFAULTS, chosen=False)


@dataclass(frozen=True)
class Result:
    folder: Path
    metrics: dict[str, Any]
    history: list[dict[str, float]]
    model: Model


def train(
    recipe: Recipe | Sequence[Source],
    out: str | Path | None = None,
    *,
    records: Sequence[Record] = (),
    resume: bool = False,
    quiet: bool = False,
    **functions: Callable[..., Any] | None,
) -> Result:
    """Train on `records`, or else the recipe's `data`, or else generated images, and write the run folder `out`.

    `functions` are those of a Python recipe: `build`, `loss`, `schedule`, `updates` and `augment`.
    With `resume`, a run that `out` holds goes on from its checkpoint.
    """
    say: Say = (lambda _: None) if quiet else progress.say
    folder = None if out is None else Path(out)
    if unknown := functions.keys() - set(FUNCTIONS):
        raise TypeError(f"train() got an unexpected keyword argument {min(unknown)!r}")
    if isinstance(recipe, Recipe):
        chosen = recipe.model_dump(include=recipe.model_fields_set | {"network"})
        recipe = [given("the recipe", chosen, functions={name: f for name, f in functions.items() if f})]
    stored = stored_settings(folder) if resume and folder else None
    has_data = records or any(source.settings.get("data") for source in recipe)
    weaker = [stored] if stored else [] if has_data else [DEMO]
    check_runnable(resolved := resolve([*weaker, *recipe], settings_of))
    recipe = resolved.recipe
    backends.choose(recipe.backend)
    if folder and not stored:
        check_free(folder)
    checkpoint = read_checkpoint(folder) if folder and stored else None
    say(resolved.explanation)

    with TemporaryDirectory() as scratch:
        data: Sequence[Any] = records if records else [Path(name) for name in recipe.data]
        if is_demo := not data:
            say("No DATA was named, so this is a demo on generated images. They are drawings, not real plankton.")
            data = [generate(Path(scratch))]
        job = prepare(resolved, data, checkpoint, say, show=not quiet)
        with claim(folder, recipe, resume=bool(stored)) as folder:
            try:
                say(f"{'Resuming' if stored else 'Writing to'} {folder}. A new network compiles for up to a minute.")
                loop = Loop(job, checkpoint, folder)
                loop.run(say, show_bar=not quiet)
                return _finish(loop, is_demo)
            except Diverged:
                if loop.kept:
                    _finish(loop, is_demo)
                raise
            except UserError:
                # The mended recipe should be able to use the same folder.
                if not stored and not (folder / CHECKPOINT).exists():
                    (folder / RECIPE).unlink()
                raise
            except (KeyboardInterrupt, OSError) as stop:
                code = " --recipe FILE.py" if resolved.functions else ""
                stop.add_note(f"To go on: python -m ndsb.train --resume --out {quoted(folder)}{code}")
                raise


def _finish(loop: Loop, is_demo: bool) -> Result:
    """Calibrate and score the kept weights, which are those of `model.h5`."""
    dataset, split, history, predictor = loop.dataset, loop.split, loop.progress.history, loop.predictor
    set_values(loop.network.variables, loop.kept)
    model = calibrated(
        loop.model, predictor, dataset, split.training, split.calibration, temper=loop.recipe.calibration > 0
    )
    model.save(loop.folder / MODEL)
    facts = {
        "epoch": loop.progress.kept_epoch,
        "epoch_chosen_on_validation": loop.recipe.keep == "best" or len(history) < loop.epochs,
        "n_train": len(split.training),
        "n_calibration": len(split.calibration),
        "temperature": model.temperature,
        "n_learnt": split.n_learnt,
        "train_seconds": round(sum(row["seconds"] for row in history), 3),
        "generated_images": is_demo,
    }
    metrics = score_run(loop.folder, model, loop.network, predictor, dataset, split.validation, facts, history)
    return Result(loop.folder, metrics, history, model)

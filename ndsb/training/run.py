"""One run from start to end: the data, the split, the loop, and the final scores."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ndsb.datasets import generate
from ndsb.errors import UserError
from ndsb.evaluation.calibration import calibrated
from ndsb.evaluation.scoring import score_run
from ndsb.networks.building import Builder, set_values
from ndsb.ops import backends
from ndsb.recipes import Recipe
from ndsb.recipes.reading import as_new_as, differences
from ndsb.support import progress
from ndsb.support.run_files import MODEL, RECIPE
from ndsb.training.folder import check_free, claim, stored_recipe
from ndsb.training.loop import BrokenNetwork, Diverged, Loop
from ndsb.training.preparing import Say, prepare
from ndsb.training.split import Parts
from ndsb.training.transfer import earlier_model, overruled, with_network_of


@dataclass(frozen=True)
class Result:
    folder: Path
    metrics: dict[str, Any]
    history: list[dict[str, float]]


def train(
    recipe: Recipe,
    out: str | Path | None = None,
    *,
    build: Builder | None = None,
    resume: bool = False,
    quiet: bool = False,
) -> Result:
    """Train on `recipe.data`, or on generated images if it names none, and write the run folder `out`.

    `build` is the network of a "python" recipe. With `resume`, a run that `out` holds goes on from its checkpoint.
    """
    say: Say = (lambda _: None) if quiet else progress.say
    folder = None if out is None else Path(out)
    stored = stored_recipe(folder) if resume and folder else None
    earlier = earlier_model(recipe, folder if stored else None)
    asked, recipe = recipe, with_network_of(recipe, earlier)
    if keys := overruled(asked, recipe, earlier):
        say(f"The model of --init keeps its own {', '.join(keys)}. To have yours, add --set init_layers=conv.")
    recipe, resume = (_as_resumed(recipe, stored), True) if stored else (recipe, False)
    if folder and not resume:
        check_free(folder)
    if (recipe.network == "python") != (build is not None):
        raise UserError(
            'A recipe whose network is "python" needs its code, and no other does. Name it with --recipe FILE.py.'
        )
    backends.choose(recipe.backend)

    with _data(recipe, say) as paths:
        lessons, parts, first, network = prepare(recipe, paths, build, earlier, say, show=not quiet)

    with claim(folder, recipe, resume) as folder:
        try:
            say(f"{'Resuming' if resume else 'Writing to'} {folder}. A new network compiles for up to a minute.")
            loop = Loop(lessons, parts.validation, first, network, folder)
            loop.run(say, show_bar=not quiet)
            return _finish(loop, parts)
        except BrokenNetwork:
            # The mended recipe should be able to use the same folder.
            if not resume:
                (folder / RECIPE).unlink()
            raise
        except Diverged:
            if loop.kept:
                _finish(loop, parts)
            raise
        except (KeyboardInterrupt, OSError) as stop:
            code = " --recipe FILE.py" if build else ""
            stop.add_note(f"To go on: python -m ndsb.train --resume --out {shlex.quote(str(folder))}{code}")
            raise


def _as_resumed(recipe: Recipe, stored: Recipe) -> Recipe:
    """With the number of steps that `minutes` came to the first time, and no default that is newer than the run."""
    recipe = as_new_as(stored, recipe)
    if recipe.minutes and not recipe.steps:
        recipe = recipe.model_copy(update={"steps": stored.steps})
    if changed := differences(stored, recipe.model_dump()):
        raise UserError(f"That run was started with {', '.join(changed)}. Resume it so, or choose another --out.")
    return recipe


@contextmanager
def _data(recipe: Recipe, say: Say) -> Iterator[list[Path]]:
    if recipe.data:
        yield [Path(path) for path in recipe.data]
    else:
        say("No DATA was named, so this is a demo on generated images. They are drawings, not real plankton.")
        with TemporaryDirectory() as folder:
            yield [generate(Path(folder))]


def _finish(loop: Loop, parts: Parts) -> Result:
    """Calibrate and score the kept weights, which are those of `model.h5`."""
    dataset, history, predictor = loop.dataset, loop.progress.history, loop.predictor
    set_values(loop.network.variables, loop.kept)
    model = calibrated(
        loop.model, predictor, dataset, parts.training, parts.calibration, temper=loop.recipe.calibration > 0
    )
    model.save(loop.folder / MODEL)
    facts = {
        "epoch": loop.progress.kept_epoch,
        "epoch_chosen_on_validation": loop.recipe.keep == "best" or len(history) < loop.epochs,
        "n_train": len(parts.training),
        "n_calibration": len(parts.calibration),
        "temperature": model.temperature,
        "n_learnt": parts.n_learnt,
        "train_seconds": round(sum(row["seconds"] for row in history), 3),
        "generated_images": not loop.recipe.data,
    }
    metrics = score_run(loop.folder, model, loop.network, predictor, dataset, parts.validation, facts, history)
    return Result(loop.folder, metrics, history)

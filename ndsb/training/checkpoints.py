"""How far a run has come, and its file `checkpoint.h5`."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ndsb.errors import UserError
from ndsb.model import storage
from ndsb.support.run_files import CHECKPOINT, MODEL, RECIPE

Arrays = dict[str, np.ndarray]


@dataclass
class Progress:
    job: dict[str, Any]  # the settings, and digests of the data and the split
    step: int = 0
    loss_sum: float = 0.0  # over the images of this epoch so far
    seconds: float = 0.0  # of this epoch so far
    history: list[dict[str, float]] = field(default_factory=list)
    kept_epoch: int = 0  # that of the weights in `model.h5`


def save_checkpoint(folder: Path, progress: Progress, state: Arrays, kept: Arrays) -> None:
    storage.save(folder / CHECKPOINT, "checkpoint", dataclasses.asdict(progress), {"state": state, "kept": kept})


def load_checkpoint(folder: Path, job: dict[str, Any]) -> tuple[Progress, Arrays, Arrays] | None:
    """The progress, the state and the kept weights; None if the run was stopped before it had saved any."""
    start_again = f"To start again, use --recipe {folder / RECIPE} with a new --out. Nothing here was changed."
    if not (folder / CHECKPOINT).exists():
        if (folder / MODEL).exists():
            raise UserError(f"{folder} has a model but no {CHECKPOINT} to resume from. {start_again}")
        return None
    description, groups = storage.load(folder / CHECKPOINT, "checkpoint", start_again)
    progress = Progress(**description)
    # Settings that later releases add are not in older checkpoints.
    if changed := [key for key, value in progress.job.items() if job.get(key) != value]:
        raise UserError(f"This run was started with other {' and '.join(changed)}. Put that back. {start_again}")
    return progress, groups["state"], groups["kept"]

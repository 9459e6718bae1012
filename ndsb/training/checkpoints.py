"""How far a run has come, and its file `checkpoint.h5`."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ndsb.datasets import Dataset
from ndsb.errors import UserError
from ndsb.model import Model, storage
from ndsb.recipes import Recipe
from ndsb.support.run_files import CHECKPOINT, MODEL, RECIPE
from ndsb.training import migration
from ndsb.training.split import Split

Arrays = dict[str, np.ndarray]


@dataclass
class Progress:
    job: dict[str, Any]  # the settings, and the digest of the "images"
    step: int = 0
    loss_sum: float = 0.0  # over the images of this epoch so far
    seconds: float = 0.0  # of this epoch so far
    history: list[dict[str, float]] = field(default_factory=list)
    clipped: list[dict[str, float]] = field(default_factory=list)  # samples of this epoch so far
    kept_epoch: int = 0  # that of the weights in `model.h5`


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """All that a run needs to go on, but for its images."""

    progress: Progress
    state: Arrays  # the latest weights, and the update rule's state
    kept: Arrays  # the weights of `model.h5`
    model: Model | None  # as the run began, without weights. Format 1 has none before its first epoch has ended.
    split: Split | None  # Format 1 has none: use `split_of`.

    def save(self, folder: Path) -> None:
        assert self.model and self.split
        model, groups = dataclasses.replace(self.model, weights={}).contents()
        split = {name: np.asarray(part) for name, part in self.split._asdict().items()}
        groups = {**groups, "state": self.state, "kept": self.kept, "split": split}
        storage.save(folder / CHECKPOINT, "checkpoint", dataclasses.asdict(self.progress) | {"model": model}, groups)

    def check_job(self, job: dict[str, Any]) -> None:
        """Releases add settings and remove them, so only those that both know are compared."""
        if changed := [key for key, value in self.progress.job.items() if job.get(key, value) != value]:
            raise UserError(
                f"This run was started with other {' and '.join(changed)}. Put that back. "
                f"To start again, use its {RECIPE} as --recipe, with a new --out. Nothing here was changed."
            )

    def split_of(self, recipe: Recipe, dataset: Dataset) -> Split:
        """The split that the run began with, if these are the images that it began with."""
        split = self.split or migration.recover_split(self.progress.job, recipe, dataset)
        self.check_job({"images": dataset.digest} | ({} if split else {"validation images": None}))
        assert split
        return split


def read_checkpoint(folder: Path) -> Checkpoint | None:
    """None if the run was stopped before it had saved one."""
    start_again = f"To start again, use --recipe {folder / RECIPE} with a new --out. Nothing here was changed."
    if not (folder / CHECKPOINT).exists():
        if (folder / MODEL).exists():
            raise UserError(f"{folder} has a model but no {CHECKPOINT} to resume from. {start_again}")
        return None
    description, groups = storage.load(folder / CHECKPOINT, "checkpoint", start_again)
    if "split" not in groups:
        return Checkpoint(Progress(**description), groups["state"], groups["kept"], migration.first_model(folder), None)
    model = Model.of_contents(description.pop("model"), groups)
    parts = groups["split"]
    split = Split(parts["training"], parts["validation"], parts["calibration"], int(parts["n_learnt"]))
    return Checkpoint(Progress(**description), groups["state"], groups["kept"], model, split)

"""The training loop. All its randomness comes from (seed, epoch, step), so a resumed run equals an unbroken one."""

import hashlib
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ndsb.augment import Augmentation
from ndsb.datasets import Dataset, Preprocessing
from ndsb.datasets.splits import Split
from ndsb.errors import UserError
from ndsb.inference import Predictor, network_inputs
from ndsb.model import Model
from ndsb.recipes import Recipe
from ndsb.recipes.network import Network, connect, get_values, set_values
from ndsb.recipes.reading import PLACES
from ndsb.scoring import score
from ndsb.tables import writing_table
from ndsb.training import schedules
from ndsb.training.checkpoints import Progress, load_checkpoint, save_checkpoint
from ndsb.training.folder import HISTORY, MODEL
from ndsb.training.interrupts import deferred_interrupt
from ndsb.training.step import compile_train

SECONDS_BETWEEN_CHECKPOINTS = 60
# Clipping keeps a ruined network's loss finite. An epoch that is this much worse than guessing is ruined.
HOPELESS_LOSS = 15.0


class Diverged(UserError):
    pass


class Loop:
    def __init__(self, recipe: Recipe, dataset: Dataset, split: Split, network: Network, folder: Path) -> None:
        self.recipe, self.dataset, self.network, self.folder = recipe, dataset, network, folder
        self.training, self.validation = split
        self.augmentation = Augmentation(**recipe.model_dump(include=set(Augmentation.__annotations__)))
        self.steps_an_epoch = math.ceil(len(self.training) / recipe.batch_size)
        self.steps = recipe.epochs * self.steps_an_epoch

        job = recipe.model_dump(exclude=PLACES)
        job |= {
            "images": dataset.digest,
            "validation images": hashlib.sha256(self.validation.tobytes()).hexdigest(),
        }
        self.progress, state, self.kept = load_checkpoint(folder, job) or (Progress(job), {}, {})
        self.train, self.state = compile_train(network, recipe)
        self.predictor = Predictor(network, recipe.pixel_scale, recipe.backend, recipe.views)
        state = state or get_values(self.state)
        # The first calls compile, which should count neither in an epoch's time nor in the time left.
        self._train_on(self._batches(0)[0], np.random.default_rng(0), step=0)
        next(self.predictor.batches(dataset, self.validation))
        set_values(self.state, state)
        self._write_results(model=True)

    def run(self, say: Callable[[str], None], show_bar: bool) -> None:
        progress = self.progress
        # In a log file a bar cannot be redrawn, so there it is rare.
        interval = 0.2 if sys.stderr.isatty() else 30
        bar = tqdm(
            initial=progress.step,
            total=self.steps,
            unit="step",
            mininterval=interval,
            disable=not show_bar,
            leave=False,
        )
        with bar, deferred_interrupt() as interrupted:
            for epoch in range(len(progress.history), self.recipe.epochs):
                bar.set_description(f"epoch {epoch + 1}/{self.recipe.epochs}", refresh=False)
                saved = clock = time.perf_counter()
                for batch in self._batches(epoch)[progress.step - epoch * self.steps_an_epoch :]:
                    rng = np.random.default_rng([self.recipe.seed, epoch, progress.step + 1])
                    loss = self._train_on(batch, rng, progress.step)
                    self._check(loss, math.inf)
                    progress.loss_sum += loss * len(batch)
                    progress.step += 1
                    bar.update()
                    before, clock = clock, time.perf_counter()
                    progress.seconds += clock - before
                    if interrupted.is_set() or clock - saved > SECONDS_BETWEEN_CHECKPOINTS:
                        self._save()
                        saved = clock
                    if interrupted.is_set():
                        raise KeyboardInterrupt
                say(self._end_epoch(epoch))

    def model(self) -> Model:
        recipe = self.recipe
        return Model(
            layers=connect(recipe.describe()),
            preprocessing=Preprocessing(recipe.side, recipe.fit),
            pixel_scale=recipe.pixel_scale,
            classes=self.dataset.classes,
            weights=self.kept,
            fingerprints=self.dataset.fingerprints[self.training],
            # A model is passed on to others, so it holds no paths.
            training=recipe.model_dump(exclude=PLACES) | {"epoch": self.progress.kept_epoch},
        )

    def _batches(self, epoch: int) -> list[np.ndarray]:
        """They differ in size by one at most: a last batch of a few images would be a noisy step."""
        order = np.random.default_rng([self.recipe.seed, epoch]).permutation(self.training)
        return np.array_split(order, self.steps_an_epoch)

    def _train_on(self, batch: np.ndarray, rng: np.random.Generator, step: int) -> float:
        recipe, dataset = self.recipe, self.dataset
        transforms = None if self.augmentation == Augmentation() else self.augmentation.draw(rng, len(batch))
        loss = self.train(
            *network_inputs(dataset.pixels(batch), dataset.sizes[batch], recipe.pixel_scale, transforms),
            rng.integers(2**32, dtype=np.uint32),
            dataset.labels[batch],
            np.float32(schedules.learning_rate(recipe, step, self.steps)),
            np.float32(schedules.l2_constant(recipe, step, self.steps)),
        )
        return float(loss)

    def _check(self, loss: float, limit: float) -> None:
        if not loss < limit:
            kept = (
                f"{self.folder / MODEL} keeps epoch {self.progress.kept_epoch}."
                if self.kept
                else "No epoch was worth keeping."
            )
            raise Diverged(
                f"Training diverged in epoch {len(self.progress.history) + 1}: the loss is {loss:.3g}. {kept} "
                f"Start a new run with a lower rate, such as --set learning_rate={self.recipe.learning_rate / 10:g}."
            )

    def _end_epoch(self, epoch: int) -> str:
        progress, start = self.progress, time.perf_counter()
        train_loss = progress.loss_sum / len(self.training)
        self._check(train_loss, math.log(self.network.n_classes) + HOPELESS_LOSS)
        scores = score(self.dataset, self.predictor.batches(self.dataset, self.validation))
        self._check(scores["log_loss"], math.inf)
        improved = all(scores["log_loss"] < row["validation_loss"] for row in progress.history)
        keep = improved or (self.recipe.keep == "last" and epoch + 1 == self.recipe.epochs)
        if keep:
            self.kept, progress.kept_epoch = get_values(self.network.variables), epoch + 1
        row: dict[str, Any] = {
            "epoch": epoch + 1,
            "seconds": round(progress.seconds + time.perf_counter() - start, 3),
            "learning_rate": schedules.learning_rate(self.recipe, epoch * self.steps_an_epoch, self.steps),
            "train_loss": train_loss,
            "validation_loss": scores["log_loss"],
            "validation_accuracy": scores["accuracy"],
            "validation_view_loss": scores["mean_view_loss"],
        }
        progress.history.append(row)
        progress.loss_sum = progress.seconds = 0.0
        # The checkpoint goes first, since the other files can be made again from it.
        self._save()
        self._write_results(model=keep)
        return (
            f"epoch {epoch + 1:>3}  {row['seconds']:6.1f} s  training loss {train_loss:.3f}  "
            f"validation loss {scores['log_loss']:.3f}  accuracy {scores['accuracy']:6.1%}{'  saved' * keep}"
        )

    def _save(self) -> None:
        save_checkpoint(self.folder, self.progress, get_values(self.state), self.kept)

    def _write_results(self, model: bool) -> None:
        if history := self.progress.history:
            if model:
                self.model().save(self.folder / MODEL)
            with writing_table(self.folder / HISTORY, list(history[0])) as write_row:
                for row in history:
                    write_row(row.values())

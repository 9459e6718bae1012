"""The training loop. All its randomness comes from (seed, epoch, step), so a resumed run equals an unbroken one."""

import dataclasses
import itertools
import math
import numbers
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ndsb.errors import UserError
from ndsb.evaluation.scoring import score
from ndsb.inference.predictor import Predictor, keep_on_device
from ndsb.model import Model
from ndsb.networks.building import fitting_together, get_values, layer_of, set_values
from ndsb.networks.user_code import running_user_code
from ndsb.recipes.settings import PLACES
from ndsb.support.run_files import HISTORY, MODEL
from ndsb.support.tables import writing_table
from ndsb.training import schedules
from ndsb.training.checkpoints import Checkpoint, Progress
from ndsb.training.folder import write_recipe
from ndsb.training.interrupts import deferred_interrupt
from ndsb.training.preparing import Job
from ndsb.training.step import compile_train

# A checkpoint follows each epoch, unless epochs are so short that saving would take a good part of the time.
FEWEST_SECONDS_UNSAVED, MOST_SECONDS_UNSAVED = 3, 60
# Minutes on a small set make thousands of epochs. Then files and lines come by the clock.
MANY_EPOCHS, SECONDS_BETWEEN_LINES = 250, 2
SETTLING_STEPS = 40
# Counting the clipped weights takes 1 or 2% of a step's time, so a long epoch is sampled.
CLIP_COUNTS_AN_EPOCH = 64
# Clipping keeps a ruined network's loss finite. An epoch that is this much worse than guessing is ruined.
HOPELESS_LOSS = 15.0
# The part of `minutes` that is spent on finding how many steps fit into the rest.
TIMED_FRACTION, MOST_TIMED_SECONDS = 0.04, 20


class Diverged(UserError):
    pass


class Loop:
    """Compiles the network, and takes up from the checkpoint if there is one."""

    def __init__(self, job: Job, checkpoint: Checkpoint | None, folder: Path) -> None:
        self.batches, self.split, self.first, self.folder = job.batches, job.split, job.model, folder
        self.recipe, self.network = recipe, network = job.batches.recipe, job.network
        self.dataset, self.schedule = job.batches.dataset, job.functions.get("schedule")
        self.validation, self.steps_an_epoch = job.split.validation, job.batches.steps_an_epoch
        self.train, self.state = compile_train(network, recipe, job.functions, job.class_weights)
        self.predictor = Predictor(network, recipe.pixel_scale, recipe.backend, recipe.views, fit=recipe.fit)

        state = get_values(self.state)
        self._warm_up()
        if recipe.minutes and not recipe.steps:
            self.recipe = recipe.model_copy(update={"steps": self._steps_within(60 * recipe.minutes)})

        self.settings = {key: value for key, value in self.recipe.in_effect().items() if key not in PLACES}
        if Path(hub := self.settings.get("hub", "")).is_absolute():
            self.settings["hub"] = Path(hub).name
        checkpoint = checkpoint or Checkpoint(Progress(self.settings | job.digests), state, {}, None, None)
        checkpoint.check_job(self.settings | job.digests)
        self.progress, self.kept = checkpoint.progress, checkpoint.kept
        self.saved_at = time.perf_counter()
        set_values(self.state, checkpoint.state)
        keep_on_device(self.state.values(), recipe.backend)
        # Only now are the steps known, and data that has moved known to be the same.
        write_recipe(folder, self.recipe)
        # A run that has ended keeps its calibrated model until the next one replaces it.
        self.written_epoch = self.progress.kept_epoch if len(self.progress.history) == self.epochs else 0
        self.writing_due = self.line_due = 0.0
        self.history_is_behind = False
        self._write_results()

    @property
    def model(self) -> Model:
        """With the kept weights. A model is passed on to others, so it holds no paths."""
        training = self.settings | {"epoch": self.progress.kept_epoch}
        model = dataclasses.replace(self.first, weights=self.kept, training=training)
        if model.layers:
            return model
        latest = get_values(self.network.variables)
        set_values(self.network.variables, self.kept)
        try:
            return dataclasses.replace(model, probe=self.network.answer_probe().ravel().tolist())
        finally:
            set_values(self.network.variables, latest)

    @property
    def steps(self) -> int:
        return self.recipe.steps or self.recipe.epochs * self.steps_an_epoch

    @property
    def epochs(self) -> int:
        """With `steps`, the last one may be short."""
        return math.ceil(self.steps / self.steps_an_epoch)

    def run(self, say: Callable[[str], None], show_bar: bool) -> None:
        progress = self.progress
        # A log file cannot redraw a bar. There, each epoch's line says how long is left.
        disable = not (show_bar and sys.stderr.isatty())
        bar = tqdm(initial=progress.step, total=self.steps, unit="step", disable=disable, leave=False)
        with bar, deferred_interrupt() as interrupted:
            for epoch in range(len(progress.history), self.epochs):
                bar.set_description(f"epoch {epoch + 1}/{self.epochs}", refresh=False)
                clock, first = time.perf_counter(), epoch * self.steps_an_epoch
                batches = self.batches.of_epoch(epoch)[: self.steps - first]
                for batch in batches[progress.step - first :]:
                    loss = self._train_on(batch, epoch, progress.step)
                    self._check(loss, math.inf)
                    if (progress.step - first) % math.ceil(len(batches) / CLIP_COUNTS_AN_EPOCH) == 0:
                        progress.clipped.append(self._shares_clipped())
                    before, clock = clock, time.perf_counter()
                    progress.seconds += clock - before
                    progress.loss_sum += loss * len(batch)
                    progress.step += 1
                    bar.update()
                    self._save(after_seconds=MOST_SECONDS_UNSAVED)
                    if interrupted.is_set():
                        self._save(after_seconds=0)
                        self._write_results()
                        raise KeyboardInterrupt
                line = self._end_epoch(epoch, progress.loss_sum / sum(map(len, batches)))
                if self.epochs <= MANY_EPOCHS or epoch + 1 == self.epochs or time.perf_counter() >= self.line_due:
                    say(line)
                    self.line_due = time.perf_counter() + SECONDS_BETWEEN_LINES
        if self.history_is_behind:
            say(f"{self.folder / HISTORY} is out of date, as another program has it open. --resume writes it again.")

    def _train_on(self, batch: np.ndarray, epoch: int, step: int) -> float:
        recipe, rng = self.recipe, np.random.default_rng([self.recipe.seed, epoch, step + 1])
        images, sizes, targets = self.batches.load(batch, rng)
        loss = self.train(
            images,
            sizes,
            rng.integers(2**32, dtype=np.uint32),
            *targets,
            np.float32(self._rate(step)),
            np.float32(schedules.l2_constant(recipe, step, self.steps)),
        )
        return float(loss)

    def _rate(self, step: int) -> float:
        if not self.schedule:
            return schedules.learning_rate(self.recipe, step, self.steps)
        with running_user_code():
            rate = self.schedule(step, self.steps)
        if not isinstance(rate, numbers.Real) or not 0 <= float(rate) < math.inf:
            raise UserError(f"`schedule({step}, {self.steps})` gave {rate!r}. Return a learning rate of 0 or more.")
        return float(rate)

    @property
    def _weights(self) -> dict[str, Any]:
        """Each layer's filters or matrix, from the first layer to the last."""
        return {layer_of(param): param for param in reversed(self.network.params) if param.ndim > 1}

    def _shares_clipped(self) -> dict[str, float]:
        """Of each layer's weights, those whose last step was at the clip."""
        if not (clip := np.float32(self.settings.get("clip", 0))):
            return {}
        steps = {layer: self.state.get(f"{param.name}.delta") for layer, param in self._weights.items()}
        values = {layer: np.asarray(step.get_value(borrow=True)) for layer, step in steps.items() if step is not None}
        return {layer: np.count_nonzero(abs(value) >= clip) / value.size for layer, value in values.items()}

    def _warm_up(self) -> None:
        """The first call with each batch size compiles, which should count in no time. The state moves on."""
        batches, size = self.batches.of_epoch(0), self.predictor.batch_size
        with fitting_together():
            for batch in {len(batch): batch for batch in (batches[0], batches[-1])}.values():
                self._train_on(batch, epoch=0, step=0)
            list(self.predictor.batches(self.dataset, self.validation[: size + len(self.validation) % size]))

    def _steps_within(self, seconds: float) -> int:
        """Time some steps and a batch of validation. The caller puts the state back."""
        start, sample = time.perf_counter(), self.validation[: self.predictor.batch_size]
        score(self.dataset, self.predictor.plain().batches(self.dataset, sample))
        validation = (time.perf_counter() - start) * len(self.validation) / len(sample)
        times = [time.perf_counter()]
        for batch in itertools.cycle(self.batches.of_epoch(0)):
            self._train_on(batch, epoch=0, step=0)
            times.append(time.perf_counter())
            if times[-1] - times[0] > min(TIMED_FRACTION * seconds, MOST_TIMED_SECONDS):
                break
        return max(1, round(seconds / (np.mean(np.diff(times)) + validation / self.steps_an_epoch)))

    def _settle_statistics(self) -> None:
        """After only a few steps, batch norm's running statistics still remember their start."""
        params = {param.name: param for param in self.network.params}
        values, batches = get_values(params), itertools.cycle(self.batches.of_epoch(self.epochs))
        for step in range(SETTLING_STEPS):
            self._train_on(next(batches), self.epochs, step % self.steps)
            set_values(params, values)

    def _check(self, loss: float, limit: float) -> None:
        if not loss < limit:
            self._write_results()
            epoch = self.progress.kept_epoch
            keys = ["learning_rate", "muon_rate"] if self.recipe.optimizer == "muon" else ["learning_rate"]
            rates = " ".join(f"{key}={getattr(self.recipe, key) / 10:g}" for key in keys if key in self.settings)
            example = "" if self.schedule else f", such as --set {rates}"
            kept = f"{self.folder / MODEL} keeps epoch {epoch}." if epoch else "No epoch was worth keeping."
            raise Diverged(
                f"Training diverged in epoch {len(self.progress.history) + 1}: the loss is {loss:.3g}. {kept} "
                f"Start a new run with a lower rate{example}."
            )

    def _end_epoch(self, epoch: int, train_loss: float) -> str:
        progress, start, last = self.progress, time.perf_counter(), epoch + 1 == self.epochs
        self._check(train_loss, math.log(self.network.n_classes) + HOPELESS_LOSS)
        if last and self.network.state_updates and self.steps < SETTLING_STEPS:
            self._settle_statistics()
        scores = score(self.dataset, self.predictor.plain().batches(self.dataset, self.validation))
        self._check(scores["log_loss"], math.inf)
        improved = all(scores["log_loss"] < row["validation_loss"] for row in progress.history)
        keep = improved or (last and self.recipe.keep == "last")
        if keep:
            self.kept, progress.kept_epoch = get_values(self.network.variables), epoch + 1
        row = {
            "epoch": epoch + 1,
            "seconds": round(progress.seconds + time.perf_counter() - start, 3),
            "learning_rate": self._rate(epoch * self.steps_an_epoch),
            "train_loss": train_loss,
            "validation_loss": scores["log_loss"],
            "validation_accuracy": scores["accuracy"],
            "validation_view_loss": scores["mean_view_loss"],
        }
        for layer, param in self._weights.items():
            row[f"norm_{layer}"] = float(np.linalg.norm(np.asarray(param.get_value(borrow=True), np.float64)))
        for layer in progress.clipped[-1] if progress.clipped else ():
            row[f"clipped_{layer}"] = float(np.mean([shares[layer] for shares in progress.clipped]))
        progress.history.append(row)
        progress.clipped = []
        progress.loss_sum = progress.seconds = 0.0
        # The checkpoint goes first, since the other files can be made again from it.
        self._save(after_seconds=0 if last or epoch == 0 else FEWEST_SECONDS_UNSAVED)
        if self.epochs <= MANY_EPOCHS or last or time.perf_counter() >= self.writing_due:
            self._write_results()
        left = (self.steps / progress.step - 1) * sum(row["seconds"] for row in progress.history)
        return (
            f"epoch {epoch + 1:>3}/{self.epochs}  {row['seconds']:6.1f} s  training loss {train_loss:.3f}  "
            f"validation loss {scores['log_loss']:.3f}  accuracy {scores['accuracy']:6.1%}  "
            f"{tqdm.format_interval(left)} left{'  saved' * keep}"
        )

    def _save(self, after_seconds: float) -> None:
        if time.perf_counter() - self.saved_at >= after_seconds:
            Checkpoint(self.progress, get_values(self.state), self.kept, self.first, self.split).save(self.folder)
            self.saved_at = time.perf_counter()

    def _write_results(self) -> None:
        self.writing_due = time.perf_counter() + SECONDS_BETWEEN_LINES
        if history := self.progress.history:
            if self.written_epoch != self.progress.kept_epoch:
                self.model.save(self.folder / MODEL)
                self.written_epoch = self.progress.kept_epoch
            self.history_is_behind = True
            # On Windows a spreadsheet holds the file that it shows, and a look at the curve must not end the run.
            with suppress(PermissionError):
                with writing_table(self.folder / HISTORY, columns := list(history[-1])) as write_row:
                    for row in history:
                        write_row([row.get(column, "") for column in columns])
                self.history_is_behind = False

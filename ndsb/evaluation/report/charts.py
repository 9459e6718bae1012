"""The report's line charts, as positions from 0 to 1 that the template draws."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

MOST_POINTS, MOST_TICKS = 300, 6
RELIABILITY_BINS = 10

History = Sequence[Mapping[str, float]]


class Axis(NamedTuple):
    title: str
    end: float  # it starts at 0
    ticks: list[tuple[float, str]]


class Line(NamedTuple):
    name: str
    points: list[tuple[float, float]]
    is_guide: bool = False


class Chart(NamedTuple):
    x: Axis
    y: Axis
    lines: list[Line]


def learning_curves(history: History, kept_epoch: int) -> list[Chart]:
    if not history:
        return []
    columns = {name: np.array([row[name] for row in history]) for name in history[0]}
    epochs = _axis("epoch", columns["epoch"].max(), least_step=1)
    kept = Line(f"epoch {kept_epoch:,}, which is kept", [(kept_epoch / epochs.end, y) for y in (0, 1)], is_guide=True)

    def chart(y: Axis, **curves: np.ndarray) -> Chart:
        lines = [_line(name, columns["epoch"] / epochs.end, values / y.end) for name, values in curves.items()]
        return Chart(epochs, y, [*lines, kept])

    losses = {"validation": columns["validation_loss"], "training": columns["train_loss"]}
    return [
        chart(_axis("log loss", np.max(list(losses.values()))), **losses),
        chart(_shares("accuracy"), validation=columns["validation_accuracy"]),
    ]


def calibration_curves(confidence: np.ndarray, right: np.ndarray) -> list[Chart]:
    """From each image's greatest probability, and whether that class is its label."""
    images, n_right, stated = _binned(confidence, right)
    ideal = Line("perfect calibration", [(0, 0), (1, 1)], is_guide=True)
    kept = np.arange(1, len(right) + 1)
    kept_right = right[np.argsort(-confidence, kind="stable")].cumsum()
    return [
        Chart(
            _shares("probability of the likeliest class"),
            _shares("share that is right"),
            [_line("images, in bins of 10%", stated / images, n_right / images), ideal],
        ),
        Chart(
            _shares("share of the images kept"),
            _shares("accuracy"),
            [_line("keeping the surest images", kept / kept[-1], kept_right / kept)],
        ),
    ]


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """How far a bin's probability is from its accuracy, on average over the images."""
    _, n_right, stated = _binned(confidence, right)
    return float(np.abs(n_right - stated).sum() / len(right))


def _binned(confidence: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each bin that has images: their number, the right ones, and the sum of their probabilities."""
    sums = np.array(
        [np.histogram(confidence, RELIABILITY_BINS, (0, 1), weights=w)[0] for w in (None, 1 * right, confidence)]
    )
    return sums[:, sums[0] > 0]


def _line(name: str, x: ArrayLike, y: ArrayLike) -> Line:
    """A long one is drawn through the means of neighbouring points."""
    points = np.transpose([x, y])
    runs = np.array_split(points, min(len(points), MOST_POINTS))
    return Line(name, [tuple(run.mean(axis=0).tolist()) for run in runs])


def _axis(title: str, largest: float, least_step: float = 1e-3) -> Axis:
    rough = max(largest / MOST_TICKS, least_step)
    step = next(size for factor in (1, 2, 5, 10) if (size := factor * 10 ** math.floor(math.log10(rough))) >= rough)
    count = max(1, math.ceil(largest / step))
    return Axis(title, count * step, [(tick / count, f"{tick * step:,g}") for tick in range(count + 1)])


def _shares(title: str) -> Axis:
    return Axis(title, 1, [(tick / 5, f"{tick / 5:.0%}") for tick in range(6)])

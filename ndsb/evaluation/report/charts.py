"""The reports' charts, as positions from 0 to 1 that the template draws."""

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
    colour: int | None  # Its number, or None for a guide.
    is_joined: bool = True


class Shape(NamedTuple):
    """Many marks as one path, in the chart's own units: to the right and up from its origin."""

    style: str
    path: str
    name: str = ""


class Chart(NamedTuple):
    x: Axis
    y: Axis
    lines: list[Line]
    size: tuple[int, int] = (440, 240)
    title: str = ""
    shapes: Sequence[Shape] = ()


def learning_curves(history: History, kept_epoch: int) -> list[Chart]:
    if not history:
        return []
    charts = [
        curves("log loss", [("validation", history, "validation_loss"), ("training", history, "train_loss")]),
        curves("accuracy", [("validation", history, "validation_accuracy")], are_shares=True),
    ]
    for chart in charts:
        x = kept_epoch / chart.x.end
        chart.lines.append(Line(f"epoch {kept_epoch:,}, which is kept", [(x, 0), (x, 1)], None))
    return charts


def layer_curves(history: History) -> list[Chart]:
    charts = []
    for prefix, title in ("norm_", "norm of the weights"), ("clipped_", "share of steps clipped"):
        if keys := [key for row in history[-1:] for key in row if key.startswith(prefix)]:
            series = [(key.removeprefix(prefix), history, key) for key in keys]
            charts.append(curves(title, series, are_shares=prefix == "clipped_"))
    return charts


def curves(title: str, series: Sequence[tuple[str, History, str]], are_shares: bool = False) -> Chart:
    """Against the epoch. Each series is a name, a history and its column. Those of one name share a colour."""
    points = [np.array([(row["epoch"], row[key]) for row in history if key in row]) for _, history, key in series]
    points = [part[np.isfinite(part[:, 1])] for part in points]
    last, highest = np.concatenate(points).max(axis=0, initial=0)
    x, y = axis_to("epoch", last, least_step=1), share_axis(title) if are_shares else axis_to(title, highest)
    names = [name for name, _, _ in series]
    colours = list(dict.fromkeys(names))
    drawn = [(name, part / (x.end, y.end)) for name, part in zip(names, points, strict=True) if len(part)]
    return Chart(x, y, [_line(name, part[:, 0], part[:, 1], colours.index(name)) for name, part in drawn])


def count_chart(name: str, true: np.ndarray, estimated: np.ndarray) -> Chart:
    """Of many samples, those with the most images of the class, by either count."""
    axis = axis_to("true", max(true.max(), estimated.max()), least_step=1, most_ticks=4)
    points = sorted({*zip((true / axis.end).tolist(), (estimated / axis.end).tolist(), strict=True)}, key=max)
    lines = [Line("", points[-MOST_POINTS:], 0, is_joined=False), Line("", [(0, 0), (1, 1)], None)]
    return Chart(axis, axis._replace(title="estimated"), lines, (200, 180), name)


def calibration_curves(confidence: np.ndarray, right: np.ndarray) -> list[Chart]:
    """From each image's greatest probability, and whether that class is its label."""
    images, n_right, stated = _binned(confidence, right)
    ideal = Line("perfect calibration", [(0, 0), (1, 1)], None)
    kept = np.arange(1, len(right) + 1)
    kept_right = right[np.argsort(-confidence, kind="stable")].cumsum()
    return [
        Chart(
            share_axis("probability of the likeliest class"),
            share_axis("share that is right"),
            [_line("images, in bins of 10%", stated / images, n_right / images), ideal],
        ),
        Chart(
            share_axis("share of the images kept"),
            share_axis("accuracy"),
            [_line("keeping the surest images", kept / kept[-1], kept_right / kept)],
        ),
    ]


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """How far a bin's probability is from its accuracy, on average over the images."""
    _, n_right, stated = _binned(confidence, right)
    return float(np.abs(n_right - stated).sum() / len(right))


def _binned(confidence: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each bin that has images: their number, the right ones, and the sum of their probabilities."""
    summed = None, right.astype(int), confidence
    sums = np.array([np.histogram(confidence, RELIABILITY_BINS, (0, 1), weights=weights)[0] for weights in summed])
    return sums[:, sums[0] > 0]


def _line(name: str, x: ArrayLike, y: ArrayLike, colour: int = 0) -> Line:
    """A long one is drawn through the means of neighbouring points."""
    points = np.transpose([x, y])
    runs = np.array_split(points, min(len(points), MOST_POINTS))
    return Line(name, [tuple(run.mean(axis=0).tolist()) for run in runs], colour)


def axis_to(title: str, largest: float, least_step: float = 1e-3, most_ticks: int = MOST_TICKS) -> Axis:
    rough = max(largest / most_ticks, least_step)
    step = next(size for factor in (1, 2, 5, 10) if (size := factor * 10 ** math.floor(math.log10(rough))) >= rough)
    count = max(1, math.ceil(largest / step))
    return Axis(title, count * step, [(tick / count, tick_text(tick * step)) for tick in range(count + 1)])


def tick_text(value: float) -> str:
    """Short enough for the margin."""
    size, letter = next((unit for unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if value >= max(unit[0], 1e5)), (1, ""))
    return f"{value / size:,.9g}{letter}"


def share_axis(title: str) -> Axis:
    return Axis(title, 1, [(tick / 5, f"{tick / 5:.0%}") for tick in range(6)])

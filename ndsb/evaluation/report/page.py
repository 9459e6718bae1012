"""Filling in the template."""

from collections import Counter
from collections.abc import Mapping
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import jinja2
import numpy as np

from ndsb.evaluation.report import charts
from ndsb.evaluation.report.caveats import caveats
from ndsb.evaluation.report.confusion import confused_groups
from ndsb.evaluation.report.convolutions import ConvolutionView, convolution_views
from ndsb.evaluation.report.pictures import filter_picture, map_picture, picture
from ndsb.evaluation.report.tally import SUSPICIOUS, Tally, class_scores
from ndsb.inference.predictor import network_inputs
from ndsb.model import Model
from ndsb.networks.building import Network
from ndsb.support.files import write_bytes
from ndsb.support.run_files import REPORT

PAIRS_SHOWN, CONVOLUTIONS_SHOWN, FILTERS_SHOWN = 12, 6, 16


class ShownConvolution(NamedTuple):
    number: int
    view: ConvolutionView
    pictures: list[tuple[str, str]]  # of a filter, and of its map


def write_report(
    folder: Path, tally: Tally, metrics: Mapping[str, Any], model: Model, network: Network, history: charts.History = ()
) -> None:
    """`network` has the weights of `model`, which for an ensemble is its first member."""
    dataset, n_classes = tally.dataset, len(tally.dataset.classes)
    mistaken = Counter({pair: count for pair, count in sorted(tally.likeliest.items()) if pair[0] != pair[1]})
    taken_for: dict[int, list[tuple[int, int]]] = {}
    for (label, answer), count in mistaken.most_common():
        taken_for.setdefault(label, []).append((answer, count))
    met = {index for pair in tally.likeliest for index in pair}
    examples = {label: image for label, (_, image) in sorted(tally.examples.items())}
    # The largest example has the most detail to follow through the layers.
    followed = max(examples.values(), key=lambda image: dataset.sizes[image].min())
    views = convolution_views(network, *network_inputs(*dataset.batch(np.array([followed])), model.pixel_scale))

    page = _template().render(
        metrics=metrics,
        caveats=caveats(metrics),
        dataset=dataset,
        classes=dataset.classes,
        met=sorted(met),
        absent=[name for index, name in enumerate(dataset.classes) if index not in met],
        tally=tally,
        likeliest=class_scores(tally.likeliest, n_classes),
        decided=class_scores(tally.decided, n_classes),
        learning_curves=charts.learning_curves(history, metrics.get("epoch", 0)),
        calibration_curves=charts.calibration_curves(tally.by_confidence),
        calibration_error=charts.calibration_error(tally.by_confidence),
        commonest=mistaken.most_common(PAIRS_SHOWN),
        taken_for=taken_for,
        groups=confused_groups(tally.likeliest),
        examples=examples,
        suspicious=SUSPICIOUS,
        followed=followed,
        n_convolutions=len(views),
        convolutions=_shown(views),
        id_of=lambda image: _without_place(dataset.ids[image]),
        picture=cache(lambda image: picture(dataset.pixels([image])[0])),
    )
    write_bytes(folder / REPORT, page.encode(errors="replace"))


def _without_place(image_id: str) -> str:
    """A table may name its images by whole paths, and the page is passed on to others."""
    path = PureWindowsPath(image_id)  # It reads both kinds of slash.
    return "/".join(path.parts[1:][-2:]) if path.root else image_id


def _shown(views: list[ConvolutionView]) -> list[ShownConvolution]:
    """Of a deep network, some from the first to the last."""
    chosen = np.linspace(0, len(views) - 1, min(len(views), CONVOLUTIONS_SHOWN)).round().astype(int).tolist()
    return [ShownConvolution(index + 1, views[index], _pictures(views[index], index == 0)) for index in chosen]


def _pictures(view: ConvolutionView, is_first: bool) -> list[tuple[str, str]]:
    """Of the maps that vary most: deep in a network, most are blank for any one image."""
    pictures, chosen = [], np.argsort(-view.maps.std(axis=(1, 2)), kind="stable")[:FILTERS_SHOWN]
    for weights, values in zip(view.filters[chosen], view.maps[chosen], strict=True):
        is_colour = is_first and len(weights) == 3
        planes = weights if is_colour else weights[[np.square(weights).sum(axis=(1, 2)).argmax()]]
        pictures.append((filter_picture(planes), map_picture(values)))
    return pictures


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ndsb.evaluation", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(commas="{:,}".format, percent=_percent)
    return environment.get_template("page.html")


def _percent(share: float, decimals: int = 0) -> str:
    """Rounding never turns a small chance into none, or a large one into certainty."""
    least = 0.01 / 10**decimals
    if 0 < share < least:
        return f"<{least:.{decimals}%}"
    return f">{1 - least:.{decimals}%}" if 1 - least < share < 1 else f"{share:.{decimals}%}"

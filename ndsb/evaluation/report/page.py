"""What the report shows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ndsb.evaluation.count_check import CountCheck
from ndsb.evaluation.report import charts
from ndsb.evaluation.report.confusion import confused_groups
from ndsb.evaluation.report.convolutions import ConvolutionView, convolution_views
from ndsb.evaluation.report.pictures import filter_picture, input_picture, map_picture, original_picture
from ndsb.evaluation.report.rendering import without_place, write_page
from ndsb.evaluation.scored import Scored
from ndsb.evaluation.summary import caveats
from ndsb.inference.ensemble import Ensemble
from ndsb.inference.predictor import network_inputs

PAIRS_SHOWN, PICTURES_SHOWN, CONVOLUTIONS_SHOWN, FILTERS_SHOWN = 12, 18, 6, 16
# A model that is this sure of another class has often found a wrong label.
SUSPICIOUS = 0.9
COUNTS_PLOTTED = 8
# Intervals hold small counts so easily that these would flatter their cover.
FEWEST_FOR_COVER = 10


class ShownConvolution(NamedTuple):
    number: int
    view: ConvolutionView
    pictures: list[tuple[str, str]]  # of a filter, and of its map


def write_report(
    path: Path,
    scored: Scored,
    metrics: Mapping[str, Any],
    ensemble: Ensemble,
    training_sizes: Sequence[int],
    check: CountCheck,
    history: charts.History,
) -> None:
    """Here an image is a row of `scored`. The filters are the first member's."""
    dataset, first, right = scored.dataset, ensemble.members[0], scored.labels == scored.likeliest
    mistaken = Counter({pair: count for pair, count in scored.confusion.items() if pair[0] != pair[1]})
    taken_for: dict[int, list[tuple[int, int]]] = {}
    for (label, answer), count in mistaken.most_common():
        taken_for.setdefault(label, []).append((answer, count))
    met = {index for pair in scored.confusion for index in pair}
    costliest, surest = np.argsort(scored.of_label, kind="stable"), np.argsort(-scored.of_likeliest, kind="stable")
    suspects = surest[(~right & (scored.of_likeliest >= SUSPICIOUS))[surest]][:PICTURES_SHOWN]
    worst = costliest[~right[costliest] & ~np.isin(costliest, suspects)][:PICTURES_SHOWN]
    # The last image of a class stays, which is the one that the model is surest of.
    examples = dict(zip(scored.labels[costliest].tolist(), costliest.tolist(), strict=True))
    # The largest example has the most detail to follow through the layers.
    followed = max(examples.values(), key=lambda row: dataset.sizes[scored.images[row]].min())
    inputs = network_inputs(*dataset.batch(scored.images[[followed]]), first.model.pixel_scale)
    views = convolution_views(first.network, *inputs)
    by_abundance = np.lexsort((-check.best.sum(axis=0), -check.true.sum(axis=0))).tolist()
    plotted = [
        index for index in by_abundance[:COUNTS_PLOTTED] if len(check.samples) > 1 and check.true[:, index].any()
    ]

    write_page(
        path,
        "page.html",
        metrics=metrics,
        caveats=caveats(metrics),
        classes=dataset.classes,
        guessing_loss=np.log(len(dataset.classes)),
        met=sorted(met, key=lambda index: (index not in examples, index)),
        absent=[name for index, name in enumerate(dataset.classes) if index not in met],
        scored=scored,
        thresholds=ensemble.thresholds,
        likeliest=scored.by_likeliest,
        decided=scored.by_decided,
        training_sizes=training_sizes,
        check=check,
        fewest=FEWEST_FOR_COVER,
        by_abundance=by_abundance,
        count_charts=[charts.count_chart(check.classes[n], check.true[:, n], check.best[:, n]) for n in plotted],
        learning_curves=charts.learning_curves(history, metrics.get("epoch", 0)),
        layer_curves=charts.layer_curves(history),
        calibration_curves=charts.calibration_curves(scored.of_likeliest, right),
        calibration_error=charts.calibration_error(scored.of_likeliest, right),
        commonest=mistaken.most_common(PAIRS_SHOWN),
        taken_for=taken_for,
        groups=confused_groups(scored.confusion),
        examples=examples,
        suspicious=SUSPICIOUS,
        suspects=suspects.tolist(),
        worst=worst.tolist(),
        followed=followed,
        n_convolutions=len(views),
        convolutions=_shown(views),
        id_of=lambda row: without_place(dataset.ids[scored.images[row]]),
        picture=cache(lambda row, side: original_picture(dataset, scored.images[row], side)),
        followed_picture=input_picture(dataset, scored.images[followed]),
    )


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

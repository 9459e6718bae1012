"""What the page shows."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ndsb import __version__
from ndsb.datasets.images.decoding import UnreadableImage
from ndsb.evaluation.report.charts import Chart
from ndsb.evaluation.report.pictures import data_uri
from ndsb.evaluation.report.rendering import without_place, write_page
from ndsb.inference.abundance import Estimate
from ndsb.model.calibration import UNCLASSIFIED
from ndsb.prediction.measuring import SIZES
from ndsb.prediction.report.season import Season
from ndsb.prediction.report.spectra import spectra, usual_diameters
from ndsb.prediction.report.timeline import Timeline, period_starts
from ndsb.prediction.results import Results
from ndsb.support.dates import moment

WIDE, LOW, HALF, SMALL = "wide", "low", "half", "small"
CHART_SIZES = {WIDE: (1140, 220), LOW: (1140, 80), HALF: (440, 240), SMALL: (320, 120)}
N_COLOURS, PICTURES_OF_A_CLASS, PICTURE_SIDE = 8, 5, 80
CLASSES_NAMED_IN_A_SAMPLE, MOST_SAMPLES_WITH_BARS, SAMPLES_IN_A_FOLD = 3, 500, 200
DIAMETER = list(SIZES).index("esd")


class Card(NamedTuple):
    """All about one class."""

    column: int
    chart: Chart | None
    pictures: list[tuple[str, str]]  # each image's id, and the picture
    diameter: float | None


class Mix(NamedTuple):
    shares: np.ndarray  # (samples, parts)
    names: list[str]
    styles: list[str]


def write_report(path: Path, results: Results) -> None:
    season = Season(results.counts)
    labels = np.where(results.labels == UNCLASSIFIED, season.unclassified, results.labels)
    diameters = None if results.sizes is None else results.sizes[:, DIAMETER]
    size_unit = "µm" if results.counts.size_unit == "um" else "pixels"
    timelines = {
        kind: _timeline(season, results.period, size) for kind, size in CHART_SIZES.items() if len(season.samples) > 1
    }
    coloured = _coloured(season)
    mixes = {"number": _mix(season, season.shares, coloured)}
    if np.isfinite(season.biovolume_shares).any():
        mixes["biovolume"] = _mix(season, season.biovolume_shares, coloured)
    charts: dict[str, Chart | None] = {}
    if timelines:
        charts |= {what: timelines[WIDE].stacked(f"share by {what}", *mix) for what, mix in mixes.items()}
        n_images = Estimate(*[season.counts.sum(axis=1)] * 3)
        charts["images"] = timelines[LOW].estimates("images", n_images, season.is_doubted, least_step=1)
    if diameters is not None:
        colours = {index: number for number, index in enumerate(coloured)}
        charts["spectra"] = spectra(season, diameters, labels, size_unit, colours)
        if timelines:
            title, usual = f"equivalent diameter, {size_unit}", usual_diameters(season, diameters)
            charts["diameters"] = timelines[HALF].estimates(title, usual, season.is_doubted, headroom=100)
    write_page(
        path,
        "season.html",
        __package__,
        season=season,
        counts=results.counts,
        taxa=results.taxa,
        period=results.period,
        inputs=[without_place(source.resolve().name) for source in results.listing.counts],
        version=__version__,
        n_by_person=sum(sample.by_person.sum() for sample in season.samples),
        charts=charts,
        cards=_cards(results, season, labels, diameters, timelines.get(SMALL)),
        size_unit=size_unit,
        timelines=timelines,
        mixes=mixes,
        has_bars=1 < len(season.samples) <= MOST_SAMPLES_WITH_BARS,
        leading=np.argsort(-season.shares, axis=1, kind="stable")[:, :CLASSES_NAMED_IN_A_SAMPLE].tolist(),
        fold=SAMPLES_IN_A_FOLD,
        span=sorted(time for own in season.samples for time in (own.facts.time, own.facts.end) if time is not None),
        moment=moment,
        figure=_figure,
    )


def _coloured(season: Season) -> list[int]:
    """The classes that matter most, by number or by biovolume, have one colour throughout."""
    weight = np.maximum(season.mean_shares, season.mean_of(season.biovolume_shares))
    return sorted(season.commonest, key=lambda index: -weight[index])[:N_COLOURS]


def _mix(season: Season, shares: np.ndarray, coloured: list[int]) -> Mix:
    parts = [(shares[:, index], season.classes[index], f"colour{number}") for number, index in enumerate(coloured)]
    if np.nansum(rest := np.delete(shares, [*coloured, season.unclassified], axis=1).sum(axis=1)):
        parts.append((rest, "other classes", "others"))
    columns, names, styles = zip(*parts, (shares[:, season.unclassified], "unclassified", "unnamed"), strict=True)
    return Mix(np.column_stack(columns), list(names), list(styles))


def _timeline(season: Season, period: str | None, size: tuple[int, int]) -> Timeline:
    times = period_starts(season.times, period) if period else season.times
    return Timeline([sample.name for sample in season.samples], times if season.has_times else None, size)


def _cards(
    results: Results, season: Season, labels: np.ndarray, diameters: np.ndarray | None, timeline: Timeline | None
) -> list[Card]:
    """The pictures are drawn at random, since the surest would hide the mistakes."""
    rng, cards = np.random.default_rng(0), []
    shown = season.commonest + [season.unclassified] * bool(season.counts[:, season.unclassified].any())
    drawn = {}
    for index in shown:
        rows, chart, diameter = np.flatnonzero(labels == index), None, None
        drawn[index] = rng.choice(rows, min(len(rows), PICTURES_OF_A_CLASS), replace=False).tolist()
        if timeline:
            amounts = Estimate(*(part[:, index] for part in season.amounts))
            title = f"per {season.unit}" if season.has_volumes else "images"
            chart = timeline.estimates(title, amounts, season.is_doubted, 1e-9 if season.has_volumes else 1)
        if diameters is not None and np.isfinite(diameters[rows]).any():
            diameter = float(np.nanmedian(diameters[rows]))
        cards.append(Card(index, chart, [], diameter))
    wanted = sorted(row for rows in drawn.values() for row in rows)
    card_of = {card.column: card for card in cards}
    for row, record in zip(wanted, results.records(np.array(wanted, int)), strict=True):
        with suppress(UnreadableImage, OSError):  # Its answer was saved, and the file may since have gone.
            picture = data_uri(record.read(), "jpeg", PICTURE_SIDE)
            card_of[labels[row]].pictures.append((without_place(record.id), picture))
    return cards


def _figure(value: float) -> str:
    """To three digits, or in whole numbers."""
    return f"{value:,.0f}" if value >= 100 else np.format_float_positional(value, 3, fractional=False, trim="-")

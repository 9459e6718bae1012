"""How the images' equivalent diameters are spread."""

from collections.abc import Mapping

import numpy as np

from ndsb.evaluation.report.charts import Axis, Chart, Line, tick_text
from ndsb.inference.abundance import Estimate
from ndsb.prediction.report.season import Season

STEPS_IN_A_DECADE = 10
QUANTILES = 0.5, 0.1, 0.9


def spectra(
    season: Season, diameters: np.ndarray, labels: np.ndarray, unit: str, colours: Mapping[int, int]
) -> Chart | None:
    """Of all images, and of the classes that have `colours`. Both axes are logarithmic, and an empty step is a gap."""
    measured = (sample for sample in season.samples if sample.biovolume is not None or not len(sample.rows))
    if not (samples := [sample for sample in measured if sample.per_ml or not season.has_volumes]):
        return None
    rows, weights = (np.concatenate(parts) for parts in zip(*((s.rows, s.factors) for s in samples), strict=True))
    if season.has_volumes:
        weights = weights * season.millilitres_in_unit / sum(sample.facts.millilitres or 0 for sample in samples)
    is_measured = diameters[rows] * weights > 0
    if not is_measured.any():
        return None
    rows, weights = rows[is_measured], weights[is_measured]
    logs = np.log10(diameters[rows], dtype=float)
    steps = np.floor(logs * STEPS_IN_A_DECADE)
    edges = np.arange(steps.min() - 2, steps.max() + 4) / STEPS_IN_A_DECADE
    first, last = edges[[0, -1]]
    members: dict[tuple[str, int | None], np.ndarray] = {("all images", None): np.ones(len(rows), bool)}
    members |= {(season.classes[index], colour): labels[rows] == index for index, colour in colours.items()}
    sums = np.array([np.histogram(logs[chosen], edges, weights=weights[chosen])[0] for chosen in members.values()])
    heights = np.log10(np.where(sums > 0, sums, np.nan))
    bottom, top = np.floor(np.nanmin(heights) - 0.1), np.floor(np.nanmax(heights)) + 1
    across = ((edges[1:] + edges[:-1]) / 2 - first) / (last - first)
    lines = []
    for (name, colour), up in zip(members, (heights - bottom) / (top - bottom), strict=True):
        for run in np.ma.clump_unmasked(np.ma.masked_invalid(up)):
            lines.append(Line(name, list(zip(across[run].tolist(), up[run].tolist(), strict=True)), colour))
    amount = f"per {season.unit}" if season.has_volumes else "images"
    x, y = _log_axis(f"equivalent diameter, {unit}", first, last), _log_axis(f"{amount} in each step", bottom, top)
    return Chart(x, y, lines)


def usual_diameters(season: Season, diameters: np.ndarray) -> Estimate:
    """Each sample's median, and the range that holds 80% of it."""
    table = np.full((len(season.samples), 3), np.nan)
    for row, sample in enumerate(season.samples):
        own = diameters[sample.rows]
        if len(order := np.argsort(own)[: np.count_nonzero(np.isfinite(own))]):
            below = np.cumsum(sample.factors[order] if sample.factors[order].any() else np.ones(len(order)))
            table[row] = own[order[np.searchsorted(below, np.multiply(QUANTILES, below[-1]))]]
    return Estimate(*table.T)


def _log_axis(title: str, first: float, last: float) -> Axis:
    factors = (1, 2, 5) if last - first <= 3 else (1,)
    values = np.outer(10 ** np.arange(np.floor(first), last + 1), factors).ravel().tolist()
    shares = ((np.log10(values) - first) / (last - first)).round(6)
    return Axis(title, 1, [(at, tick_text(value)) for at, value in zip(shares, values, strict=True) if 0 <= at <= 1])

"""Samples along an axis of time, or of their names, and the charts that are drawn on it.

No line joins the marks, so a time without samples stays empty.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ndsb.evaluation.report.charts import Axis, Chart, Shape, axis_to, share_axis
from ndsb.inference.abundance import Estimate
from ndsb.support.dates import DAY, HOUR, WEEK, moment

# What a mark may stand for, where the samples are too many to have one each.
PERIODS = {
    **{1: "a second", 60: "a minute", 600: "10 minutes", HOUR: "an hour", 3 * HOUR: "3 hours", 6 * HOUR: "6 hours"},
    **{DAY: "a day", 2 * DAY: "2 days", 4 * DAY: "4 days", WEEK: "a week"},
}
NARROWEST_MARK, WIDEST_MARK, WIDTH_OF_A_TICK, WIDTH_OF_A_LETTER = 2.5, 48, 66, 7
# An axis goes no further above the highest estimate, or one vague sample would flatten all the others.
HEADROOM = 2


class Timeline:
    """Samples that are too close to draw apart share a column. Without `times`, they stand in the order given."""

    def __init__(self, names: Sequence[str], times: np.ndarray | None, size: tuple[int, int]) -> None:
        self.size, width = size, size[0]
        places = np.arange(len(names), dtype=float) if times is None else times
        self._rows = np.flatnonzero(np.isfinite(places))
        places = places[self._rows]
        first, span, gaps = places.min(), np.ptp(places), np.diff(np.unique(places))
        least, step = span * NARROWEST_MARK / width, gaps.min() if len(gaps) else 1
        period = "the same time"
        if step < least:
            step, period = (np.ceil(least), "neighbouring places in the list") if times is None else _period(least)
        self._columns = np.unique((places - first) // step, return_inverse=True)[1]
        members = np.bincount(self._columns)
        self.pooling = f"up to {members.max():,} samples from {period}" if members.max() > 1 else ""
        start, length = first - step / 2, span + step
        self._x = (np.bincount(self._columns, places) / members - start) / length * width
        self._width = min(step / length * width, WIDEST_MARK)
        ticks = _name_ticks(names, width) if times is None else _time_ticks(first, first + span, width)
        self._axis = Axis("", 1, [((place - start) / length, text) for place, text in ticks])

    def estimates(
        self,
        title: str,
        estimate: Estimate,
        is_doubted: np.ndarray,
        least_step: float = 1e-9,
        headroom: float = HEADROOM,
    ) -> Chart:
        """A dot for each column's mean, a bar between the means of the intervals' ends, and a dot for its peak.

        Samples share the model's errors, so an interval is not narrowed by pooling.
        """
        kinds = {"doubted": is_doubted, "trusted": ~is_doubted}
        columns = {
            style: [*(self._mean(np.where(kind, part, np.nan)) for part in estimate), self._peak(kind, estimate.value)]
            for style, kind in kinds.items()
        }
        _, _, highest, peak = np.nan_to_num(list(columns.values())).max(axis=(0, 2))
        y = axis_to(title, max(peak, min(highest, headroom * peak) or highest), least_step, most_ticks=4)
        shapes = []
        for style, parts in columns.items():
            heights = np.minimum(np.array(parts) / y.end, 1) * self.size[1]
            marks = np.column_stack([self._x, *heights])[np.isfinite(heights[0])].tolist()
            thickness = "wide" if self._width > 5 * NARROWEST_MARK else "thin"
            paths = {
                "interval": (f"M{x:.1f} {low:.0f}V{high:.0f}" for x, _, low, high, _ in marks if high - low >= 1),
                "peak": (f"M{x:.1f} {peak:.0f}h0" for x, value, _, _, peak in marks if peak - value >= 2),
                "value": (f"M{x:.1f} {value:.0f}h0" for x, value, *_ in marks),
            }
            shapes += [
                Shape(f"{style} {thickness}-marks {part}", path)
                for part, pieces in paths.items()
                if (path := "".join(pieces))
            ]
        return Chart(self._axis, y, [], self.size, shapes=shapes)

    def stacked(self, title: str, shares: np.ndarray, names: Sequence[str], styles: Sequence[str]) -> Chart:
        """`shares` is (samples, parts), with NaN for a sample that has nothing to share out."""
        tops = np.cumsum([self._mean(part) for part in shares.T], axis=0) * self.size[1]
        width, shapes = 0.9 * self._width, []
        for name, style, bottom, top in zip(names, styles, [0 * tops[0], *tops], tops, strict=False):
            bars = np.column_stack([self._x - width / 2, bottom, top])[top > bottom].tolist()
            path = "".join(f"M{x:.1f} {low:.1f}h{width:.1f}V{high:.1f}h-{width:.1f}z" for x, low, high in bars)
            shapes.append(Shape(f"area {style}", path, name))
        return Chart(self._axis, share_axis(title), [], self.size, shapes=shapes)

    def _mean(self, values: np.ndarray) -> np.ndarray:
        """Of each column's known values, or NaN."""
        values = values[self._rows]
        known = np.bincount(self._columns, np.isfinite(values))
        return np.bincount(self._columns, np.nan_to_num(values)) / np.where(known, known, np.nan)

    def _peak(self, is_counted: np.ndarray, values: np.ndarray) -> np.ndarray:
        peaks = np.full(len(self._x), np.nan)
        np.fmax.at(peaks, self._columns, np.where(is_counted, values, np.nan)[self._rows])
        return peaks


def period_starts(times: np.ndarray, period: str) -> np.ndarray:
    """So that periods stand evenly, whenever their first images were taken."""
    unit, shift = {"hour": ("h", 0), "day": ("D", 0), "week": ("W", 3 * DAY), "month": ("M", 0)}[period]
    starts, is_known = times.copy(), np.isfinite(times)
    seconds = (times[is_known] + shift).astype(int).astype("M8[s]")  # NumPy's weeks begin on a Thursday.
    starts[is_known] = seconds.astype(f"M8[{unit}]").astype("M8[s]").astype(int) - shift
    return starts


def _period(least: float) -> tuple[float, str]:
    weeks = int(np.ceil(least / WEEK))
    return next(((step, name) for step, name in PERIODS.items() if step >= least), (weeks * WEEK, f"{weeks} weeks"))


def _name_ticks(names: Sequence[str], width: int) -> list[tuple[float, str]]:
    """As many as fit. Names that are too long give way to their numbers in the table of samples."""
    if max(map(len, names)) * WIDTH_OF_A_LETTER > width / min(len(names), 4):
        names = [f"no. {number:,}" for number in range(1, len(names) + 1)]
    room = (max(map(len, names)) + 2) * WIDTH_OF_A_LETTER
    return [(place, names[place]) for place in range(0, len(names), int(np.ceil(len(names) * room / width)))]


def _time_ticks(first: float, last: float, width: int) -> list[tuple[float, str]]:
    """At round moments, in UTC."""
    for ticks in _round_moments(first, last):
        if len(ticks) <= width / WIDTH_OF_A_TICK + 1:
            break
    return ticks or [(first, f"{moment(first):%Y-%m-%d %H:%M}")]


def _round_moments(first: float, last: float) -> Iterator[list[tuple[float, str]]]:
    """Ever fewer."""
    for step in 60, 600, 1800, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 4 * DAY, WEEK, 2 * WEEK:
        if last - first < 20 * step:
            seconds = np.arange(np.ceil(first / step) * step, last + 1, step)
            yield [(at, f"{moment(at):%H:%M}" if at % DAY else f"{moment(at).day} {moment(at):%b}") for at in seconds]
    before, final = np.array([first - 1, last], int).astype("M8[s]").astype("M8[M]").astype(int)
    months = np.arange(before, final) + 1
    for step in 1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 12_000:
        seconds = months[(months + 1970 * 12) % step == 0].astype("M8[M]").astype("M8[s]").astype(int).tolist()
        yield [(at, moment(at).strftime("%b %Y" if step < 12 else "%Y")) for at in seconds]

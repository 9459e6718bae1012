"""`predict --report`: that the page shows what the samples hold, and nothing that they do not."""

import html
import re

import numpy as np
import pytest
from finished_jobs import DAY, NEW_YEAR_2020, finished_job, sample
from onlooker import needs_chromium, seen_in

from ndsb.datasets import UnreadableImage
from ndsb.inference.abundance import Estimate
from ndsb.prediction.report.page import write_report
from ndsb.prediction.report.season import Season
from ndsb.prediction.report.spectra import spectra, usual_diameters
from ndsb.prediction.report.timeline import Timeline, period_starts

NAMES = ["<script>alert(1)</script>", "a_b & <b>c</b>", "{{ 7 * 7 }}", "Cératium"]
SIZE = 300, 100


def page_of(folder, job):
    write_report(folder / "season.html", job)
    return (folder / "season.html").read_text(encoding="utf-8")


def words(page):
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", " ", page)).split())


def marks(chart, style):
    """Each mark's x, and its heights in the units of the axis."""
    [path] = [shape.path for shape in chart.shapes if set(style.split()) <= set(shape.style.split())]
    found = np.array([re.split("[ V]", mark.removesuffix("h0")) for mark in path.split("M")[1:]], float)
    return found[:, 0], found[:, 1:] * chart.y.end / SIZE[1]


def chart_of(days, values, is_doubted=False):
    values = np.array(values, float)
    timeline = Timeline([""] * len(values), NEW_YEAR_2020 + DAY * np.array(days, float), SIZE)
    return timeline.estimates("", Estimate(values, values / 2, 2 * values), np.broadcast_to(is_doubted, len(values)))


def test_a_gap_in_sampling_is_empty_and_a_count_of_zero_is_a_dot():
    chart = chart_of([0, 1, 2, 9], [10, 0, 20, 10])
    x, values = marks(chart, "value")
    assert x.tolist() == [15, 45, 75, 285] and values.ravel().tolist() == [10, 0, 20, 10] and not chart.lines
    np.testing.assert_allclose(marks(chart, "interval")[1], [[5, 20], [10, 40], [5, 20]], atol=0.3)


def test_pooling_keeps_gaps_one_samples_bloom_and_the_width_of_intervals():
    days = np.r_[0:4000, 6000:12000] / 24
    chart = chart_of(days, np.where(np.arange(len(days)) == 77, 100, 10))
    x, _ = marks(chart, "value")
    assert len(x) <= 120 and not ((x > 105) & (x < 145)).any()
    assert marks(chart, "peak")[1].tolist() == [[100]]
    assert marks(chart, "interval")[1][-1].tolist() == [5, 20]


def test_a_distrusted_sample_is_not_averaged_into_the_others():
    chart = chart_of([0, 0, 1], [10, 20, 10], [False, True, False])
    assert marks(chart, "trusted value")[1].tolist() == [[10], [10]]
    assert marks(chart, "doubted value")[1].tolist() == [[20]]


@pytest.mark.parametrize(
    ("days", "ticks"),
    [
        ([0, 0], ["1 Jan"]),
        ([0.3, 0.8], ["09:00", "12:00", "15:00", "18:00"]),
        ([-1, 100], ["Jan 2020", "Feb 2020", "Mar 2020", "Apr 2020"]),
        ([-54 * 365, 0], ["1980", "2000", "2020"]),
    ],
)
def test_ticks_stand_at_round_moments(days, ticks):
    assert [text for _, text in chart_of(days, [1, 1]).x.ticks] == ticks


def test_weeks_stand_at_their_mondays():
    starts = period_starts(NEW_YEAR_2020 + DAY * np.array([-2, 4.9, 5, np.inf]), "week")
    assert ((starts - NEW_YEAR_2020) / DAY).tolist() == [-2, -2, 5, np.inf]


def test_a_sample_without_a_volume_or_time_is_named_and_not_drawn_as_zero(tmp_path):
    water = {"millilitres": 2000, "unit": "l"}
    samples = [
        sample("late", [30, 0], time=9.0, **water),
        sample("dry", [30, 0], time=5.0, reason="the pump stopped"),
        sample("undated", [30, 0], **water),
        sample("early", [60, 0], time=1.0, **water),
    ]
    job = finished_job(["a"], samples)
    season = Season(job.counts)
    np.testing.assert_allclose(season.amounts.value[:, 0], [30, np.nan, 15, 15])
    text = words(page_of(tmp_path, job))
    assert "concentrations: the pump stopped. dry" in text and "the time is not known. undated" in text
    assert "per L" in text


@pytest.mark.parametrize("time", [None, 0.0])
def test_without_different_times_samples_stand_in_order_of_name(time):
    season = Season(finished_job(["a"], [sample(name, [1, 0], time=time) for name in ("st10", "st2")]).counts)
    assert [own.name for own in season.samples] == ["st2", "st10"] and not season.has_times


def test_each_sample_to_distrust_has_its_reason():
    samples = {
        "suit": sample("", [30, 0], unsuited=True),
        "unclassified": sample("", [14, 16]),
        "unreadable": sample("", [30, 0], unreadable=1),
        "fewer than": sample("", [19, 0]),
        "no images": sample("", [0, 0]),
    }
    season = Season(finished_job(["a"], [*samples.values(), sample("", [300, 20], unreadable=1)]).counts)
    found = {word: rows for reason, rows in season.doubts.items() for word in samples if word in reason}
    assert found == {word: [row] for row, word in enumerate(samples)} and not season.is_doubted[-1]


def test_one_sample_gets_figures_in_place_of_charts_over_time(tmp_path):
    page = page_of(tmp_path, finished_job(["a", "b", "c"], [sample("net", [40, 1, 0, 9], millilitres=4)]))
    text = words(page)
    assert "a 10 per mL (95% interval: 9.5 to 10.5) 80.0% of the sample" in text and "<svg" not in page
    assert text.count("may be absent") == 1 and "does not show that they are absent: c." in text
    assert "someone" not in page


def test_sizes_weigh_each_image_as_the_concentration_does():
    job = finished_job(["small", "large"], [sample("net", [10, 30, 0], millilitres=2)], diameter=lambda k: 11 + 100 * k)
    job.counts.samples[0].factors[:10] = 8
    season = Season(job.counts)
    assert np.ravel(usual_diameters(season, job.sizes[:, 1])).tolist() == [11, 11, 111]
    chart = spectra(season, job.sizes[:, 1], job.labels, "µm", {})
    assert [text for _, text in chart.y.ticks] == ["10", "20", "50", "100"]
    np.testing.assert_allclose([10 ** (1 + line.points[0][1]) for line in chart.lines], [40, 15])


def test_a_sample_without_a_pixel_size_is_no_water_without_organisms(tmp_path):
    job = finished_job(["a"], [sample(name, [30, 0], millilitres=2) for name in "xy"], diameter=lambda k: 11.0 + k)
    job.counts.samples[1] = job.counts.samples[1]._replace(biovolume=None, biovolume_per_ml=None)
    job.sizes[30:] = np.nan
    [line] = spectra(Season(job.counts), job.sizes[:, 1], job.labels, "µm", {}).lines
    assert 10 ** (1 + line.points[0][1]) == pytest.approx(15)
    assert "leave out 1 sample with no pixel size" in words(page_of(tmp_path, job))


def unreadable(row, label):
    raise UnreadableImage("gone")


@pytest.mark.parametrize("n_samples", [1, 3])
@pytest.mark.parametrize("count", [[0, 0], [0, 3], [3, 0]])
@pytest.mark.parametrize("facts", [{"margin": None}, {"millilitres": 1, "time": 0.0}])
def test_a_job_with_next_to_nothing_makes_a_page_without_nonsense(tmp_path, n_samples, count, facts):
    samples = [sample("s" * 80 * n, count, **facts) for n in range(n_samples)]
    job = finished_job(["a"], samples, diameter=lambda labels: np.where(labels, np.nan, 5), picture=unreadable)
    assert not re.search(r"nan|inf\b|None", re.sub(r"(?s)<style>.*?</style>", "", page_of(tmp_path, job)))


@needs_chromium
def test_chromium_shows_a_long_season_with_its_names_as_text(tmp_path):
    classes, rng = [*NAMES, *(f"class_{number}" for number in range(20))], np.random.default_rng(0)
    names = [f"{NAMES[number % 4]} {number}" for number in range(1000)]
    samples = [sample(name, rng.poisson(3, 25), millilitres=5, time=3600.0 * n) for n, name in enumerate(names)]
    assert len(page_of(tmp_path, finished_job(classes, samples, diameter=lambda labels: 12.0 + labels))) < 800_000
    seen = seen_in(
        tmp_path / "season.html",
        classes='all("article h3").map(title => title.innerText)',
        samples='all("#samples tbody th").map(cell => cell.textContent)',
        drawn='all("article .value").map(dots => dots.getBBox().width)',
    )
    assert sorted(seen["classes"]) == sorted([*classes, "unclassified"]) and seen["samples"] == names
    assert seen["links"] == seen["sections"] and len(seen["sections"]) == 5
    assert len(seen["pictures"]) == 125 and min(seen["pictures"]) > 0
    assert len(seen["drawn"]) == 25 and min(seen["drawn"]) > 300
    assert (seen["foreign"], seen["overflow"]) == (0, [False, False])


def test_the_season_lasts_until_its_last_sample_ends(tmp_path):
    month = sample("2020-01", [9, 0], time=NEW_YEAR_2020, end=NEW_YEAR_2020 + 16 * DAY)
    assert "1 January 2020 to 17 January 2020" in words(page_of(tmp_path, finished_job(["a"], [month])))

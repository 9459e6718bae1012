"""Counts, on probabilities that are drawn so that the truth is known."""

import csv
import tracemalloc

import numpy as np
import pytest

from ndsb.inference import abundance
from ndsb.inference.abundance import Corrector
from ndsb.model.calibration import Calibration, decide, fit_thresholds, softmax
from ndsb.prediction.counts.table import SampleAnswers, write_counts

CLASSES = ["other<Biota", "=1+1", "Cératium", "a,b", "e", "f", "g", "h"]
PRIORS = np.array([40, 20, 15, 10, 8, 4, 2, 1]) / 100
SEPARATION = 2.2


def answers_for(rng, labels, favour=0.0):
    """Calibrated probabilities, right 3 times in 4, unless the model has a `favour` for the second class."""
    evidence = rng.normal(size=(len(labels), len(PRIORS))) + SEPARATION * np.eye(len(PRIORS))[labels]
    return softmax(SEPARATION * evidence + np.log(PRIORS) + favour * (np.arange(len(PRIORS)) == 1)).astype(np.float32)


def calibration_of(rng, size=400, favour=0.0):
    labels = rng.choice(len(PRIORS), size, p=PRIORS)
    probabilities = answers_for(rng, labels, favour)
    thresholds = fit_thresholds(probabilities, labels)
    return Calibration(labels, probabilities, np.zeros((size, 0), np.uint8), thresholds, PRIORS)


def sample_of(probabilities, novel=0, millilitres=None, subsampling=1.0, reason=""):
    novelty = 2.0 * (np.arange(len(probabilities)) < novel)
    labels = decide(probabilities, np.full(len(PRIORS), 0.5), novelty)
    return SampleAnswers("=s", probabilities, labels, novelty, millilitres, subsampling, reason)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def table(tmp_path, rng):
    def table(sample, classes=CLASSES, calibrated=True):
        calibration = calibration_of(rng) if calibrated else None
        write_counts(tmp_path / "counts.csv", iter([sample]), classes, calibration, np.full(len(classes), 0.5))
        with (tmp_path / "counts.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    return table


def column(rows, name):
    return np.array([row[name] for row in rows], float)


@pytest.mark.parametrize(
    ("size", "calibration_size", "favour", "error_left"),
    [(30, 400, 0, 0.95), (3000, 400, 0, 0.5), (3000, 10, 0, 0.5), (3000, 400, 1.5, 0.5)],
)
def test_correction_lowers_the_error_and_intervals_cover(rng, size, calibration_size, favour, error_left):
    errors, covered = np.zeros(2), []
    for _ in range(60):
        labels = rng.choice(len(PRIORS), size, p=rng.dirichlet(np.full(len(PRIORS), 0.5)))
        probabilities, truth = answers_for(rng, labels, favour), np.bincount(labels, minlength=len(PRIORS))
        count, low, high = Corrector(calibration_of(rng, calibration_size, favour)).correct(
            probabilities, np.arange(size)
        )
        errors += np.abs([count, np.bincount(probabilities.argmax(axis=1), minlength=len(PRIORS))] - truth).sum(axis=1)
        covered += ((low <= truth) & (truth <= high))[truth > 0].tolist()
    assert errors[0] < error_left * errors[1]
    assert np.mean(covered) >= 0.93


def test_more_calibration_images_narrow_the_intervals(rng):
    probabilities = answers_for(rng, rng.choice(len(PRIORS), 5000, p=PRIORS))
    few, many = (Corrector(calibration_of(rng, size)).correct(probabilities, np.arange(5000)) for size in (10, 1500))
    assert (many.high - many.low).sum() < 0.5 * (few.high - few.low).sum()
    assert (many.high - many.low).sum() < 0.2 * 5000


def test_a_barely_trained_model_does_not_give_a_sample_to_its_rarest_class(rng):
    def faint(labels):
        return softmax(0.5 * np.eye(len(PRIORS))[labels] + rng.normal(0, 0.05, (len(labels), len(PRIORS))))

    labels = np.array([0, 0, 1, 2, 3])
    corrector = Corrector(Calibration(labels, faint(labels), None, None, PRIORS))
    count, low, _ = corrector.correct(faint(np.ones(40, int)), np.arange(40))
    assert count.argmax() == 1 and count[-1] < 2 and low[-1] == 0


def test_a_large_sample_is_read_in_chunks_and_counted_alike(rng, tmp_path, monkeypatch):
    np.save(tmp_path / "p.npy", answers_for(rng, rng.choice(len(PRIORS), 60_000, p=PRIORS[::-1])))
    probabilities, rows = np.load(tmp_path / "p.npy", mmap_mode="r"), np.arange(60_000)
    corrector = Corrector(calibration_of(rng))
    monkeypatch.setattr(abundance, "CHUNK", len(rows))
    whole = corrector.correct(probabilities, rows)
    monkeypatch.setattr(abundance, "CHUNK", 2000)
    tracemalloc.start()
    chunked = corrector.correct(probabilities, rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < probabilities.nbytes / 4
    assert (np.abs(chunked.value - whole.value) < 0.05 * (whole.high - whole.low)).all()


def test_each_image_is_counted_once_and_novel_ones_stay_unclassified(table, rng):
    sample = sample_of(answers_for(rng, rng.choice(4, 200)), novel=20, millilitres=4.0, subsampling=10.0)
    rows = table(sample)
    assert [row["class"] for row in rows] == ["other<Biota", "'=1+1", *CLASSES[2:], "unclassified"]
    assert {(row["sample"], row["note"]) for row in rows} == {("'=s", "")}
    assert column(rows, "count").tolist() == [np.sum(sample.labels == label) for label in [*range(8), -1]]
    assert column(rows, "corrected").sum() == pytest.approx(200, abs=0.5)
    assert column(rows, "corrected")[-1] == 20 < column(rows, "count")[-1]
    np.testing.assert_allclose(column(rows, "per_ml"), column(rows, "corrected") * 2.5, rtol=1e-5)
    for name in ("corrected", "per_ml"):
        assert (np.diff([column(rows, name + end) for end in ("_low", "", "_high")], axis=0) >= 0).all()
    assert (column(rows, "per_ml_high") > column(rows, "corrected_high") * 2.5).all()


def test_an_empty_sample_has_zeros_and_poissons_upper_limit(table):
    rows = table(sample_of(np.zeros((0, 8)), millilitres=2.0))
    assert not np.any([column(rows, name) for name in ("count", "corrected", "corrected_high", "per_ml")])
    np.testing.assert_allclose(column(rows, "per_ml_high"), -np.log(0.025) / 2, rtol=1e-3)


def test_one_certain_image_without_a_volume_has_counts_and_the_reason(table):
    rows = table(sample_of(np.eye(8)[[3]], reason="the run time is negative"))
    assert column(rows, "corrected").tolist() == np.eye(9)[3].tolist()
    assert {(row["per_ml"], row["note"]) for row in rows} == {("", "no concentration: the run time is negative")}


def test_without_a_calibration_the_concentration_is_of_the_raw_count(table):
    first, *_ = table(sample_of(np.eye(8)[[0] * 10], millilitres=1.0), calibrated=False)
    assert (first["count"], first["corrected"], first["per_ml"]) == ("10", "", "10")
    assert (float(first["per_ml_low"]), float(first["per_ml_high"])) == pytest.approx((4.795, 18.39), abs=0.01)
    assert first["note"].startswith("not corrected")


def test_a_class_called_unclassified_shares_the_row(table):
    rows = table(sample_of(np.eye(8)[[0, 0, 1]], novel=1), classes=["unclassified", *CLASSES[1:]])
    assert [(row["count"], row["corrected"]) for row in rows if row["class"] == "unclassified"] == [("2", "2.0")]

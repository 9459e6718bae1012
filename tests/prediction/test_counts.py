"""The table of counts."""

import csv

import numpy as np
import pytest
from known_mixtures import PRIORS, answers_for, calibration_of

from ndsb.datasets import Sample
from ndsb.inference.abundance import NOT_GIVEN
from ndsb.model.calibration import decide
from ndsb.prediction.counts.samples import UNSUITED, SampleAnswers, count_samples
from ndsb.prediction.counts.table import FEW_LABELS, write_counts

CLASSES = ["other<Biota", "=1+1", "Cératium", "a,b", "e", "f", "g", "h"]


def sample_of(probabilities, novel=0, millilitres=None, subsampling=1.0, reason=""):
    novelty = 2.0 * (np.arange(len(probabilities)) < novel)
    labels = decide(probabilities, np.full(len(PRIORS), 0.5), novelty)
    return SampleAnswers("=s", Sample(millilitres, subsampling, reason), probabilities, labels, novelty)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def table(tmp_path, rng):
    def table(sample, classes=CLASSES, calibrated=2000, **sizes):
        calibration = calibration_of(rng, calibrated) if calibrated else None
        counts = count_samples([sample], classes, calibration, np.full(len(PRIORS), 0.5), **sizes)
        write_counts(tmp_path / "counts.csv", counts)
        with (tmp_path / "counts.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    return table


def column(rows, name):
    return np.array([row[name] for row in rows], float)


def test_each_image_is_counted_once(table, rng):
    sample = sample_of(answers_for(rng, rng.choice(4, 200)), novel=20, millilitres=4.0, subsampling=10.0)
    rows = table(sample)
    assert [row["class"] for row in rows] == ["other<Biota", "'=1+1", *CLASSES[2:], "unclassified"]
    assert {(row["sample"], row["note"]) for row in rows} == {("'=s", "")}
    assert column(rows, "count").tolist() == [np.sum(sample.labels == label) for label in [*range(8), -1]]
    assert column(rows, "corrected").sum() == 200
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
    rows = table(
        sample_of(np.eye(8)[[0, 0, 1]])._replace(novelty=np.array([0, np.inf, 0])),
        classes=["unclassified", *CLASSES[1:]],
    )
    assert [(row["count"], row["corrected"]) for row in rows if row["class"] == "unclassified"] == [("2", "2.0")]


def test_each_size_fraction_has_its_own_factor(table):
    sample = sample_of(np.eye(8)[[0] * 4 + [1] * 3 + [0]], millilitres=100.0)
    rows = table(sample._replace(factors=np.repeat([4.0, 64.0], 4)))
    assert column(rows, "corrected")[:3].tolist() == [5, 3, 0]
    assert column(rows, "per_ml")[:3].tolist() == [0.8, 1.92, 0]
    # A class that was not seen may have been missed in the fraction of which least was imaged.
    assert column(rows, "per_ml_high")[2] >= -np.log(0.025) * 0.64


def test_a_class_that_only_a_person_named_gets_a_row(table):
    sample = sample_of(np.eye(8)[[0, 0, 0]])._replace(labels=np.array([0, 8, -1]), given=np.array([NOT_GIVEN, 8, -1]))
    *_, named, unclassified = table(sample, classes=[*CLASSES, "new"])
    assert [named[key] for key in ("class", "count", "corrected_low", "threshold")] == ["new", "1", "1", ""]
    assert (unclassified["class"], unclassified["corrected"]) == ("unclassified", "1.0")


def test_the_notes_name_an_unsuited_input_and_classes_with_few_labels(table):
    rows = table(sample_of(np.eye(8)[[0]], millilitres=1.0)._replace(unsuited=True), calibrated=60)
    assert (rows[0]["note"], rows[7]["note"]) == (UNSUITED, f"{UNSUITED}; {FEW_LABELS}")


def test_biovolume_is_shared_out_with_the_corrected_counts(table, rng):
    truth = rng.choice(4, 300)
    sample = sample_of(answers_for(rng, truth), novel=5, millilitres=4.0)
    rows = table(sample._replace(biovolumes=np.full(300, 7.0)), size_unit="px")
    np.testing.assert_allclose(column(rows, "biovolume_px3"), 7 * column(rows, "corrected"), rtol=1e-5)
    rows = table(sample._replace(biovolumes=2.0**truth), size_unit="px")
    assert column(rows, "biovolume_px3").sum() == pytest.approx(np.sum(2.0**truth), rel=0.01)


@pytest.mark.parametrize("calibrated", [0, 2000])
def test_carbon_is_found_cell_by_cell_and_in_each_size_fraction(table, calibrated):
    sample = sample_of(np.eye(8)[[4, 4, 5, 5, 6]], millilitres=2.0)
    sample = sample._replace(biovolumes=np.array([100.0, 8000, 10, 1000, 50]), factors=np.array([1.0, 4, 1, 1, 1]))
    rows = table(sample, calibrated=calibrated, size_unit="um", formulas={"e": "diatom", "f": "protist"})[4:7]
    small, large, protists = 0.288 * 100**0.811, 0.117 * 8000**0.881, 0.216 * (10**0.939 + 1000**0.939)
    assert column(rows, "biovolume_um3").tolist() == [8100, 1010, 50]
    assert column(rows, "biovolume_um3_per_ml").tolist() == [16050, 505, 25]
    np.testing.assert_allclose(column(rows[:2], "carbon_pg"), [small + large, protists], rtol=1e-5)
    np.testing.assert_allclose(column(rows[:1], "carbon_pg_per_ml"), (small + 4 * large) / 2, rtol=1e-5)
    assert rows[2]["carbon_pg"] == ""

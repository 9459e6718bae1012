"""Macro F1, class_scores.csv and count_check.csv."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import f1_score, precision_recall_fscore_support
from tiny_run import read_table

from ndsb.evaluation.class_table import training_sizes, write_class_scores
from ndsb.evaluation.count_check import check_counts, write_count_check
from ndsb.evaluation.scored import Scored
from ndsb.metrics import class_scores


def scored_of(labels, likeliest, decided, samples=None, times=None):
    count = len(labels)
    dataset = SimpleNamespace(classes=["a", "=b", "c"], labels=np.array(labels), samples=samples, times=times)
    return Scored(dataset, np.arange(count), np.eye(3)[likeliest], np.array(decided), *np.zeros((2, count)))


def test_macro_f1_is_scikit_learns_over_the_labelled_classes():
    rng = np.random.default_rng(0)
    labels, answers = rng.integers(6, size=200), rng.integers(1, 8, size=200)
    scores = class_scores(labels, answers, 9)
    expected = precision_recall_fscore_support(labels, answers, labels=range(9), average=None, zero_division=np.nan)
    np.testing.assert_allclose([scores.precision, scores.recall], expected[:2])
    assert scores.macro_f1 == pytest.approx(f1_score(labels, answers, labels=range(6), average="macro"))


def test_the_class_table_leaves_a_share_of_no_images_blank(tmp_path):
    scored = scored_of([0, 0, 0, 1], [0, 0, 2, 0], [0, -1, 2, -1])
    write_class_scores(tmp_path / "t.csv", scored, [0.5, 0.25, 0.0], [30, 1, 7])
    assert [",".join(row) for row in read_table(tmp_path / "t.csv")[1]] == [
        "a,30,3,3,0.6667,0.6667,0.6667,0.5,1.0,0.3333,1",
        "'=b,1,1,0,,0.0,0.0,0.25,,0.0,1",
        "c,7,0,1,0.0,,,0.0,0.0,,0",
    ]


@pytest.mark.parametrize(
    ("sizes", "n_fingerprints", "n_train", "is_known"),
    [
        ([7001, 0, 13], 7010, None, True),
        ([20, 40, 60], 120, None, False),  # 1, 2 and 3 after fine-tuning would look the same.
        ([7, 4, 13], 26_000, None, False),
        ([20, 40, 60], 26_000, 120, True),
        ([7, 4, 13], 24, 25, False),
    ],
)
def test_an_older_models_training_images_are_given_only_where_they_are_sure(sizes, n_fingerprints, n_train, is_known):
    calibration = SimpleNamespace(priors=np.divide(sizes, sum(sizes)))
    model = SimpleNamespace(classes="abc", class_sizes=[], calibration=calibration, fingerprints=range(n_fingerprints))
    assert training_sizes([model], n_train) == (sizes if is_known else [])


def test_counts_go_by_sample_or_else_by_day_and_include_unknown_classes(tmp_path):
    samples, times = ["s", "s", "s", None, None], [0, 0, 10**6, 86_401, None]
    scored = scored_of([0, -2, 1, -1, 2], [0, 0, 1, 2, 2], [0, 0, -1, -1, 2], samples, times)
    write_count_check(tmp_path / "t.csv", check := check_counts(scored, None))
    assert check.error(check.best) == 2 / 5
    rows = read_table(tmp_path / "t.csv")[1]
    assert len(rows) == 12 and [row[:4] for row in rows if row[2:] != ["0", "0", "", "", ""]] == [
        ["1970-01-02", "unclassified", "1", "1"],
        ["no sample", "c", "1", "1"],
        ["s", "a", "1", "2"],
        ["s", "'=b", "1", "0"],
        ["s", "unclassified", "1", "1"],
    ]

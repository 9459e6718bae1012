import json

import numpy as np
import pytest
from tiny_run import LAYERS, probabilities, tiny_run

from ndsb import evaluate
from ndsb.datasets import Preprocessing, generate, load_dataset, matches
from ndsb.evaluation.calibration import fit_statistics, fit_temperature, fit_usual_novelty
from ndsb.inference.ensemble import load_ensemble
from ndsb.model import load_model
from ndsb.model.calibration import UNCLASSIFIED, decide, fit_thresholds, softmax
from ndsb.recipes import make_recipe
from ndsb.training import train


def test_the_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (1, 5000, 6))
    labels = (logits[0] + rng.gumbel(size=(5000, 6))).argmax(axis=1)
    assert fit_temperature(1.7 * logits, labels) == pytest.approx(1.7, rel=0.04)


def test_a_few_right_answers_do_not_make_a_model_certain():
    assert 0.7 < fit_temperature(3.0 * np.eye(4)[None], np.arange(4)) < 1


def test_a_threshold_is_half_of_its_classes_f1_and_an_unseen_class_borrows_the_overall_one():
    labels, predicted = np.repeat([0, 1, 1, 2], 1000), np.repeat([0, 1, 2, 2], 1000)
    thresholds = fit_thresholds(np.eye(4)[predicted], labels)
    assert thresholds == pytest.approx([1 / 2, 1 / 3, 1 / 3, 0.75 / 2], abs=1e-3)


def test_doubtful_and_novel_images_are_unclassified():
    rows, thresholds = np.array([[0.7, 0.3], [0.3, 0.7], [0.9, 0.1]]), np.array([0.6, 0.8])
    assert decide(rows, thresholds, np.array([0.9, 0.9, 1.1])).tolist() == [0, UNCLASSIFIED, UNCLASSIFIED]


@pytest.mark.parametrize("held_out", [10, 300])
def test_few_familiar_images_are_novel_and_all_strange_ones_are(held_out):
    rng = np.random.default_rng(0)
    centres, labels = rng.normal(0, 5, (3, 16)), np.arange(3000) % 3
    features = (centres[labels] + rng.normal(size=(3000, 16))).astype(np.float32)
    statistics = fit_statistics(features[:500], labels[:500], features[500 : 500 + held_out])
    assert (statistics.novelty(features[1000:]) > 1).mean() < 0.02
    assert (statistics.novelty(features[1000:] + np.float32(4)) > 1).all()


def test_only_a_class_with_enough_images_may_usually_be_further_off_than_all_are():
    likeliest = np.repeat([0, 1, 2], [40, 8, 2])
    usual = fit_usual_novelty(np.array([0.2, 0.5, 0.9])[likeliest], np.eye(4)[likeliest])
    np.testing.assert_allclose(usual, [0.2, 0.5, 0.2, 0.2])
    assert fit_usual_novelty(np.zeros(6), np.ones((6, 1))).tolist() == [1]


def test_softmax_takes_huge_logits():
    assert softmax(np.float32([[1e30, 0]]), 0.5).tolist() == [[1, 0]]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("calibrated")
    data = generate(root / "data", 3, 30)
    settings = {"side": 16, "epochs": 3, "batch_size": 8, "learning_rate": 0.05, "calibration": 0.2, "views": 3}
    for seed in (0, 1):
        recipe = make_recipe("layers", layers=LAYERS, data=[str(data)], seed=seed, split_seed=7, **settings)
        train(recipe, root / str(seed), quiet=True)
    return data, root / "0", root / "1"


def test_every_image_is_learnt_or_calibrated_on_or_scored_and_seeds_share_the_parts(runs):
    data, first, second = runs
    dataset, model = load_dataset([data], Preprocessing(16), progress=False), load_model(first)
    parts = [
        matches(dataset.fingerprints, model.fingerprints),
        matches(dataset.fingerprints, model.calibration.fingerprints),
        np.isin(dataset.ids, list(probabilities(first / "validation.csv"))),
    ]
    assert np.sum(parts, axis=1).tolist() == [65, 16, 9] and (np.sum(parts, axis=0) == 1).all()
    np.testing.assert_array_equal(load_model(second).calibration.fingerprints, model.calibration.fingerprints)
    assert model.calibration.labels.tolist() == dataset.labels[parts[1]].tolist()


def test_three_quarters_of_the_calibration_images_are_no_further_off_than_usual(runs):
    ensemble, way = load_ensemble(runs[1:2]), Preprocessing(16)
    dataset = load_dataset(runs[:1], way, progress=False)
    held_out = np.flatnonzero(matches(dataset.fingerprints, ensemble.calibration.fingerprints))
    novelty = ensemble.answer({way: dataset.batch(held_out)}).novelty
    assert np.mean(novelty <= ensemble.usual_novelty.min()) == 0.75


def test_the_stored_temperature_gives_validations_probabilities_again(runs, tmp_path):
    data, run, _ = runs
    assert load_model(run).temperature == json.loads((run / "metrics.json").read_text())["temperature"] != 1
    assert evaluate.main([str(data), "--model", str(run), "--out", str(tmp_path)]) == 0
    again, first = probabilities(tmp_path / "validation.csv"), probabilities(run / "validation.csv")
    np.testing.assert_allclose([again[image] for image in first], list(first.values()), atol=1e-5)


def test_without_a_calibration_split_nothing_is_fitted_on_the_scored_images(tmp_path_factory):
    model = tiny_run(tmp_path_factory.getbasetemp()).model
    assert (model.temperature, model.calibration, model.statistics) == (1, None, None)

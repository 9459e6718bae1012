import tracemalloc

import numpy as np
import pytest
from known_mixtures import PRIORS, answers_for, calibration_of

from ndsb.inference import abundance
from ndsb.inference.abundance import NOT_GIVEN, SampleImages, estimate_counts
from ndsb.model.calibration import UNCLASSIFIED, Calibration, softmax

WIDTH = len(PRIORS) + 1


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def count(calibration, probabilities, novelty=0.0, given=None):
    [estimate] = estimate_counts(
        [SampleImages(probabilities, novelty + np.zeros(len(probabilities)), given)], calibration
    )
    return estimate


def error(counts, labels):
    return np.abs(np.pad(counts, (0, WIDTH - len(counts))) - np.bincount(labels, minlength=WIDTH)).sum() / len(labels)


def covered(estimate, labels):
    truth = np.bincount(labels, minlength=WIDTH)
    return ((estimate.low <= truth) & (truth <= estimate.high))[truth > 0].tolist()


@pytest.mark.parametrize(
    ("size", "calibration", "error_left"),
    [
        (30, {}, 0.75),
        (3000, {}, 0.65),
        (3000, {"size": 10}, 0.65),
        (3000, {"favour": 1.5 * np.eye(8)[1]}, 0.65),
        (3000, {"mix": PRIORS[::-1]}, 0.75),
    ],
)
def test_under_a_shift_of_the_mix_the_error_falls_and_intervals_cover(rng, size, calibration, error_left):
    errors, hits = np.zeros(2), []
    for _ in range(30):
        labels = rng.choice(len(PRIORS), size, p=rng.dirichlet(np.full(len(PRIORS), 0.5)))
        probabilities = answers_for(rng, labels, calibration.get("favour", 0))
        estimate = count(calibration_of(rng, **calibration), probabilities)
        errors += error(estimate.value, labels), error(probabilities.sum(axis=0), labels)
        hits += covered(estimate, labels)
    assert errors[0] < error_left * errors[1] and np.mean(hits) >= 0.95


def test_changed_pictures_do_not_become_a_bloom_of_a_rare_class(rng):
    labels = rng.choice(len(PRIORS), 2000, p=PRIORS)
    # Fainter pictures: every answer is less sure, and the rare classes gain most by that.
    probabilities = softmax(np.log(answers_for(rng, labels)), temperature=2)
    estimate = count(calibration_of(rng), probabilities)
    assert error(estimate.value, labels) <= error(probabilities.sum(axis=0), labels)
    assert all(covered(estimate, labels))


def test_a_class_with_a_third_of_an_image_in_each_sample_adds_up(rng):
    calibration, probabilities = calibration_of(rng), answers_for(rng, rng.choice(len(PRIORS), 6000, p=PRIORS))
    samples = [SampleImages(part, np.zeros(40)) for part in np.split(probabilities, 150)]
    values = np.array([estimate.value for estimate in estimate_counts(samples, calibration)])
    assert values.sum(axis=1) == pytest.approx(40) and values[:, 7].sum() > 0.6 * 6000 * PRIORS[7]


def test_fewer_labels_widen_a_classes_interval(rng):
    probabilities = answers_for(rng, rng.choice(len(PRIORS), 5000, p=PRIORS))
    few, many = (count(calibration_of(rng, size), probabilities) for size in (10, 1500))
    assert few.value[5] > 100 and (few.high - few.low)[5] > 2 * (many.high - many.low)[5]


def test_a_barely_trained_model_does_not_give_a_sample_to_its_rarest_class(rng):
    def faint(labels):
        return softmax(0.5 * np.eye(len(PRIORS))[labels] + rng.normal(0, 0.05, (len(labels), len(PRIORS))))

    labels = np.array([0, 0, 1, 2, 3])
    estimate = count(Calibration(labels, faint(labels), None, None, PRIORS), faint(np.ones(40, int)))
    assert estimate.value[7] <= 5 and estimate.low[7] == 0


def test_novel_images_stay_unclassified_only_where_they_outnumber_their_classes_others(rng):
    novelty = np.repeat([2, 0, 2, 0], [30, 10, 3, 57])
    estimate = count(calibration_of(rng), np.eye(8)[np.repeat([0, 1], [40, 60])], novelty)
    assert estimate.value.tolist() == [10, 60, 0, 0, 0, 0, 0, 0, 30]
    assert estimate.high[0] >= 40 and estimate.high[-1] >= 33


def test_blank_images_and_a_persons_labels_are_certain(rng):
    given = np.array([NOT_GIVEN, 3, 2, UNCLASSIFIED])
    estimate = count(calibration_of(rng), np.eye(8)[[0] * 4], np.array([np.inf, np.inf, 0, 0]), given)
    assert np.array(estimate).tolist() == [[0, 0, 1, 1, 0, 0, 0, 0, 2]] * 3


@pytest.mark.parametrize("n_samples", [1, 6])
def test_spot_checks_correct_a_confident_mistake_in_every_sample(rng, n_samples):
    """The second class has come to look just like the first, which nothing but a person can notice."""
    calibration, labels = calibration_of(rng), rng.choice(len(PRIORS), (n_samples, 6000 // n_samples), p=PRIORS)
    answers = [answers_for(rng, np.where(row == 1, 0, row)) for row in labels]
    errors, hits = [], []
    for checks in (0, 100, 400):
        drawn = rng.permutation(labels.size).reshape(labels.shape) < checks
        samples = list(map(SampleImages, answers, np.zeros(labels.shape), np.where(drawn, labels, NOT_GIVEN), drawn))
        estimates = list(estimate_counts(samples, calibration))
        errors.append(np.mean([error(estimate.value, row) for estimate, row in zip(estimates, labels, strict=True)]))
        hits.append(np.mean(list(map(covered, estimates, labels))))
    assert errors[0] > 0.35 and errors[1] < 0.25 and errors[2] < 0.17 and min(hits[1:]) >= 0.95


def test_labels_that_were_not_drawn_at_random_say_nothing_of_other_images(rng):
    estimate = count(calibration_of(rng), np.eye(8)[[0] * 100], given=np.repeat([1, NOT_GIVEN], 50))
    assert estimate.value[:2].tolist() == [50, 50]


def test_a_large_sample_is_counted_alike_in_chunks(rng, monkeypatch):
    probabilities, calibration = answers_for(rng, rng.choice(8, 30_000, p=PRIORS[::-1])), calibration_of(rng)
    monkeypatch.setattr(abundance, "CHUNK", 40_000)
    whole = count(calibration, probabilities)
    monkeypatch.setattr(abundance, "CHUNK", 4000)
    assert np.abs(count(calibration, probabilities).value - whole.value).sum() < 0.03 * 30_000


def test_memory_holds_neither_a_large_sample_nor_a_table_of_classes_by_classes(rng, monkeypatch):
    probabilities = softmax(rng.normal(0, 3, (2000, 2000))).astype(np.float32)
    calibration = Calibration(probabilities[:100].argmax(axis=1), probabilities[:100], None, None, np.full(2000, 5e-4))
    monkeypatch.setattr(abundance, "CHUNK", 100)
    tracemalloc.start()
    estimate = count(calibration, probabilities)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < probabilities.nbytes / 2 and estimate.value.sum() == pytest.approx(2000)

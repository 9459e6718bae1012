"""The last step of a run: fitting the temperature, the thresholds and the feature statistics."""

import dataclasses

import numpy as np
from scipy.special import stdtrit

from ndsb.datasets import Dataset
from ndsb.inference.predictor import Predictor, in_batches
from ndsb.metrics import log_loss
from ndsb.model import Model
from ndsb.model.calibration import Calibration, FeatureStatistics, fit_thresholds, softmax

# A few images, all right, would send the temperature to zero. This is the spread of its logarithm beforehand.
TEMPERATURE_SPREAD = 0.2
MOST_FEATURE_IMAGES = 4000
FALSE_ALARMS = 0.005
LEAST_SHRINKAGE = 0.05
FEWEST_FOR_A_QUARTILE = 7


def calibrated(
    model: Model, predictor: Predictor, dataset: Dataset, training: np.ndarray, held: np.ndarray, temper: bool
) -> Model:
    """`predictor` has the model's weights."""
    if not len(held):
        return model
    labels = dataset.labels[held]
    logits, held_out = _outputs(predictor, dataset, held)
    temperature = fit_temperature(logits, labels) if temper else 1.0
    probabilities = softmax(logits, temperature).mean(axis=0).astype(np.float32)
    fingerprints, thresholds = dataset.fingerprints[held], fit_thresholds(probabilities, labels)

    # The square root gives rare classes enough images for a centre, and common ones more say in the spread.
    counts = np.bincount(dataset.labels[training], minlength=len(dataset.classes))
    quotas = np.ceil(MOST_FEATURE_IMAGES * np.sqrt(counts) / np.sqrt(counts).sum()).astype(int)
    by_class = np.split(training[np.argsort(dataset.labels[training], kind="stable")], counts.cumsum()[:-1])
    learnt = np.concatenate([spread(images, quota) for images, quota in zip(by_class, quotas, strict=True)])
    statistics = fit_statistics(_outputs(predictor.plain(), dataset, learnt)[1], dataset.labels[learnt], held_out)
    if statistics:
        usual = fit_usual_novelty(statistics.novelty(held_out), probabilities)
        statistics = dataclasses.replace(statistics, usual=usual)
    return dataclasses.replace(
        model,
        temperature=temperature,
        calibration=Calibration(labels, probabilities, fingerprints, thresholds, counts / counts.sum()),
        statistics=statistics,
    )


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """For (views, images, classes): the divisor of the logits that suits the views' mean probability best."""
    from scipy.optimize import minimize_scalar

    def cost(logarithm: float) -> float:
        loss = log_loss(softmax(logits, np.exp(logarithm)).mean(axis=0), labels)
        return len(labels) * loss + (logarithm / TEMPERATURE_SPREAD) ** 2 / 2

    return float(np.exp(minimize_scalar(cost, bounds=(-2, 2), options={"xatol": 1e-3}).x))


def fit_statistics(features: np.ndarray, labels: np.ndarray, held_out: np.ndarray) -> FeatureStatistics | None:
    """From training images' features and labels. The features of `held_out` images say how far off is usual."""
    classes, positions = np.unique(labels, return_inverse=True)
    centres = np.array([features[positions == index].mean(axis=0, dtype=np.float64) for index in range(len(classes))])
    offsets = features - centres[positions]
    variances, axes = np.linalg.eigh(offsets.T @ offsets / len(offsets))
    count, shrinkage = len(held_out), LEAST_SHRINKAGE + features.shape[1] / len(features)
    if count < 3 or not variances.mean() > 0:
        return None
    whitening = axes / np.sqrt(variances + shrinkage * variances.mean())
    logarithms = np.log(_scaled(whitening, centres, 1).novelty(held_out) + 1e-6)
    reach = stdtrit(count - 1, 1 - FALSE_ALARMS) * np.sqrt(1 + 1 / count) * logarithms.std(ddof=1)
    return _scaled(whitening, centres, np.exp(logarithms.mean() + reach))


def fit_usual_novelty(novelty: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The upper quartile of held-out images' novelty, for each likeliest class, and at least that of them all."""
    if len(novelty) < FEWEST_FOR_A_QUARTILE:
        return np.ones(1, np.float32)
    likeliest = probabilities.argmax(axis=1)
    by_class = (novelty[likeliest == index] for index in range(probabilities.shape[1]))
    quartiles = [np.quantile(part, 0.75) if len(part) >= FEWEST_FOR_A_QUARTILE else 0 for part in by_class]
    return np.maximum(quartiles, np.quantile(novelty, 0.75), dtype=np.float32)


def _scaled(whitening: np.ndarray, centres: np.ndarray, limit: float) -> FeatureStatistics:
    return FeatureStatistics(*(np.asarray(x / limit, np.float32) for x in (whitening, centres @ whitening)))


def _outputs(predictor: Predictor, dataset: Dataset, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    outputs = [predictor.outputs(*dataset.batch(batch)) for batch in in_batches(indices, predictor.batch_size)]
    return np.concatenate([logits for logits, _ in outputs], axis=1), np.concatenate([rows for _, rows in outputs])


def spread(indices: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of them, evenly spaced."""
    return indices[np.linspace(0, len(indices), min(count, len(indices)), endpoint=False).astype(int)]

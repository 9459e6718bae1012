"""The last step of a run: fitting the temperature, the thresholds and the feature statistics."""

import dataclasses

import numpy as np

from ndsb.datasets import Dataset
from ndsb.inference.predictor import Predictor, in_batches
from ndsb.model import Model
from ndsb.model.calibration import (
    Calibration,
    fit_statistics,
    fit_temperature,
    fit_thresholds,
    fit_usual_novelty,
    softmax,
)

MOST_FEATURE_IMAGES = 4000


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
    return dataclasses.replace(
        model,
        temperature=temperature,
        calibration=Calibration(labels, probabilities, fingerprints, thresholds, counts / counts.sum()),
        statistics=statistics,
        usual_novelty=fit_usual_novelty(statistics.novelty(held_out), probabilities) if statistics else None,
    )


def _outputs(predictor: Predictor, dataset: Dataset, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    outputs = [predictor.outputs(*dataset.batch(batch)) for batch in in_batches(indices, predictor.batch_size)]
    return np.concatenate([logits for logits, _ in outputs], axis=1), np.concatenate([rows for _, rows in outputs])


def spread(indices: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of them, evenly spaced."""
    return indices[np.linspace(0, len(indices), min(count, len(indices)), endpoint=False).astype(int)]

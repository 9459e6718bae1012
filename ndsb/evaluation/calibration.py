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
from ndsb.training.split import Parts, spread

MOST_FEATURE_IMAGES = 4000


def calibrated(model: Model, predictor: Predictor, dataset: Dataset, parts: Parts, temper: bool) -> Model:
    """`predictor` has the model's weights."""
    if not len(parts.calibration):
        return model
    labels = dataset.labels[parts.calibration]
    logits, held_out = _outputs(predictor, dataset, parts.calibration)
    temperature = fit_temperature(logits, labels) if temper else 1.0
    probabilities = softmax(logits, temperature).mean(axis=0).astype(np.float32)
    fingerprints, thresholds = dataset.fingerprints[parts.calibration], fit_thresholds(probabilities, labels)

    # The square root gives rare classes enough images for a centre, and common ones more say in the spread.
    counts = np.bincount(dataset.labels[parts.training], minlength=len(dataset.classes))
    quotas = np.ceil(MOST_FEATURE_IMAGES * np.sqrt(counts) / np.sqrt(counts).sum()).astype(int)
    by_class = np.split(parts.training[np.argsort(dataset.labels[parts.training], kind="stable")], counts.cumsum()[:-1])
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

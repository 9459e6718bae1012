"""Probabilities that are drawn so that the truth is known."""

import numpy as np

from ndsb.model.calibration import Calibration, fit_thresholds, softmax

PRIORS = np.array([40, 20, 15, 10, 8, 4, 2, 1]) / 100
SEPARATION = 2.2


def answers_for(rng, labels, favour=0.0):
    """Calibrated probabilities, right 3 times in 4, unless the model has a `favour` for some classes."""
    evidence = rng.normal(size=(len(labels), len(PRIORS))) + SEPARATION * np.eye(len(PRIORS))[labels]
    return softmax(SEPARATION * evidence + np.log(PRIORS) + favour).astype(np.float32)


def calibration_of(rng, size=400, favour=0.0, mix=PRIORS):
    labels = rng.choice(len(PRIORS), size, p=mix)
    probabilities = answers_for(rng, labels, favour)
    thresholds = fit_thresholds(probabilities, labels)
    return Calibration(labels, probabilities, np.zeros((size, 0), np.uint8), thresholds, PRIORS)

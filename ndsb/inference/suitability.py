"""Saying that a whole input does not suit the model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import bdtrc

from ndsb.inference.ensemble import Ensemble
from ndsb.model.calibration import is_blank
from ndsb.support.wording import name_some, quoted

# The model is less sure of this share of its calibration images than of the rest. It is also the test's level.
RARE = 0.05


def suits_model(ensemble: Ensemble, likeliest: np.ndarray, probability: np.ndarray, novelty: np.ndarray) -> bool:
    """False if most images are unusual, by more than chance. Of the model's own, about a quarter are.

    It takes each image's likeliest class, the probability of that class, and its novelty.
    """
    least = np.quantile(ensemble.calibration.probabilities.max(axis=1), RARE) if ensemble.calibration else 0
    unusual = (~(novelty <= ensemble.usual_novelty[likeliest]) | (probability < least))[~is_blank(novelty)]
    return not (unusual.any() and bdtrc(unusual.sum() - 1, len(unusual), 0.5) < RARE)


def unsuited_warning(inputs: Sequence[Path], model: Path) -> str:
    return (
        f"These images do not suit the model: {name_some(list(map(str, inputs)))}. Too many are doubtful, or unlike "
        "those that it learnt, so do not trust their labels or counts. Label a few hundred of them, and fine-tune it:\n"
        f"    ndsb train LABELLED --recipe fast --init {quoted(model)} --minutes 5"
    )

"""Saying that a whole input does not suit the model."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ndsb.inference.ensemble import Ensemble
from ndsb.model.calibration import UNCLASSIFIED, Calibration, decide, is_novel
from ndsb.support.wording import name_some

# An input does not suit the model if this share of it, and this many images, are unlike anything learnt.
NOVEL_SHARE, FEWEST_NOVEL = 0.1, 5
# Another instrument's plankton is seldom that far off. But most of it is further than usual, or much is doubtful.
UNUSUAL_SHARE, FEWEST_UNUSUAL = 2 / 3, 30
TIMES_THE_USUAL_DOUBT, LEAST_DOUBTFUL_SHARE, FEWEST_DOUBTFUL = 2.5, 0.15, 15


def suits_model(ensemble: Ensemble, likeliest: np.ndarray, probability: np.ndarray, novelty: np.ndarray) -> bool:
    """From each image's likeliest class, the probability of that class, and its novelty."""
    trusted = (probability >= ensemble.thresholds[likeliest]) & ~is_novel(novelty)
    return not is_unsuited(ensemble, np.where(trusted, likeliest, UNCLASSIFIED), likeliest, novelty)


def is_unsuited(ensemble: Ensemble, labels: np.ndarray, likeliest: np.ndarray, novelty: np.ndarray) -> bool:
    """From the ensemble's answers for each image of an input."""
    return bool(
        np.sum(is_novel(novelty)) >= max(FEWEST_NOVEL, NOVEL_SHARE * len(labels))
        or np.sum(novelty > ensemble.usual_novelty[likeliest]) >= max(FEWEST_UNUSUAL, UNUSUAL_SHARE * len(labels))
        or is_often_doubted(int(np.sum(labels == UNCLASSIFIED)), len(labels), ensemble.calibration)
    )


def is_often_doubted(n_unclassified: int, n_images: int, calibration: Calibration | None) -> bool:
    if calibration is None:
        return False
    doubtful = decide(calibration.probabilities, calibration.thresholds) == UNCLASSIFIED
    # A few calibration images, none of them doubtful, do not show that doubt is rare.
    usual = (np.sum(doubtful) + 1) / (len(doubtful) + 2)
    share = max(LEAST_DOUBTFUL_SHARE, TIMES_THE_USUAL_DOUBT * usual)
    return bool(n_unclassified >= max(FEWEST_DOUBTFUL, share * n_images))


def unsuited_warning(inputs: Sequence[Path], model: Path) -> str:
    return (
        f"These images do not suit the model: {name_some(list(map(str, inputs)))}. Too many are doubtful, or unlike "
        "those that it learnt, so do not trust their labels or counts. Label a few hundred of them, and fine-tune it:\n"
        f"    ndsb train LABELLED --recipe fast --init {shlex.quote(str(model))} --minutes 5"
    )

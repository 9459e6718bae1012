"""Saying that a whole input does not suit the model."""

import shlex
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ndsb.calibration import UNCLASSIFIED, Calibration, decide
from ndsb.wording import name_some

# An input does not suit the model if this share of it, and this many images, are unlike anything learnt.
NOVEL_SHARE, FEWEST_NOVEL = 0.1, 5
# Another instrument's plankton is seldom that far off, but it is doubtful much more often than held-out images were.
TIMES_THE_USUAL_DOUBT, LEAST_DOUBTFUL_SHARE, FEWEST_DOUBTFUL = 2.5, 0.15, 15


def is_unsuited(n_novel: int, n_unclassified: int, n_images: int, calibration: Calibration | None) -> bool:
    if n_novel >= max(FEWEST_NOVEL, NOVEL_SHARE * n_images):
        return True
    if calibration is None:
        return False
    doubtful = decide(calibration.probabilities, calibration.thresholds) == UNCLASSIFIED
    # A few calibration images, none of them doubtful, do not show that doubt is rare.
    usual = (np.sum(doubtful) + 1) / (len(doubtful) + 2)
    share = max(LEAST_DOUBTFUL_SHARE, TIMES_THE_USUAL_DOUBT * usual)
    return bool(n_unclassified >= max(FEWEST_DOUBTFUL, share * n_images))


def unsuited_warning(unclassified: Mapping[Path, float] | Mapping[str, float], model: Path) -> str:
    shares = [f"{share:.0%} of {source}" for source, share in unclassified.items()]
    return (
        f"These images do not suit the model: {name_some(shares)} is unclassified, so do not "
        "trust their labels or counts. Label a few hundred of them, and fine-tune it:\n"
        f"    ndsb train LABELLED --recipe fast --init {shlex.quote(str(model))} --minutes 5"
    )

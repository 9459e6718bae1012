from types import SimpleNamespace

import numpy as np
import pytest

from ndsb.inference.suitability import suits_model

SURE = np.linspace(0.6, 1, 100)
MODEL = SimpleNamespace(
    usual_novelty=np.array([0.5, 0.8]), calibration=SimpleNamespace(probabilities=np.column_stack([SURE, 1 - SURE]))
)
USUAL, FAR, FAR_BUT_USUAL_FOR_ITS_CLASS = (0, 0.9, 0.4), (0, 0.9, 0.7), (1, 0.9, 0.7)
UNSURE, BLANK = (0, 0.55, 0.4), (0, 0.55, np.inf)


@pytest.mark.parametrize(
    ("images", "expected"),
    [
        ({USUAL: 50, FAR: 50}, True),
        ({USUAL: 40, FAR: 30, UNSURE: 30}, False),
        ({FAR_BUT_USUAL_FOR_ITS_CLASS: 100}, True),
        ({FAR: 4}, True),
        ({FAR: 5}, False),
        ({BLANK: 100, USUAL: 5}, True),
        ({BLANK: 100}, True),
    ],
)
def test_an_input_does_not_suit_if_clearly_most_of_its_images_are_unusual(images, expected):
    likeliest, probability, novelty = np.repeat(list(images), list(images.values()), axis=0).T
    assert suits_model(MODEL, likeliest.astype(int), probability, novelty) == expected

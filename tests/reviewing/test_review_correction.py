from types import SimpleNamespace

import numpy as np

from ndsb.reviewing.labelling import NO_LABEL
from ndsb.reviewing.space import DIMENSIONS, unit
from ndsb.reviewing.suggestions import Suggestions


def test_suggestions_learn_classes_that_no_straight_line_parts():
    rng = np.random.default_rng(0)
    corners = rng.choice([-1, 1], (600, 2))
    points = unit(np.hstack([corners, rng.normal(0, 0.05, (600, DIMENSIONS - 2))]).astype(np.float32))
    truth = 1 + (corners[:, 0] == corners[:, 1])
    classes = np.where(np.arange(600) < 400, truth, NO_LABEL)
    suggestions = Suggestions(SimpleNamespace(points=points, is_ready=np.ones(600, bool)))
    for _ in range(20):
        suggestions.fit(classes)
    np.testing.assert_array_equal(suggestions.likeliest[400:], truth[400:])

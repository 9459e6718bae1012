"""A quick look at a large array, to choose a method by."""

import numpy as np

# Multiples of the golden ratio spread evenly, and keep step with no image's width or height.
_SPREAD = np.arange(128) * (5**0.5 - 1) / 2 % 1


def some_rows(array: np.ndarray) -> np.ndarray:
    """The same places for the same length, so that a resumed run makes the same choices."""
    return array[(_SPREAD * len(array)).astype(np.intp)]

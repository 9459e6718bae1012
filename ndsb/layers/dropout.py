"""Dropout, as in the first post: nothing is rescaled in training, and prediction shrinks the output."""

import warnings
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt

from ndsb.init import Rng
from ndsb.layers.modes import mark
from ndsb.ops.masks import Mask


class RandomStreams:
    """Stands for Theano's class of that name, with masks that are the same on every backend.

    `seed` is a number, with which each call draws a new mask, or a symbolic integer from which masks are hashed.
    """

    def __init__(self, seed: Any = 0) -> None:
        self.seed, self.rng = seed, np.random.default_rng(0)

    def binomial(self, size: Any, p: float = 0.5) -> Any:
        """Zeros and, with probability `p`, ones. They are bytes, so that a product with float32 stays float32."""
        return _mask(self.rng, self.seed, pt.zeros(size, "int8"), p)


class DropoutLayer:
    """Zero each value with probability `dropout`, with a mask for each example or one for the batch.

    `srng` is a seed, a `RandomStreams`, a PyTensor `RandomStream`, or a symbolic integer from which the mask
    is hashed. Left out, a seed is drawn from `rng`. With a seed or a stream, each call draws a new mask.
    """

    def __init__(self, rng: Rng, input: Any, dropout: float, srng: Any = None, by_example: bool = True) -> None:
        if not 0 <= dropout < 1:
            raise ValueError(f"Dropout is the probability of dropping a value: from 0 to below 1, not {dropout}.")
        self.params: list[Any] = []
        self.output = self.output_shrunk = input
        if dropout > 0:
            prob_retain = 1 - dropout
            like = input if by_example else pt.zeros(input.shape[1:], input.dtype)
            self.output = input * _mask(rng, srng, like, prob_retain)
            self.output_shrunk = input * np.asarray(prob_retain, input.dtype)
            mark(self.output, self.output_shrunk)


def _mask(rng: Rng, srng: Any, like: Any, prob_retain: float) -> Any:
    if isinstance(srng, Rng):
        rng, srng = srng, None
    if isinstance(srng, RandomStreams):
        rng, srng = srng.rng, srng.seed
    if hasattr(srng, "uniform"):
        return (srng.uniform(size=like.shape) < prob_retain).astype(like.dtype)
    # Layers that are given one seed still get masks of their own.
    salt = pytensor.shared(np.frombuffer(rng.bytes(4), np.uint32).reshape(()), name="dropout_salt")
    seed = srng if isinstance(srng, pt.TensorVariable) else _counter(int(srng or 0))
    return Mask(float(prob_retain))(seed, like, salt)


def _counter(start: int) -> Any:
    counter: Any = pytensor.shared(np.asarray(start % 2**32, np.uint32), name="dropout_seed")
    with warnings.catch_warnings():
        # Deprecated, but there is no other way for a plain `pytensor.function` to move it on.
        warnings.simplefilter("ignore", DeprecationWarning)
        counter.default_update = counter + np.uint32(1)
    return counter

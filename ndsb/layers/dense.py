"""The tutorial's fully connected layers."""

from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.special import log_softmax, softmax

from ndsb.init import Rng, orthogonal
from ndsb.layers.dropout import DropoutLayer
from ndsb.layers.parameters import parameter
from ndsb.ops import matmul
from ndsb.ops.activations import Activation


class HiddenLayer:
    """activation(input @ W + b), from (batch, n_in) to (batch, n_out).

    With `dropout`, `output` has one mask for the whole batch, and `output_shrunk` is scaled by the
    probability of keeping a unit. `DropoutLayer` says what `srng` may be.
    """

    def __init__(
        self,
        rng: Rng,
        input: Any,
        n_in: int,
        n_out: int,
        W: Any = None,
        b: Any = None,
        activation: Activation = None,
        srng: Any = None,
        dropout: float = 0.0,
        name: str | None = None,
    ) -> None:
        self.input, self.name = input, name
        self.W = parameter(W, partial(orthogonal, rng), (n_in, n_out), input, name, "W")
        self.b = parameter(b, np.zeros, (n_out,), input, name, "b")
        self.params = [self.W, self.b]
        linear = matmul(input, self.W) + self.b
        dropped = DropoutLayer(rng, activation(linear) if activation else linear, dropout, srng, by_example=False)
        self.output, self.output_shrunk = dropped.output, dropped.output_shrunk


class LogisticLayer:
    """softmax(input @ W + b), from (batch, n_in) to the probabilities of n_out classes. W starts at zero."""

    def __init__(
        self, input: Any, n_in: int, n_out: int, W: Any = None, b: Any = None, name: str | None = None
    ) -> None:
        self.input, self.name = input, name
        self.W = parameter(W, np.zeros, (n_in, n_out), input, name, "W")
        self.b = parameter(b, np.zeros, (n_out,), input, name, "b")
        self.params = [self.W, self.b]
        self.logits = matmul(input, self.W) + self.b
        self.p_y_given_x = softmax(self.logits, axis=1)
        self.y_pred = pt.argmax(self.logits, axis=1)

    def negative_log_likelihood(self, y: Any) -> Any:
        """The mean over the batch of -log p(y | x)."""
        return negative_log_likelihood(self.logits, y)

    def errors(self, y: Any) -> Any:
        """The fraction of the batch that is classified wrongly."""
        return _mean(pt.neq(self.y_pred, _labels(y)).astype(self.logits.dtype))


def negative_log_likelihood(logits: Any, y: Any) -> Any:
    y = pt.specify_shape(_labels(y), logits.shape[:1])
    return -_mean(log_softmax(logits, axis=1)[pt.arange(logits.shape[0]), y])


def _labels(y: Any) -> Any:
    y = pt.as_tensor_variable(y)
    if y.ndim != 1 or np.dtype(y.dtype).kind not in "iu":
        raise TypeError(f"Labels are a vector of integers, such as `pt.ivector()`, not {y.type}.")
    return y


def _mean(vector: Any) -> Any:
    """`pt.mean` divides by an int64, which would bring float64 into the gradient."""
    return vector.sum() / vector.shape[0].astype(vector.dtype)

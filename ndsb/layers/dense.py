"""The tutorial's fully connected layers."""

import math
from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import equal_computations
from pytensor.tensor.shape import Reshape
from pytensor.tensor.special import softmax

from ndsb.init import Rng, orthogonal
from ndsb.layers.dropout import DropoutLayer
from ndsb.layers.parameters import parameter
from ndsb.ops.activations import Activation
from ndsb.ops.likelihood import NegativeLogLikelihood, as_labels
from ndsb.ops.matmul import matmul


class HiddenLayer:
    """activation(input @ W + b), from (batch, n_in) to (batch, n_out).

    With `dropout`, `output` has one mask for the whole batch, and `output_shrunk` is scaled by the
    probability of keeping a unit; `output_` has neither. `DropoutLayer` says what `srng` may be.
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
        linear = matmul(_rows(input, n_in, name), self.W) + self.b
        self.output_ = activation(linear) if activation else linear
        dropped = DropoutLayer(rng, self.output_, dropout, srng, by_example=False)
        self.output, self.output_shrunk = dropped.output, dropped.output_shrunk
        self.output.name = name


class LogisticLayer:
    """softmax(input @ W + b), from (batch, n_in) to the probabilities of n_out classes. W starts at zero."""

    def __init__(
        self, input: Any, n_in: int, n_out: int, W: Any = None, b: Any = None, name: str | None = None
    ) -> None:
        self.input, self.name = input, name
        self.W = parameter(W, np.zeros, (n_in, n_out), input, name, "W")
        self.b = parameter(b, np.zeros, (n_out,), input, name, "b")
        self.params = [self.W, self.b]
        self.logits = matmul(_rows(input, n_in, name), self.W) + self.b
        self.logits.name = name
        self.p_y_given_x = softmax(self.logits, axis=1)
        self.y_pred = pt.argmax(self.logits, axis=1)

    def negative_log_likelihood(self, y: Any) -> Any:
        """The mean over the batch of -log p(y | x)."""
        return NegativeLogLikelihood()(self.logits, y)

    def errors(self, y: Any) -> Any:
        """The fraction of the batch that is classified wrongly."""
        return pt.neq(self.y_pred, as_labels(y)).astype(self.logits.dtype).mean()


def _rows(input: Any, n_in: int, name: str | None) -> Any:
    """The input, once it is known to fit. `flatten(2)` forgets its width, and fails on an empty batch."""
    input = pt.as_tensor_variable(input)
    if input.owner and isinstance(input.owner.op, Reshape):
        maps = input.owner.inputs[0]
        if maps.ndim > 2 and None not in maps.type.shape[1:] and equal_computations([input], [maps.flatten(2)]):
            input = maps.reshape((-1, math.prod(maps.type.shape[1:])))
    if input.ndim == 2 and (width := input.type.shape[1]) not in (None, n_in):
        raise ValueError(f"{name or 'A dense layer'} has n_in={n_in}, but its input has {width} columns.")
    return input

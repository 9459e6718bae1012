"""The negative log-likelihood of labels under a softmax."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable
from pytensor.tensor.special import softmax

from ndsb.ops.base import Arrays, DifferentiableOp, Gradient, as_floats


def as_labels(y: Any) -> TensorVariable:
    y = pt.as_tensor_variable(y)
    if y.ndim != 1 or np.dtype(y.dtype).kind not in "iu":
        raise TypeError(f"Labels are a vector of integers, such as `pt.ivector()`, not {y.type}.")
    return y


@dataclass(unsafe_hash=True)
class NegativeLogLikelihood(DifferentiableOp):
    """From (logits, y) to -mean(log(softmax(logits))[arange(batch), y]).

    With `soft`, y has a row of probabilities for each image, and the logits may be several views of the batch,
    one after another.
    """

    soft: bool = False

    def make_node(self, *inputs: Any) -> Apply:
        operands = as_floats(*inputs) if self.soft else [*as_floats(inputs[0]), as_labels(inputs[1])]
        return Apply(self, operands, [pt.scalar(dtype=operands[0].dtype)])

    def terms(self, numpy: Any, logits: Any, y: Any) -> tuple[Any, Any]:
        """The logarithms of all the probabilities, as (views, batch, classes), and the weight of each."""
        if len(logits) != len(y) and (not self.soft or len(logits) % len(y)):
            raise ValueError(f"There are {len(y)} labels for {len(logits)} rows. Repeat them for each view.")
        shifted = logits - logits.max(axis=1, keepdims=True)
        logarithms = shifted - numpy.log(numpy.exp(shifted).sum(axis=1, keepdims=True))
        targets = y if self.soft else (y[:, None] == numpy.arange(logits.shape[1])).astype(logits.dtype)
        # A label that is no class makes a row of 0 / 0.
        weights = targets / (targets.sum(axis=1, keepdims=True) * len(logits))
        return logarithms.reshape(len(logits) // max(len(y), 1), *weights.shape), weights

    def loss(self, numpy: Any, logits: Any, y: Any) -> Any:
        logarithms, weights = self.terms(numpy, logits, y)
        return -numpy.where(weights == 0, 0, logarithms * weights).sum()

    # A diverging network gives a loss of NaN, which says all that a warning would.
    @np.errstate(all="ignore")
    def run(self, *inputs: Any) -> Arrays:
        logits, y = inputs
        if not self.soft and (y.min(initial=0) < 0 or y.max(initial=0) >= logits.shape[1]):
            raise ValueError(f"Labels must be 0 to {logits.shape[1] - 1}, but these are {y.min()} to {y.max()}.")
        return [np.asarray(self.loss(np, logits, y))]

    @np.errstate(all="ignore")
    def run_gradient(self, inputs: Arrays, outputs: Arrays, dy: np.ndarray, wanted: tuple[int, ...]) -> Arrays:
        logarithms, weights = self.terms(np, *inputs)
        return [((np.exp(logarithms) / len(inputs[0]) - weights) * dy).reshape(inputs[0].shape)]

    def run_jax(self, *inputs: Any) -> Sequence[Any]:
        import jax

        return [self.loss(jax.numpy, *inputs)]

    def tangent(self, inputs: Sequence[Any], y: Any, steps: Sequence[Any]) -> Any:
        # The gradient is the probabilities over the number of rows, less a constant that the labels give.
        gradient = Gradient(self, 2, (0,))(*inputs, y, pt.ones((), y.dtype))
        moving = softmax(inputs[0], axis=1) / gradient.shape[0].astype(y.dtype)
        return ((moving + disconnected_grad(gradient - moving)) * steps[0]).sum()

    def learns(self, inputs: Sequence[Any]) -> tuple[int, ...]:
        return (0,)

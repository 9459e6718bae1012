"""The negative log-likelihood of labels under a softmax."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable

from ndsb.ops.base import Arrays, DifferentiableOp, as_floats


def as_labels(y: Any) -> TensorVariable:
    y = pt.as_tensor_variable(y)
    if y.ndim != 1 or np.dtype(y.dtype).kind not in "iu":
        raise TypeError(f"Labels are a vector of integers, such as `pt.ivector()`, not {y.type}.")
    return y


@dataclass(unsafe_hash=True)
class NegativeLogLikelihood(DifferentiableOp):
    """From (logits, y) to -mean(log(softmax(logits))[arange(batch), y]).

    With `views`, the rows may be several views of the batch, one after another, and each has the labels `y`.
    """

    views: bool = False

    def make_node(self, *inputs: Any) -> Apply:
        (logits,), y = as_floats(inputs[0]), as_labels(inputs[1])
        return Apply(self, [logits, y], [pt.scalar(dtype=logits.dtype)])

    def terms(self, numpy: Any, logits: Any, y: Any) -> tuple[Any, Any]:
        """The logarithms of all the probabilities, and the index of the labels' among them."""
        if len(logits) != len(y) and (not self.views or len(logits) % len(y)):
            raise ValueError(f"There are {len(y)} labels for {len(logits)} rows. Repeat them for each view.")
        shifted = logits - logits.max(axis=1, keepdims=True)
        rows = numpy.arange(len(logits))
        return shifted - numpy.log(numpy.exp(shifted).sum(axis=1, keepdims=True)), (rows, y[rows % len(y)])

    # A diverging network gives a loss of NaN, which says all that a warning would.
    @np.errstate(all="ignore")
    def run(self, *inputs: Any) -> Arrays:
        logits, y = inputs
        if y.min(initial=0) < 0 or y.max(initial=0) >= logits.shape[1]:
            raise ValueError(f"Labels must be 0 to {logits.shape[1] - 1}, but these are {y.min()} to {y.max()}.")
        logarithms, chosen = self.terms(np, logits, y)
        return [np.asarray(-logarithms[chosen].mean())]

    @np.errstate(all="ignore")
    def run_gradient(self, inputs: Arrays, outputs: Arrays, dy: np.ndarray, wanted: tuple[int, ...]) -> Arrays:
        logarithms, chosen = self.terms(np, *inputs)
        excess = np.exp(logarithms)
        excess[chosen] -= 1
        return [excess * (dy / len(excess))]

    def run_jax(self, *inputs: Any) -> Sequence[Any]:
        import jax

        logarithms, chosen = self.terms(jax.numpy, *inputs)
        return [-logarithms.at[chosen].get(mode="fill", wrap_negative_indices=False).mean()]

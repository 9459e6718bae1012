"""GELU. Its output does not give its gradient, so it cannot ride inside another kernel as ReLU does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable

from ndsb.kernels import gelu as kernel
from ndsb.ops.base import Arrays, DifferentiableOp, along_channels, as_floats


def gelu(x: Any) -> TensorVariable:
    """x times the normal distribution function of x: the exact form, not the one with tanh."""
    return along_channels(Gelu(), *as_floats(x))


@dataclass(unsafe_hash=True)
class Gelu(DifferentiableOp):
    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [inputs[0].type()])

    def run(self, *inputs: Any) -> Arrays:
        return [kernel.gelu(inputs[0])]

    def run_gradient(self, inputs: Arrays, outputs: Arrays, dy: np.ndarray, wanted: tuple[int, ...]) -> Arrays:
        return [kernel.gelu(inputs[0], dy)]

    def run_jax(self, *inputs: Any) -> Sequence[Any]:
        import jax

        return [jax.nn.gelu(inputs[0], approximate=False)]

    def tangent(self, inputs: Sequence[Any], y: Any, steps: Sequence[Any]) -> Any:
        (x,), (root_half, peak) = inputs, np.array([math.sqrt(0.5), kernel.PEAK], y.dtype)
        return steps[0] * ((1 + pt.erf(x * root_half)) / 2 + x * peak * pt.exp(-x * x / 2))

"""Layer norm."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply

from ndsb.kernels import layer_norm as kernel
from ndsb.ops.base import Arrays, DifferentiableOp
from ndsb.ops.normalisation import standardising_tangent


@dataclass(unsafe_hash=True)
class LayerNorm(DifferentiableOp):
    """From (x, gain, bias) to x standardised along its last axis, times the gain, plus the bias; and its moments."""

    epsilon: float

    def make_node(self, *inputs: Any) -> Apply:
        x = inputs[0]
        return Apply(self, inputs, [x.type(), pt.tensor(dtype=x.dtype, shape=(None, 2))])

    def run(self, *inputs: Any) -> Arrays:
        x, gain, bias = inputs
        if not gain.shape == bias.shape == x.shape[-1:]:
            raise ValueError(f"Layer norm of {x.shape[-1]} channels needs as many gains and biases.")
        y, moments = kernel.forward(x.reshape(-1, len(gain)), gain, bias, self.epsilon)
        return [y.reshape(x.shape), moments]

    def run_gradient(self, inputs: Arrays, outputs: Arrays, dy: np.ndarray, wanted: tuple[int, ...]) -> Arrays:
        x, gain, _ = inputs
        dx, d_gain, d_bias = kernel.backward(x.reshape(-1, len(gain)), gain, outputs[1], dy.reshape(-1, len(gain)))
        return [dx.reshape(x.shape), d_gain, d_bias]

    def run_jax(self, *inputs: Any) -> Sequence[Any]:
        from jax import numpy

        x, gain, bias = inputs
        mean, inverse = x.mean(-1, keepdims=True), (x.var(-1, keepdims=True) + self.epsilon) ** -0.5
        return [(x - mean) * inverse * gain + bias, numpy.concatenate([mean, inverse], -1).reshape(-1, 2)]

    def tangent(self, inputs: Sequence[Any], y: Any, steps: Sequence[Any]) -> Any:
        return standardising_tangent(inputs, y, steps, (inputs[0].ndim - 1,), self.epsilon)

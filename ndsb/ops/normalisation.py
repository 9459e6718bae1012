"""Batch norm, fused with the residual sum and the activation that follow it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply

from ndsb.kernels import memory
from ndsb.kernels import normalisation as kernel
from ndsb.ops import activations
from ndsb.ops.activations import Fused
from ndsb.ops.base import Arrays, DifferentiableOp, op_class


@op_class()
class Normalise(DifferentiableOp):
    """activation((x - mean) / sqrt(variance + epsilon) * gain + bias + residual), over the last axis.

    In training it takes (x, gain, bias), and also gives the batch's mean and variance.
    In prediction it takes (x, gain, bias, mean, variance). A residual may follow either.
    """

    training: bool
    epsilon: float
    activation: Fused

    def make_node(self, *inputs: Any) -> Apply:
        x = inputs[0]
        moments = [pt.tensor(dtype=x.dtype, shape=x.type.shape[-1:]) for _ in range(2 * self.training)]
        return Apply(self, inputs, [x.type(), *moments])

    def infer_shape(self, *args: Any) -> list[Any]:
        x = args[-1][0]
        return [x, *[x[-1:]] * (2 * self.training)]

    def parts(self, inputs: Sequence[Any]) -> tuple[Any, Any, Any, Sequence[Any], Sequence[Any]]:
        """x, the gain, the bias, any given moments, and any residual."""
        x, gain, bias, *rest = inputs
        moments, residual = ([], rest) if self.training else (rest[:2], rest[2:])
        if any(v.shape != x.shape[-1:] for v in (gain, bias, *moments)) or any(
            r.shape != x.shape for r in residual
        ):
            shapes = ", ".join(str(value.shape) for value in inputs)
            raise ValueError(
                f"Batch norm needs a gain for each channel, and a residual like its input: {shapes}."
            )
        return x, gain, bias, moments, residual

    def run(self, *inputs: Any) -> Arrays:
        x, gain, bias, moments, residual = self.parts(inputs)
        rows = x.reshape(-1, len(gain))
        mean, variance = moments or kernel.moments(rows)
        terms = np.array([mean, gain / np.sqrt(variance + self.epsilon), bias])
        y = kernel.rescale(
            rows, terms, residual[0].reshape(rows.shape) if residual else rows[:0], self.activation
        )
        return [y.reshape(x.shape), *([mean, variance] if self.training else [])]

    def run_gradient(
        self, inputs: Arrays, outputs: Arrays, dy: np.ndarray, wanted: tuple[int, ...]
    ) -> Arrays:
        x, gain, _, moments, residual = self.parts(inputs)
        mean, variance = moments or outputs[1:]
        rows, y, dy = (array.reshape(-1, len(gain)) for array in (x, outputs[0], dy))
        g, (d_bias, weighted) = kernel.gradient_sums(rows, mean, y, dy, self.activation)
        inverse = 1 / np.sqrt(variance + self.epsilon)
        scale = gain * inverse
        d_mean, d_variance = -scale * d_bias, -0.5 * scale * inverse**2 * weighted
        # In training each row also moves the batch's mean and variance.
        share = self.training / max(len(rows), 1)
        terms = np.array([mean, scale, 2 * share * d_variance, share * d_mean])
        dx = kernel.input_gradient(rows, g, terms, memory.empty(g.shape, g.dtype) if residual else g)
        d_moments = [d_mean, d_variance] if moments else []
        return [dx.reshape(x.shape), weighted * inverse, d_bias.copy(), *d_moments, g.reshape(x.shape)]

    def run_jax(self, *inputs: Any) -> Sequence[Any]:
        x, gain, bias, moments, residual = self.parts(inputs)
        axes = tuple(range(x.ndim - 1))
        mean, variance = moments or (x.mean(axes), x.var(axes))
        y = sum(residual, (x - mean) * (gain * (variance + self.epsilon) ** -0.5) + bias)
        return [activations.apply_jax(self.activation, y), *([mean, variance] if self.training else [])]

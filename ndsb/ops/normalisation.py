"""Batch norm, fused with the residual sum and the activation that follow it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply

from ndsb.kernels import memory
from ndsb.kernels import normalisation as kernel
from ndsb.kernels.convolution import forward
from ndsb.ops import activations
from ndsb.ops.activations import Fused
from ndsb.ops.base import Arrays, DifferentiableOp, KernelOp
from ndsb.ops.convolution import Convolution


@dataclass(unsafe_hash=True)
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

    def parts(self, inputs: Sequence[Any]) -> tuple[Any, Any, Any, Sequence[Any], Sequence[Any]]:
        """x, the gain, the bias, any given moments, and any residual."""
        x, gain, bias, *rest = inputs
        moments, residual = ([], rest) if self.training else (rest[:2], rest[2:])
        self.check(x.shape, [gain, bias, *moments], residual)
        return x, gain, bias, moments, residual

    @staticmethod
    def check(shape: tuple[int, ...], vectors: Sequence[Any], residual: Sequence[Any]) -> None:
        if any(vector.shape != shape[-1:] for vector in vectors) or any(extra.shape != shape for extra in residual):
            raise ValueError(
                f"Batch norm of {shape[-1]} channels needs as many gains, and a residual of its input's shape."
            )

    def run(self, *inputs: Any) -> Arrays:
        x, gain, bias, moments, residual = self.parts(inputs)
        rows = x.reshape(-1, len(gain))
        mean, variance = moments or (kernel.moments(rows) if len(rows) else np.zeros((2, len(gain)), x.dtype))
        terms = np.array([mean, gain / np.sqrt(variance + self.epsilon), bias])
        y = kernel.rescale(rows, terms, residual[0].reshape(rows.shape) if residual else rows[:0], self.activation)
        return [y.reshape(x.shape), *([mean, variance] if self.training else [])]

    def run_gradient(self, inputs: Arrays, outputs: Arrays, dy: np.ndarray, wanted: tuple[int, ...]) -> Arrays:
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

    def tangent(self, inputs: Sequence[Any], y: Any, steps: Sequence[Any]) -> Any:
        if self.training:
            step, residual = standardising_tangent(inputs, y, steps, tuple(range(y.ndim - 1)), self.epsilon), steps[3:]
        else:
            (x, gain, _, mean, variance, *_), (dx, d_gain, d_bias, d_mean, d_variance, *residual) = inputs, steps
            padded = variance + np.asarray(self.epsilon, y.dtype)
            step = ((dx - d_mean) * gain + (x - mean) * (d_gain - gain * d_variance / (2 * padded))) / pt.sqrt(padded)
            step += d_bias
        return activations.tangent(self.activation, y, sum(residual, step))


def standardising_tangent(
    inputs: Sequence[Any], y: Any, steps: Sequence[Any], axes: tuple[int, ...], epsilon: float
) -> Any:
    """That of (x standardised over `axes`) * gain + bias."""
    (x, gain, *_), (dx, d_gain, d_bias, *_) = inputs, steps

    def mean(values: Any) -> Any:
        # `mean` would work out its own count, with an assertion that JAX warns of.
        return values.sum(axes, keepdims=True) / math.prod(y.shape[axis].astype(y.dtype) for axis in axes)

    centred = x - mean(x)
    spread = pt.sqrt(mean(centred * centred) + np.asarray(epsilon, x.dtype))
    standard = centred / spread
    return (dx - mean(dx) - standard * mean(standard * dx)) / spread * gain + standard * d_gain + d_bias


@dataclass(unsafe_hash=True)
class NormalisedConvolution(KernelOp):
    """A convolution without activation, and the prediction-time batch norm that follows it, in one pass."""

    convolution: Convolution
    normalise: Normalise

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [self.convolution.make_node(*inputs[:3]).outputs[0].type()])

    def run(self, *inputs: Any) -> Arrays:
        x, w, b, gain, bias, mean, variance, *residual = inputs
        shape, _ = self.convolution.output_shapes(x.shape, w.shape, b.shape)
        self.normalise.check(shape, [gain, bias, mean, variance], residual)
        scale = gain / np.sqrt(variance + self.normalise.epsilon)
        return forward(
            x,
            w,
            (b - mean) * scale + bias,
            self.convolution.window,
            self.normalise.activation,
            scale,
            *residual,
        )[:1]

    def run_jax(self, *inputs: Any) -> Sequence[Any]:
        return self.normalise.run_jax(self.convolution.run_jax(*inputs[:3])[0], *inputs[3:])

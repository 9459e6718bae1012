"""Activations. Each is a plain function of a tensor; the ones here also fuse into the kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import sigmoid, tanh

from ndsb.kernels.activations import IDENTITY, LEAKY, SIGMOID, TANH

__all__ = ["IDENTITY", "Activation", "Fused", "LeakyReLU", "apply_jax", "relu", "sigmoid", "split", "tangent", "tanh"]

Activation = Callable[[Any], Any] | None
Fused = tuple[int, float]


@dataclass(frozen=True)
class LeakyReLU:
    """x where it is positive, else `slope` * x."""

    slope: float = 0.01

    def __call__(self, x: Any) -> Any:
        return pt.switch(x > 0, x, x * np.asarray(self.slope, x.dtype))


relu = LeakyReLU(0.0)


def split(activation: Activation) -> tuple[Fused, Callable[[Any], Any]]:
    """What a kernel does of `activation`, and what is left for the graph."""
    if activation is tanh or activation is sigmoid:
        return (TANH if activation is tanh else SIGMOID, 0.0), lambda x: x
    # Kernels tell the two sides apart by the output's sign, which a negative slope would hide.
    if isinstance(activation, LeakyReLU) and activation.slope >= 0:
        return (LEAKY, float(activation.slope)), lambda x: x
    return IDENTITY, activation or (lambda x: x)


def tangent(activation: Fused, y: Any, step: Any) -> Any:
    """How the output `y` moves as the activation's input does."""
    code, slope = activation
    if code == LEAKY:
        return step if slope == 1 else pt.switch(y > 0, step, step * np.asarray(slope, y.dtype))
    return step * (1 - y * y if code == TANH else y - y * y)


def apply_jax(activation: Fused, x: Any) -> Any:
    import jax

    code, slope = activation
    if code == LEAKY:
        return jax.numpy.where(x > 0, x, x * slope)
    return jax.numpy.tanh(x) if code == TANH else jax.nn.sigmoid(x)

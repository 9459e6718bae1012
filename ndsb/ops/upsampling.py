"""Enlarging maps by a whole factor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable

from ndsb.kernels.resampling import Resampling, upsampling
from ndsb.ops.base import Arrays, DifferentiableOp, as_floats, channels_first, channels_last


def upsample(input: Any, factor: int = 2, mode: str = "nearest") -> TensorVariable:
    """Enlarge (batch, channel, row, column) images, by "nearest" or "bilinear" interpolation."""
    if mode not in ("nearest", "bilinear") or not isinstance(factor, int | np.integer) or factor < 1:
        raise ValueError(f'Upsampling takes a whole factor and "nearest" or "bilinear", not {factor!r} and {mode!r}.')
    return channels_first(Upsample(int(factor), mode == "bilinear")(*as_floats(channels_last(input))))


@dataclass(unsafe_hash=True)
class Upsample(DifferentiableOp):
    factor: int
    linear: bool

    def output_shape(self, x: Sequence[Any]) -> tuple[Any, ...]:
        return x[0], *(side and side * self.factor for side in x[1:3]), x[3]

    def resampling(self, x: np.ndarray) -> Resampling:
        return upsampling(x.shape[1:3], self.factor, self.linear, x.dtype)

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [pt.tensor(dtype=inputs[0].dtype, shape=self.output_shape(inputs[0].type.shape))])

    def run(self, *inputs: Any) -> Arrays:
        return [self.resampling(inputs[0])(inputs[0])]

    def run_gradient(self, inputs: Arrays, outputs: Arrays, dy: np.ndarray, wanted: tuple[int, ...]) -> Arrays:
        return [self.resampling(inputs[0]).transposed(dy)]

    def run_jax(self, *inputs: Any) -> Sequence[Any]:
        import jax

        (x,) = inputs
        if self.linear:
            return [jax.image.resize(x, self.output_shape(x.shape), "linear")]
        return [x.repeat(self.factor, axis=1).repeat(self.factor, axis=2)]

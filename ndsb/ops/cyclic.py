"""Operations over the four quarter turns of a batch, which lie one after another along its first axis.

Each is written once, for NumPy and JAX alike. As plain graphs they would compute shapes from the batch size,
which JAX cannot do.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply

from ndsb.ops.base import Arrays, DifferentiableOp


def turned(x: Any, turns: int) -> Any:
    """Turn (..., row, column, channel) maps clockwise, 90 degrees each time."""
    for _ in range(turns % 4):
        x = x[..., ::-1, :, :].swapaxes(-3, -2)
    return x


def _views(x: Any) -> Any:
    if len(x) % 4:
        raise ValueError(f"A batch of {len(x)} is not four views. Begin the network with `cyclic_slice`.")
    return x.reshape(4, len(x) // 4, *x.shape[1:])


class CyclicOp(DifferentiableOp):
    """On channels-last maps or on a matrix."""

    batch_factor, channel_factor, turns_maps = 1.0, 1, True

    def compute(self, numpy: Any, x: Any) -> Any:
        raise NotImplementedError

    def make_node(self, *inputs: Any) -> Apply:
        batch, *sides, channels = inputs[0].type.shape
        if self.turns_maps and len(set(sides) - {None}) > 1:
            raise ValueError(f"Only square maps can be turned, and these are {sides[0]} x {sides[1]}.")
        shape = (
            batch and int(batch * self.batch_factor),
            *sides,
            channels and channels * self.channel_factor,
        )
        return Apply(self, inputs, [pt.tensor(dtype=inputs[0].dtype, shape=shape)])

    def run(self, *inputs: Any) -> Arrays:
        return [np.ascontiguousarray(self.compute(np, *inputs))]

    def run_jax(self, *inputs: Any) -> Sequence[Any]:
        import jax

        return [self.compute(jax.numpy, *inputs)]


@dataclass(unsafe_hash=True)
class CyclicSlice(CyclicOp):
    batch_factor = 4.0

    def compute(self, numpy: Any, x: Any) -> Any:
        return numpy.concatenate([x, turned(x, 1), turned(x, 2), turned(x, 3)], axis=0)

    def run_gradient(self, inputs: Arrays, outputs: Arrays, dy: np.ndarray, wanted: tuple[int, ...]) -> Arrays:
        return [np.ascontiguousarray(sum(turned(view, -k) for k, view in enumerate(_views(dy))))]


@dataclass(unsafe_hash=True)
class CyclicRoll(CyclicOp):
    channel_factor = 4

    @staticmethod
    def moved(numpy: Any, x: Any, k: int) -> Any:
        """Put view i + k, turned back k times, in the place of view i."""
        shifted = numpy.roll(_views(x), -k, axis=0).reshape(x.shape)
        return turned(shifted, -k) if x.ndim == 4 else shifted

    def compute(self, numpy: Any, x: Any) -> Any:
        return numpy.concatenate([self.moved(numpy, x, k) for k in range(4)], axis=-1)

    def run_gradient(self, inputs: Arrays, outputs: Arrays, dy: np.ndarray, wanted: tuple[int, ...]) -> Arrays:
        return [np.ascontiguousarray(sum(self.moved(np, part, -k) for k, part in enumerate(np.split(dy, 4, -1))))]


@dataclass(unsafe_hash=True)
class CyclicPool(CyclicOp):
    epsilon: float
    batch_factor, turns_maps = 0.25, False

    def compute(self, numpy: Any, x: Any) -> Any:
        return numpy.sqrt(numpy.square(_views(x)).mean(axis=0) + self.epsilon)

    def run_gradient(self, inputs: Arrays, outputs: Arrays, dy: np.ndarray, wanted: tuple[int, ...]) -> Arrays:
        return [(_views(inputs[0]) * (dy / (4 * outputs[0]))).reshape(inputs[0].shape)]

    def tangent(self, inputs: Sequence[Any], y: Any, steps: Sequence[Any]) -> Any:
        return CyclicMean()(inputs[0] * steps[0]) / y


@dataclass(unsafe_hash=True)
class CyclicMean(CyclicOp):
    batch_factor, turns_maps = 0.25, False

    def compute(self, numpy: Any, x: Any) -> Any:
        return _views(x).mean(axis=0)

    def run_gradient(self, inputs: Arrays, outputs: Arrays, dy: np.ndarray, wanted: tuple[int, ...]) -> Arrays:
        return [np.concatenate([dy / 4] * 4)]

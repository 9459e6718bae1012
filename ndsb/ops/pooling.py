"""Maximum and mean pooling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable

from ndsb.kernels import pooling as kernel
from ndsb.kernels.pooling import Pooling
from ndsb.ops.base import Arrays, DifferentiableOp, as_floats, channels_first, channels_last

Pair = int | Sequence[int]
# The size of a window that covers the whole map, whatever that turns out to be.
WHOLE = (0, 0)


def pool2d(
    input: Any, size: Pair = 2, stride: Pair | None = None, padding: Pair = 0, mode: str = "max"
) -> TensorVariable:
    """Pool (batch, channel, row, column) images by "max" or "mean", dropping a ragged border.

    The stride is the window's size unless given. Padding never wins a maximum and does not count in a mean.
    """
    size, padding = pair(size, "size", 1), pair(padding, "padding", 0)
    if padding[0] >= size[0] or padding[1] >= size[1]:
        raise ValueError(f"Padding of {padding} fills a whole {size} window. Use less.")
    pooling = Pooling(size, size if stride is None else pair(stride, "stride", 1), padding, _is_mean(mode))
    return channels_first(Pool(pooling)(*as_floats(channels_last(input))))


def global_pool(input: Any, mode: str = "mean") -> TensorVariable:
    """One value for each map: from (batch, channel, row, column) to (batch, channel)."""
    return Pool(Pooling(WHOLE, (1, 1), (0, 0), _is_mean(mode)))(*as_floats(channels_last(input)))[:, 0, 0]


def _is_mean(mode: str) -> bool:
    if mode not in ("max", "mean"):
        raise ValueError(f'The pooling mode is "max" or "mean", not {mode!r}.')
    return mode == "mean"


def pair(value: Pair, name: str, least: int) -> tuple[int, int]:
    """(rows, columns), from one whole number or two."""
    values = np.atleast_1d(value)
    if values.shape not in ((1,), (2,)) or values.dtype.kind not in "iu" or values.min() < least:
        raise ValueError(f"The {name} is one or two whole numbers of at least {least}, not {value!r}.")
    return int(values[0]), int(values[-1])


def pool_jax(x: Any, pooling: Pooling) -> Any:
    from jax import lax, numpy

    padding = [(0, 0), *((side, side) for side in pooling.padding), (0, 0)]
    window = (1, *pooling.size, 1), (1, *pooling.stride, 1), padding
    if not pooling.mean:
        return lax.reduce_window(x, -np.inf, lax.max, *window)
    counts = lax.reduce_window(numpy.ones_like(x[:1, :, :, :1]), 0.0, lax.add, *window)
    return lax.reduce_window(x, 0.0, lax.add, *window) / counts


@dataclass(unsafe_hash=True)
class Pool(DifferentiableOp):
    pooling: Pooling

    def fitted(self, x: Any) -> Pooling:
        return self.pooling._replace(size=x.shape[1:3]) if self.pooling.size == WHOLE else self.pooling

    def output_shape(self, x: Sequence[Any]) -> tuple[Any, ...]:
        if self.pooling.size == WHOLE:
            return x[0], 1, 1, x[3]
        sides = [None if x[1 + axis] is None else self.pooling.output_side(x[1 + axis], axis) for axis in (0, 1)]
        if any(isinstance(side, int) and side < 1 for side in sides):
            raise ValueError(f"Maps of {x[1]} x {x[2]} are too small to pool by {self.pooling.size}.")
        return x[0], *sides, x[3]

    def make_node(self, x: Any) -> Apply:  # type: ignore[override]
        return Apply(self, [x], [pt.tensor(dtype=x.dtype, shape=self.output_shape(x.type.shape))])

    def run(self, *inputs: Any) -> Arrays:
        self.output_shape(inputs[0].shape)
        return [kernel.forward(inputs[0], self.fitted(inputs[0]))]

    def run_gradient(self, inputs: Arrays, outputs: Arrays, dy: np.ndarray, wanted: tuple[int, ...]) -> Arrays:
        return [kernel.backward(inputs[0], outputs[0], dy, self.fitted(inputs[0]))]

    def run_jax(self, *inputs: Any) -> Sequence[Any]:
        return [pool_jax(inputs[0], self.fitted(inputs[0]))]

    def tangent(self, inputs: Sequence[Any], y: Any, steps: Sequence[Any]) -> Any:
        return self(steps[0]) if self.pooling.mean else AtMaxima(self)(inputs[0], steps[0])


@dataclass(unsafe_hash=True)
class AtMaxima(DifferentiableOp):
    """From (x, values) to the value at the place of each window's first maximum of x."""

    pool: Pool

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [self.pool(inputs[0]).type()])

    def learns(self, inputs: Sequence[Any]) -> tuple[int, ...]:
        return (1,)

    def run(self, *inputs: Any) -> Arrays:
        size, stride, padding, _ = self.pool.fitted(inputs[0])

        def windows(maps: np.ndarray) -> np.ndarray:
            padded = np.pad(maps, [(0, 0), *((side, side) for side in padding), (0, 0)], constant_values=-np.inf)
            view = np.lib.stride_tricks.sliding_window_view(padded, size, (1, 2))[:, :: stride[0], :: stride[1]]
            return view.reshape(*view.shape[:4], size[0] * size[1])

        places = windows(inputs[0]).argmax(axis=4, keepdims=True)
        return [np.ascontiguousarray(np.take_along_axis(windows(inputs[1]), places, axis=4)[..., 0])]

    def run_gradient(self, inputs: Arrays, outputs: Arrays, dy: np.ndarray, wanted: tuple[int, ...]) -> Arrays:
        return [inputs[0], *self.pool.run_gradient(inputs, self.pool.run(inputs[0]), dy, (0,))]

    def run_jax(self, *inputs: Any) -> Sequence[Any]:
        import jax

        # JAX cannot differentiate its own tangent of a maximum twice, but it can transpose the gradient.
        y, pull_back = jax.vjp(lambda x: self.pool.run_jax(x)[0], jax.lax.stop_gradient(inputs[0]))
        return jax.linear_transpose(pull_back, y)((inputs[1],))

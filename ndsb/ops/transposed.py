"""Transposed convolution: the gradient of a convolution's images, as a layer of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable

from ndsb.kernels import memory
from ndsb.kernels.convolution import forward
from ndsb.kernels.machine import lanes_of
from ndsb.kernels.normalisation import add_bias, bias_gradient
from ndsb.kernels.plan import Window
from ndsb.ops import activations
from ndsb.ops.activations import IDENTITY, Activation, Fused
from ndsb.ops.base import Arrays, DifferentiableOp, as_floats, channels_first, channels_last
from ndsb.ops.convolution import Convolution, whole
from ndsb.ops.pooling import Pair, pair


def conv2d_transpose(
    input: Any,
    filters: Any,
    bias: Any = None,
    *,
    padding: Pair | str = "valid",
    stride: int = 1,
    output_padding: Pair = 0,
    groups: int = 1,
    dilation: int = 1,
    activation: Activation = None,
) -> TensorVariable:
    """The transpose of the `conv2d` with these filters and settings, then a bias and an activation.

    So filters are (in, out / groups, rows, columns). With "same" padding the sides grow by exactly the stride.
    A stride maps several sizes to one: `output_padding` says how far beyond the smallest to go.
    """
    x, w = as_floats(channels_last(input), filters)
    stride, groups, dilation = whole(stride=stride, groups=groups, dilation=dilation)
    if w.ndim != 4:
        raise ValueError(f"Filters need four axes (in, out, rows, columns), but these have {w.ndim}.")
    x, w, b = as_floats(x, w, pt.zeros((w.shape[1] * groups,), w.dtype) if bias is None else bias)
    extra = pair(output_padding, "output padding", 0)
    if padding == "same":
        overlaps = [(taps - 1) * dilation + 1 - stride if taps else -1 for taps in w.type.shape[2:]]
        if min(overlaps) < 0 or any(extra) or (stride == 1 and any(overlap % 2 for overlap in overlaps)):
            raise ValueError(
                '"same" needs filters of a known size: no smaller than the stride, and odd if that is 1. '
                "It sets the output padding itself."
            )
        padding, extra = [(overlap + 1) // 2 for overlap in overlaps], (overlaps[0] % 2, overlaps[1] % 2)
    if max(extra) >= stride:
        raise ValueError(f"The output padding must be less than the stride of {stride}, not {output_padding}.")
    window = Window(pair(0 if padding == "valid" else padding, "padding", 0), stride)  # type: ignore[arg-type]
    fused, unfused = activations.split(activation)
    return unfused(channels_first(Transposed(Convolution(window, IDENTITY, groups, dilation), extra, fused)(x, w, b)))


@dataclass(unsafe_hash=True)
class Transposed(DifferentiableOp):
    """From (images, filters, bias) to the output. Its forward pass is `convolution`'s backward pass, and conversely."""

    convolution: Convolution
    output_padding: tuple[int, int]
    activation: Fused

    def output_shape(self, x: Sequence[Any], w: Sequence[Any], b: Sequence[Any]) -> tuple[Any, ...]:
        """For shapes that hold None where a side is not yet known. The known sides are checked."""
        op, (padding, stride, _, _) = self.convolution, self.convolution.window
        if isinstance(x[3], int) and isinstance(w[0], int) and x[3] != w[0]:
            raise ValueError(
                f"Transposed filters of shape {tuple(w)} need {w[0]} input channels, but there are {x[3]}."
            )
        sides = [
            None if side is None or taps is None else (side - 1) * stride + op.span(taps) - 2 * margin + extra
            for side, taps, margin, extra in zip(x[1:3], w[2:], padding, self.output_padding, strict=True)
        ]
        maps = w[1] and w[1] * op.groups
        if any(isinstance(side, int) and side < 1 for side in sides):
            raise ValueError(f"Padding of {padding} leaves nothing of maps of {x[1]} x {x[2]}. Use less.")
        if len(b) != 1 or (isinstance(maps, int) and isinstance(b[0], int) and b[0] != maps):
            raise ValueError(f"{maps} maps need a vector of as many biases.")
        op.output_shapes((x[0], *sides, maps), w, w[:1])
        return x[0], *sides, maps

    def make_node(self, *inputs: Any) -> Apply:
        shape = self.output_shape(*(variable.type.shape for variable in inputs))
        return Apply(self, inputs, [pt.tensor(dtype=inputs[0].dtype, shape=shape)])

    def tiles(self, w: np.ndarray) -> bool:
        """Whether each pixel makes a patch of its own, in rows of whole vectors: then 1 x 1 filters do the same."""
        op, (padding, stride, _, _) = self.convolution, self.convolution.window
        plain = (op.groups, op.dilation, padding, self.output_padding) == (1, 1, (0, 0), (0, 0))
        return plain and w.shape[2:] == (stride, stride) and stride * w.shape[1] % lanes_of(w.dtype) == 0

    def run(self, *inputs: Any) -> Arrays:
        x, w, b = inputs
        shape, stride = self.output_shape(x.shape, w.shape, b.shape), self.convolution.window.stride
        if self.tiles(w):
            filters = np.ascontiguousarray(w[:, :, ::-1, ::-1].transpose(2, 3, 1, 0)).reshape(-1, len(w), 1, 1)
            y, _ = forward(x, filters, np.tile(b, stride**2), Window(), self.activation, bands=stride)
            return [y.reshape(shape)]
        like = memory.empty(shape, x.dtype)
        sums = self.convolution.run_gradient([like, w, b], [x, np.empty((0,) * 4, np.uint8)], x, wanted=(0,))[0]
        return [add_bias(sums, b, self.activation)]

    def run_gradient(self, inputs: Arrays, outputs: Arrays, dy: np.ndarray, wanted: tuple[int, ...]) -> Arrays:
        (x, w, _), (d_sums, db) = inputs, bias_gradient(outputs[0], dy, self.activation)
        operands = d_sums, w, np.zeros(len(w), w.dtype)
        dx = self.convolution.run(*operands)[0] if 0 in wanted else x
        dw = (
            self.convolution.run_gradient(operands, [x, np.empty((0,) * 4, np.uint8)], x, (1,))[1] if 1 in wanted else w
        )
        return [dx, dw, db]

    def run_jax(self, *inputs: Any) -> Sequence[Any]:
        import jax

        x, w, b = inputs
        like = jax.ShapeDtypeStruct(self.output_shape(x.shape, w.shape, b.shape), x.dtype)
        (sums,) = jax.linear_transpose(lambda images: self.convolution.sums_jax(images, w), like)(x)
        return [activations.apply_jax(self.activation, sums + b)]

    def tangent(self, inputs: Sequence[Any], y: Any, steps: Sequence[Any]) -> Any:
        (x, w, b), (dx, dw, db), linear = inputs, steps, replace(self, activation=IDENTITY)
        return activations.tangent(self.activation, y, linear(dx, w, db) + linear(x, dw, b.zeros_like()))

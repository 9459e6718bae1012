"""Convolution, fused with the pooling, bias and activation that follow it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable

from ndsb.kernels.convolution import forward
from ndsb.kernels.convolution_gradient import backward
from ndsb.kernels.plan import Window
from ndsb.kernels.pooling import Pooling
from ndsb.ops import activations
from ndsb.ops.activations import Activation, Fused
from ndsb.ops.base import Arrays, DifferentiableOp, as_floats, channels_first, channels_last
from ndsb.ops.pooling import Pair, pair, pool2d, pool_jax


def conv2d(
    input: Any,
    filters: Any,
    bias: Any = None,
    *,
    padding: Pair | str = "valid",
    stride: int = 1,
    poolsize: Pair = 1,
    activation: Activation = None,
) -> TensorVariable:
    """Convolve, max-pool, add the bias and activate, in that order.

    Images are (batch, channel, row, column). Filters are (out, in, rows, columns), and are flipped as in a
    true convolution. `padding` is "valid", "same", or the zeros to add on each side.
    """
    x, w = as_floats(channels_last(input), filters)
    if w.ndim != 4:
        raise ValueError(f"Filters need four axes (out, in, rows, columns), but these have {w.ndim}.")
    x, w, b = as_floats(x, w, pt.zeros((w.shape[0],), w.dtype) if bias is None else bias)
    margins, steps, pools = _margins(padding, w), pair(stride, "stride", 1), pair(poolsize, "pool size", 1)
    if steps[0] != steps[1] or b.ndim != 1:
        raise ValueError("A convolution takes one stride for both axes, and a vector as its bias.")
    if pools not in ((1, 1), (2, 2)):
        y = pool2d(conv2d(input, w, b, padding=margins, stride=stride), pools)
        return activation(y) if activation else y
    fused, unfused = activations.split(activation)
    return unfused(channels_first(Convolution(Window(margins, steps[0], pools[0]), fused)(x, w, b)))


def _margins(padding: Pair | str, w: Any) -> tuple[int, int]:
    if not isinstance(padding, str):
        return pair(padding, "padding", 0)
    if padding == "valid":
        return 0, 0
    rows, columns = w.type.shape[2:]
    if padding != "same" or not all(side and side % 2 for side in (rows, columns)):
        raise ValueError(
            f'Cannot pad by {padding!r}. Use "valid", a number of pixels, or "same" for filters whose sides '
            "are odd and known to PyTensor (`shared(filters, shape=filters.shape)`)."
        )
    return rows // 2, columns // 2


@dataclass(unsafe_hash=True)
class Convolution(DifferentiableOp):
    """From (images, filters, bias) to the output, and which pixel of each pooling window won."""

    window: Window
    activation: Fused

    def output_shapes(self, x: Sequence[Any], w: Sequence[Any], b: Sequence[Any]) -> list[tuple[Any, ...]]:
        """For shapes that hold None where a side is not yet known. The known sides are checked."""
        for found, expected, what in ((x[3], w[1], "input channels"), (b[0], w[0], "biases")):
            if isinstance(found, int) and isinstance(expected, int) and not 0 < found == expected:
                raise ValueError(f"Filters of shape {tuple(w)} need {expected} {what}, but there are {found}.")
        sides = [
            None if side is None or taps is None else self.window.output_side(side, taps, axis)
            for axis, (side, taps) in enumerate(zip(x[1:3], w[2:], strict=True))
        ]
        if any(isinstance(side, int) and side < 1 for side in (*sides, *w)):
            raise ValueError(
                f"Maps of {x[1]} x {x[2]} are too small for filters of {w[2]} x {w[3]} and their pooling. "
                "Use larger images, smaller filters or fewer layers."
            )
        shape = (x[0], *sides, w[0])
        return [shape, (*shape[:3], shape[3] if self.window.pool > 1 else 0)]

    def make_node(self, *inputs: Any) -> Apply:
        y, winners = self.output_shapes(*(variable.type.shape for variable in inputs))
        return Apply(self, inputs, [pt.tensor(dtype=inputs[0].dtype, shape=y), pt.tensor(dtype="uint8", shape=winners)])

    def run(self, *inputs: Any) -> Arrays:
        x, w, b = inputs
        self.output_shapes(x.shape, w.shape, b.shape)
        return forward(x, w, b, self.window, self.activation)

    def run_gradient(self, inputs: Arrays, outputs: Arrays, dy: np.ndarray, wanted: tuple[int, ...]) -> Arrays:
        (x, w, _), (y, winners) = inputs, outputs
        return backward(x, w, y, winners, dy, self.window, self.activation, input_gradient=0 in wanted)

    def run_jax(self, *inputs: Any) -> Sequence[Any]:
        from jax import lax, numpy

        x, w, b = inputs
        padding, stride, pool, reduced_precision = self.window
        _, winners = self.output_shapes(x.shape, w.shape, b.shape)
        sums = lax.conv_general_dilated(
            x,
            w[:, :, ::-1, ::-1],
            window_strides=(stride, stride),
            padding=[(side, side) for side in padding],
            dimension_numbers=("NHWC", "OIHW", "NHWC"),
            # On a GPU the default is TensorFloat-32.
            precision=lax.Precision.DEFAULT if reduced_precision else lax.Precision.HIGHEST,
        )
        if pool > 1:
            sums = pool_jax(sums, Pooling((pool, pool), (pool, pool), (0, 0), mean=False))
        # JAX differentiates this function itself, and never reads the winners.
        return [activations.apply_jax(self.activation, sums + b), numpy.zeros(winners, "uint8")]

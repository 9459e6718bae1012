"""Convolution, fused with the pooling, bias and activation that follow it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable

from ndsb.kernels import depthwise, dilation
from ndsb.kernels.convolution import forward
from ndsb.kernels.convolution_gradient import backward
from ndsb.kernels.plan import Window
from ndsb.kernels.pooling import Pooling
from ndsb.ops import activations
from ndsb.ops.activations import IDENTITY, Activation, Fused
from ndsb.ops.base import Arrays, DifferentiableOp, as_floats, channels_first, channels_last
from ndsb.ops.pooling import AtMaxima, Pair, Pool, pair, pool2d, pool_jax


def conv2d(
    input: Any,
    filters: Any,
    bias: Any = None,
    *,
    padding: Pair | str = "valid",
    stride: int = 1,
    poolsize: Pair = 1,
    activation: Activation = None,
    groups: int = 1,
    dilation: int = 1,
) -> TensorVariable:
    """Convolve, max-pool, add the bias and activate, in that order.

    Images are (batch, channel, row, column). Filters are (out, in / groups, rows, columns), and are flipped as in a
    true convolution. `padding` is "valid", "same", or the zeros to add on each side. Each of the `groups` of maps sees
    only its own share of the channels. The taps lie `dilation` pixels apart.
    """
    x, w = as_floats(channels_last(input), filters)
    if w.ndim != 4:
        raise ValueError(f"Filters need four axes (out, in, rows, columns), but these have {w.ndim}.")
    x, w, b = as_floats(x, w, pt.zeros((w.shape[0],), w.dtype) if bias is None else bias)
    groups, dilation = whole(groups=groups, dilation=dilation)
    margins, steps, pools = _margins(padding, w, dilation), pair(stride, "stride", 1), pair(poolsize, "pool size", 1)
    if steps[0] != steps[1] or b.ndim != 1:
        raise ValueError("A convolution takes one stride for both axes, and a vector as its bias.")
    if pools != (1, 1) and (pools, groups, dilation) != ((2, 2), 1, 1):
        y = pool2d(conv2d(input, w, b, padding=margins, stride=stride, groups=groups, dilation=dilation), pools)
        return activation(y) if activation else y
    fused, unfused = activations.split(activation)
    return unfused(channels_first(Convolution(Window(margins, steps[0], pools[0]), fused, groups, dilation)(x, w, b)))


def whole(**settings: Any) -> list[int]:
    for name, value in settings.items():
        if not isinstance(value, int | np.integer) or value < 1:
            raise ValueError(f"`{name}` is one whole number of at least 1, not {value!r}.")
    return [int(value) for value in settings.values()]


def _margins(padding: Pair | str, w: Any, dilation: int) -> tuple[int, int]:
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
    return rows // 2 * dilation, columns // 2 * dilation


@dataclass(unsafe_hash=True)
class Convolution(DifferentiableOp):
    """From (images, filters, bias) to the output, and which pixel of each pooling window won.

    One with groups or dilation does not pool.
    """

    window: Window
    activation: Fused
    groups: int = 1
    dilation: int = 1

    def span(self, taps: int) -> int:
        return (taps - 1) * self.dilation + 1

    def is_depthwise(self, w: np.ndarray) -> bool:
        return 1 == w.shape[1] < len(w) == self.groups

    def output_shapes(self, x: Sequence[Any], w: Sequence[Any], b: Sequence[Any]) -> list[tuple[Any, ...]]:
        """For shapes that hold None where a side is not yet known. The known sides are checked."""
        if isinstance(w[0], int) and w[0] % self.groups:
            raise ValueError(f"{w[0]} filters cannot be shared among {self.groups} groups.")
        for found, expected, what in ((x[3], w[1] and w[1] * self.groups, "input channels"), (b[0], w[0], "biases")):
            if isinstance(found, int) and isinstance(expected, int) and not 0 < found == expected:
                raise ValueError(f"Filters of shape {tuple(w)} need {expected} {what}, but there are {found}.")
        sides = [
            None if side is None or taps is None else self.window.output_side(side, self.span(taps), axis)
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
        if not self.is_depthwise(w) and self.dilation == 1:
            return forward(x, w, b, self.window, self.activation)
        kernel = depthwise.forward if self.is_depthwise(w) else dilation.forward
        y = kernel(x, w, b, self.window, self.dilation, self.activation)
        return y, np.empty((*y.shape[:3], 0), np.uint8)

    def run_gradient(self, inputs: Arrays, outputs: Arrays, dy: np.ndarray, wanted: tuple[int, ...]) -> Arrays:
        (x, w, _), (y, winners) = inputs, outputs
        asked = 0 in wanted, 1 in wanted or 2 in wanted
        if not self.is_depthwise(w) and self.dilation == 1:
            return backward(x, w, y, winners, dy, self.window, self.activation, *asked)
        kernel = depthwise.backward if self.is_depthwise(w) else dilation.backward
        return kernel(x, w, y, dy, self.window, self.dilation, self.activation, *asked)

    def tangent(self, inputs: Sequence[Any], y: Any, steps: Sequence[Any]) -> Any:
        (x, w, b), (dx, dw, db), pool = inputs, steps, (self.window.pool,) * 2
        linear = replace(self, window=self.window._replace(pool=1), activation=IDENTITY)
        step = linear(dx, w, db) + linear(x, dw, b.zeros_like())
        if self.window.pool > 1:
            step = AtMaxima(Pool(Pooling(pool, pool, (0, 0), mean=False)))(linear(x, w, b.zeros_like()), step)
        return activations.tangent(self.activation, y, step)

    def sums_jax(self, x: Any, w: Any) -> Any:
        from jax import lax

        padding, stride, _, reduced_precision = self.window
        return lax.conv_general_dilated(
            x,
            w[:, :, ::-1, ::-1],
            window_strides=(stride, stride),
            padding=[(side, side) for side in padding],
            rhs_dilation=(self.dilation,) * 2,
            feature_group_count=self.groups,
            dimension_numbers=("NHWC", "OIHW", "NHWC"),
            # On a GPU the default is TensorFloat-32.
            precision=lax.Precision.DEFAULT if reduced_precision else lax.Precision.HIGHEST,
        )

    def run_jax(self, *inputs: Any) -> Sequence[Any]:
        from jax import numpy

        x, w, b = inputs
        _, winners = self.output_shapes(x.shape, w.shape, b.shape)
        sums, pool = self.sums_jax(x, w), self.window.pool
        if pool > 1:
            sums = pool_jax(sums, Pooling((pool, pool), (pool, pool), (0, 0), mean=False))
        # JAX differentiates this function itself, and never reads the winners.
        return [activations.apply_jax(self.activation, sums + b), numpy.zeros(winners, "uint8")]

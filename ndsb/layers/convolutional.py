"""Convolutional layers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt

from ndsb.init import Rng, orthogonal
from ndsb.layers.parameters import errors_of, parameter
from ndsb.ops import conv2d, conv2d_transpose
from ndsb.ops.activations import Activation, tanh
from ndsb.ops.convolution import whole
from ndsb.ops.pooling import Pair


class ConvLayer:
    """Convolve, max-pool, add a bias and activate, with padding and a stride.

    input: (batch, channel, row, column)
    filter_shape: (out, in / groups, rows, columns)
    padding: "same", "valid", or the zeros to add on each side
    groups: each group of maps sees only its share of the channels; with one for each channel it is depthwise
    dilation: the distance between a filter's taps
    """

    def __init__(
        self,
        rng: Rng,
        input: Any,
        filter_shape: Sequence[int],
        padding: Pair | str = "same",
        stride: int = 1,
        poolsize: Pair = 1,
        W: Any = None,
        b: Any = None,
        name: str | None = None,
        activation: Activation = None,
        groups: int = 1,
        dilation: int = 1,
    ) -> None:
        self.input, self.name = input, name
        self.W = parameter(W, partial(orthogonal, rng), tuple(filter_shape), input, name, "W")
        self.b = parameter(b, np.zeros, (filter_shape[0],), input, name, "b")
        self.params = [self.W, self.b]
        filters = pt.specify_shape(self.W, tuple(filter_shape))
        with errors_of(name):
            self.output = conv2d(
                input, filters, self.b, padding=padding, stride=stride, poolsize=poolsize, activation=activation,
                groups=groups, dilation=dilation,
            )  # fmt: skip
        self.output.name = name


class LeNetConvPoolLayer(ConvLayer):
    """The tutorial's layer: convolve without padding, max-pool, add a bias and activate.

    filter_shape: (out, in, rows, columns)
    image_shape: (batch or None, in, rows, columns)
    """

    def __init__(
        self,
        rng: Rng,
        input: Any,
        filter_shape: Sequence[int],
        image_shape: Sequence[int | None],
        poolsize: Pair = (2, 2),
        W: Any = None,
        b: Any = None,
        name: str | None = None,
        activation: Activation = tanh,
    ) -> None:
        if len(image_shape) != 4 or input.ndim != 4:
            raise ValueError("`input` and `image_shape` need four axes: (batch, channel, row, column).")
        if any(
            None not in sides and len({*sides}) > 1 for sides in zip(image_shape[1:], input.type.shape[1:], strict=True)
        ):
            raise ValueError(
                f"{name or 'A layer'} has image_shape={tuple(image_shape)}, but its input is {input.type.shape}."
            )
        # The batch size stays open, so that one graph also takes a last, shorter batch.
        images = pt.specify_shape(input, (None, *image_shape[1:]))
        super().__init__(rng, images, filter_shape, "valid", 1, poolsize, W, b, name, activation)


class TransposedConvLayer:
    """The transpose of a convolution with these filters and settings, then a bias and an activation.

    filter_shape: (in, out / groups, rows, columns)
    padding: "same", with which the sides grow by exactly the stride, "valid", or the pixels to cut from each side
    output_padding: pixels to keep at the bottom and right, fewer than the stride
    """

    def __init__(
        self,
        rng: Rng,
        input: Any,
        filter_shape: Sequence[int],
        padding: Pair | str = "same",
        stride: int = 2,
        output_padding: Pair = 0,
        W: Any = None,
        b: Any = None,
        name: str | None = None,
        activation: Activation = None,
        groups: int = 1,
        dilation: int = 1,
    ) -> None:
        self.input, self.name = input, name
        self.W = parameter(W, partial(orthogonal, rng), tuple(filter_shape), input, name, "W")
        with errors_of(name):
            self.b = parameter(b, np.zeros, (filter_shape[1] * whole(groups=groups)[0],), input, name, "b")
            self.output = conv2d_transpose(
                input, pt.specify_shape(self.W, tuple(filter_shape)), self.b, padding=padding, stride=stride,
                output_padding=output_padding, groups=groups, dilation=dilation, activation=activation,
            )  # fmt: skip
        self.params, self.output.name = [self.W, self.b], name

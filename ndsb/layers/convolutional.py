"""Convolutional layers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt

from ndsb.init import Rng, orthogonal
from ndsb.layers.parameters import parameter
from ndsb.ops import conv2d
from ndsb.ops.activations import Activation, tanh
from ndsb.ops.pooling import Pair


class ConvLayer:
    """Convolve, max-pool, add a bias and activate, with padding and a stride.

    input: (batch, channel, row, column)
    filter_shape: (out, in, rows, columns)
    padding: "same", "valid", or the zeros to add on each side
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
    ) -> None:
        self.input, self.name = input, name
        self.W = parameter(W, partial(orthogonal, rng), tuple(filter_shape), input, name, "W")
        self.b = parameter(b, np.zeros, (filter_shape[0],), input, name, "b")
        self.params = [self.W, self.b]
        filters = pt.specify_shape(self.W, tuple(filter_shape))
        try:
            self.output = conv2d(
                input, filters, self.b, padding=padding, stride=stride, poolsize=poolsize, activation=activation
            )
        except ValueError as error:
            raise ValueError(f"{name}: {error}" if name else error) from None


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

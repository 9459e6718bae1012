"""Batch norm and layer norm."""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from ndsb.layers.modes import mark
from ndsb.layers.parameters import parameter
from ndsb.ops import activations
from ndsb.ops.activations import Activation
from ndsb.ops.base import along_channels, as_floats, channels_first, channels_last
from ndsb.ops.layer_norm import LayerNorm
from ndsb.ops.normalisation import Normalise


class BatchNormLayer:
    """activation(standardised input * W + b + residual), for each channel of images or column of a matrix.

    `output` standardises by the batch, and `output_shrunk` by the running `mean` and `variance`.
    `updates` moves those towards the batch's, by the fraction `rate`; the variance is the batch's own,
    without Bessel's correction. A residual has the shape of the input.
    """

    def __init__(
        self,
        input: Any,
        n_channels: int,
        W: Any = None,
        b: Any = None,
        mean: Any = None,
        variance: Any = None,
        name: str | None = None,
        activation: Activation = None,
        residual: Any = None,
        rate: float = 0.1,
        epsilon: float = 1e-5,
    ) -> None:
        self.input, self.name = input, name
        self.W = parameter(W, np.ones, (n_channels,), input, name, "W")
        self.b = parameter(b, np.zeros, (n_channels,), input, name, "b")
        self.mean = parameter(mean, np.zeros, (n_channels,), input, name, "mean")
        self.variance = parameter(variance, np.ones, (n_channels,), input, name, "variance")
        self.params = [self.W, self.b]

        inward, outward = (channels_last, channels_first) if input.ndim != 2 else (lambda x: x,) * 2
        extras = [] if residual is None else [inward(residual)]
        x, gain, bias, *rest = as_floats(inward(input), self.W, self.b, self.mean, self.variance, *extras)
        fused, unfused = activations.split(activation)
        y, *moments = Normalise(True, epsilon, fused).make_node(x, gain, bias, *rest[2:]).outputs
        self.output = unfused(outward(y))
        self.output_shrunk = unfused(outward(Normalise(False, epsilon, fused)(x, gain, bias, *rest)))
        self.updates = [
            (old, old + np.asarray(rate, old.dtype) * (pt.cast(new, old.dtype) - old))
            for old, new in zip((self.mean, self.variance), moments, strict=True)
        ]
        self.output.name = name
        mark(self.output, self.output_shrunk, self.updates)


class LayerNormLayer:
    """activation(standardised input * W + b), over the channels of each pixel, or over each row of a matrix."""

    def __init__(
        self,
        input: Any,
        n_channels: int,
        W: Any = None,
        b: Any = None,
        name: str | None = None,
        activation: Activation = None,
        epsilon: float = 1e-5,
    ) -> None:
        self.input, self.name = input, name
        if input.ndim not in (2, 4) or input.type.shape[1] not in (None, n_channels):
            raise ValueError(
                f"{name or 'Layer norm'} has n_channels={n_channels}, but its input is {input.type.shape}."
            )
        self.W = parameter(W, np.ones, (n_channels,), input, name, "W")
        self.b = parameter(b, np.zeros, (n_channels,), input, name, "b")
        self.params = [self.W, self.b]
        linear = along_channels(LayerNorm(float(epsilon)), *as_floats(input, self.W, self.b))
        self.output = activation(linear) if activation else linear
        self.output.name = name

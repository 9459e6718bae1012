"""The types of layer that a recipe can name. A function's keyword arguments are that type's options."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import pytensor.tensor as pt
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from ndsb import layers
from ndsb.init import orthogonal
from ndsb.networks.options import ActivationName, Fraction, Side, Width
from ndsb.ops.activations import Activation

Pieces = Annotated[int, Field(ge=1, le=64)]


@dataclass(frozen=True)
class Site:
    """What a layer needs beside its inputs and options."""

    name: str
    rng: np.random.Generator
    seed: Any
    n_classes: int
    stored: Collection[str]

    def weights(self, shape: tuple[int, ...], gain: float) -> np.ndarray:
        """Stored weights replace these later, and so are spared the QR decomposition."""
        return np.zeros(shape) if f"{self.name}_W" in self.stored else orthogonal(self.rng, shape, gain)


def _activation(name: str | float) -> Activation:
    named = {"none": None, "relu": layers.relu, "tanh": layers.tanh, "sigmoid": layers.sigmoid, "gelu": layers.gelu}
    return named[name] if isinstance(name, str) else layers.LeakyReLU(name)


def _share(channels: int, groups: int) -> int:
    if channels % groups:
        raise ValueError(f"{channels} channels cannot be shared among {groups} groups.")
    return channels // groups


def _flat(x: Any) -> tuple[Any, int]:
    width = math.prod(x.type.shape[1:])
    return (x if x.ndim == 2 else x.reshape((-1, width))), width


def conv_pool(
    site: Site,
    x: Any,
    /,
    *,
    maps: Width,
    size: Side,
    pool: Side = 2,
    activation: ActivationName = "tanh",
    gain: PositiveFloat = 1.0,
) -> Any:
    shape = (maps, x.type.shape[1], size, size)
    W, function = site.weights(shape, gain), _activation(activation)
    return layers.LeNetConvPoolLayer(
        site.rng, x, shape, x.type.shape, (pool, pool), W, None, site.name, function
    ).output


def conv(
    site: Site,
    x: Any,
    /,
    *,
    maps: Width,
    size: Side = 3,
    padding: Literal["same", "valid"] | NonNegativeInt = "same",
    stride: Side = 1,
    pool: Side = 1,
    groups: Width = 1,
    dilation: Pieces = 1,
    activation: ActivationName = "none",
    gain: PositiveFloat = 1.0,
) -> Any:
    shape = (maps, _share(x.type.shape[1], groups), size, size)
    W, function = site.weights(shape, gain), _activation(activation)
    return layers.ConvLayer(
        site.rng, x, shape, padding, stride, pool, W, None, site.name, function, groups, dilation
    ).output


def transposed_conv(
    site: Site,
    x: Any,
    /,
    *,
    maps: Width,
    size: Side = 4,
    padding: Literal["same", "valid"] | NonNegativeInt = "same",
    stride: Pieces = 2,
    groups: Width = 1,
    dilation: Pieces = 1,
    activation: ActivationName = "none",
    gain: PositiveFloat = 1.0,
) -> Any:
    shape = (x.type.shape[1], _share(maps, groups), size, size)
    W, function = site.weights(shape, gain), _activation(activation)
    return layers.TransposedConvLayer(
        site.rng, x, shape, padding, stride, 0, W, None, site.name, function, groups, dilation
    ).output


def upsample(_: Site, x: Any, /, *, factor: Pieces = 2, mode: Literal["nearest", "bilinear"] = "nearest") -> Any:
    return layers.upsample(x, factor, mode)


def hidden(
    site: Site,
    x: Any,
    /,
    *,
    units: Width,
    activation: ActivationName = "none",
    dropout: Fraction = 0.0,
    gain: PositiveFloat = 1.0,
) -> Any:
    x, n_in = _flat(x)
    W, function = site.weights((n_in, units), gain), _activation(activation)
    return layers.HiddenLayer(site.rng, x, n_in, units, W, None, function, site.seed, dropout, site.name).output


def logistic(site: Site, x: Any, /, *, gain: NonNegativeFloat = 1.0) -> tuple[Any, Any]:
    """The logits in training, and in validation from a second layer that shares W and b."""
    x, n_in = _flat(x)
    layer = layers.LogisticLayer(x, n_in, site.n_classes, site.weights((n_in, site.n_classes), gain), name=site.name)
    output_shrunk = layers.for_prediction(x)
    return layer.logits, layers.LogisticLayer(output_shrunk, n_in, site.n_classes, W=layer.W, b=layer.b).logits


def batch_norm(site: Site, x: Any, residual: Any = None, /, *, activation: ActivationName = "none") -> Any:
    function = _activation(activation)
    return layers.BatchNormLayer(x, x.type.shape[1], name=site.name, activation=function, residual=residual).output


def layer_norm(site: Site, x: Any, /, *, activation: ActivationName = "none") -> Any:
    return layers.LayerNormLayer(x, x.type.shape[1], name=site.name, activation=_activation(activation)).output


def pool(
    _: Site,
    x: Any,
    /,
    *,
    size: Side = 2,
    stride: Side | None = None,
    padding: NonNegativeInt = 0,
    mode: Literal["max", "mean"] = "max",
) -> Any:
    return layers.pool2d(x, size, stride, padding, mode)


def global_pool(_: Site, x: Any, /, *, mode: Literal["max", "mean"] = "mean") -> Any:
    return layers.global_pool(x, mode)


def dropout(site: Site, x: Any, /, *, dropout: Fraction = 0.5) -> Any:
    return layers.DropoutLayer(site.rng, x, dropout, site.seed).output


def maxout(_: Site, x: Any, /, *, pieces: Pieces = 2) -> Any:
    return layers.maxout(x, pieces)


def residual_sum(_: Site, x: Any, shortcut: Any, /, *, activation: ActivationName = "none") -> Any:
    return layers.residual_sum(x, shortcut, _activation(activation))


def join(_: Site, /, *inputs: Any) -> Any:
    are_maps = all(x.ndim == 4 for x in inputs)
    return pt.concatenate(inputs if are_maps else [_flat(x)[0] for x in inputs], axis=1)


CATALOGUE: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (
        conv_pool,
        conv,
        transposed_conv,
        upsample,
        hidden,
        logistic,
        batch_norm,
        layer_norm,
        pool,
        global_pool,
        dropout,
        maxout,
        residual_sum,
        join,
    )
} | {
    "cyclic_slice": lambda _, x, /: layers.cyclic_slice(x),
    "cyclic_repeat": lambda _, x, /: pt.concatenate([x] * 4),
    "cyclic_roll": lambda _, x, /: layers.cyclic_roll(x),
    "cyclic_pool": lambda _, x, /: layers.cyclic_pool(x),
}

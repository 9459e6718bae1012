"""Layers over the four quarter turns of an image, which lie one after another along the batch."""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from ndsb.layers.parameters import known_sides


def quarter_turn(x: Any) -> Any:
    """Turn (batch, channel, row, column) images clockwise."""
    return x[:, :, ::-1, :].dimshuffle(0, 1, 3, 2)


def cyclic_slice(x: Any) -> Any:
    """The first post's four copies: from (batch, ...) square images to (4 * batch, ...)."""
    x1 = quarter_turn(x)
    x2 = quarter_turn(x1)
    x3 = quarter_turn(x2)
    return pt.concatenate([x, x1, x2, x3], axis=0)


def cyclic_roll(x: Any) -> Any:
    """Let each view see all four: view i gets the channels of view i + k, turned back k times, for k in 0..3.

    From (4 * batch, channel, ...) to (4 * batch, 4 * channel, ...). A dense layer's output is not turned.
    """
    views, parts = _views(x), []
    for k in range(4):
        part = pt.concatenate([views[k:], views[:k]]).reshape((-1, *known_sides(x))) if k else x
        for _ in range(-k % 4 if x.ndim == 4 else 0):
            part = quarter_turn(part)
        parts.append(part)
    return pt.concatenate(parts, axis=1)


def cyclic_pool(x: Any, epsilon: float = 1e-6) -> Any:
    """The root mean square of the four views: from (4 * batch, ...) to (batch, ...).

    `epsilon` keeps the gradient finite where all four are zero.
    """
    return pt.sqrt(
        pt.square(_views(x)).sum(axis=0) * np.asarray(0.25, x.dtype) + np.asarray(epsilon, x.dtype)
    )


def _views(x: Any) -> Any:
    return x.reshape((4, -1, *known_sides(x)))

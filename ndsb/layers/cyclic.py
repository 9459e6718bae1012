"""Layers over the four quarter turns of an image, which lie one after another along the batch."""

from typing import Any

from ndsb.ops.base import as_floats, channels_first, channels_last
from ndsb.ops.cyclic import CyclicOp, CyclicPool, CyclicRoll, CyclicSlice


def cyclic_slice(x: Any) -> Any:
    """The first post's four copies, turned clockwise: from (batch, ...) square images to (4 * batch, ...)."""
    return channels_first(CyclicSlice()(*as_floats(channels_last(x))))


def cyclic_roll(x: Any) -> Any:
    """Let each view see all four: view i gets the channels of view i + k, turned back k times, for k in 0..3.

    From (4 * batch, channel, ...) to (4 * batch, 4 * channel, ...). A dense layer's output is not turned.
    """
    return _apply(CyclicRoll(), x)


def cyclic_pool(x: Any, epsilon: float = 1e-6) -> Any:
    """The root mean square of the four views, as they lie: from (4 * batch, ...) to (batch, ...).

    `epsilon` keeps the gradient finite where all four are zero.
    """
    return _apply(CyclicPool(epsilon), x)


def _apply(op: CyclicOp, x: Any) -> Any:
    return op(*as_floats(x)) if x.ndim == 2 else channels_first(op(*as_floats(channels_last(x))))

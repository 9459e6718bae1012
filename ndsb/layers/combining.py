"""Layers without weights that merge tensors or channels."""

from typing import Any

import pytensor.tensor as pt

from ndsb.ops.activations import Activation


def residual_sum(x: Any, shortcut: Any, activation: Activation = None) -> Any:
    """activation(x + shortcut). Straight after a batch norm, its `residual` does the same for less."""
    return activation(x + shortcut) if activation else x + shortcut


def maxout(x: Any, pieces: int = 2) -> Any:
    """The largest of each run of `pieces` neighbouring channels. Of equal ones, the first gets the gradient."""
    if pieces < 1 or (x.type.shape[1] or 0) % pieces:
        raise ValueError(f"Maxout cannot split {x.type.shape[1]} channels into runs of {pieces}.")
    best = x[:, ::pieces]
    for piece in range(1, pieces):
        other = x[:, piece::pieces]
        best = pt.switch(other > best, other, best)
    return best

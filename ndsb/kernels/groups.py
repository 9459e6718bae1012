"""Filters that see only their own group of channels. The kernels need groups of whole vectors, or just one.

So neighbouring groups are merged until they are that wide, with zeros in the filters between them.
"""

import math

import numpy as np

from ndsb.kernels.machine import lanes_of


def merged(w: np.ndarray, channels: int) -> np.ndarray:
    """The filters for images of `channels`. They are `w` itself if no groups need merging."""
    if channels == w.shape[1]:
        return w
    groups, lanes = channels // w.shape[1], lanes_of(w.dtype)
    together = lanes // math.gcd(lanes, w.shape[1], len(w) // groups)
    if together == 1:
        return w
    wide = np.zeros((len(w), w.shape[1] * (groups if groups % together else together), *w.shape[2:]), w.dtype)
    own = diagonal(wide, w.shape, channels)
    own[...] = w.reshape(own.shape)
    return wide


def diagonal(wide: np.ndarray, shape: tuple[int, ...], channels: int) -> np.ndarray:
    """A view of the places in merged filters that hold those of `shape`, in their order."""
    together = wide.shape[1] // shape[1]
    return np.einsum(
        "agmgc->agmc", wide.reshape(channels // wide.shape[1], together, -1, together, math.prod(shape[1:]))
    )

"""Dropout masks hashed from a seed, which are the same on every backend and need no generator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Variable

from ndsb.ops.base import Arrays, KernelOp


def _scramble(bits: Any) -> Any:
    """MurmurHash3's finishing step, on uint32."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


@dataclass(unsafe_hash=True)
class Mask(KernelOp):
    """From (seed, like, salt) to zeros and, with probability `keep`, ones, in the shape and type of `like`."""

    keep: float
    takes_strided_arrays = True

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [inputs[1].type()])

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False] for _ in node.inputs]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Variable]:
        return [disconnected_type() for _ in inputs]

    def draw(self, numpy: Any, seed: Any, like: Any, salt: Any) -> Any:
        key = _scramble(_scramble(numpy.asarray(seed).astype("uint32").reshape(1)) ^ numpy.uint32(salt))
        bits = _scramble(_scramble(numpy.arange(like.size, dtype="uint32")) + key)
        return (bits >> 8 < round(self.keep * 2**24)).astype(like.dtype).reshape(like.shape)

    def run(self, *inputs: Any) -> Arrays:
        return [self.draw(np, *inputs)]

    def run_jax(self, *inputs: Any) -> Sequence[Any]:
        import jax

        return [self.draw(jax.numpy, *inputs)]

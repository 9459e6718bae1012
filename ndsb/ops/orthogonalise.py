"""The Newton-Schulz iteration at the heart of Muon."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.graph import Apply

from ndsb.kernels.matmul import matmul
from ndsb.ops.base import Arrays, KernelOp

# Jordan et al. (2024) chose these to raise small singular values fast, and not to converge: they end near 1.
A, B, C = 3.4445, -4.775, 2.0315


@dataclass(unsafe_hash=True)
class Orthogonalise(KernelOp):
    """Push a matrix's singular values towards 1: `steps` times, X <- (A + B XX' + C (XX')^2) X."""

    steps: int

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [inputs[0].type()])

    def iterate(self, numpy: Any, dot: Callable[[Any, Any], Any], x: Any) -> Any:
        # Every step multiplies X by a polynomial in XX'. So only their product meets the long side of X.
        tall = x.shape[0] > x.shape[1]
        gram = dot(x.T, x) if tall else dot(x, x.T)
        identity, square_norm = numpy.eye(len(gram), dtype=x.dtype), numpy.trace(gram) + 1e-24
        gram, product = gram / square_norm, None
        for left in range(self.steps - 1, -1, -1):
            factor = A * identity + B * gram + C * dot(gram, gram)
            product = factor if product is None else dot(factor, product)
            if left:
                gram = dot(dot(factor, gram), factor)
        product = product / numpy.sqrt(square_norm)
        return dot(x, product) if tall else dot(product, x)

    def run(self, *inputs: Any) -> Arrays:
        return [self.iterate(np, matmul, *inputs)]

    def run_jax(self, *inputs: Any) -> Sequence[Any]:
        from jax import numpy

        return [self.iterate(numpy, lambda a, b: numpy.matmul(a, b, precision="highest"), *inputs)]

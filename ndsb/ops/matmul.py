"""The matrix product of dense layers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorVariable

from ndsb.kernels import matmul as kernel
from ndsb.ops.base import Arrays, KernelOp, as_floats


def matmul(a: Any, b: Any) -> TensorVariable:
    """`pt.dot` for two matrices, on the same threads as the convolutions."""
    a, b = as_floats(a, b)
    if (a.ndim, b.ndim) != (2, 2):
        raise ValueError(f"Expected two matrices, but got {a.ndim} and {b.ndim} axes. Try `input.flatten(2)`.")
    return MatMul()(a, b)


def _product_shape(a: Sequence[Any], b: Sequence[Any]) -> tuple[Any, Any]:
    if isinstance(a[1], int) and isinstance(b[0], int) and a[1] != b[0]:
        raise ValueError(f"The input has {a[1]} columns, but the weights have {b[0]} rows. Check `n_in`.")
    return a[0], b[1]


@dataclass(unsafe_hash=True)
class MatMul(KernelOp):
    takes_strided_arrays = True

    def make_node(self, *inputs: Any) -> Apply:
        a, b = inputs
        return Apply(self, inputs, [pt.tensor(dtype=a.dtype, shape=_product_shape(a.type.shape, b.type.shape))])

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Variable]:
        (a, b), dy = inputs, cotangents[0].astype(outputs[0].dtype)
        return [matmul(dy, b.T), matmul(a.T, dy)]

    def run(self, *inputs: Any) -> Arrays:
        a, b = inputs
        _product_shape(a.shape, b.shape)
        return [kernel.matmul(a, b)]

    def run_jax(self, *inputs: Any) -> Sequence[Any]:
        import jax

        return [jax.numpy.matmul(*inputs, precision="highest")]

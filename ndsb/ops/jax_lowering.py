"""Our Ops under PyTensor's JAX backend."""

from collections.abc import Callable
from typing import Any

import jax
from pytensor.graph import Apply
from pytensor.link.jax.dispatch import jax_funcify

from ndsb.ops.base import KernelOp


@jax_funcify.register(KernelOp)
def lower(op: KernelOp, node: Apply, **_: Any) -> Callable[..., Any]:
    # PyTensor leaves JAX to its own rules of promotion, so values may not have their declared types.
    dtypes = [jax.dtypes.canonicalize_dtype(variable.type.dtype) for variable in node.inputs]

    def run(*inputs: Any) -> Any:
        outputs = op.run_jax(*map(jax.numpy.asarray, inputs, dtypes))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    return run

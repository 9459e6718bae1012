"""Our Ops under PyTensor's Numba backend.

The compiled graph calls back into Python, which plans the work and starts the cached kernel. That costs
microseconds a node. Linking the kernels into the graph would compile them again for every network.
"""

import hashlib
from pathlib import Path
from typing import Any

import numba
from pytensor.graph import Apply
from pytensor.link.numba.dispatch.basic import get_numba_type, numba_njit, register_funcify_and_cache_key

from ndsb.ops.base import KernelOp
from ndsb.support.files import source_hash

# The cached graph holds a pickle of the Op, which must match the Op's class as it is now.
SOURCE_HASH = source_hash(Path(__file__).parent)


@register_funcify_and_cache_key(KernelOp)
def lower(op: KernelOp, node: Apply, **_: Any) -> tuple[Any, str]:
    run = op.run_any
    kinds = numba.types.Tuple([get_numba_type(output.type, layout="C") for output in node.outputs])
    single = len(node.outputs) == 1

    @numba_njit
    def all_outputs(*inputs: Any) -> Any:
        with numba.objmode(outputs=kinds):
            outputs = run(*inputs)
        return outputs

    @numba_njit
    def only_output(*inputs: Any) -> Any:
        return all_outputs(*inputs)[0]

    key = hashlib.sha256(f"{op!r}{kinds}{SOURCE_HASH}".encode()).hexdigest()
    return only_output if single else all_outputs, key

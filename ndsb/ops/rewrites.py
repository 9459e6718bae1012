"""What PyTensor does to our Ops as it compiles a graph. Importing this registers it all."""

import dataclasses
import importlib
from typing import Any

from pytensor.compile import optdb
from pytensor.graph import Apply, FunctionGraph
from pytensor.graph.rewriting.basic import GraphRewriter, dfs_rewriter, node_rewriter

from ndsb.ops.base import Gradient


@node_rewriter([Gradient])
def drop_unused_gradients(fgraph: FunctionGraph, node: Apply) -> Any:
    """Above all the gradient of the images, which would cost the first layer as much as the rest of it."""
    used = {
        index: old for index, old in zip(node.op.wanted, node.outputs, strict=True) if fgraph.clients[old]
    }
    if len(used) == len(node.outputs):
        return None
    lean = dataclasses.replace(node.op, wanted=tuple(used)).make_node(*node.inputs)
    return dict(zip(used.values(), lean.outputs, strict=True))


class LoadLowering(GraphRewriter):
    """Import a backend's lowering only when a graph is compiled for it: JAX is optional, and both are slow."""

    def __init__(self, backend: str) -> None:
        self.backend = backend

    def apply(self, fgraph: FunctionGraph) -> None:
        importlib.import_module(f"ndsb.ops.{self.backend}_lowering")


# Position 2 is PyTensor's "specialize"; fusion and in-place rewriting start at 49.
optdb.register("ndsb_drop_unused_gradients", dfs_rewriter(drop_unused_gradients), "fast_run", position=40)
for _backend in ("numba", "jax"):
    optdb.register(f"ndsb_load_{_backend}", LoadLowering(_backend), _backend, position=0)

"""What PyTensor does to our Ops as it compiles a graph. Importing this registers it all."""

import dataclasses
import importlib
import warnings
from typing import Any

from pytensor.compile import optdb
from pytensor.graph import Apply, FunctionGraph
from pytensor.graph.features import Feature
from pytensor.graph.rewriting.basic import GraphRewriter, dfs_rewriter, node_rewriter

from ndsb.ops.activations import IDENTITY
from ndsb.ops.base import Gradient
from ndsb.ops.convolution import Convolution
from ndsb.ops.elementwise import vectorise_updates
from ndsb.ops.normalisation import Normalise, NormalisedConvolution


@node_rewriter([Gradient])
def drop_unused_gradients(fgraph: FunctionGraph, node: Apply) -> Any:
    """Above all the gradient of the images, which would cost the first layer as much as the rest of it."""
    used = {index: old for index, old in zip(node.op.wanted, node.outputs, strict=True) if fgraph.clients[old]}
    if len(used) == len(node.outputs):
        return None
    lean = dataclasses.replace(node.op, wanted=tuple(used)).make_node(*node.inputs)
    return dict(zip(used.values(), lean.outputs, strict=True))


@node_rewriter([Normalise])
def fold_batch_norm(fgraph: FunctionGraph, node: Apply) -> Any:
    source = node.inputs[0].owner
    if node.op.training or source is None or not isinstance(source.op, Convolution) or source.op.activation != IDENTITY:
        return None
    if (source.op.groups, source.op.dilation) != (1, 1) or sum(
        len(fgraph.clients[output]) for output in source.outputs
    ) > 1:
        return None
    return NormalisedConvolution(source.op, node.op).make_node(*source.inputs, *node.inputs[1:]).outputs


@node_rewriter([Convolution, Gradient])
def reduce_precision(fgraph: FunctionGraph, node: Apply) -> Any:
    is_gradient = isinstance(node.op, Gradient)
    op = node.op.op if is_gradient else node.op
    if not isinstance(op, Convolution) or op.window.reduced_precision:
        return None
    op = dataclasses.replace(op, window=op.window._replace(reduced_precision=True))
    return (dataclasses.replace(node.op, op=op) if is_gradient else op).make_node(*node.inputs).outputs


class Lowered(Feature):
    """Imports a backend's lowering, and does so again when a compiled function is unpickled elsewhere."""

    def __init__(self, backend: str) -> None:
        self.backend = backend
        importlib.import_module(f"ndsb.ops.{backend}_lowering")

    def __reduce__(self) -> tuple[Any, ...]:
        return Lowered, (self.backend,)


class LoadLowering(GraphRewriter):
    """Import a backend's lowering only when a graph is compiled for it: JAX is optional, and both are slow."""

    def __init__(self, backend: str) -> None:
        self.backend = backend

    def apply(self, fgraph: FunctionGraph) -> None:
        fgraph.attach_feature(Lowered(self.backend))


def ignore_stray_warnings() -> None:
    # Our matrix products do not go through PyTensor's BLAS, which it looks for in every graph.
    warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
    # PyTensor sums and counts in 64 bits, which JAX leaves out when `floatX` is float32.
    warnings.filterwarnings("ignore", "Explicitly requested dtype (float|int)64", module="jax")
    # JAX checks shapes itself as it traces.
    warnings.filterwarnings("ignore", "Skipping Assert.*Could not broadcast")


ignore_stray_warnings()
# PyTensor has simplified the graph by position 40, fuses loops at 49, and makes them in-place from 49.5.
for _rewrite, _position in ((drop_unused_gradients, 40), (fold_batch_norm, 41), (vectorise_updates, 49.2)):
    optdb.register(f"ndsb_{_rewrite.fn.__name__}", dfs_rewriter(_rewrite), "fast_run", position=_position)
# Only for modes that include it by name.
optdb.register("ndsb_reduce_precision", dfs_rewriter(reduce_precision), position=39)
for _backend in ("numba", "jax"):
    optdb.register(f"ndsb_load_{_backend}", LoadLowering(_backend), _backend, position=0)

"""Moving the arithmetic of update rules onto the kernels.

PyTensor fuses a rule into one loop, but runs it on one thread and mostly one number at a time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor import scalar
from pytensor.graph import Apply, Constant, FunctionGraph
from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.tensor.elemwise import Elemwise

from ndsb.kernels.elementwise import OPERATIONS, run_program
from ndsb.ops.base import Arrays, KernelOp

FEWEST_ELEMENTS = 1 << 15


@dataclass(unsafe_hash=True)
class Arithmetic(KernelOp):
    """A program of `kernels.elementwise`, whose slots begin with the inputs and then `constants`."""

    program: tuple[tuple[int, int, int, int], ...]
    constants: tuple[float, ...]
    n_outputs: int

    def make_node(self, *inputs: Any) -> Apply:
        like = max(inputs, key=lambda variable: math.prod(variable.type.shape))
        return Apply(self, inputs, [like.type() for _ in range(self.n_outputs)])

    def run(self, *inputs: Any) -> Arrays:
        return run_program(np.array(self.program), [*inputs, *map(np.asarray, self.constants)], self.n_outputs)

    def run_jax(self, *inputs: Any) -> Sequence[Any]:
        from jax import numpy

        slots = dict(enumerate([*inputs, *self.constants]))
        for operation, target, first, second in self.program:
            name = OPERATIONS[operation]
            slots[target] = getattr(numpy, name)(*[slots[first], slots[second]][: 1 if name == "sqrt" else 2])
        return [slots[len(inputs) + len(self.constants) + index] for index in range(self.n_outputs)]


@node_rewriter([Elemwise])
def vectorise_updates(fgraph: FunctionGraph, node: Apply) -> Any:
    """Only loops that read a whole stored tensor: one in the middle of a network may well be transposed."""
    kind = node.outputs[0].type
    if None in kind.shape or math.prod(kind.shape) < FEWEST_ELEMENTS or kind.dtype not in ("float32", "float64"):
        return None
    if not any(input.owner is None and input.type == kind for input in node.inputs):
        return None
    if not isinstance(node.op.scalar_op, scalar.Composite) or node.op.inplace_pattern:
        return None
    if not all(
        x.type == kind or (x.type.dtype == kind.dtype and all(x.type.broadcastable))
        for x in (*node.inputs, *node.outputs)
    ):
        return None
    op = _translate(node.op.scalar_op.fgraph, kind.dtype)
    return op and op.make_node(*node.inputs).outputs


def _translate(graph: Any, dtype: str) -> Arithmetic | None:
    """None if the graph does anything that a program cannot."""
    nodes = graph.toposort()
    if any(node.outputs[0].dtype != dtype for node in nodes) or len(set(graph.outputs) - set(graph.inputs)) < len(
        graph.outputs
    ):
        return None
    constants = list(
        dict.fromkeys([-1.0, *(float(x.data) for node in nodes for x in node.inputs if isinstance(x, Constant))])
    )
    first_output = len(graph.inputs) + len(constants)
    slots = {x: slot for slot, x in enumerate(graph.inputs)} | {
        x: first_output + k for k, x in enumerate(graph.outputs)
    }
    program, free = [], first_output + len(graph.outputs)
    for node in nodes:
        operands = [
            len(graph.inputs) + constants.index(float(x.data)) if isinstance(x, Constant) else slots[x]
            for x in node.inputs
        ]
        first, *rest = operands
        steps = {
            scalar.Add: [("add", other) for other in rest],
            scalar.Mul: [("multiply", other) for other in rest],
            scalar.Sub: [("subtract", other) for other in rest],
            scalar.TrueDiv: [("divide", other) for other in rest],
            scalar.Clip: list(zip(("maximum", "minimum"), rest, strict=False)),
            scalar.Neg: [("multiply", len(graph.inputs))],
            scalar.Sqr: [("multiply", first)],
            scalar.Sqrt: [("sqrt", first)],
        }.get(type(node.op))
        if not steps:
            return None
        target, free = slots.setdefault(node.outputs[0], free), free + 1
        for name, other in steps:
            program.append((OPERATIONS.index(name), target, first, other))
            first = target
    return Arithmetic(tuple(program), tuple(constants), len(graph.outputs))

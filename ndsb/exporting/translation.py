"""Walking a PyTensor graph, and writing each of its Ops as ONNX operators."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, Constant
from pytensor.graph.traversal import toposort

from ndsb.errors import UserError
from ndsb.exporting import our_ops, pytensor_ops
from ndsb.exporting.graph import Graph, Value
from ndsb.ops.base import perform_node

# Each takes the graph, the node and the values of the node's inputs, and returns the value of its first output.
RULES: dict[type, Callable[..., Value]] = our_ops.RULES | pytensor_ops.RULES


def translate(graph: Graph, inputs: Mapping[Any, Value], outputs: Sequence[Any]) -> list[Value]:
    """The values of the PyTensor variables `outputs`, given those of the variables `inputs`."""
    values = dict(inputs)

    def value_of(variable: Any) -> Value:
        if variable in values:
            return values[variable]
        if isinstance(variable, SharedVariable):
            return variable.get_value(borrow=True)
        if isinstance(variable, Constant):
            return variable.data
        raise UserError(
            f"The network's prediction depends on {variable}, which an ONNX file does not have. "
            "Let `build` return (training, prediction) logits, the latter from the images and sizes alone."
        )

    for node in toposort(outputs, blockers=list(inputs)):
        results = _translate_node(graph, node, [value_of(variable) for variable in node.inputs])
        values.update(zip(node.outputs, results, strict=False))
    return [value_of(variable) for variable in outputs]


def _translate_node(graph: Graph, node: Apply, operands: list[Value]) -> list[Value]:
    op = node.op
    if isinstance(op, OpFromGraph):
        return translate(graph, dict(zip(op.inner_inputs, operands, strict=True)), op.inner_outputs)
    if not any(isinstance(operand, str) for operand in operands):
        # What does not depend on the images is worked out now, whatever its Op.
        return [*perform_node(node, operands)]
    rule = next((RULES[kind] for kind in type(op).__mro__ if kind in RULES), None)
    if rule is None or (value := rule(graph, node, *operands)) is NotImplemented:
        raise UserError(
            f"The network uses the PyTensor operation {op}, which has no translation to ONNX. "
            "Write that step with the operations that docs/reference/onnx.md lists."
        )
    return [value]

"""PyTensor's own Ops in ONNX: those between our layers, and those that a network in Python is likely to use."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from pytensor import scalar
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, Join, MakeVector, ScalarFromTensor, TensorFromScalar
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, Shape, SpecifyShape
from pytensor.tensor.subtensor import Subtensor, indices_from_subtensor

from ndsb.exporting.graph import Graph, Value, stored_dtype

# By the names of PyTensor's scalar Ops.
_ARITHMETIC = ("Abs", "Add", "Identity", "Mul", "Neg", "Pow", "Reciprocal", "Sign", "Sqrt", "Sub")
_FUNCTIONS = ("Cos", "Erf", "Exp", "Log", "Sigmoid", "Sin", "Softplus", "Tanh")
_RENAMED = {"Cast": "Identity", "TrueDiv": "Div", "Maximum": "Max", "Minimum": "Min"}
_OPERATORS = {name: name for name in _ARITHMETIC + _FUNCTIONS} | _RENAMED
_COMPARISONS = {"GT": "Greater", "GE": "GreaterOrEqual", "LT": "Less", "LE": "LessOrEqual", "EQ": "Equal"}
_REDUCTIONS = {"Add": "ReduceSum", "Mul": "ReduceProd", "Maximum": "ReduceMax", "Minimum": "ReduceMin"}
_PAST_THE_END, _BEFORE_THE_START = np.iinfo(np.int64).max, np.iinfo(np.int64).min


def _promoted(graph: Graph, variables: Sequence[Any], values: Sequence[Value], dtype: Any) -> list[Value]:
    """An ONNX operator takes operands of one type only."""
    return [
        value if stored_dtype(variable.dtype) == stored_dtype(dtype) else graph.cast(value, dtype)
        for variable, value in zip(variables, values, strict=True)
    ]


def elementwise(graph: Graph, node: Any, *inputs: Value) -> Value:
    name = type(getattr(node.op, "scalar_op", node.op)).__name__
    if name in _COMPARISONS:
        common = np.result_type(np.int8, *(variable.dtype for variable in node.inputs))
        return graph.add(_COMPARISONS[name], *_promoted(graph, node.inputs, inputs, common))
    x, *others = _promoted(graph, node.inputs, inputs, node.outputs[0].dtype)
    match name:
        case "Switch":
            return graph.add("Where", *_promoted(graph, node.inputs[:1], inputs[:1], bool), *others)
        case "Second":
            return graph.add("Expand", others[0], graph.add("Shape", x))
        case "Clip":
            return graph.add("Min", graph.add("Max", x, others[0]), others[1])
        case "Sqr":
            return graph.add("Mul", x, x)
        case "IntDiv" if "float" in node.outputs[0].dtype:
            return graph.add("Floor", graph.add("Div", x, *others))
        case "IntDiv":
            # ONNX rounds integers towards zero, and PyTensor down.
            return graph.add("Div", graph.add("Sub", x, graph.add("Mod", x, *others)), *others)
    if name not in _OPERATORS:
        return NotImplemented
    operator = functools.partial(graph.add, _OPERATORS[name])
    return functools.reduce(operator, others, x) if others else operator(x)


def reduction(graph: Graph, node: Any, x: Value) -> Value:
    operator = _REDUCTIONS.get(type(node.op.scalar_op).__name__)
    if operator is None:
        return NotImplemented
    axes = np.array(range(node.inputs[0].ndim) if node.op.axis is None else node.op.axis, int)
    (x,) = _promoted(graph, node.inputs, [x], node.outputs[0].dtype)
    return graph.add(operator, x, axes, keepdims=0, noop_with_empty_axes=1)


def matrix_product(graph: Graph, node: Any, *inputs: Value) -> Value:
    if isinstance(node.op, Blockwise) and not isinstance(node.op.core_op, Dot):
        return NotImplemented
    return graph.add("MatMul", *_promoted(graph, node.inputs, inputs, node.outputs[0].dtype))


def dimshuffle(graph: Graph, node: Any, x: Value) -> Value:
    order = node.op.new_order
    kept = [axis for axis in order if axis != "x"]
    if dropped := [axis for axis in range(node.inputs[0].ndim) if axis not in kept]:
        x = graph.add("Squeeze", x, dropped)
    x = graph.transpose(x, [sorted(kept).index(axis) for axis in kept])
    added = [place for place, axis in enumerate(order) if axis == "x"]
    return graph.add("Unsqueeze", x, added) if added else x


def sliced(graph: Graph, x: Value, slices: Mapping[int, slice]) -> Value:
    """`slices` has one for each of some axes. Their steps are constants."""
    steps = [1 if part.step is None else int(part.step) for part in slices.values()]
    starts, stops = [], []
    for part, step in zip(slices.values(), steps, strict=True):
        first, last = (0, _PAST_THE_END) if step > 0 else (-1, _BEFORE_THE_START)
        starts.append(first if part.start is None else part.start)
        stops.append(last if part.stop is None else part.stop)
    return graph.add("Slice", x, _vector(graph, starts), _vector(graph, stops), list(slices), steps)


def subtensor(graph: Graph, node: Any, x: Value, *bounds: Value) -> Value:
    indices: dict[int, Any] = dict(enumerate(indices_from_subtensor(bounds, node.op.idx_list)))
    slices = {axis: index for axis, index in indices.items() if isinstance(index, slice)}
    if any(isinstance(part.step, str) for part in slices.values()):
        return NotImplemented
    if cuts := {axis: part for axis, part in slices.items() if part != slice(None)}:
        x = sliced(graph, x, cuts)
    for axis in sorted(indices.keys() - slices.keys(), reverse=True):
        x = graph.add("Gather", x, indices[axis], axis=axis)
    return x


def join(graph: Graph, node: Any, *inputs: Value) -> Value:
    # PyTensor 3.0 has the axis as the first input, and later versions have it in the Op.
    axis, parts = (node.op.axis, inputs) if hasattr(node.op, "axis") else (inputs[0], inputs[1:])
    if isinstance(axis, str):
        return NotImplemented
    promoted = _promoted(graph, node.inputs[-len(parts) :], parts, node.outputs[0].dtype)
    return graph.add("Concat", *promoted, axis=int(axis))


def _vector(graph: Graph, scalars: Sequence[Value]) -> Value:
    if not any(isinstance(x, str) for x in scalars):
        return np.array(scalars)
    return graph.add("Concat", *(graph.add("Unsqueeze", x, [0]) for x in scalars), axis=0)


def _unchanged(graph: Graph, node: Any, x: Value, *_: Value) -> Value:
    return x


RULES: dict[type, Callable[..., Value]] = {
    Elemwise: elementwise,
    scalar.ScalarOp: elementwise,
    CAReduce: reduction,
    Dot: matrix_product,
    Blockwise: matrix_product,
    DimShuffle: dimshuffle,
    Subtensor: subtensor,
    Join: join,
    Shape: lambda graph, _, x: graph.add("Shape", x),
    Reshape: lambda graph, _, x, shape: graph.add("Reshape", x, shape),
    MakeVector: lambda graph, _, *scalars: _vector(graph, scalars),
    Alloc: lambda graph, _, x, *shape: graph.add("Expand", x, _vector(graph, shape)),
    **dict.fromkeys((SpecifyShape, CheckAndRaise, ScalarFromTensor, TensorFromScalar), _unchanged),
}

"""An ONNX graph under construction."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 18

# The name of a tensor in the graph, or a constant: an array, a number or a list.
Value = Any


def stored_dtype(dtype: Any) -> np.dtype:
    """Runtimes lack many operators for doubles and for narrow integers."""
    return np.dtype({"f": np.float32, "b": np.bool_}.get(np.dtype(dtype).kind, np.int64))


class Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, np.ndarray] = {}
        self._transposed: dict[str, tuple[Value, list[int]]] = {}
        self._numbers = itertools.count()

    def add(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        """Add an operator with one output, and return that."""
        return self._add(operator, inputs, 1, attributes)[0]

    def split(self, x: Value, parts: int) -> list[str]:
        """Into equal parts, along the first axis."""
        return self._add("Split", [x], parts, {"num_outputs": parts})

    def cast(self, x: Value, dtype: Any) -> Value:
        if not isinstance(x, str):
            return np.asarray(x, stored_dtype(dtype))
        return self.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(stored_dtype(dtype)))

    def transpose(self, x: Value, axes: Sequence[int]) -> Value:
        """Two in a row become one or none. So the kernels' channels-last layout leaves no trace in the file."""
        if not isinstance(x, str):
            return np.transpose(x, axes)
        source, earlier = self._transposed.get(x, (x, sorted(axes)))
        order = [earlier[axis] for axis in axes]
        if order == sorted(order):
            return source
        y = self.add("Transpose", source, perm=order)
        self._transposed[y] = source, order
        return y

    def finish(self, inputs: Sequence[onnx.ValueInfoProto], outputs: Mapping[str, tuple[Value, list[Any]]]) -> Any:
        """The ONNX model, with only what the `outputs` need. Each of those is a float32 value and its shape."""
        ends = [helper.make_node("Identity", [self._name(value)], [name]) for name, (value, _) in outputs.items()]
        needed, nodes = set(outputs), []
        for node in reversed(self._nodes + ends):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        graph = helper.make_graph(
            nodes[::-1],
            "ndsb",
            inputs,
            [
                helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
                for name, (_, shape) in outputs.items()
            ],
            [numpy_helper.from_array(array, name) for name, array in self._constants.items() if name in needed],
        )
        opsets = [helper.make_opsetid("", OPSET)]
        # The library's default is its newest format, which older runtimes refuse.
        return helper.make_model(graph, opset_imports=opsets, ir_version=helper.find_min_ir_version_for(opsets))

    def _add(self, operator: str, inputs: Sequence[Value], n_outputs: int, attributes: Mapping[str, Any]) -> list[str]:
        outputs = [f"{operator}_{next(self._numbers)}" for _ in range(n_outputs)]
        self._nodes.append(helper.make_node(operator, list(map(self._name, inputs)), outputs, outputs[0], **attributes))
        return outputs

    def _name(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        name, array = f"constant_{next(self._numbers)}", np.asarray(value)
        self._constants[name] = array.astype(stored_dtype(array.dtype), copy=False)
        return name

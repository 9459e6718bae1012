"""The Ops of `ndsb.ops` in ONNX. They have their channels last, and ONNX's operators have them first."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ndsb.exporting.graph import Graph, Value
from ndsb.exporting.pytensor_ops import matrix_product, sliced
from ndsb.kernels.activations import LEAKY, TANH
from ndsb.ops.activations import IDENTITY, Fused
from ndsb.ops.convolution import Convolution
from ndsb.ops.cyclic import CyclicPool, CyclicRoll, CyclicSlice
from ndsb.ops.gelu import Gelu
from ndsb.ops.layer_norm import LayerNorm
from ndsb.ops.matmul import MatMul
from ndsb.ops.normalisation import Normalise
from ndsb.ops.pooling import WHOLE, Pool
from ndsb.ops.transposed import Transposed
from ndsb.ops.upsampling import Upsample

ROWS, COLUMNS = 2, 3


def _with_channels_first(rule: Callable[..., Value], maps: tuple[int, ...] = (0,)) -> Callable[..., Value]:
    """Give `rule` the inputs at the positions `maps` in ONNX's layout, and put its result back in ours."""

    def wrapped(graph: Graph, node: Any, *inputs: Value) -> Value:
        if node.outputs[0].ndim != 4:
            return rule(graph, node, *inputs)
        moved = [graph.transpose(x, (0, 3, 1, 2)) if index in maps else x for index, x in enumerate(inputs)]
        y = rule(graph, node, *moved)
        return y if y is NotImplemented else graph.transpose(y, (0, 2, 3, 1))

    return wrapped


def _activated(graph: Graph, x: Value, activation: Fused) -> Value:
    code, slope = activation
    if activation == IDENTITY:
        return x
    if code == LEAKY:
        return graph.add("LeakyRelu", x, alpha=slope) if slope else graph.add("Relu", x)
    return graph.add("Tanh" if code == TANH else "Sigmoid", x)


def convolution(graph: Graph, node: Any, x: Value, filters: Value, bias: Value) -> Value:
    # ONNX correlates, and we convolve. The bias does not change which value wins a pooling window.
    y = graph.add("Conv", x, _reversed(graph, filters, ROWS, COLUMNS), bias, **_settings(node.op))
    if (pool := node.op.window.pool) > 1:
        y = graph.add("MaxPool", y, kernel_shape=[pool] * 2, strides=[pool] * 2)
    return _activated(graph, y, node.op.activation)


def transposed(graph: Graph, node: Any, x: Value, filters: Value, bias: Value) -> Value:
    flipped, settings = _reversed(graph, filters, ROWS, COLUMNS), _settings(node.op.convolution)
    y = graph.add("ConvTranspose", x, flipped, bias, output_padding=node.op.output_padding, **settings)
    return _activated(graph, y, node.op.activation)


def _settings(op: Convolution) -> dict[str, Any]:
    padding, stride, _, _ = op.window
    return {"pads": [*padding] * 2, "strides": [stride] * 2, "dilations": [op.dilation] * 2, "group": op.groups}


def upsampling(graph: Graph, node: Any, x: Value) -> Value:
    scales = np.array([1, 1, node.op.factor, node.op.factor], np.float32)
    return graph.add("Resize", x, "", scales, mode="linear" if node.op.linear else "nearest")


def gelu(graph: Graph, node: Any, x: Value) -> Value:
    twice_below = graph.add("Add", graph.add("Erf", graph.add("Div", x, np.sqrt(2))), 1.0)
    return graph.add("Mul", graph.add("Mul", x, twice_below), 0.5)


def pooling(graph: Graph, node: Any, x: Value) -> Value:
    size, stride, padding, mean = node.op.pooling
    operator = "AveragePool" if mean else "MaxPool"
    if size == WHOLE:
        return graph.add(f"Global{operator}", x)
    return graph.add(operator, x, kernel_shape=size, strides=stride, pads=[*padding] * 2)


def batch_norm(graph: Graph, node: Any, *inputs: Value) -> Value:
    if node.op.training:
        return NotImplemented
    y = graph.add("BatchNormalization", *inputs[:5], epsilon=node.op.epsilon)
    for residual in inputs[5:]:
        y = graph.add("Add", y, residual)
    return _activated(graph, y, node.op.activation)


def _reversed(graph: Graph, x: Value, *axes: int) -> Value:
    return sliced(graph, x, dict.fromkeys(axes, slice(None, None, -1))) if isinstance(x, str) else np.flip(x, axes)


def _turned(graph: Graph, x: Value, turns: int) -> Value:
    """Clockwise, 90 degrees each time."""
    if not (turns := turns % 4):
        return x
    x = _reversed(graph, x, *{1: [ROWS], 2: [ROWS, COLUMNS], 3: [COLUMNS]}[turns])
    return graph.transpose(x, (0, 1, COLUMNS, ROWS)) if turns % 2 else x


def cyclic_slice(graph: Graph, node: Any, x: Value) -> Value:
    return graph.add("Concat", *(_turned(graph, x, turns) for turns in range(4)), axis=0)


def cyclic_roll(graph: Graph, node: Any, x: Value) -> Value:
    views = graph.split(x, 4)
    shifted = [x, *(graph.add("Concat", *views[k:], *views[:k], axis=0) for k in range(1, 4))]
    if node.outputs[0].ndim == 4:
        shifted = [_turned(graph, maps, -k) for k, maps in enumerate(shifted)]
    return graph.add("Concat", *shifted, axis=1)


def cyclic_pool(graph: Graph, node: Any, x: Value) -> Value:
    mean_square = graph.add("Mean", *graph.split(graph.add("Mul", x, x), 4))
    return graph.add("Sqrt", graph.add("Add", mean_square, node.op.epsilon))


RULES: dict[type, Callable[..., Value]] = {
    Convolution: _with_channels_first(convolution),
    Transposed: _with_channels_first(transposed),
    Upsample: _with_channels_first(upsampling),
    Gelu: _with_channels_first(gelu),
    LayerNorm: lambda graph, node, *inputs: graph.add("LayerNormalization", *inputs, epsilon=node.op.epsilon),
    Pool: _with_channels_first(pooling),
    Normalise: _with_channels_first(batch_norm, maps=(0, 5)),
    CyclicSlice: _with_channels_first(cyclic_slice),
    CyclicRoll: _with_channels_first(cyclic_roll),
    CyclicPool: _with_channels_first(cyclic_pool),
    MatMul: matrix_product,
}

"""What all our Ops share: one method for the CPU backends, one for JAX, and a gradient made from those."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type, grad
from pytensor.graph import Apply, Op, Variable, graph_replace
from pytensor.tensor import TensorVariable

from ndsb.kernels.memory import contiguous

Arrays = Sequence[np.ndarray]


class KernelOp(Op):
    """An Op that runs as a kernel under the C and Numba backends, and as a JAX function under JAX.

    Each is a dataclass, whose fields are its identity: equal Ops merge, and their `repr` keys Numba's cache.
    None has an `infer_shape`: JAX can read a shape from an array, but cannot use one that the graph computes.
    """

    takes_strided_arrays = False

    def run(self, *inputs: Any) -> Arrays:
        """The outputs, as new contiguous arrays."""
        raise NotImplementedError

    def run_jax(self, *inputs: Any) -> Sequence[Any]:
        raise NotImplementedError

    def run_any(self, *inputs: Any) -> tuple[np.ndarray, ...]:
        arrays = map(np.asarray, inputs)
        return tuple(self.run(*(arrays if self.takes_strided_arrays else map(contiguous, arrays))))

    def perform(self, node: Apply, inputs: Any, output_storage: Any) -> None:
        for cell, value in zip(output_storage, self.run_any(*inputs), strict=True):
            cell[0] = value

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        return super().__call__(*inputs, **options)

    def __str__(self) -> str:
        return repr(self)


class DifferentiableOp(KernelOp):
    """Its first output is the result. Any others are notes for the gradient, and have none themselves."""

    default_output = 0

    def run_gradient(self, inputs: Arrays, outputs: Arrays, dy: np.ndarray, wanted: tuple[int, ...]) -> Arrays:
        """A gradient for each input. Those whose index is not `wanted` are not looked at."""
        raise NotImplementedError

    def tangent(self, inputs: Sequence[Any], y: Any, steps: Sequence[Any]) -> Any:
        """A graph of how the result `y` moves as each input moves by its step. Higher derivatives come from this.

        As it stands, it is for an Op that is linear in its last input and learns no other.
        """
        return self(*inputs[:-1], steps[-1])

    def learns(self, inputs: Sequence[Any]) -> tuple[int, ...]:
        """The positions of the inputs that have a gradient."""
        return tuple(index for index, variable in enumerate(inputs) if "float" in variable.dtype)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Variable]:
        dy = cotangents[0].astype(outputs[0].dtype)
        wanted = self.learns(inputs)
        gradients = iter(Gradient(self, len(inputs), wanted).make_node(*inputs, *outputs, dy).outputs)
        return [next(gradients) if index in wanted else disconnected_type() for index in range(len(inputs))]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        learning = self.learns(node.inputs)
        return [[y is node.outputs[0] and index in learning for y in node.outputs] for index in range(node.nin)]


@dataclass(unsafe_hash=True)
class Gradient(KernelOp):
    """From an Op's inputs, its outputs and its result's gradient to the gradients of the `wanted` inputs."""

    op: DifferentiableOp
    n_inputs: int
    wanted: tuple[int, ...]

    def make_node(self, *operands: Any) -> Apply:
        return Apply(self, operands, [operands[index].type() for index in self.wanted])

    def run(self, *operands: Any) -> Arrays:
        inputs, outputs = operands[: self.n_inputs], operands[self.n_inputs : -1]
        if operands[-1].shape != outputs[0].shape:
            raise ValueError(f"An output of shape {outputs[0].shape} got a gradient of shape {operands[-1].shape}.")
        gradients = self.op.run_gradient(inputs, outputs, operands[-1], self.wanted)
        return [gradients[index] for index in self.wanted]

    def run_jax(self, *operands: Any) -> Sequence[Any]:
        import jax

        # XLA merges this second forward pass with the first.
        _, pull_back = jax.vjp(lambda *inputs: self.op.run_jax(*inputs)[0], *operands[: self.n_inputs])
        gradients = pull_back(operands[-1])
        return [gradients[index] for index in self.wanted]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Variable]:
        """These gradients, weighted by `cotangents`, sum to the same as `dy` times the Op's tangent along those."""
        # Partial derivatives need variables that do not depend on one another.
        free = [variable.type() for variable in inputs]
        steps = [variable.zeros_like() for variable in free[: self.n_inputs]]
        given = dict(zip(free, inputs, strict=True))
        for index, cotangent in zip(self.wanted, cotangents, strict=True):
            if not isinstance(cotangent.type, DisconnectedType):
                steps[index] = free[index].type()
                given[steps[index]] = pt.specify_shape(cotangent.astype(free[index].dtype), free[index].type.shape)
        tangent = self.op.tangent(free[: self.n_inputs], free[self.n_inputs], steps).astype(free[-1].dtype)
        *learning, last = self._learns(inputs)
        partials: Any = grad(
            None, [free[k] for k in learning], known_grads={tangent: free[-1]}, disconnected_inputs="ignore"
        )
        found = dict(zip([*learning, last], graph_replace([*partials, tangent], given, strict=False), strict=True))
        return [found[index] if index in found else disconnected_type() for index in range(len(inputs))]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[index in self._learns(node.inputs)] * node.nout for index in range(node.nin)]

    def _learns(self, operands: Sequence[Any]) -> tuple[int, ...]:
        return *self.op.learns(operands[: self.n_inputs]), self.n_inputs, len(operands) - 1


def perform_node(node: Apply, inputs: Sequence[Any]) -> list[np.ndarray]:
    """The outputs of any Op's node, with nothing compiled."""
    cells: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.prepare_node(node, None, None, "py")
    node.op.perform(node, inputs, cells)
    return [np.asarray(cell[0]) for cell in cells]


def as_floats(*tensors: Any) -> list[TensorVariable]:
    """The tensors in one type: float64 if any of them is, else float32."""
    variables = [pt.as_tensor_variable(tensor) for tensor in tensors]
    dtype = "float64" if any(variable.dtype == "float64" for variable in variables) else "float32"
    return [variable.astype(dtype) for variable in variables]


def channels_last(images: Any) -> TensorVariable:
    """From Theano's layout to the kernels'. Between two of our Ops this cancels with `channels_first`."""
    images = pt.as_tensor_variable(images)
    if images.ndim != 4:
        raise ValueError(f"Images need four axes (batch, channel, row, column), but these have {images.ndim}.")
    return images.dimshuffle(0, 2, 3, 1)


def along_channels(op: Callable[..., Any], x: Any, *others: Any) -> TensorVariable:
    """Apply an Op that wants its channels last to images, or to a matrix."""
    return channels_first(op(channels_last(x), *others)) if x.ndim == 4 else op(x, *others)


def channels_first(images: Any) -> TensorVariable:
    return images.dimshuffle(0, 3, 1, 2)

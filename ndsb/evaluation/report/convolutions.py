"""A network's filters, and the feature maps that they make of one image."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph import Constant
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.elemwise import DimShuffle

from ndsb.networks.building import Network
from ndsb.ops.base import perform_node
from ndsb.ops.convolution import Convolution
from ndsb.ops.normalisation import Normalise


class ConvolutionView(NamedTuple):
    name: str
    filters: np.ndarray  # (out, in, rows, columns)
    maps: np.ndarray  # (out, rows, columns)


def convolution_views(network: Network, images: np.ndarray, sizes: np.ndarray) -> list[ConvolutionView]:
    """For the first of these network inputs. Read from the graph, so a network that was built in Python serves too."""
    # Each convolution, and the node that finishes its maps: itself, or the batch norm after it.
    ends = {}
    for node in toposort([network.prediction_logits]):
        if isinstance(node.op, Convolution):
            ends[node] = node
        elif isinstance(node.op, Normalise) and (source := _source(node.inputs[0])) in ends:
            ends[source] = node
    given = {network.inputs.images: images, network.inputs.sizes: sizes}
    values = _interpret([end.outputs[0] for end in ends.values()], given)
    return [
        ConvolutionView(_name(node.inputs[1]), values[node.inputs[1]], values[end.outputs[0]][0].transpose(2, 0, 1))
        for node, end in ends.items()
    ]


def _source(variable: Any) -> Any:
    while variable.owner and isinstance(variable.owner.op, DimShuffle):
        variable = variable.owner.inputs[0]
    return variable.owner


def _name(filters: Any) -> str:
    names = (str(x.name) for x in ancestors([filters]) if isinstance(x, SharedVariable))
    return next(names, "fixed filters").removesuffix("_W")


def _interpret(outputs: Sequence[Any], given: Mapping[Any, np.ndarray]) -> dict[Any, Any]:
    """Run the nodes one by one. For a single image, that is far quicker than compiling them."""
    values: dict[Any, Any] = dict(given)
    for variable in ancestors(outputs):
        if isinstance(variable, SharedVariable):
            values[variable] = variable.get_value(borrow=True)
        elif isinstance(variable, Constant):
            values[variable] = variable.data
    for node in toposort(outputs):
        results = perform_node(node, [values[variable] for variable in node.inputs])
        values.update(zip(node.outputs, results, strict=True))
    return values

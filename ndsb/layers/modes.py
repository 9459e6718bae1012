"""Dropout and batch norm act one way in training and another in prediction.

Such a layer marks its `output`, so that both ways can be found from the end of the training graph.
"""

from typing import Any

from pytensor.graph.traversal import ancestors, toposort

from ndsb.updates import Updates


def mark(output: Any, in_prediction: Any, updates: Updates | None = None) -> None:
    output.tag.in_prediction, output.tag.state_updates = in_prediction, updates or []


def for_prediction(output: Any) -> Any:
    """The same graph on the same weights, with each layer's `output_shrunk` in place of its `output`."""
    twins: dict[Any, Any] = {}

    def rebuild(variable: Any) -> Any:
        for node in toposort([variable], blockers=list(twins)):
            inputs = [twins.get(input, input) for input in node.inputs]
            same = all(new is old for new, old in zip(inputs, node.inputs, strict=True))
            twins.update(zip(node.outputs, (node if same else node.op.make_node(*inputs)).outputs, strict=True))
            for old in node.outputs:
                if hasattr(old.tag, "in_prediction"):
                    twins[old] = rebuild(old.tag.in_prediction)
        return twins.get(variable, variable)

    return rebuild(output)


def state_updates(output: Any) -> Updates:
    """The updates of the running statistics of every batch norm that `output` depends on."""
    return [update for variable in ancestors([output]) for update in getattr(variable.tag, "state_updates", [])]

"""Layers, and changes to a list of them, that suit any network."""

from typing import Any

Layers = list[dict[str, Any]]

SIZE_UNITS = 32


def connect(layers: Layers) -> Layers:
    """Spell out what a recipe may leave out: each layer's name, and the layer before it as its input."""
    connected: Layers = []
    previous = "images"
    for index, layer in enumerate(layers):
        connected.append({"name": f"layer{index}", "inputs": [previous]} | layer)
        previous = connected[-1]["name"]
    return connected


def normalised_hidden(units: int, slope: float, dropout: float) -> Layers:
    return [
        {"name": "hidden", "type": "hidden", "units": units},
        {"name": "hidden_norm", "type": "batch_norm", "activation": slope},
        *[{"name": "dropout", "type": "dropout", "dropout": dropout}] * (dropout > 0),
    ]


def with_sizes(layers: Layers) -> Layers:
    """Resizing hides how large an animal is, so tell the last hidden layer, or else the last of connected layers."""
    kinds = [layer.get("type") for layer in layers]
    place = max((index for index, kind in enumerate(kinds) if kind == "hidden"), default=len(layers) - 1)
    side: Layers = [{"name": "size", "type": "hidden", "inputs": ["sizes"], "units": SIZE_UNITS, "activation": 0.1}]
    if "cyclic_slice" in kinds[:place] and "cyclic_pool" not in kinds[:place]:
        side.append({"name": "size_of_each_turn", "type": "cyclic_repeat", "inputs": ["size"]})
    joined = {"name": "with_size", "type": "join", "inputs": [*layers[place]["inputs"], side[-1]["name"]]}
    return [*layers[:place], *side, joined, layers[place] | {"inputs": ["with_size"]}, *layers[place + 1 :]]

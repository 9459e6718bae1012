"""A good score in minutes: six convolutions with batch norm on small images, trained by Muon."""

from typing import Annotated

from pydantic import Field

from ndsb.recipes.settings import (
    Amount,
    Count,
    Factor,
    Fraction,
    Layers,
    Optimizer,
    Rate,
    Recipe,
    Turn,
    Views,
    Width,
    Widths,
)

SLOPE = 0.1
FILTERS_AND_POOLS = [(5, 2), (3, 2), (3, 1), (3, 2), (3, 1), (3, 2)]


class Fast(Recipe):
    network: str = "fast"
    nkerns: Annotated[Widths, Field(min_length=6, max_length=6)] = [32, 64, 64, 128, 128, 256]
    hidden: Width = 256

    rotation: Turn = 180.0
    flip: bool = True
    zoom: Factor = 1.13
    shift: Fraction = 0.03
    views: Views = 8

    batch_size: Count = 128
    optimizer: Optimizer = "muon"
    learning_rate: Rate = 0.006
    weight_decay: Amount = 0.05

    def describe(self) -> Layers:
        layers: Layers = []
        for index, (maps, (size, pool)) in enumerate(zip(self.nkerns, FILTERS_AND_POOLS, strict=True)):
            layers.append({"name": f"conv{index}", "type": "conv", "maps": maps, "size": size, "pool": pool})
            layers.append({"name": f"norm{index}", "type": "batch_norm", "activation": SLOPE})
        return [
            *layers,
            {"name": "shape", "type": "global_pool"},
            # Resizing hides how large an animal is, so the network is told.
            {"name": "size", "type": "hidden", "inputs": ["sizes"], "units": 32, "activation": SLOPE},
            {"name": "both", "type": "join", "inputs": ["shape", "size"]},
            {"name": "hidden", "type": "hidden", "units": self.hidden},
            {"name": "hidden_norm", "type": "batch_norm", "activation": SLOPE},
            {"name": "logistic", "type": "logistic"},
        ]

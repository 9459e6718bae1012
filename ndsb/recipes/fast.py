"""A good score in minutes: a few convolutions with batch norm on small images, trained by Muon."""

from typing import Annotated

from pydantic import Field

from ndsb.recipes.settings import Count, Fraction, Layers, Rate, Side, Width, Widths
from ndsb.recipes.turning import Turning

SLOPE = 0.1


class Fast(Turning):
    network: str = "fast"
    stages: Annotated[list[Annotated[Widths, Field(min_length=1)]], Field(min_length=1)] = [
        [32],
        [64],
        [64, 128],
        [128, 256],
    ]
    first_filter: Side = 5
    hidden: Width = 256
    dropout: Fraction = 0.0

    batch_size: Count = 128
    learning_rate: Rate = 0.006

    def body(self) -> Layers:
        layers: Layers = []
        for stage, widths in enumerate(self.stages):
            for index, maps in enumerate(widths):
                size, pool = 3 if layers else self.first_filter, 2 if index + 1 == len(widths) else 1
                layers.append(
                    {"name": f"conv{stage}_{index}", "type": "conv", "maps": maps, "size": size, "pool": pool}
                )
                layers.append({"name": f"norm{stage}_{index}", "type": "batch_norm", "activation": SLOPE})
        return [
            *layers,
            {"name": "shape", "type": "global_pool"},
            {"name": "hidden", "type": "hidden", "units": self.hidden},
            {"name": "hidden_norm", "type": "batch_norm", "activation": SLOPE},
            *[{"name": "dropout", "type": "dropout", "dropout": self.dropout}] * (self.dropout > 0),
            {"name": "logistic", "type": "logistic"},
        ]

"""The second post's network and its rotated copies. docs/reproduction.md gives each choice that the post left open."""

from typing import Annotated, Literal

from pydantic import Field

from ndsb.recipes.settings import (
    Amount,
    Count,
    Fit,
    Fraction,
    Keep,
    Layers,
    Optimizer,
    Rate,
    Recipe,
    Share,
    Views,
    Width,
    Widths,
)

# For each depth, the convolutions in each stage. A stage ends by pooling, and two dense layers end the network.
STAGES = {6: [1, 1, 1, 1], 8: [1, 1, 2, 2], 10: [2, 2, 2, 2]}
RELU_GAIN = 2**0.5


class Vgg10(Recipe):
    network: str = "vgg10"

    # Given by the post.
    depth: Literal[6, 8, 10] = 10
    filter: Literal[3, 5, 7] = 3
    fit: Fit = "stretch"
    copies: bool = True
    validation: Share = 0.2
    keep: Keep = "best"

    # Left open by it.
    nkerns: Annotated[Widths, Field(min_length=4, max_length=4)] = [16, 32, 64, 128]
    hidden: Width = 512
    dropout: Fraction = 0.25
    pixel_scale: Rate = 100.0
    views: Views = 8
    epochs: Count = 3
    batch_size: Count = 128
    optimizer: Optimizer = "muon"
    learning_rate: Rate = 0.002
    muon_rate: Rate = 0.01
    weight_decay: Amount = 0.02

    def body(self) -> Layers:
        relu = {"activation": "relu", "gain": RELU_GAIN}
        layers: Layers = []
        for stage, (maps, count) in enumerate(zip(self.nkerns, STAGES[self.depth], strict=True)):
            conv = {"type": "conv", "maps": maps, "size": self.filter, **relu}
            layers += [{"name": f"conv{stage}_{index}", **conv} for index in range(count)]
            layers[-1]["pool"] = 2
        return [
            *layers,
            {"name": "hidden", "type": "hidden", "units": self.hidden, **relu},
            {"name": "dropout", "type": "dropout", "dropout": self.dropout},
            {"name": "logistic", "type": "logistic"},
        ]

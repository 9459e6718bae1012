"""The first post's network and training. docs/reproduction.md gives each choice that the post left open."""

from typing import Annotated

from pydantic import Field, PositiveFloat

from ndsb.errors import UserError
from ndsb.networks.options import ActivationName
from ndsb.recipes.settings import (
    Amount,
    Count,
    Fall,
    Fraction,
    Keep,
    Layers,
    Optimizer,
    Rate,
    Recipe,
    Schedule,
    Share,
    Side,
    Width,
    Widths,
)

POSTED_LOG_LOSS = 1.16


class LeNet(Recipe):
    network: str = "lenet"

    # Given by the post.
    side: Side = 120
    validation: Share = 0.25
    filters: Widths = [5, 5, 4, 3]
    hidden: Width = 500
    dropout: Fraction = 0.5
    optimizer: Optimizer = "momentum"
    schedule: Schedule = "halving"
    learning_rate: Rate = 0.04
    keep: Keep = "best"

    # Left open by it.
    nkerns: Widths = [16, 32, 64, 128]
    activation: ActivationName = "relu"
    gains: Annotated[list[PositiveFloat], Field(min_length=3, max_length=3)] = [1.0, 0.3, 2.0]
    pixel_scale: Rate = 50.0
    epochs: Count = 16
    batch_size: Count = 16
    rho: Fraction = 0.99
    clip: Amount = 0.0004
    l2: Amount = 2e-5
    l2_fall: Fall = 10.0

    def body(self) -> Layers:
        if len(self.nkerns) != len(self.filters):
            raise UserError(f"nkerns needs one number for each of the {len(self.filters)} filters, not {self.nkerns}.")
        conv_gain, hidden_gain, logistic_gain = self.gains
        conv_pool = {"type": "conv_pool", "activation": self.activation, "gain": conv_gain}
        hidden = {"type": "hidden", "activation": "sigmoid", "gain": hidden_gain}
        return [
            {"name": "rotations", "type": "cyclic_slice"},
            *(
                {"name": f"layer{index}", **conv_pool, "maps": maps, "size": size}
                for index, (maps, size) in enumerate(zip(self.nkerns, self.filters, strict=True))
            ),
            {"name": "layer_h0", **hidden, "units": self.hidden, "dropout": self.dropout},
            {"name": "layer_logistic", "type": "logistic", "gain": logistic_gain},
        ]

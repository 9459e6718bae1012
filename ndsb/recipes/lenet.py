"""The first post's settings. docs/reproduction.md gives each choice that the post left open."""

from typing import Annotated

from pydantic import Field, PositiveFloat

from ndsb.networks.lenet import lenet
from ndsb.networks.options import ActivationName
from ndsb.recipes.settings import Fraction, Layers, Recipe, Width, Widths

POSTED_LOG_LOSS = 1.16


class LeNet(Recipe):
    filters: Widths = [5, 5, 4, 3]
    hidden: Width = 500
    dropout: Fraction = 0.5
    # The post leaves these three open.
    nkerns: Widths = [16, 32, 64, 128]
    activation: ActivationName = "relu"
    gains: Annotated[list[PositiveFloat], Field(min_length=3, max_length=3)] = [1.0, 0.3, 2.0]

    defaults = {
        # Given by the post.
        **dict(side=120, validation=0.25, optimizer="momentum", schedule="halving", learning_rate=0.04, keep="best"),
        # Left open by it.
        **dict(pixel_scale=50.0, epochs=16, batch_size=16, rho=0.99, clip=0.0004, l2=2e-5, l2_fall=10.0),
    }

    def body(self) -> Layers:
        return lenet(self.nkerns, self.filters, self.activation, self.hidden, self.dropout, self.gains)

"""The first post's settings. docs/reproduction.md gives each choice that the post left open."""

from typing import Annotated

from pydantic import Field, PositiveFloat

from ndsb.networks.lenet import lenet
from ndsb.networks.options import ActivationName
from ndsb.recipes.settings import Fraction, Layers, Recipe, Width, Widths

POSTED_LOG_LOSS = 1.16


class LeNet(Recipe):
    filters: Widths = [5, 5, 4, 3]
    """Each convolution's size."""
    hidden: Width = 500
    """The units of the sigmoid layer."""
    dropout: Fraction = 0.5
    """The share of those that a step drops."""
    # The post leaves these three open.
    nkerns: Widths = [16, 32, 64, 128]
    """Each convolution's maps."""
    activation: ActivationName = "relu"
    """The convolutions' activation: a name, or the slope of a leaky ReLU."""
    gains: Annotated[list[PositiveFloat], Field(min_length=3, max_length=3)] = [1.0, 0.3, 2.0]
    """Of the orthogonal start of the convolutions, the hidden layer and the logistic layer."""

    defaults = {
        # Given by the post.
        **dict(side=120, validation=0.25, optimizer="momentum", schedule="halving", learning_rate=0.04, keep="best"),
        # Left open by it.
        **dict(pixel_scale=50.0, epochs=16, batch_size=16, rho=0.99, clip=0.0004, l2=2e-5, l2_fall=10.0),
    }

    def body(self) -> Layers:
        return lenet(self.nkerns, self.filters, self.activation, self.hidden, self.dropout, self.gains)

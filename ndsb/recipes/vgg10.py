"""The second post's settings. docs/reproduction.md gives each choice that the post left open."""

from typing import Annotated, Literal

from pydantic import Field

from ndsb.networks.vgg10 import vgg10
from ndsb.recipes.settings import Fraction, Layers, Recipe, Width, Widths


class Vgg10(Recipe):
    depth: Literal[6, 8, 10] = 10
    """The layers that have weights."""
    filter: Literal[3, 5, 7] = 3
    """The size of every convolution."""
    # The post leaves these three open.
    nkerns: Annotated[Widths, Field(min_length=4, max_length=4)] = [16, 32, 64, 128]
    """Each stage's maps."""
    hidden: Width = 512
    """The units of the hidden layer."""
    dropout: Fraction = 0.25
    """The share of those that a step drops."""

    defaults = {
        # Given by the post.
        **dict(fit="stretch", copies=True, validation=0.2, keep="best"),
        # Left open by it.
        **dict(pixel_scale=100.0, views=8, epochs=3, batch_size=128),
        **dict(optimizer="muon", learning_rate=0.002, muon_rate=0.01, weight_decay=0.02),
    }

    def body(self) -> Layers:
        return vgg10(self.depth, self.filter, self.nkerns, self.hidden, self.dropout)

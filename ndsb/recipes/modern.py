"""The recipes that go beyond the posts. Plankton has no up, and may be any colour."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from ndsb.networks.cyclic import cyclic
from ndsb.networks.fast import fast
from ndsb.networks.resnet import published_weights, resnet
from ndsb.recipes.settings import Fraction, Layers, Recipe, Side, Stages, Width

MODERN = {
    **dict(trim=True, colour="auto", sizes=True, calibration=0.1, views=8),
    **dict(rotation=180.0, flip=True, zoom=1.13, shift=0.03),
    **dict(optimizer="muon", weight_decay=0.05, reduced_precision=True),
}


class Fast(Recipe):
    stages: Stages = [[24], [64], [96, 128], [160, 192]]
    """For each pooling, the maps of the convolutions before it."""
    first_filter: Side = 5
    """The first convolution's size. The others are 3."""
    hidden: Width = 256
    """The units of a hidden layer."""
    dropout: Fraction = 0.2
    """The share of a dense layer's inputs that a step drops."""

    defaults = MODERN | {
        **dict(fit="align", rotation=20.0, half_turn=True, zoom=1.2, stretch=1.25, shear=12.0),
        **dict(batch_size=256, learning_rate=0.01, muon_rate=0.035, weight_decay=0.1),
    }

    @staticmethod
    def defaults_for_the_job(given: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        minutes = given["minutes"] if isinstance(given.get("minutes"), int | float) else 0
        if given.get("init") and given.get("init_layers") != "conv":
            # At the full rates, a network soon forgets what it started from.
            return "fine-tuning", dict(batch_size=64, learning_rate=0.003, muon_rate=0.003, weight_decay=0.02, views=4)
        if 0 < minutes < 3:
            return "under 3 minutes", {
                **dict(side=32, stages=[[16], [48], [64, 96], [160]], dropout=0.0),
                **dict(rotation=12.0, zoom=1.12, stretch=1.15, shear=8.0, muon_rate=0.06, weight_decay=0.08),
            }
        if minutes >= 15:
            return "15 minutes or more", dict(side=96, stages=[[16], [32], [64], [96, 128], [192, 256]])
        return "", {}

    def body(self) -> Layers:
        return fast(self.stages, self.first_filter, self.hidden, self.dropout)


class Cyclic(Recipe):
    stages: Stages = [[32, 16], [64, 32], [128, 128, 64], [256, 256, 128]]
    """For each pooling, the maps of the convolutions before it."""
    hidden: Width = 256
    """The units of a hidden layer."""
    maxout: bool = False
    """Give each dense layer twice the units, of two pieces each."""
    dropout: Fraction = 0.5
    """The share of a dense layer's inputs that a step drops."""

    defaults = MODERN | dict(
        side=95, pixel_scale=100.0, shear=10.0, stretch=1.15, views=4, learning_rate=0.002, muon_rate=0.01
    )

    def body(self) -> Layers:
        return cyclic(self.stages, self.hidden, self.maxout, self.dropout)


class ResNet18(Recipe):
    hub: str = "timm/resnet18.a1_in1k"
    """ResNet-18's or ResNet-34's weights: a name on the Hugging Face hub, a `.safetensors` file, or `""` for none."""
    n_stages: Annotated[int, Field(ge=1, le=4)] = 3
    """How many of the four stages are kept. At 96 px the fourth sees 3 x 3 pixels, with most of the weights."""
    hidden: Width | Literal[0] = 256
    """The units of a dense layer before the last, or 0 for none."""

    defaults = MODERN | {
        **dict(side=96, zoom=1.2, stretch=1.15, shear=8.0),
        **dict(epochs=14, batch_size=128, learning_rate=0.004, muon_rate=0.01, weight_decay=0.1),
    }

    def body(self) -> Layers:
        return resnet([2] * self.n_stages, self.hidden)

    def start(self) -> tuple[Layers, dict[str, np.ndarray]]:
        if not self.hub:
            return super().start()
        blocks, weights = published_weights(self.hub, self.n_stages)
        return self._completed(resnet(blocks, self.hidden)), weights

"""The best score for the time given: a few convolutions with batch norm on upright images, trained by Muon."""

from typing import Any

from pydantic import model_validator

from ndsb.networks.wiring import normalised_hidden
from ndsb.recipes.settings import Amount, Count, Factor, Fit, Fraction, Layers, Rate, Shear, Side, Stages, Turn, Width
from ndsb.recipes.turning import Turning

SLOPE = 0.1

# Under this many minutes, more steps of a smaller network score better.
SHORT_MINUTES = 3
SHORT = {
    "side": 32,
    "stages": [[16], [48], [64, 96], [160]],
    "dropout": 0.0,
    "rotation": 12.0,
    "zoom": 1.12,
    "stretch": 1.15,
    "shear": 8.0,
    "muon_rate": 0.06,
    "weight_decay": 0.08,
}
# From this many on, there is time for more pixels.
LONG_MINUTES = 15
LONG = {"side": 96, "stages": [[16], [32], [64], [96, 128], [192, 256]]}
# At the full rates, a network soon forgets what it started from.
FINE_TUNING = {"batch_size": 64, "learning_rate": 0.003, "muon_rate": 0.003, "weight_decay": 0.02, "views": 4}


class Fast(Turning):
    network: str = "fast"
    stages: Stages = [[24], [64], [96, 128], [160, 192]]
    first_filter: Side = 5
    hidden: Width = 256
    dropout: Fraction = 0.2

    fit: Fit = "align"
    rotation: Turn = 20.0
    half_turn: bool = True
    zoom: Factor = 1.2
    stretch: Factor = 1.25
    shear: Shear = 12.0

    batch_size: Count = 256
    learning_rate: Rate = 0.01
    muon_rate: Rate = 0.035
    weight_decay: Amount = 0.1

    @model_validator(mode="before")
    @classmethod
    def _suit_the_job(cls, settings: dict[str, Any]) -> dict[str, Any]:
        if settings.get("init") and settings.get("init_layers") != "conv":
            return FINE_TUNING | settings
        minutes = settings.get("minutes")
        if not isinstance(minutes, int | float) or minutes <= 0:
            return settings
        return (SHORT if minutes < SHORT_MINUTES else LONG if minutes >= LONG_MINUTES else {}) | settings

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
            *normalised_hidden(self.hidden, SLOPE, self.dropout),
            {"name": "logistic", "type": "logistic"},
        ]

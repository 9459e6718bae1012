"""The winners' architecture: four quarter turns of each image, which see each other's maps after every stage."""

from ndsb.recipes.settings import Count, Factor, Fraction, Layers, Rate, Shear, Side, Stages, Views, Width
from ndsb.recipes.turning import Turning

SLOPE = 1 / 3
# With no batch norm, this gain is what keeps the signal from fading over twelve layers.
LEAKY = {"activation": SLOPE, "gain": (2 / (1 + SLOPE**2)) ** 0.5}
MAXOUT_PIECES = 2


class Cyclic(Turning):
    network: str = "cyclic"
    stages: Stages = [[32, 16], [64, 32], [128, 128, 64], [256, 256, 128]]
    hidden: Width = 256
    maxout: bool = False
    dropout: Fraction = 0.5

    side: Side = 95
    pixel_scale: Rate = 100.0
    shear: Shear = 10.0
    stretch: Factor = 1.15
    views: Views = 4
    batch_size: Count = 32
    learning_rate: Rate = 0.002
    muon_rate: Rate = 0.01

    def body(self) -> Layers:
        layers: Layers = [{"type": "cyclic_slice"}]
        for stage, widths in enumerate(self.stages):
            for index, maps in enumerate(widths):
                layers.append({"name": f"conv{stage}_{index}", "type": "conv", "maps": maps, **LEAKY})
            layers += [{"type": "pool", "size": 3, "stride": 2}, {"type": "cyclic_roll"}]
        return [
            *layers,
            *self.dense("hidden0"),
            {"type": "cyclic_roll"},
            *self.dense("hidden1"),
            {"type": "cyclic_pool"},
            {"type": "dropout", "dropout": self.dropout},
            {"name": "logistic", "type": "logistic"},
        ]

    def dense(self, name: str) -> Layers:
        dropout, hidden = {"type": "dropout", "dropout": self.dropout}, {"name": name, "type": "hidden"}
        if self.maxout:
            return [dropout, hidden | {"units": 2 * MAXOUT_PIECES * self.hidden}, {"type": "maxout"}]
        return [dropout, hidden | {"units": self.hidden, **LEAKY}]

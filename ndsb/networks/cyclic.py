"""The winners' architecture: four quarter turns of each image, which see each other's maps after every stage."""

from ndsb.networks.wiring import Layers

SLOPE = 1 / 3
# With no batch norm, this gain is what keeps the signal from fading over twelve layers.
LEAKY = {"activation": SLOPE, "gain": (2 / (1 + SLOPE**2)) ** 0.5}


def cyclic(stages: list[list[int]], hidden: int, maxout: bool, dropout: float) -> Layers:
    drop = {"type": "dropout", "dropout": dropout}

    def dense(name: str) -> Layers:
        if maxout:  # Twice the units, of two pieces each.
            return [drop, {"name": name, "type": "hidden", "units": 4 * hidden}, {"type": "maxout"}]
        return [drop, {"name": name, "type": "hidden", "units": hidden, **LEAKY}]

    layers: Layers = [{"type": "cyclic_slice"}]
    for stage, widths in enumerate(stages):
        layers += [{"name": f"conv{stage}_{i}", "type": "conv", "maps": maps, **LEAKY} for i, maps in enumerate(widths)]
        layers += [{"type": "pool", "size": 3, "stride": 2}, {"type": "cyclic_roll"}]
    layers += [*dense("hidden0"), {"type": "cyclic_roll"}, *dense("hidden1"), {"type": "cyclic_pool"}]
    return [*layers, drop, {"name": "logistic", "type": "logistic"}]

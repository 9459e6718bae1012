"""The first post's network. It sees the four quarter turns of each image."""

from ndsb.errors import UserError
from ndsb.networks.wiring import Layers


def lenet(
    nkerns: list[int], filters: list[int], activation: str | float, hidden: int, dropout: float, gains: list[float]
) -> Layers:
    if len(nkerns) != len(filters):
        raise UserError(f"nkerns needs one number for each of the {len(filters)} filters, not {nkerns}.")
    conv_pool = {"type": "conv_pool", "activation": activation, "gain": gains[0]}
    sigmoid = {"type": "hidden", "activation": "sigmoid", "gain": gains[1]}
    return [
        {"name": "rotations", "type": "cyclic_slice"},
        # Each convolves and pools: 120 -> 58 -> 27 -> 12 -> 5 pixels.
        *({"name": f"layer{i}", **conv_pool, "maps": nkerns[i], "size": size} for i, size in enumerate(filters)),
        {"name": "layer_h0", **sigmoid, "units": hidden, "dropout": dropout},
        {"name": "layer_logistic", "type": "logistic", "gain": gains[2]},
    ]

"""The second post's network: four stages that each end by pooling, and two dense layers."""

from ndsb.networks.wiring import Layers

CONVOLUTIONS_IN_EACH_STAGE = {6: [1, 1, 1, 1], 8: [1, 1, 2, 2], 10: [2, 2, 2, 2]}
RELU = {"activation": "relu", "gain": 2**0.5}


def vgg10(depth: int, filter: int, nkerns: list[int], hidden: int, dropout: float) -> Layers:
    layers: Layers = []
    for stage, (maps, count) in enumerate(zip(nkerns, CONVOLUTIONS_IN_EACH_STAGE[depth], strict=True)):
        conv = {"type": "conv", "maps": maps, "size": filter, **RELU}
        layers += [{"name": f"conv{stage}_{index}", **conv} for index in range(count)]
        layers[-1]["pool"] = 2
    return [
        *layers,
        {"name": "hidden", "type": "hidden", "units": hidden, **RELU},
        {"name": "dropout", "type": "dropout", "dropout": dropout},
        {"name": "logistic", "type": "logistic"},
    ]

"""The networks that are timed, as recipes. Both sides build theirs from these same layers."""

import numpy as np

from ndsb.networks.wiring import Layers
from ndsb.recipes import Recipe, make_recipe

N_CLASSES = 121


def lenet() -> Recipe:
    return make_recipe("lenet", nkerns=[16, 32, 64, 128], batch_size=32)


def starting() -> Recipe:
    """Six convolutions with batch norm at 48 px, the image's size as a side input, and Muon."""
    stages = [[32], [64], [64, 128], [128, 256]]
    return make_recipe("fast", side=48, stages=stages, first_filter=5, hidden=256, dropout=0.0, batch_size=128)


def vgg10() -> Recipe:
    """Eight convolutions and two dense layers, at 64 px."""
    layers: Layers = []
    for maps in (32, 64, 128, 256):
        layers += [{"type": "conv", "maps": maps, "pool": pool, "activation": "relu", "gain": 1.4} for pool in (1, 2)]
    layers += [{"type": "hidden", "units": 512, "activation": "relu"}, {"type": "logistic"}]
    return make_recipe("layers", layers=layers, side=64, batch_size=64, optimizer="nesterov", reduced_precision=True)


def resnet18() -> Recipe:
    """All of it, at 96 px, as it is usually fine-tuned."""
    whole = {"n_stages": 4, "hidden": 0, "sizes": False}
    training = {"batch_size": 64, "optimizer": "adamw", "learning_rate": 0.002, "weight_decay": 0.05}
    return make_recipe("resnet18", **whole, **training, zoom=1.13, stretch=1.0, shear=0.0)


def random_network(seed: int) -> Recipe:
    """Two to four conv-pool layers of up to 200 maps, with filters of 3 to 7, on a side of 32 to 160."""
    rng = np.random.default_rng(seed)
    side = left = int(rng.integers(32, 161))
    layers: Layers = []
    for _ in range(rng.integers(2, 5)):
        size = int(rng.integers(3, 8))
        if left - size >= 3:
            layers.append({"type": "conv_pool", "maps": int(rng.integers(1, 201)), "size": size})
            left = (left - size + 1) // 2
    layers.append({"type": "logistic"})
    return make_recipe("layers", layers=layers, side=side, batch_size=16, optimizer="momentum")

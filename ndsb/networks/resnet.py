"""ResNet's layers, under PyTorch's names, and its published weights."""

from collections.abc import Sequence

import numpy as np

from ndsb.errors import UserError
from ndsb.networks.wiring import Layers, normalised_hidden
from ndsb.support import extras

MAPS = (64, 128, 256, 512)
ROLES = {"weight": "W", "bias": "b", "running_mean": "mean", "running_var": "variance"}


def resnet(blocks: Sequence[int], hidden: int) -> Layers:
    """With so many `blocks` in each stage."""
    layers = _normalised("conv1", "bn1", "images", 64, size=7, stride=2)
    layers.append({"name": "maxpool", "type": "pool", "size": 3, "stride": 2, "padding": 1})
    for stage, count in enumerate(blocks):
        for index in range(count):
            stride = 2 if stage and not index else 1
            layers += _block(f"layer{stage + 1}.{index}", layers[-1]["name"], MAPS[stage], stride)
    head = normalised_hidden(hidden, slope=0.1, dropout=0.2) if hidden else []
    return [*layers, {"name": "features", "type": "global_pool"}, *head, {"name": "logistic", "type": "logistic"}]


def _block(name: str, source: str, maps: int, stride: int) -> Layers:
    shortcut = _normalised(f"{name}.downsample.0", f"{name}.downsample.1", source, maps, 1, stride) * (stride > 1)
    first = _normalised(f"{name}.conv1", f"{name}.bn1", source, maps, 3, stride)
    second = _normalised(f"{name}.conv2", f"{name}.bn2", f"{name}.bn1", maps, 3, 1)
    if shortcut:
        shortcut[-1]["activation"] = "none"
    second[-1]["inputs"] = [f"{name}.conv2", shortcut[-1]["name"] if shortcut else source]
    return shortcut + first + second


def _normalised(conv: str, norm: str, source: str, maps: int, size: int, stride: int) -> Layers:
    return [
        {"name": conv, "type": "conv", "inputs": [source], "maps": maps, "size": size, "stride": stride},
        {"name": norm, "type": "batch_norm", "activation": "relu"},
    ]


def published_weights(name: str) -> dict[str, np.ndarray]:
    hub, safetensors = extras.require("huggingface_hub", "hub"), extras.require("safetensors.numpy", "hub")
    try:
        tensors = safetensors.load_file(hub.hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # The hub's client and its HTTP library share no base class.
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"Cannot get {name} from the Hugging Face hub: {cause} "
            'Check the name and the connection, or start from random weights with --set hub="".'
        ) from error
    weights = {}
    for key, value in tensors.items():
        layer, _, role = key.rpartition(".")
        if role in ROLES:
            # PyTorch correlates, and we convolve.
            weights[f"{layer}_{ROLES[role]}"] = value[..., ::-1, ::-1] if value.ndim == 4 else value
    if "layer4.1.conv2_W" not in weights or "layer4.2.conv1_W" in weights:
        raise UserError(f"{name} is not a ResNet-18 with timm's names. Name one that is.")
    return weights

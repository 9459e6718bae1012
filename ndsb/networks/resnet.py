"""ResNet's layers, under PyTorch's names, and its published weights."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ndsb.errors import UserError
from ndsb.networks.wiring import Layers, normalised_hidden
from ndsb.support import extras

FILE = "model.safetensors"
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


def published_weights(name: str, n_stages: int) -> tuple[list[int], dict[str, np.ndarray]]:
    """The number of blocks in each of the first stages, and their weights, of which none is missing or unused."""
    weights = {}
    for key, value in _tensors(name).items():
        layer, _, role = key.rpartition(".")
        if role in ROLES and not re.match(rf"fc$|layer[^1-{n_stages}]\.", layer):
            # PyTorch correlates, and we convolve.
            weights[f"{layer}_{ROLES[role]}"] = np.asarray(value[..., ::-1, ::-1] if value.ndim == 4 else value, "f4")
    blocks = [len({key.split(".")[1] for key in weights if key.startswith(f"layer{n + 1}.")}) for n in range(n_stages)]
    needed, found = _shapes(resnet([count or 1 for count in blocks], 0)), {key: w.shape for key, w in weights.items()}
    if (first := found.get("conv1_W", ())) == (64, 1, 7, 7):
        needed["conv1_W"] = first
    if unfit := [key for key in needed | found if needed.get(key) != found.get(key)]:
        raise UserError(
            f"The weights in {name} do not fit: {unfit[0]} is {found.get(unfit[0], 'missing')} there and "
            f"{needed.get(unfit[0], 'missing')} here. Name a plain ResNet-18 or ResNet-34, with timm's names."
        )
    return blocks, weights


def _shapes(layers: Layers) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    channels, maps = {"images": 3}, 0
    for layer in layers:
        name, maps = layer["name"], layer.get("maps", maps)
        channels[name] = maps
        if layer["type"] == "conv":
            shapes[f"{name}_W"] = (maps, channels[layer["inputs"][0]], layer["size"], layer["size"])
        elif layer["type"] == "batch_norm":
            shapes |= {f"{name}_{role}": (maps,) for role in ROLES.values()}
    return shapes


def _tensors(name: str) -> dict[str, np.ndarray]:
    hub, safetensors = extras.require("huggingface_hub", "hub"), extras.require("safetensors.numpy", "hub")
    place = Path(name, FILE) if Path(name).is_dir() else Path(name)
    is_local = place.exists() or place.is_absolute() or place.suffix == ".safetensors"
    try:
        return safetensors.load_file(place if is_local else hub.hf_hub_download(name, FILE))
    except Exception as error:  # The hub's client and its HTTP library share no base class.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        where, check = ("as safetensors", "file") if is_local else ("from the Hugging Face hub", "connection")
        raise UserError(
            f"Cannot read {name} {where}: {cause}. "
            f'Check the name and the {check}, or start from random weights with --set hub="".'
        ) from error

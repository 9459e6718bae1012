"""ResNet-18, starting from weights that were learnt on ImageNet. Its layers have PyTorch's names."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from ndsb.errors import UserError
from ndsb.networks.wiring import normalised_hidden
from ndsb.recipes.settings import Amount, Count, Factor, Layers, Rate, Shear, Side, Width
from ndsb.recipes.turning import Turning
from ndsb.support import extras

ROLES = {"weight": "W", "bias": "b", "running_mean": "mean", "running_var": "variance"}
HEAD_SLOPE, HEAD_DROPOUT = 0.1, 0.2


class ResNet18(Turning):
    network: str = "resnet18"
    hub: str = "timm/resnet18.a1_in1k"
    # At 96 px the fourth stage has only 3 x 3 pixels left, and three quarters of the weights.
    n_stages: Annotated[int, Field(ge=1, le=4)] = 3
    hidden: Width | Literal[0] = 256

    side: Side = 96
    zoom: Factor = 1.2
    stretch: Factor = 1.15
    shear: Shear = 8.0

    epochs: Count = 14
    batch_size: Count = 128
    learning_rate: Rate = 0.004
    muon_rate: Rate = 0.01
    weight_decay: Amount = 0.1

    def body(self) -> Layers:
        layers = [
            *_normalised("conv1", "bn1", "images", 64, size=7, stride=2),
            {"name": "maxpool", "type": "pool", "size": 3, "stride": 2, "padding": 1},
        ]
        for stage, maps in enumerate([64, 128, 256, 512][: self.n_stages], 1):
            layers += _block(f"layer{stage}.0", layers[-1]["name"], maps, stride=min(stage, 2))
            layers += _block(f"layer{stage}.1", layers[-1]["name"], maps, stride=1)
        head = normalised_hidden(self.hidden, HEAD_SLOPE, HEAD_DROPOUT) if self.hidden else []
        return [*layers, {"name": "features", "type": "global_pool"}, *head, {"name": "logistic", "type": "logistic"}]

    def starting_weights(self) -> dict[str, np.ndarray]:
        if not self.hub:
            return {}
        hub, safetensors = extras.require("huggingface_hub", "hub"), extras.require("safetensors.numpy", "hub")
        try:
            tensors = safetensors.load_file(hub.hf_hub_download(self.hub, "model.safetensors"))
        except Exception as error:  # The hub's client and its HTTP library share no base class.
            cause = str(error).strip().partition("\n")[0]
            raise UserError(
                f"Cannot get {self.hub} from the Hugging Face hub: {cause} "
                'Check the name and the connection, or start from random weights with --set hub="".'
            ) from error
        weights = {}
        for key, value in tensors.items():
            layer, _, role = key.rpartition(".")
            if role in ROLES:
                # PyTorch correlates, and we convolve.
                weights[f"{layer}_{ROLES[role]}"] = value[..., ::-1, ::-1] if value.ndim == 4 else value
        if "layer4.1.conv2_W" not in weights or "layer4.2.conv1_W" in weights:
            raise UserError(f"{self.hub} is not a ResNet-18 with timm's names. Name one that is.")
        return weights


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

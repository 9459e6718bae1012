"""The same work in PyTorch and ONNX Runtime, in each setting that might be their fastest, on the default device."""

import io
import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import torch._inductor.config
from networks import N_CLASSES
from timing import Job
from torch import nn
from torch.nn import functional

from ndsb.networks.wiring import connect
from ndsb.recipes import Recipe

ACTIVATIONS = {"none": lambda x: x, "relu": torch.relu, "tanh": torch.tanh, "sigmoid": torch.sigmoid}


class Twin(nn.Module):
    """A recipe's layers in PyTorch. A convolution that batch norm follows has no bias, as is usual there."""

    def __init__(self, recipe: Recipe, channels: int = 1, n_classes: int = N_CLASSES) -> None:
        super().__init__()
        self.layers, self.parts, self.n_classes = connect(recipe.describe()), nn.ModuleDict(), n_classes
        self.normalised = {layer["inputs"][0] for layer in self.layers if layer["type"] == "batch_norm"}
        self(torch.zeros(2, channels, recipe.side, recipe.side), torch.zeros(2, 2))

    def forward(self, images: torch.Tensor, sizes: torch.Tensor) -> torch.Tensor:
        outputs = {"images": images, "sizes": sizes}
        for layer in self.layers:
            y = self.apply_layer(layer, *[outputs[name] for name in layer["inputs"]])
            name = layer.get("activation", "tanh" if layer["type"] == "conv_pool" else "none")
            y = ACTIVATIONS[name](y) if isinstance(name, str) else functional.leaky_relu(y, name)
            outputs[layer["name"]] = functional.dropout(y, layer["dropout"], self.training) if "dropout" in layer else y
        return y

    def apply_layer(self, layer: dict[str, Any], x: torch.Tensor, *others: torch.Tensor) -> torch.Tensor:
        kind = layer["type"]
        if kind == "cyclic_slice":
            return torch.cat([x.rot90(-turns, (2, 3)) for turns in range(4)])
        if kind == "pool":
            return functional.max_pool2d(x, layer["size"], layer["stride"], layer["padding"])
        if kind == "global_pool":
            return x.mean((2, 3))
        if kind == "dropout":
            return x
        if kind == "join":
            return torch.cat([x, *others], 1)
        x = x.flatten(1) if kind in ("hidden", "logistic") else x
        y = self.part(layer, x)(x)
        if (pool := layer.get("pool", 2 if kind == "conv_pool" else 1)) > 1:
            y = functional.max_pool2d(y, pool)
        return y + others[0] if others else y

    def part(self, layer: dict[str, Any], x: Any = None) -> nn.Module:
        """Made to fit its first input."""
        if (name := layer["name"].replace(".", "_")) not in self.parts:
            self.parts[name] = self.make_part(layer, x)
        return self.parts[name]

    def make_part(self, layer: dict[str, Any], x: torch.Tensor) -> nn.Module:
        kind, size, bias = layer["type"], layer.get("size", 3), layer["name"] not in self.normalised
        if kind == "batch_norm":
            return (nn.BatchNorm2d if x.ndim == 4 else nn.BatchNorm1d)(x.shape[1])
        if kind in ("hidden", "logistic"):
            return nn.Linear(x.shape[1], layer.get("units", self.n_classes), bias)
        padding = size // 2 if kind == "conv" else 0
        return nn.Conv2d(x.shape[1], layer["maps"], size, layer.get("stride", 1), padding, bias=bias)


def _muon(weights: list[torch.Tensor]) -> Callable[[], None]:
    """PyTorch's own Muon takes no filters. This one iterates in bfloat16 where that is faster, as it does."""
    velocities = [torch.zeros_like(w) for w in weights]
    dtype = torch.bfloat16 if has_bfloat16() else torch.float32

    @torch.no_grad()
    def step() -> None:
        for w, velocity in zip(weights, velocities, strict=True):
            x = w.grad.add(velocity.mul_(0.9).add_(w.grad), alpha=0.9).to(dtype).reshape(len(w), -1)
            x = x / (x.norm() + 1e-7)
            for _ in range(4):
                gram = x @ x.T
                x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
            w.mul_(1 - 1e-5).add_(x.reshape(w.shape), alpha=-1e-3)

    return step


def _on_gpu() -> bool:
    return torch.get_default_device().type == "cuda"


def _compiled(model: nn.Module) -> Any:
    """On a GPU, with CUDA graphs."""
    return torch.compile(model, dynamic=False, mode="reduce-overhead" if _on_gpu() else None)


def has_bfloat16() -> bool:
    if _on_gpu():
        return torch.cuda.is_bf16_supported()
    return torch.backends.cpu.get_cpu_capability() != "AVX2" and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def _settings(recipe: Recipe, precisions: list[str], compiled: bool) -> Iterator[tuple[str, Any, Any, bool]]:
    """Compiling is slow and picks its own layout, so it is tried once, in the last precision that the CPU has."""
    usable = [precision for precision in precisions if precision == "float32" or has_bfloat16()]
    ways = [*itertools.product(usable, ["channels last", "channels first"]), *[(usable[-1], "compiled")] * compiled]
    for precision, way in ways:
        torch.manual_seed(0)
        model = Twin(recipe).to(
            memory_format=torch.contiguous_format if way == "channels first" else torch.channels_last
        )
        yield f"PyTorch {precision}, {way}", model, precision == "bfloat16", way == "compiled"


def training_jobs(
    recipe: Recipe, batch: tuple[np.ndarray, ...], precisions: list[str], compiled: bool
) -> dict[str, Job]:
    images, sizes, labels = (torch.tensor(array) for array in batch)

    def job(model: nn.Module, bfloat16: bool, compile: bool) -> Job:
        params = list(model.parameters())
        inner = [p for p in params[:-2] if recipe.optimizer == "muon" and p.ndim > 1 and p.shape[1] > 3]
        rest = [p for p in params if not any(p is w for w in inner)]
        if recipe.optimizer in ("adamw", "muon"):
            optimiser: Any = torch.optim.AdamW(rest, 1e-3, fused=True)
        else:
            nesterov = recipe.optimizer == "nesterov"
            optimiser = torch.optim.SGD(rest, 1e-3, 0.9, weight_decay=recipe.l2, nesterov=nesterov, fused=True)
        muon_step, forward = _muon(inner), _compiled(model) if compile else model

        def step() -> float:
            model.zero_grad()
            with torch.autocast(images.device.type, torch.bfloat16, enabled=bfloat16):
                logits = forward(images, sizes)
            loss = functional.cross_entropy(logits.float(), labels.long().repeat(len(logits) // len(labels)))
            loss.backward()
            optimiser.step()
            muon_step()
            return loss.item()

        return step

    torch.compiler.reset()
    return {name: job(*setting) for name, *setting in _settings(recipe, precisions, compiled)}


def forward_jobs(
    recipe: Recipe, batch: tuple[np.ndarray, ...], precisions: list[str], compiled: bool
) -> dict[str, Job]:
    """From the host's memory and back to it, as ours."""
    device = torch.get_default_device()

    def job(model: nn.Module, bfloat16: bool, compile: bool) -> Job:
        dtype = torch.bfloat16 if bfloat16 else torch.float32
        model, given = model.eval().to(dtype), [torch.from_numpy(array).to(dtype) for array in batch[:2]]
        forward = torch.no_grad()(_compiled(model) if compile else model)

        def predict() -> torch.Tensor:
            return forward(*(tensor.to(device) for tensor in given)).cpu()

        # Freezing folds batch norm and packs the weights once. It happens in the first call.
        with torch._inductor.config.patch(freezing=True):
            predict()
        return predict

    torch.compiler.reset()
    return {name: job(*setting) for name, *setting in _settings(recipe, precisions, compiled)}


def onnx_job(recipe: Recipe, batch: tuple[np.ndarray, ...]) -> Job:
    import onnxruntime

    inputs = tuple(torch.tensor(array) for array in batch[:2])
    file, names = io.BytesIO(), ["images", "sizes"]
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(Twin(recipe).eval(), inputs, file, input_names=names, dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(file.getvalue(), options)
    feed = {wanted.name: inputs[names.index(wanted.name)].numpy() for wanted in session.get_inputs()}
    return lambda: session.run(None, feed)

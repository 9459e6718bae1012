"""Single layers beside PyTorch's, which gets the better of its two memory layouts.

On a busy machine, compare CPU time on one thread: NUMBA_NUM_THREADS=1 python benchmarks/single_layers.py [WORD ...]
"""

import copy
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
import timing
import torch
from timing import Job, Row, alternate
from torch import nn

from ndsb import layers
from ndsb.kernels import memory
from ndsb.kernels.compiling import thread_count
from ndsb.ops.backends import compile_graph

# (batch, channels, side)
SHAPES = [(8, 32, 12), (32, 64, 48), (32, 256, 12)]
RNG = np.random.default_rng(0)

Pair = tuple[Callable[[Any], Any], nn.Module]


def conv(channels: int, size: int = 3, stride: int = 1, groups: int = 1, dilation: int = 1) -> Pair:
    shape, options = (
        (channels, channels // groups, size, size),
        {"stride": stride, "groups": groups, "dilation": dilation},
    )
    theirs = nn.Conv2d(channels, channels, size, stride, size // 2 * dilation, dilation, groups)
    return lambda x: layers.ConvLayer(RNG, x, shape, **options), theirs  # type: ignore[arg-type]


def transposed(channels: int, size: int) -> Pair:
    theirs = nn.ConvTranspose2d(channels, channels // 2, size, 2, size // 2 - 1)
    return lambda x: layers.TransposedConvLayer(RNG, x, (channels, channels // 2, size, size)), theirs


class ChannelNorm(nn.LayerNorm):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


LAYERS: dict[str, Callable[[int], Pair]] = {
    "2 groups": partial(conv, groups=2),
    "groups of 4 channels": lambda channels: conv(channels, groups=channels // 4),
    "depthwise 3 x 3": lambda channels: conv(channels, groups=channels),
    "depthwise 3 x 3, stride 2": lambda channels: conv(channels, stride=2, groups=channels),
    "depthwise 7 x 7": lambda channels: conv(channels, 7, groups=channels),
    "dilation 2": partial(conv, dilation=2),
    "dilation 4": partial(conv, dilation=4),
    "transposed 2 x 2": partial(transposed, size=2),
    "transposed 4 x 4": partial(transposed, size=4),
    "nearest upsampling": lambda _: (layers.upsample, nn.Upsample(scale_factor=2)),
    "bilinear upsampling": lambda _: (partial(layers.upsample, mode="bilinear"), nn.Upsample(None, 2, "bilinear")),
    "GELU": lambda _: (layers.gelu, nn.GELU()),
    "layer norm": lambda channels: (lambda x: layers.LayerNormLayer(x, channels), ChannelNorm(channels)),
}


def noise(batch: int, channels: int, rows: int, columns: int) -> np.ndarray:
    """With the channels last in memory, as another layer leaves them."""
    array = memory.empty((batch, rows, columns, channels), np.float32)
    array[...] = RNG.standard_normal(array.shape, np.float32)
    return array.transpose(0, 3, 1, 2)


def our_jobs(build: Callable[[Any], Any], images: np.ndarray) -> tuple[Job, Job, np.ndarray]:
    """The forward pass, both passes, and the output's gradient."""
    layer = build(x := pt.tensor(dtype="float32", shape=(None, *images.shape[1:])))
    y = getattr(layer, "output", layer)
    dy, gradient = y.type(), noise(len(images), *y.type.shape[1:])
    gradients: Any = pytensor.grad(None, [x, *getattr(layer, "params", [])], known_grads={y: dy})
    forward, both = compile_graph([x], y, "auto"), compile_graph([x, dy], [y, *gradients], "auto")
    forward.trust_input = both.trust_input = True
    return partial(forward, images), partial(both, images, gradient), gradient


def their_jobs(module: nn.Module, images: np.ndarray, gradient: np.ndarray, layout: Any) -> tuple[Job, Job]:
    module = copy.deepcopy(module).to(memory_format=layout)  # type: ignore[call-overload]
    x, dy = (torch.from_numpy(array).contiguous(memory_format=layout) for array in (images, gradient))
    leaves = [x.requires_grad_(), *module.parameters()]
    return torch.inference_mode()(partial(module, x)), lambda: torch.autograd.grad(module(x), leaves, dy)


def rows(words: Sequence[str] = ()) -> Iterator[Row]:
    torch.set_num_threads(thread_count())
    for name, make in LAYERS.items():
        for batch, channels, side in SHAPES if not words or any(word in name for word in words) else ():
            (build, module), images = make(channels), noise(batch, channels, side, side)
            *ours, gradient = our_jobs(build, images)
            theirs = [their_jobs(module, images, gradient, to) for to in (torch.channels_last, torch.contiguous_format)]
            for work, *jobs in zip(("forward", "both passes"), ours, *theirs, strict=True):
                own, *others = alternate(dict(zip(("ours", "last", "first"), jobs, strict=True))).values()
                mine, peer = (f"{1e3 * seconds:.3g} ms" for seconds in (own, min(others)))
                yield Row(f"{name}, {batch} x {channels} x {side} x {side}, {work}", mine, peer, min(others) / own, 1)


if __name__ == "__main__":
    timing.CLOCK, timing.PAUSE, timing.SECONDS_A_TURN = time.process_time, 0, 0.01
    for row in rows(sys.argv[1:]):
        print(row, flush=True)

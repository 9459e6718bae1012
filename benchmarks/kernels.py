"""Each convolution's speed, beside the machine's peak."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from timing import Job, alternate

from ndsb.kernels import memory
from ndsb.kernels.activations import LEAKY
from ndsb.kernels.compiling import thread_count, threaded
from ndsb.kernels.convolution import forward
from ndsb.kernels.convolution_gradient import backward
from ndsb.kernels.machine import MULTIPLIES_PAIRS, TILE_ROWS, TILE_VECTORS, lanes_of
from ndsb.kernels.panels import Gathered, Panels, multiply, offsets
from ndsb.kernels.plan import Window
from ndsb.kernels.planning import Task, make_plan
from ndsb.kernels.vectors import lanes_at, pointer

# (batch, side, channels), (maps, filter), and the window.
LAYERS = [
    ((128, 120, 1), (16, 5), Window(pool=2)),
    ((128, 58, 16), (32, 5), Window(pool=2)),
    ((128, 27, 32), (64, 4), Window(pool=2)),
    ((128, 12, 64), (128, 3), Window(pool=2)),
    ((64, 24, 64), (64, 3), Window((1, 1))),
    ((64, 24, 64), (128, 3), Window((1, 1), stride=2)),
    ((64, 6, 256), (256, 3), Window((1, 1))),
    ((64, 3, 512), (512, 3), Window((1, 1))),
    ((64, 24, 64), (64, 3), Window((1, 1), reduced_precision=True)),
    ((64, 6, 256), (256, 3), Window((1, 1), reduced_precision=True)),
]
ACTIVE_SHARES = (1.0, 0.25, 0.05)
DEPTH, REPEATS = 128, 20_000


def noise(*shape: int) -> np.ndarray:
    array = memory.empty(shape, np.float32)
    array[...] = np.random.default_rng(0).random(shape, np.float32)
    return array


@threaded
def _spin(
    part: int, parts: int, a: np.ndarray, b: np.ndarray, sums: np.ndarray, table: np.ndarray, paired: bool
) -> None:
    """The register tile on operands that stay in the first-level cache."""
    lanes, c = lanes_at(pointer(a)), pointer(sums) + part * sums.shape[1]
    left, right = Gathered(pointer(a), pointer(table), pointer(table)), Panels(pointer(b), DEPTH * lanes)
    for _ in range(REPEATS):
        multiply(Panels(c, TILE_ROWS * lanes), left, right, (TILE_ROWS, DEPTH, TILE_VECTORS), False, paired)


def rows() -> Iterator[str]:
    lanes, threads = lanes_of(np.dtype("float32")), thread_count()
    operands = noise(2 * DEPTH), noise(TILE_VECTORS * DEPTH * lanes), noise(threads, 1024), offsets((DEPTH, 1))
    kinds = {"float32": False} | ({"16 bits": True} if MULTIPLIES_PAIRS else {})
    times = alternate({kind: partial(_spin, threads, *operands, paired) for kind, paired in kinds.items()})
    work = 2 * threads * REPEATS * TILE_ROWS * TILE_VECTORS * lanes * DEPTH / 1e9
    peaks = ", ".join(f"{work / seconds:.0f} in {kind}" for kind, seconds in times.items())
    yield f"\nPeak GFLOP/s, from the first-level cache: {peaks}. Each cell is GFLOP/s done, then as if direct.\n"
    yield "| batch, side, channels | filters | method | forward | backward |\n|---|---|---|---|---|"
    for layer in LAYERS:
        yield _row(*layer)
    shares = " | ".join(f"{share:.0%} active" for share in ACTIVE_SHARES)
    yield f"\nThe backward pass of a pooled ReLU layer.\n\n| batch, side, channels | filters | {shares} |"
    yield "|---" * (2 + len(ACTIVE_SHARES)) + "|"
    for images, filters, window in LAYERS:
        if window.pool > 1 and images[2] > 1:
            yield _sparse_row(images, filters, window)


def _sparse_row(images: tuple[int, int, int], filters: tuple[int, int], window: Window) -> str:
    (batch, side, channels), (maps, size), relu = images, filters, (LEAKY, 0.0)
    x, w = noise(batch, side, side, channels), noise(maps, channels, size, size)
    sums, _ = forward(x, w, np.zeros(maps, x.dtype), window, relu)
    dy = noise(*sums.shape)

    def job(share: float) -> Job:
        bias = -np.quantile(sums[:8], 1 - share, axis=(0, 1, 2)).astype(x.dtype)
        return partial(backward, x, w, *forward(x, w, bias, window, relu), dy, window, relu, True)

    times = alternate({str(share): job(share) for share in ACTIVE_SHARES}).values()
    return f"| {batch}, {side}, {channels} | {maps}@{size} | {' | '.join(f'{1e3 * t:.1f} ms' for t in times)} |"


def _row(images: tuple[int, int, int], filters: tuple[int, int], window: Window) -> str:
    (batch, side, channels), (maps, size), relu = images, filters, (LEAKY, 0.0)
    x, w, b = noise(batch, side, side, channels), noise(maps, channels, size, size), noise(maps)
    y, winners = forward(x, w, b, window, relu)
    dy, inner = noise(*y.shape), channels > 1
    jobs: dict[str, Job] = {
        "forward": lambda: forward(x, w, b, window, relu),
        "backward": lambda: backward(x, w, y, winners, dy, window, relu, inner),
    }
    plan, _ = make_plan(Task(x.shape, w.shape, window, x.dtype, thread_count()))
    direct = 2 * y.size * window.pool**2 * channels * size**2
    fast = 2 * math.prod((batch, plan.strips, plan.tiles, plan.points_down, plan.points_across, channels, maps))
    done = fast if plan.winograd else direct
    times = alternate(jobs).values()
    cells = [
        f"{n * done / t / 1e9:.0f}, {n * direct / t / 1e9:.0f}" for n, t in zip((1, 1 + inner), times, strict=True)
    ]
    method = f"Winograd, tile {plan.tile}" if plan.winograd else "direct"
    method += ", 16 bits" * plan.paired
    stride = f", stride {window.stride}" * (window.stride > 1)
    return f"| {batch}, {side}, {channels} | {maps}@{size}{stride} | {method} | {' | '.join(cells)} |"

"""A convolution whose taps lie d pixels apart, as d * d plain ones.

Every d-th output reads only every d-th input. These *phases* of an image become images of their own.
"""

import functools

import numpy as np

from ndsb.kernels import convolution, convolution_gradient
from ndsb.kernels.activations import IDENTITY
from ndsb.kernels.machine import ceil_div
from ndsb.kernels.plan import Window
from ndsb.kernels.resampling import Axis, Resampling


def forward(
    x: np.ndarray, w: np.ndarray, b: np.ndarray, window: Window, dilation: int, activation: tuple[int, float]
) -> np.ndarray:
    inputs, outputs, plain = _phases(x.shape[1:3], w.shape[2:], window, dilation, x.dtype)
    return outputs.transposed(convolution.forward(inputs(x), w, b, plain, activation)[0])


def backward(
    x: np.ndarray, w: np.ndarray, y: np.ndarray, dy: np.ndarray, window: Window, dilation: int,
    activation: tuple[int, float], input_gradient: bool, filter_gradient: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
    inputs, outputs, plain = _phases(x.shape[1:3], w.shape[2:], window, dilation, x.dtype)
    dy, winners = outputs(dy), np.empty((0,) * 4, np.uint8)
    y = dy if activation == IDENTITY else outputs(y)
    dx, dw, db = convolution_gradient.backward(
        inputs(x), w, y, winners, dy, plain, activation, input_gradient, filter_gradient
    )
    return inputs.transposed(dx) if input_gradient else dx, dw, db


@functools.lru_cache(maxsize=64)
def _phases(
    sides: tuple[int, int], taps: tuple[int, int], window: Window, dilation: int, dtype: np.dtype
) -> tuple[Resampling, Resampling, Window]:
    """From the input and from the output to their phases, and the window that lies between those."""

    def axes(axis: int) -> tuple[Axis, Axis, int]:
        outputs = window.output_side(sides[axis], (taps[axis] - 1) * dilation + 1, axis)
        phases, count = np.arange(min(dilation, outputs))[:, None, None], ceil_div(outputs, dilation)
        steps = dilation * np.arange((count - 1) * window.stride + taps[axis])[:, None]
        read, written = phases * window.stride - window.padding[axis] + steps, phases + steps[:count]
        # The zeros that all phases begin and end with need no copying.
        inside = ((read >= 0) & (read < sides[axis])).max(axis=(0, 2))
        padding = int(min(inside.argmax(), inside[::-1].argmax()))
        read = read[:, padding : len(steps) - padding]
        return Axis(sides[axis], read, np.ones(read.shape)), Axis(outputs, written, np.ones(written.shape)), padding

    down, across = axes(0), axes(1)
    plain = window._replace(padding=(down[2], across[2]))
    return Resampling(down[0], across[0], dtype), Resampling(down[1], across[1], dtype), plain

"""Affine resampling of 8-bit images."""

from typing import Any

import numpy as np

from ndsb.kernels import memory
from ndsb.kernels.compiling import inlined, share, thread_count, threaded
from ndsb.kernels.vectors import pointer

# Cubic convolution (Keys, 1981). Bilinear sampling would blur every training image, and a network that has
# only seen blurred images does badly on the plain view.
SHARPNESS = np.float32(-0.75)
# A blank border spares the inner loop all tests of bounds.
BORDER = 4


def warp(images: np.ndarray, transforms: np.ndarray, side: int, gain: float) -> np.ndarray:
    """Sample (batch, row, column) images bicubically into float32 squares, times `gain`. Outside is zero.

    A transform is 2 x 3. It takes an output pixel's (row, column, 1) to the (row, column) that it reads,
    both measured from their image's centre, in units of its side.
    """
    if images.ndim != 3 or images.dtype != np.uint8 or transforms.shape != (len(images), 2, 3):
        raise ValueError("Expected uint8 images of shape (batch, row, column), and a 2 x 3 transform for each.")
    warped = memory.empty((len(images), side, side), np.float32)
    framed = np.zeros((thread_count(), images.shape[1] + 2 * BORDER, images.shape[2] + 2 * BORDER), np.float32)
    transforms = np.nan_to_num(np.array(transforms, np.float64, order="C")).clip(-1e6, 1e6)
    _warp(len(framed), memory.contiguous(images), transforms, np.float32(gain), framed, warped)
    return warped


@inlined
def cubic_weights(past: Any) -> tuple[Any, Any, Any, Any]:
    """Of four pixels in a row, for a point that lies this far past the second."""
    short = np.float32(1) - past
    first, fourth = SHARPNESS * past * short * short, SHARPNESS * short * past * past
    eased = past * past * (np.float32(3) - past - past)
    return first, np.float32(1) - eased - fourth, eased - first, fourth


@inlined
def _along(pixels: Any, weights: tuple[Any, Any, Any, Any]) -> Any:
    return weights[0] * pixels[-1] + weights[1] * pixels[0] + weights[2] * pixels[1] + weights[3] * pixels[2]


@threaded
def _warp(
    part: int,
    parts: int,
    images: np.ndarray,
    transforms: np.ndarray,
    gain: float,
    framed: np.ndarray,
    warped: np.ndarray,
) -> None:
    (_, height, width), side, single = images.shape, warped.shape[1], np.float32
    line, centre = width + 2 * BORDER, (side - 1) / 2
    frame = pointer(framed) + part * (height + 2 * BORDER) * line
    start, stop = share(len(images), part, parts)
    for index in range(start, stop):
        source, t = pointer(images) + index * height * width, pointer(transforms) + index * 6
        for row in range(height):
            for column in range(width):
                frame[(row + BORDER) * line + column + BORDER] = source[row * width + column] * gain
        y_step, x_step = single(t[1] * height / side), single(t[4] * width / side)
        for row in range(side):
            y_start = ((t[0] * (row - centre) - t[1] * centre) / side + t[2]) * height + (height - 1) / 2 + BORDER
            x_start = ((t[3] * (row - centre) - t[4] * centre) / side + t[5]) * width + (width - 1) / 2 + BORDER
            target = pointer(warped) + (index * side + row) * side
            for column in range(side):
                y = min(max(single(y_start) + single(column) * y_step, single(BORDER - 2)), single(height + BORDER + 1))
                x = min(max(single(x_start) + single(column) * x_step, single(BORDER - 2)), single(width + BORDER + 1))
                top, left = np.int32(y), np.int32(x)
                corner = frame + (top * line + left)
                down = cubic_weights(y - single(top))
                across = cubic_weights(x - single(left))
                upper = down[0] * _along(corner + -line, across) + down[1] * _along(corner, across)
                lower = down[2] * _along(corner + line, across) + down[3] * _along(corner + 2 * line, across)
                # An edge rings, but nothing is fainter than the background.
                target[column] = max(upper + lower, single(0))

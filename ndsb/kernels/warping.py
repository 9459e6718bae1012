"""Affine resampling of 8-bit images."""

import numpy as np

from ndsb.kernels import memory
from ndsb.kernels.compiling import share, thread_count, threaded
from ndsb.kernels.vectors import pointer


def warp(images: np.ndarray, transforms: np.ndarray, side: int, gain: float) -> np.ndarray:
    """Sample (batch, row, column) images bilinearly into float32 squares, times `gain`. Outside is zero.

    A transform is 2 x 3. It takes an output pixel's (row, column, 1) to the (row, column) that it reads,
    both measured from their image's centre, in units of its side.
    """
    if images.ndim != 3 or images.dtype != np.uint8 or transforms.shape != (len(images), 2, 3):
        raise ValueError("Expected uint8 images of shape (batch, row, column), and a 2 x 3 transform for each.")
    warped = memory.empty((len(images), side, side), np.float32)
    # A blank border, two wide at the far ends, spares the inner loop all tests of bounds.
    framed = np.zeros((thread_count(), images.shape[1] + 3, images.shape[2] + 3), np.float32)
    transforms = np.nan_to_num(np.array(transforms, np.float64, order="C")).clip(-1e6, 1e6)
    _warp(len(framed), memory.contiguous(images), transforms, np.float32(gain), framed, warped)
    return warped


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
    frame, line, centre = pointer(framed) + part * (height + 3) * (width + 3), width + 3, (side - 1) / 2
    start, stop = share(len(images), part, parts)
    for index in range(start, stop):
        source, t = pointer(images) + index * height * width, pointer(transforms) + index * 6
        for row in range(height):
            for column in range(width):
                frame[(row + 1) * line + column + 1] = source[row * width + column] * gain
        y_step, x_step = single(t[1] * height / side), single(t[4] * width / side)
        for row in range(side):
            y_start = single(((t[0] * (row - centre) - t[1] * centre) / side + t[2]) * height + (height + 1) / 2)
            x_start = single(((t[3] * (row - centre) - t[4] * centre) / side + t[5]) * width + (width + 1) / 2)
            target = pointer(warped) + (index * side + row) * side
            for column in range(side):
                y = min(max(y_start + single(column) * y_step, single(0)), single(height + 1))
                x = min(max(x_start + single(column) * x_step, single(0)), single(width + 1))
                top, left = np.int32(y), np.int32(x)
                corner, right = frame + (top * line + left), x - single(left)
                upper = corner[0] + right * (corner[1] - corner[0])
                lower = corner[line] + right * (corner[line + 1] - corner[line])
                target[column] = upper + (y - single(top)) * (lower - upper)

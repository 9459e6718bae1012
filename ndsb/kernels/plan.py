"""How one convolution is cut up: its tiles and blocks, and its scratch memory. `planning.py` chooses them.

The output is cut into *tiles*. A row of tiles is a *strip*, and the rows of input that it reads,
with their padding, are its *slab*. The strips that share one matrix multiplication are a *block*.
The direct method multiplies the patches themselves, and its tile is the pooling window.
Winograd's multiplies once for each *point* of a transformed tile. The sparse method, which only
finds gradients, has no matrices, and makes its tiles as tall as the cache allows.
"""

from typing import NamedTuple


class Window(NamedTuple):
    """The settings of a convolution that its arrays' shapes do not give."""

    padding: tuple[int, int] = (0, 0)
    stride: int = 1
    pool: int = 1
    reduced_precision: bool = False

    def output_side(self, side: int, taps: int, axis: int) -> int:
        return ((side + 2 * self.padding[axis] - taps) // self.stride + 1) // self.pool

    def summed_sides(self, x_shape: tuple[int, ...], w_shape: tuple[int, ...]) -> list[int]:
        """The height and width of the sums that pooling reads."""
        return [self.output_side(x_shape[1 + axis], w_shape[2 + axis], axis) * self.pool for axis in (0, 1)]


class Plan(NamedTuple):
    """All in elements. Kernels read these at run time, so a new shape needs no compiling."""

    images: int
    height: int
    width: int
    channels: int
    maps: int
    out_height: int
    out_width: int
    filter_height: int
    filter_width: int
    pad_top: int
    pad_left: int
    stride: int
    pool: int

    tile: int
    tiles: int  # in a strip
    strips: int  # in an image
    strip_rows: int  # matrix rows that a strip makes
    points_down: int
    points_across: int

    channel_panels: int
    map_panels: int
    slab_height: int
    read_width: int  # the pixels of a slab's row that the tiles read
    slab_pixel: int
    slab_row: int
    slab: int

    # Each group of maps sees its own channels. Where there are several, they are of whole vectors.
    groups: int
    group_channels: int
    group_map_panels: int

    block: int = 0  # strips
    panel: int = 0
    input_point: int = 0  # from one point's matrix to the next
    output_point: int = 0

    # Where each table starts; that of the pixels in a block's slabs comes first.
    taps_at: int = 0
    rows_at: int = 0
    columns_at: int = 0

    # Where each part of a thread's scratch memory starts; the slabs come first.
    slab_gradients_at: int = 0
    inputs_at: int = 0
    outputs_at: int = 0
    strip_at: int = 0
    halfway_at: int = 0
    left_pairs_at: int = 0
    right_pairs_at: int = 0
    scratch: int = 0

    # The rest is for Winograd's method alone.
    winograd: int = 0
    paired: int = 0  # whether it multiplies in 16 bits, as `pairs.py` describes
    cost: int = 0  # roughly, the cycles of a forward pass
    # Addresses of compiled transforms: down and across, to the points and back.
    input_down: int = 0
    input_across: int = 0
    input_down_back: int = 0
    input_across_back: int = 0
    output_down: int = 0  # back from the points in the forward pass, and to them in the backward pass
    output_across: int = 0

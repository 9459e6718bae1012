"""The PyTensor operations under the layers. Images are Theano's: (batch, channel, row, column)."""

import ndsb.ops.rewrites  # noqa: F401
from ndsb.ops.convolution import conv2d
from ndsb.ops.matmul import matmul
from ndsb.ops.pooling import global_pool, pool2d

__all__ = ["conv2d", "global_pool", "matmul", "pool2d"]

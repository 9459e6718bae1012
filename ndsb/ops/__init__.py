"""The PyTensor operations under the layers. Images are Theano's: (batch, channel, row, column)."""

import ndsb.ops.rewrites  # noqa: F401
from ndsb.ops.convolution import conv2d
from ndsb.ops.matmul import matmul
from ndsb.ops.pooling import global_pool, pool2d
from ndsb.ops.transposed import conv2d_transpose
from ndsb.ops.upsampling import upsample

__all__ = ["conv2d", "conv2d_transpose", "global_pool", "matmul", "pool2d", "upsample"]

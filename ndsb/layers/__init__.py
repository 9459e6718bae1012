"""The tutorial's layers and their relatives. Each builds an ordinary PyTensor graph."""

from ndsb.layers.combining import maxout, residual_sum
from ndsb.layers.convolutional import ConvLayer, LeNetConvPoolLayer, TransposedConvLayer
from ndsb.layers.cyclic import cyclic_pool, cyclic_roll, cyclic_slice
from ndsb.layers.dense import HiddenLayer, LogisticLayer
from ndsb.layers.dropout import DropoutLayer, RandomStreams
from ndsb.layers.modes import for_prediction, state_updates
from ndsb.layers.normalisation import BatchNormLayer, LayerNormLayer
from ndsb.ops import global_pool, pool2d, upsample
from ndsb.ops.activations import LeakyReLU, relu, sigmoid, tanh
from ndsb.ops.gelu import gelu

__all__ = [
    "BatchNormLayer",
    "ConvLayer",
    "DropoutLayer",
    "HiddenLayer",
    "LayerNormLayer",
    "LeNetConvPoolLayer",
    "LeakyReLU",
    "LogisticLayer",
    "RandomStreams",
    "TransposedConvLayer",
    "cyclic_pool",
    "cyclic_roll",
    "cyclic_slice",
    "for_prediction",
    "gelu",
    "global_pool",
    "maxout",
    "pool2d",
    "relu",
    "residual_sum",
    "sigmoid",
    "state_updates",
    "tanh",
    "upsample",
]

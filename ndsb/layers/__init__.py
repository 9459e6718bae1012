"""The tutorial's layers and their relatives. Each builds an ordinary PyTensor graph."""

from ndsb.layers.combining import maxout, residual_sum
from ndsb.layers.convolutional import ConvLayer, LeNetConvPoolLayer
from ndsb.layers.cyclic import cyclic_pool, cyclic_roll, cyclic_slice
from ndsb.layers.dense import HiddenLayer, LogisticLayer
from ndsb.layers.dropout import DropoutLayer, RandomStreams
from ndsb.layers.modes import for_prediction, state_updates
from ndsb.layers.normalisation import BatchNormLayer
from ndsb.ops import global_pool, pool2d
from ndsb.ops.activations import LeakyReLU, relu, sigmoid, tanh

__all__ = [
    "BatchNormLayer",
    "ConvLayer",
    "DropoutLayer",
    "HiddenLayer",
    "LeNetConvPoolLayer",
    "LeakyReLU",
    "LogisticLayer",
    "RandomStreams",
    "cyclic_pool",
    "cyclic_roll",
    "cyclic_slice",
    "for_prediction",
    "global_pool",
    "maxout",
    "pool2d",
    "relu",
    "residual_sum",
    "sigmoid",
    "state_updates",
    "tanh",
]

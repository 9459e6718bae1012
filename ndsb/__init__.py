"""A plankton image classifier on PyTensor."""

__version__ = "0.1.0"

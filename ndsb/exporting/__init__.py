"""A model as an ONNX file. Importing this needs the `onnx` extra."""

from ndsb.exporting.classifier import as_onnx

__all__ = ["as_onnx"]

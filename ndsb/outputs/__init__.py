"""The result files of `predict` and `evaluate`."""

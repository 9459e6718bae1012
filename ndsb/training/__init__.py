"""The one training loop, its checkpoints and its run folder."""

from ndsb.training.run import Result, train

__all__ = ["Result", "train"]

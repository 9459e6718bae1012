"""From images to probabilities, labels and abundances, by one model or several."""

from ndsb.inference.predictor import Predictor

__all__ = ["Predictor"]

"""ndsb as a scikit-learn estimator. docs/reference/estimator.md describes it."""

from ndsb.estimator.classifier import PlanktonClassifier, load

__all__ = ["PlanktonClassifier", "load"]

"""ndsb as a scikit-learn estimator. docs/estimator.md describes it."""

from ndsb.estimator.classifier import PlanktonClassifier, load

__all__ = ["PlanktonClassifier", "load"]

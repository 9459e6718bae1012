"""Scores, calibration and the report, for `train` and `evaluate` alike."""

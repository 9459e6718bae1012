"""The National Data Science Bowl's classes, in the order of a submission's columns, which is not the sorted one."""

from pathlib import Path

KAGGLE_CLASSES = Path(__file__).with_name("kaggle_classes.txt").read_text("ascii").split()

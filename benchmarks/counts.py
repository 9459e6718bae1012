"""Do corrected counts beat raw ones, and do their intervals cover?

    python benchmarks/counts.py RUN

Draws samples of known make-up from RUN/validation.csv, and counts them with the calibration in RUN/model.h5.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

from ndsb.inference.abundance import Corrector
from ndsb.model import load_model
from ndsb.model.calibration import UNCLASSIFIED, decide
from ndsb.support.tables import as_text

SAMPLES_OF_SIZE = {30: 200, 300: 200, 3_000: 60, 30_000: 20}
# Each class's share is multiplied by a log-normal factor of this spread.
SHIFTS = {"none": 0.0, "moderate": 1.0, "strong": 2.5}
COLUMNS = [
    *("images", "shift", "raw", "likeliest", "summed", "corrected", "root square, raw", "root square, corrected"),
    *("cover, all", "cover, present", "width"),
]


def read_validation(run, classes):
    with (run / "validation.csv").open(newline="", encoding="utf-8") as file:
        _, *rows = csv.reader(file)
    position = {as_text(name): index for index, name in enumerate(classes)}
    return np.array([row[2:] for row in rows], np.float32), np.array([position[row[1]] for row in rows])


def trial(corrector, thresholds, probabilities, labels):
    """One sample's figures, as shares of its size or of its classes. docs/reference/counts.md explains the columns."""
    size, n_classes = probabilities.shape
    truth, decided = np.bincount(labels, minlength=n_classes), decide(probabilities, thresholds)
    count, low, high = corrector.correct(probabilities, np.arange(size))
    estimates = [
        np.bincount(decided[decided != UNCLASSIFIED], minlength=n_classes),
        np.bincount(probabilities.argmax(axis=1), minlength=n_classes),
        probabilities.sum(axis=0),
        count,
    ]
    covered = (low <= truth) & (truth <= high)
    errors = [np.abs(estimate - truth).sum() / size for estimate in estimates]
    root_squares = [np.linalg.norm(estimate - truth) / size for estimate in (estimates[0], count)]
    return [*errors, *root_squares, covered.mean(), covered[truth > 0].mean(), (high - low)[truth > 0].sum() / size]


def measure(calibration, probabilities, labels):
    corrector, rng = Corrector(calibration), np.random.default_rng(0)
    for size, repeats in SAMPLES_OF_SIZE.items():
        for shift, spread in SHIFTS.items():
            trials = []
            for _ in range(repeats):
                chances = rng.lognormal(0, spread, probabilities.shape[1])[labels]
                drawn = rng.choice(len(labels), size, p=chances / chances.sum())
                trials.append(trial(corrector, calibration.thresholds, probabilities[drawn], labels[drawn]))
            yield [f"{size:,}", shift, *map("{:.1%}".format, np.mean(trials, axis=0))]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    run = parser.parse_args().run
    model = load_model(run)
    if not model.calibration or not model.training.get("calibration"):
        parser.error("This run has no calibration images apart from its validation images. Use the recipe `fast`.")
    probabilities, labels = read_validation(run, model.classes)
    print(
        f"{len(model.classes)} classes, {len(model.calibration.labels):,} calibration images, "
        f"{len(labels):,} validation images, accuracy {np.mean(probabilities.argmax(axis=1) == labels):.1%}\n"
    )
    for row in (COLUMNS, ["---"] * len(COLUMNS), *measure(model.calibration, probabilities, labels)):
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()

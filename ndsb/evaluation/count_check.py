"""`count_check.csv`: each sample's true counts, beside those that `predict --counts` gives for the same images."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ndsb.datasets import Dataset
from ndsb.datasets.labels import UNCLASSIFIED_NAME
from ndsb.evaluation.scored import Scored, on_disk
from ndsb.inference.abundance import Estimate, SampleImages, estimate_counts
from ndsb.model.calibration import Calibration
from ndsb.support.dates import moment
from ndsb.support.tables import writing_table

HEADER = ["sample", "class", "true", "count", "corrected", "corrected_low", "corrected_high"]
NO_SAMPLE = "no sample"


class CountCheck(NamedTuple):
    """Its arrays are (samples, classes). The last class is of the images that belong to none of the model's."""

    samples: list[str]
    classes: list[str]
    true: np.ndarray
    plain: np.ndarray  # of the labels that `predict` gives
    corrected: Estimate | None  # A model without a calibration has none.

    @property
    def best(self) -> np.ndarray:
        return self.corrected.value if self.corrected else self.plain

    def error(self, counts: np.ndarray) -> float:
        """The sum of the absolute errors of `best` or `plain`, as a share of the images."""
        return float(np.abs(counts - self.true).sum() / self.true.sum())


def check_counts(answered: Scored, calibration: Calibration | None) -> CountCheck:
    dataset, width = answered.dataset, len(answered.dataset.classes) + 1
    samples, numbers = np.unique([_sample_of(dataset, image) for image in answered.images], return_inverse=True)
    true, count = np.zeros((2, len(samples), width), int)
    for table, classes in ((true, answered.labels), (count, answered.decided)):
        np.add.at(table, (numbers, classes.clip(-1)), 1)
    corrected = None
    if calibration:
        order, ends = np.argsort(numbers, kind="stable"), true.sum(axis=1).cumsum()[:-1]
        # In its default mode, `take` would first make a copy in memory.
        probabilities = answered.probabilities.take(order, 0, on_disk(answered.probabilities.shape), mode="clip")
        images = list(map(SampleImages, np.split(probabilities, ends), np.split(answered.novelty[order], ends)))
        corrected = Estimate(*map(np.array, zip(*estimate_counts(images, calibration), strict=True)))
    return CountCheck(samples.tolist(), [*dataset.classes, UNCLASSIFIED_NAME], true, count, corrected)


def write_count_check(path: Path, check: CountCheck) -> None:
    with writing_table(path, HEADER) as write_row:
        for place in np.ndindex(check.true.shape):
            corrected = [f"{part[place].round(1):.12g}" for part in check.corrected] if check.corrected else [""] * 3
            names = check.samples[place[0]], check.classes[place[1]]
            write_row([*names, check.true[place], check.plain[place], *corrected])


def _sample_of(dataset: Dataset, image: int) -> str:
    """Or else its day, in UTC."""
    sample, seconds = dataset.samples[image], dataset.times[image]
    return sample or (NO_SAMPLE if seconds is None else moment(seconds).date().isoformat())

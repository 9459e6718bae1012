"""Each class's share of a sample's biovolume and carbon."""

import numpy as np

from ndsb.datasets.taxonomy import DIATOM, PROTIST
from ndsb.inference.abundance import CHUNK, NOT_GIVEN, SampleImages
from ndsb.inference.mixture import LEAST_PROBABILITY, floored
from ndsb.model.calibration import is_novel

FORMULAS = (DIATOM, PROTIST)
LARGE_DIATOM = 3000  # cubic micrometres
STEPS = 30


def carbon_of(volumes: np.ndarray, formula: str) -> np.ndarray:
    """Picograms in cells of these cubic micrometres (Menden-Deuer and Lessard, 2000)."""
    if formula == PROTIST:
        return 0.216 * volumes**0.939
    return np.where(volumes > LARGE_DIATOM, 0.117 * volumes**0.881, 0.288 * volumes**0.811)


def class_totals(images: SampleImages, counts: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """From amounts (kinds, images) to their sums (kinds, classes), where the classes have the corrected `counts`.

    Images are shared among the classes by their probabilities, scaled until each class has its count.
    """
    width = len(counts)
    settled = images.settled(width)
    is_settled, rows = settled != NOT_GIVEN, np.flatnonzero(settled == NOT_GIVEN)
    labels = settled[is_settled] % width
    totals = np.array([np.bincount(labels, amount[is_settled], width) for amount in amounts], float)
    left = counts - np.bincount(labels, minlength=width)
    if not len(present := np.flatnonzero(left > 0)):
        return totals

    def odds(some: np.ndarray) -> np.ndarray:
        probabilities, table = floored(images.probabilities[some]), np.full((len(some), width), LEAST_PROBABILITY)
        table[:, : probabilities.shape[1]] = probabilities
        table[is_novel(images.novelty[some]), -1] = 1
        return table[:, present]

    drawn, weights = odds(rows[:: len(rows) // CHUNK + 1]), np.ones(len(present))
    for _ in range(STEPS):
        weights = left[present] / ((1 / (drawn @ weights)) @ drawn)
    sums, shares = np.zeros((len(amounts), len(present))), np.zeros(len(present))
    for some in np.array_split(rows, len(rows) // CHUNK + 1):
        table = (drawn if len(some) == len(rows) else odds(some)) * weights
        table /= table.sum(axis=1, keepdims=True)
        sums, shares = sums + amounts[:, some] @ table, shares + table.sum(axis=0)
    totals[:, present] += sums / shares * left[present]
    return totals

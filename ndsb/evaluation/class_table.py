"""`class_scores.csv`: how well each class is found, beside how many images it was learnt from."""

import math
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

from ndsb.evaluation.scored import Scored
from ndsb.model import Model
from ndsb.support.tables import writing_table

HEADER = [
    *("class", "n_train", "n_validation", "n_predicted", "precision", "recall", "f1"),
    *("threshold", "precision_with_threshold", "recall_with_threshold", "n_unclassified"),
]


def write_class_scores(path: Path, scored: Scored, thresholds: Sequence[float], sizes: Sequence[int]) -> None:
    """A cell is blank where it is not known, or would be a share of no images."""
    plain, strict = scored.by_likeliest, scored.by_decided
    shares = plain.precision, plain.recall, plain.f1, thresholds, strict.precision, strict.recall
    with writing_table(path, HEADER) as write_row:
        for index, name in enumerate(scored.dataset.classes):
            counts = sizes[index] if sizes else "", plain.labelled[index], plain.answered[index]
            cells = ("" if math.isnan(column[index]) else round(float(column[index]), 4) for column in shares)
            write_row([name, *counts, *cells, strict.unclassified[index]])


def training_sizes(models: Sequence[Model], n_train: int | None) -> list[int]:
    """Each class's number of training images, or none unless it is known and the same for all the models."""
    each = [dict(zip(m.classes, m.class_sizes or _from_shares(m, n_train), strict=False)) for m in models]
    return list(each[0].values()) if all(sizes == each[0] for sizes in each) else []


def _from_shares(model: Model, n_train: int | None) -> list[int]:
    """An older model holds only each class's share. The total is a multiple of their common denominator."""
    if not model.calibration:
        return []
    shares = [Fraction(share).limit_denominator(10**7) for share in model.calibration.priors.tolist()]
    least = math.lcm(*(share.denominator for share in shares))
    # The fingerprints are of all images learnt, but for exact copies. So they can rule out twice the least total.
    total = n_train or least * (2 / 3 < least / max(len(model.fingerprints), 1) < 2)
    return [int(share * total) for share in shares] if total and total % least == 0 else []

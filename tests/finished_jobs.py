"""What `predict` hands to its writers, made up without a network."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np

from ndsb.datasets.records import Record
from ndsb.datasets.samples import Sample
from ndsb.inference.abundance import NOT_GIVEN, Estimate
from ndsb.prediction.counts.samples import Counts, SampleCounts

DAY, NEW_YEAR_2020 = 86_400, 1_577_836_800


def sample(name, count, margin=2, by_person=0, factor=1.0, unsuited=False, unreadable=0, **facts):
    """`count` ends with the unclassified images. Each interval is `margin` to either side, or None if not corrected."""
    count, facts = np.array(count), Sample(**facts)
    ends = np.array([count, (count - (margin or 0)).clip(by_person), count + (margin or 0)], float)
    known = {
        **{"name": name, "facts": facts, "unreadable": unreadable, "unsuited": unsuited, "notes": []},
        **{"count": count, "by_person": 0 * count + by_person, "factors": np.full(count.sum(), factor)},
        "corrected": None if margin is None else Estimate(*ends),
        "per_ml": Estimate(*ends * factor / facts.millilitres) if facts.millilitres else None,
    }
    return SampleCounts(**dict.fromkeys(SampleCounts._fields) | known)


def finished_job(classes, samples, taxa=None, diameter=None, picture=None, size_unit="um"):
    """`diameter` gives each label's, and `picture` that of a row and its label."""
    labels, given, placed, start = [], [], [], 0
    for own in samples:
        labels.append(np.repeat([*range(len(classes)), -1], own.count))
        is_given = np.repeat(
            np.tile([True, False], len(own.count)), np.c_[own.by_person, own.count - own.by_person].flat
        )
        given.append(np.where(is_given, labels[-1], NOT_GIVEN))
        if diameter:
            volumes = diameter(np.arange(len(own.count))) ** 3.0
            own = own._replace(
                biovolume=own.count * volumes, biovolume_per_ml=own.per_ml and own.per_ml.value * volumes
            )
        placed.append(own._replace(rows=np.arange(start, start := start + own.count.sum())))
    labels, picture = np.concatenate(labels), picture or (lambda row, label: np.eye(20, dtype=np.uint8) * 255)
    is_corrected, few_labels = samples[0].corrected is not None, np.zeros(len(classes) + 1, bool)
    return SimpleNamespace(
        counts=Counts([*classes, "unclassified"], None, few_labels, is_corrected, diameter and size_unit, placed),
        labels=labels,
        given=SimpleNamespace(labels=np.concatenate(given)),
        sizes=diameter(labels)[:, None] ** np.array([2.0, 1, 1, 1, 3]) if diameter else None,
        taxa=taxa or {},
        period=None,
        listing=SimpleNamespace(counts={Path("/home/someone/cruise"): len(labels)}),
        ensemble=SimpleNamespace(digest=lambda: "0123456789abcdef"),
        records=lambda rows: [
            Record(f'/home/someone/a/"><b>{row}.png', None, None, lambda row=row: picture(row, labels[row]), "")
            for row in rows.tolist()
        ],
    )

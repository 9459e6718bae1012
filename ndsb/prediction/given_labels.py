"""`--labels`: a person's labels, lined up with the images of a job."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, compress, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ndsb.datasets import Listing, Record, UnreadableImage, fingerprint
from ndsb.datasets.labels import SPOT_CHECK, check_ids, read_labels
from ndsb.datasets.records import Block, expanded
from ndsb.inference.abundance import NOT_GIVEN
from ndsb.inference.ensemble import Ensemble
from ndsb.inference.ranks import other_names
from ndsb.model.calibration import UNCLASSIFIED
from ndsb.support.progress import say
from ndsb.support.wording import name_some


class GivenLabels(NamedTuple):
    classes: list[str]  # the model's, and then those that only the person named
    labels: np.ndarray  # for each record: a position among `classes`, UNCLASSIFIED or NOT_GIVEN
    spot_checked: np.ndarray
    sources: dict[str, str]  # how each id got its label


def given_labels(path: Path | None, listing: Listing, ensemble: Ensemble) -> GivenLabels:
    labels, spot_checked = np.full(len(listing), NOT_GIVEN, np.int32), np.zeros(len(listing), bool)
    if path is None:
        return GivenLabels(ensemble.classes, labels, spot_checked, {})
    table = read_labels(path)
    listed = dict(_listed(listing, table))
    check_ids(path, table, [record.id for record in chain(islice(listing, 1), listed.values())], say)
    found = {row: record.id for row, record in listed.items() if table[record.id].by_person}
    names = sorted({table[id_].name for id_ in found.values() if table[id_].is_class})
    classes, position_of = _as_classes(names, ensemble)
    if new := classes[len(ensemble.classes) :]:
        say(f"Classes in {path} that the model does not know, and that are added to its own: {name_some(new)}.")
    for row, id_ in found.items():
        labels[row] = position_of.get(table[id_].name, UNCLASSIFIED)
        spot_checked[row] = table[id_].source == SPOT_CHECK
    # The model knows these by heart, so they would narrow the intervals while showing none of its errors.
    if learnt := _learnt({row: listed[row] for row in np.flatnonzero(spot_checked).tolist()}, ensemble):
        say(
            f"Spot checks that count only as labels, since the model learnt from their images: "
            f"{len(learnt):,} of {spot_checked.sum():,}."
        )
        spot_checked[learnt] = False
    return GivenLabels(classes, labels, spot_checked, {id_: table[id_].source for id_ in found.values()})


def _learnt(records: dict[int, Record], ensemble: Ensemble) -> list[int]:
    prints = {}
    for row, record in records.items():
        with suppress(UnreadableImage):
            prints[row] = fingerprint(record.read(), None if record.sample else record.time)
    return list(compress(prints, ensemble.has_learnt(np.array([*prints.values()])))) if prints else []


def _listed(listing: Listing, ids: Collection[str]) -> Iterator[tuple[int, Record]]:
    """The row and record of each of these ids. Only the blocks that may hold one are opened."""
    samples = {id_.rpartition("_")[0] for id_ in ids}
    for first_row, item in listing.rows():
        if not isinstance(item, Block) or item.sample in samples:
            yield from ((row, record) for row, record in enumerate(expanded([item]), first_row) if record.id in ids)


def _as_classes(names: list[str], ensemble: Ensemble) -> tuple[list[str], dict[str, int]]:
    """A name means the model's class in any letter case, or the class into which training or a rank merged it."""
    classes, positions = list(ensemble.classes), {}
    known = {name: position for position, name in enumerate(classes)}
    known = {name: known[merged] for name, merged in other_names(ensemble).items() if merged in known} | known
    in_any_case = {name.casefold(): position for name, position in known.items()}
    for name in names:
        positions[name] = known.get(name, in_any_case.setdefault(name.casefold(), len(classes)))
        if positions[name] == len(classes):
            classes.append(name)
    return classes, positions

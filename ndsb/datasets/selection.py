"""Which images a job is about, and under which labels: the inputs' own, then a person's, then the merged classes."""

import posixpath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from ndsb.datasets.labels import Label, are_classes, check_ids, read_labels
from ndsb.datasets.listing import list_images
from ndsb.datasets.merges import read_merges
from ndsb.datasets.records import Record
from ndsb.errors import UserError
from ndsb.support.tables import speller
from ndsb.support.wording import name_some


@dataclass(frozen=True, repr=False)
class Selection:
    paths: list[Path]  # none, for records that were given as such
    records: list[Record]
    labelled: bool
    notes: list[str]
    merges: dict[str, str] = field(default_factory=dict)
    dropped: frozenset[str] = frozenset()  # the ids of images whose class `merges` dropped


def select_images(
    inputs: Sequence[Path] | Sequence[Record],
    labelled: bool = True,
    merges: Mapping[str, str] | Path | None = None,
    labels: Path | None = None,
) -> Selection:
    """`labels` is a person's table. `merges` gives each label's class, or "" to drop it, or is a table that does."""
    paths = [path for path in inputs if not isinstance(path, Record)]
    notes: list[str] = []
    tables = [table for table in (labels, merges) if isinstance(table, Path)]
    if records := [record for record in inputs if isinstance(record, Record)]:
        if labels:
            records = _relabelled([(record.id, record) for record in records], labels, read_labels(labels), notes)
    elif labels and labelled:
        given = read_labels(labels)
        records = _relabelled(_all_images(paths, tables, given, notes), labels, given, notes)
    else:
        records = list(list_images(paths, labelled, notes.append, tables))
    selection = Selection(paths, records, labelled, notes)
    if isinstance(merges, Path):
        merges = read_merges(merges, {record.label for record in records if record.label})
    return _merged(selection, merges) if merges else selection


def _all_images(
    paths: list[Path], tables: list[Path], given: Mapping[str, Label], notes: list[str]
) -> list[tuple[str, Record]]:
    """Each image's id in `predict`, and its record as `train` has it, or without a label if it has none of its own."""
    seen = list_images(paths, labelled=False, note=notes.append, ignore=tables)
    names = {label.name for label in given.values() if label.is_class}
    own = {identity(record): record for path in paths for record in _own_records(path, tables, names, notes)}
    images = [(record.id, own.pop(identity(record), record)) for record in seen]
    # `predict` reads a bin's image from the bin, and `train` from the file of its name that was labelled.
    places = {id_: place for place, (id_, record) in enumerate(images) if not record.label} if own else {}
    for record in own.values():
        if (stem := PurePosixPath(record.id).stem) in places:
            images[places.pop(stem)] = stem, record
        else:
            images.append((record.id, record))
    if len({record.id for _, record in images}) < len(images):  # Several inputs share a path.
        return [(id_, record._replace(id=id_)) for id_, record in images]
    return images


def identity(record: Record) -> tuple[str, str]:
    """An image's id depends on which of its folders are classes. Its name and where it is read from do not."""
    return posixpath.basename(record.id), repr(record.read)


def _own_records(path: Path, tables: list[Path], names: Collection[str], notes: list[str]) -> list[Record]:
    try:
        listing = list_images([path], labelled=True, note=lambda _: None, ignore=tables)
    except UserError:  # It has no labels. Any other fault has shown in listing it without them.
        return []
    records = list(listing)
    if listing.reading.tables:
        return records
    if are_classes({record.label for record in records if record.label}, names, str(path)):
        notes.append(f"The folders in {path} are taken as classes, since the labels name some of them.")
        return records
    notes.append(f"The folders in {path} are taken as samples, since they are not named as the labels are.")
    return []


def _relabelled(
    images: list[tuple[str, Record]], path: Path, given: Mapping[str, Label], notes: list[str]
) -> list[Record]:
    """A person's label wins over the input's own, and that over a model's."""
    check_ids(path, given, (id_ for first, record in images for id_ in (first, record.id)), notes.append)
    spell = speller(record.label for _, record in images if record.label)
    kept, from_table, changed = [], 0, 0
    for id_, record in images:
        label = given.get(id_) or given.get(record.id)
        if label and (label.by_person or not record.label):
            name = spell(label.name) if label.is_class else None
            from_table += label.by_person
            changed += record.label not in (None, name)
            record = record._replace(label=name, model_labelled=not label.by_person)
        if record.label:
            kept.append(record)
    if not kept:
        raise UserError(f"{path} gives no image a class. Fill in its column label.")
    notes.append(f"A person's labels in {path}: {from_table:,}, of which {changed:,} change the data's own.")
    if by_model := sum(record.model_labelled for record in kept):
        notes.append(f"Model-labelled images, which may be learnt from but are never scored: {by_model:,}.")
    if len(kept) < len(images):
        notes.append(f"Images left out for having no label: {len(images) - len(kept):,}.")
    return kept


def _merged(selection: Selection, merges: Mapping[str, str]) -> Selection:
    records = selection.records
    dropped = {record.id: str(record.label) for record in records if merges.get(record.label or "") == ""}
    if len(dropped) == len(records):
        raise UserError("The table of classes drops every image. Give some labels a new label.")
    if dropped:
        classes = name_some(sorted({*dropped.values()}))
        selection.notes.append(f"Images dropped with their classes: {len(dropped):,}, in {classes}.")
    kept = [r._replace(label=merges.get(r.label or "", r.label)) for r in records if r.id not in dropped]
    return replace(selection, records=kept, merges=dict(merges), dropped=frozenset(dropped))

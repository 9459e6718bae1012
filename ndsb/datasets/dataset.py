"""A labelled set of images, with its pixels left on disk."""

import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ndsb.datasets.cache import open_cached
from ndsb.datasets.files.locations import Handle
from ndsb.datasets.images.decoding import Picture
from ndsb.datasets.images.preprocessing import Preprocessing
from ndsb.datasets.records import Record
from ndsb.datasets.selection import Selection, select_images
from ndsb.errors import UserError
from ndsb.support.wording import name_some

# How the notes begin that matter only for training.
SINGLE_IMAGES = "Classes with only one image, too few to both learn and score"
JOINED_CATEGORIES = "Classes that join several EcoTaxa categories of one name, and keep no id"


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    ids: list[str]
    classes: list[str]
    labels: NDArray[np.int32]  # Positions in `classes`.
    sizes: NDArray[np.int32]  # (n, 2): height and width before resizing.
    fingerprints: NDArray[np.uint8]
    groups: NDArray[np.int64]  # copy_groups(fingerprints)
    skipped: list[tuple[str, str]]  # The id and reason of each unreadable image.
    notes: list[str]
    digest: str  # Of the ids, labels, samples and original pixels.
    samples: list[str | None]  # These four are as in each image's Record.
    times: list[float | None]
    splits: list[str | None]
    model_labelled: list[bool]
    category_ids: dict[str, str]  # EcoTaxa's, for the classes that have one.
    dropped: frozenset[str]  # The ids of images whose class was dropped.
    records: list[Record]
    _pixel_file: Handle  # The preprocessed images, one after another.
    _shape: tuple[int, int, int]

    def __reduce__(self) -> str:
        raise TypeError("A Dataset holds an open file. Call load_dataset in each process.")

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Dataset of {len(self):,} images in {len(self.classes):,} classes>"

    def remarks(self, for_training: bool) -> list[str]:
        """What to tell the user: the skipped images, and the notes if there are labels."""
        notes = [note for note in self.notes if for_training or not note.startswith((SINGLE_IMAGES, JOINED_CATEGORIES))]
        return [f"Skipped {image}: {reason}" for image, reason in self.skipped] + (notes if self.classes else [])

    def pixels(self, indices: ArrayLike) -> NDArray[np.uint8]:
        """Read preprocessed images, in any order: (len(indices), channels, side, side)."""
        rows = range(len(self))  # Indexing a range checks the bounds and allows negative indices.
        size, indices = math.prod(self._shape), np.asarray(indices)
        content = bytearray().join([self._pixel_file.read(rows[index] * size, size) for index in indices])
        if len(content) != len(indices) * size:
            raise UserError("The image cache was damaged while in use. Run again, and it is rebuilt.")
        return np.frombuffer(content, np.uint8).reshape(-1, *self._shape)

    def picture(self, index: int) -> Picture:
        """Read an image as it was before preprocessing."""
        return self.records[index].read()

    def batch(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These images' pixels and sizes."""
        return self.pixels(indices), self.sizes[indices]


def load_dataset(
    images: Sequence[Path] | Sequence[Record] | Selection, preprocessing: Preprocessing, progress: bool = True
) -> Dataset:
    """Read labelled images, or those that `select_images` has chosen. Those of files are cached."""
    selection = images if isinstance(images, Selection) else select_images(images)
    records, notes = selection.records, list(selection.notes)
    category_ids = _category_ids(records, notes)
    index, pixels = open_cached(selection.paths, records, preprocessing, progress)
    readable = [record for record in records if record.id not in index.skipped]
    ids = [record.id for record in readable]
    names, positions = np.unique([str(record.label) for record in readable], return_inverse=True)
    classes = names.tolist()
    if unreadable := {record.label for record in records if record.label} - set(classes):
        notes.append(f"Classes left out for having no readable image: {name_some(sorted(unreadable))}.")
    if single := names[np.bincount(positions) == 1].tolist():
        notes.append(f"{SINGLE_IMAGES}: {name_some(single)}.")
    spellings = Counter(map(str.casefold, classes))
    if alike := [name for name in classes if spellings[name.casefold()] > 1]:
        notes.append(f"Classes that differ only in letter case, and are kept apart: {name_some(alike)}.")
    return Dataset(
        ids=ids,
        classes=classes if selection.labelled else [],
        labels=positions.astype(np.int32),
        sizes=index.sizes,
        fingerprints=index.fingerprints,
        groups=index.groups,
        skipped=list(index.skipped.items()),
        notes=notes + _notes_on_copies(ids, positions, index.groups),
        digest=_digest(index.digest, readable),
        samples=[record.sample for record in readable],
        times=[record.time for record in readable],
        splits=[record.split for record in readable],
        model_labelled=[record.model_labelled for record in readable],
        category_ids={name: category_ids[name] for name in classes if name in category_ids},
        dropped=selection.dropped,
        records=readable,
        _pixel_file=Handle(pixels),
        _shape=preprocessing.shape,
    )


def _digest(of_images: str, records: list[Record]) -> str:
    """A label that a person has since confirmed may be scored, so it makes another dataset."""
    flags = bytes(record.model_labelled for record in records)
    return hashlib.sha256(of_images.encode() + flags).hexdigest() if any(flags) else of_images


def _category_ids(records: list[Record], notes: list[str]) -> dict[str, str]:
    """By EcoTaxa's own names, so a renamed class never inherits the id of one of its parts."""
    ids: dict[str, set[str]] = {}
    for annotation in {record.annotation for record in records if record.label}:
        if annotation and annotation.category_id:
            ids.setdefault(annotation.category, set()).add(annotation.category_id)
    if ambiguous := sorted(name for name, found in ids.items() if len(found) > 1):
        notes.append(f"{JOINED_CATEGORIES}: {name_some(ambiguous)}.")
    return {name: min(found) for name, found in ids.items() if len(found) == 1}


def _notes_on_copies(ids: list[str], labels: np.ndarray, groups: np.ndarray) -> list[str]:
    is_copy = groups != np.arange(len(ids))
    conflicts = labels != labels[groups]
    notes = []
    for title, chosen in [
        ("Duplicates (the same picture, or nearly, twice in a class)", is_copy & ~conflicts),
        ("Label conflicts (the same picture, or nearly, in two classes)", conflicts),
    ]:
        if pairs := [f"{ids[groups[row]]} = {ids[row]}" for row in np.flatnonzero(chosen)]:
            notes.append(f"{title}: {name_some(pairs)}.")
    return notes

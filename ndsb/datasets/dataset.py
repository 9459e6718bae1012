"""A labelled set of images, with its pixels left on disk."""

import os
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ndsb.datasets.cache import open_cached
from ndsb.datasets.preprocessing import Preprocessing
from ndsb.datasets.records import read_records
from ndsb.datasets.wording import name_some
from ndsb.errors import UserError


class PixelFile:
    """Square images stored one after another. Threads may read at the same time."""

    def __init__(self, descriptor: int, shape: tuple[int, ...]) -> None:
        self._descriptor = descriptor
        self._shape = shape
        weakref.finalize(self, os.close, descriptor)

    def read(self, rows: list[int]) -> NDArray[np.uint8]:
        images = np.empty((len(rows), *self._shape), np.uint8)
        for image, row in zip(images, rows, strict=True):
            if os.preadv(self._descriptor, [image.data], row * image.size) != image.size:
                raise UserError("The image cache was damaged while in use. Run again, and it is rebuilt.")
        return images

    def __reduce__(self) -> str:
        raise TypeError("A Dataset holds an open file. Call load_dataset in each process.")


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
    digest: str  # Of the ids, labels and original pixels.
    _pixel_file: PixelFile

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Dataset of {len(self):,} images in {len(self.classes):,} classes>"

    def pixels(self, indices: ArrayLike) -> NDArray[np.uint8]:
        """Read preprocessed images, in any order: (len(indices), channels, side, side)."""
        rows = range(len(self))  # Indexing a range checks the bounds and allows negative indices.
        return self._pixel_file.read([rows[index] for index in np.asarray(indices)])

    def batch(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These images' pixels and sizes."""
        return self.pixels(indices), self.sizes[indices]


def load_dataset(
    paths: Sequence[Path], preprocessing: Preprocessing, progress: bool = True, labelled: bool = True
) -> Dataset:
    """Read class folders or zips of them, through the cache. If not `labelled`, there are no `classes`."""
    notes: list[str] = []
    records = read_records(paths, labelled, note=notes.append)
    index, descriptor = open_cached(paths, records, preprocessing, progress)
    readable = [record for record in records if record.id not in index.skipped]
    ids = [record.id for record in readable]
    names, labels = np.unique([str(record.label) for record in readable], return_inverse=True)
    classes = names.tolist()
    if unreadable := {str(record.label) for record in records} - set(classes):
        notes.append(f"Classes left out for having no readable image: {name_some(sorted(unreadable))}.")
    if single := names[np.bincount(labels) == 1].tolist():
        notes.append(f"Classes with only one image, too few to both learn and score: {name_some(single)}.")
    return Dataset(
        ids=ids,
        classes=classes if labelled else [],
        labels=labels.astype(np.int32),
        sizes=index.sizes,
        fingerprints=index.fingerprints,
        groups=index.groups,
        skipped=list(index.skipped.items()),
        notes=notes + _notes_on_copies(ids, labels, index.groups),
        digest=index.digest,
        _pixel_file=PixelFile(descriptor, preprocessing.shape),
    )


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

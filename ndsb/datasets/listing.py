"""All the images of some inputs, under distinct ids, in a few dozen bytes each."""

import os
import pickle
import warnings
import zlib
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from ndsb.datasets.files.trees import is_zip, printable
from ndsb.datasets.records import BinFacts, Block, Reading, Record, is_image
from ndsb.datasets.samples import Sample
from ndsb.datasets.sources.ifcb import bin_stem
from ndsb.datasets.sources.recognising import input_records
from ndsb.errors import UserError
from ndsb.support.wording import name_some

RECORDS_IN_A_PAGE = 512


class Listing:
    """Records in blocks and packed pages, which exist only in this job's memory."""

    def __init__(self, prefixes: dict[Path, str], reading: Reading) -> None:
        self.pages: list[bytes | Block] = []
        self.counts = dict.fromkeys(prefixes, 0)  # of each input's records
        self.sizes: Counter[str | None] = Counter()  # of each sample's
        self.reading = reading
        self._id_hashes = array("q")  # of the records outside blocks
        for path, prefix in prefixes.items():
            reading.prefix = prefix
            for _, items in groupby(input_records(path, reading), type):
                while page := list(islice(items, RECORDS_IN_A_PAGE)):
                    self.counts[path] += self._add(page)
        self.samples: dict[str, Sample] = dict.fromkeys(filter(None, self.sizes), Sample()) | reading.samples

    def __len__(self) -> int:
        return sum(self.counts.values())

    def __iter__(self) -> Iterator[Record]:
        return (record for page in self.pages for record in unpack(page))

    def rows(self) -> Iterator[tuple[int, Record | Block]]:
        """Each block, and each record outside them, with its first row. No block is opened."""
        row = 0
        for page in self.pages:
            items: Sequence[Record | Block] = [page] if isinstance(page, Block) else unpack(page)
            yield from enumerate(items, row)
            row += len(page.numbers) if isinstance(page, Block) else len(items)

    @cached_property
    def weights(self) -> np.ndarray:
        """How many times each record counts, before its sample's `subsampling`: 1, except in size fractions."""
        if not (fractionated := self.reading.fractionated):
            return np.broadcast_to(1.0, len(self))
        return np.fromiter((record.subsampling if record.sample in fractionated else 1 for record in self), float)

    def repeated_ids(self) -> dict[str, bool]:
        """Each, and whether it is an EcoTaxa object's."""
        hashes = np.sort(np.fromiter((hash(r.id) for r in self), int) if self._blocks_may_clash() else self._id_hashes)
        suspects = set(hashes[1:][hashes[1:] == hashes[:-1]].tolist())
        found = [(r.id, bool(r.annotation)) for r in (self if suspects else ()) if hash(r.id) in suspects]
        counts = Counter(id_ for id_, _ in found)
        return {id_: is_object for id_, is_object in sorted(found) if counts[id_] > 1}

    def _blocks_may_clash(self) -> bool:
        samples = [page.sample for page in self.pages if isinstance(page, Block)]
        others = (item.id.rpartition("_")[0] for _, item in self.rows() if isinstance(item, Record))
        return bool(samples) and (len(set(samples)) < len(samples) or not set(samples).isdisjoint(others))

    def _add(self, page: list[Any]) -> int:
        """Blocks or else records. Returns the number of their images."""
        if isinstance(page[0], Block):
            self.pages += page
            for block in page:
                self.sizes[block.sample] += len(block.numbers)
            return sum(len(block.numbers) for block in page)
        self.pages.append(zlib.compress(pickle.dumps(list(map(tuple, page))), 1))
        self._id_hashes.extend([hash(record.id) for record in page])
        self.sizes.update([record.sample for record in page])
        return len(page)


def unpack(page: bytes | Block) -> list[Record]:
    return page.records() if isinstance(page, Block) else list(map(Record._make, pickle.loads(zlib.decompress(page))))


def list_images(
    paths: Sequence[Path],
    labelled: bool,
    note: Callable[[str], None] = warnings.warn,
    ignore: Collection[Path] = (),
    bins: dict[str, BinFacts] | None = None,
) -> Listing:
    """The images of each path in turn. `note` is told of whatever is left out.

    The tables in `ignore` are not taken for an input's own, even if they lie in it.
    `bins`, from an earlier listing's `reading`, spare opening the bins that have not changed.
    """
    if not paths:
        raise UserError("No data was given. Name a folder or a zip of images.")
    # A bin's three files are one input.
    inputs = list({bin_stem(real := path.resolve().as_posix()) or real: path for path in paths}.values())
    ignored = frozenset(map(os.path.realpath, ignore)) - frozenset(map(os.path.realpath, inputs))
    listing = _distinct_listing(inputs, Reading(labelled, ignored, bins=bins or {}))
    for text in listing.reading.notes:
        note(text)
    if not len(listing) and (count := listing.reading.not_validated):
        raise UserError(
            f"None of the {count:,} objects in {name_some(list(map(str, inputs)))} is validated, and a prediction "
            "is no label. Validate some in EcoTaxa, and export them again."
        )
    if not len(listing) and (labelled or not listing.samples):
        raise UserError(f"No usable image is listed in {name_some(list(map(str, inputs)))}. Check the files and rows.")
    return listing


def read_records(paths: Sequence[Path], labelled: bool, note: Callable[[str], None] = warnings.warn) -> list[Record]:
    """`list_images`, for when they are few enough to hold unpacked."""
    return list(list_images(paths, labelled, note))


def _distinct_listing(inputs: list[Path], reading: Reading) -> Listing:
    """What clashes is known only at the end, and then the inputs are listed again with that in mind."""
    prefixes, shared = dict.fromkeys(inputs, ""), list[str]()
    while True:
        known = prefixes, reading.repeated_objects, reading.raw_samples.copy()
        listing = Listing(prefixes, reading)
        repeated = listing.repeated_ids()
        objects = reading.repeated_objects | {id_ for id_, is_object in repeated.items() if is_object}
        clashes = [id_ for id_, is_object in repeated.items() if not is_object]
        clashes = clashes or [name for name, trees in reading.sample_folders.items() if len(trees) > 1]
        clashes = clashes or _inside_others(inputs)
        if clashes and not shared and len(set(_prefixes(inputs).values())) > 1:
            prefixes, shared = _prefixes(inputs), clashes
        raw_samples = known[2] | (reading.raw_samples & reading.exported.keys())
        if known == (prefixes, objects, raw_samples):
            break
        reading = Reading(reading.labelled, reading.ignored, objects, raw_samples, reading.bins)
    if repeated:
        raise UserError(f"Several images have the same id: {name_some([*repeated])}. Rename or remove them.")
    if shared:
        reading.notes.append(f"Ids start with their input's name, because several inputs hold {name_some(shared)}.")
    if objects:
        reading.notes.append(f"Ids that several objects have start with their sample: {name_some(sorted(objects))}.")
    return listing


def _inside_others(inputs: list[Path]) -> list[str]:
    """The folders and images that are also reached through another input, under other ids."""
    places = {path.resolve(): path for path in inputs}
    inside = (path for place, path in places.items() if not places.keys().isdisjoint(place.parents))
    return [path.name for path in inside if path.is_dir() or is_image(path.name)]


def _prefixes(inputs: list[Path]) -> dict[Path, str]:
    places = [path.resolve() for path in inputs]
    # Two drives have no folder in common.
    common = len(set.intersection(*(set(place.parents) for place in places)))
    containers = [place if place.is_dir() or is_zip(place) else place.parent for place in places]
    prefixes = [printable("".join(f"{part.rstrip(os.sep)}/" for part in place.parts[common:])) for place in containers]
    return dict(zip(inputs, prefixes, strict=True))

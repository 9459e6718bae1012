"""All the images of some inputs, under distinct ids, in a few dozen bytes each."""

import hashlib
import os
import pickle
import warnings
import zlib
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from ndsb.datasets.files.trees import is_zip, printable
from ndsb.datasets.records import Reading, Record
from ndsb.datasets.samples import Sample
from ndsb.datasets.sources.ifcb import bin_stem
from ndsb.datasets.sources.recognising import input_records
from ndsb.errors import UserError
from ndsb.support.wording import name_some

RECORDS_IN_A_PAGE = 512


class Listing:
    """Records in packed pages, which exist only in this job's memory."""

    def __init__(self, prefixes: dict[Path, str], labelled: bool) -> None:
        self.pages: list[bytes] = []
        self.counts = dict.fromkeys(prefixes, 0)  # of each input's records
        self.reading = Reading(labelled)
        self._id_hashes, digest, met = array("q"), hashlib.sha256(), {}
        records = self._read(prefixes)
        while page := list(islice(records, RECORDS_IN_A_PAGE)):
            self.pages.append(zlib.compress(pickle.dumps(page), 1))
            self._id_hashes.extend([hash(record.id) for record in page])
            digest.update(ascii([(record.id, record.sample, record.stamp) for record in page]).encode())
            met.update(dict.fromkeys([record.sample for record in page], Sample()))
        self.digest = digest.hexdigest()  # of all that could change an image's answer or its row
        self.samples: dict[str, Sample] = {name: s for name, s in (met | self.reading.samples).items() if name}

    def __len__(self) -> int:
        return len(self._id_hashes)

    def __iter__(self) -> Iterator[Record]:
        return (record for page in self.pages for record in unpack(page))

    @cached_property
    def weights(self) -> np.ndarray:
        """How many times each record counts, before its sample's `subsampling`: 1, except in size fractions."""
        if not (fractionated := self.reading.fractionated):
            return np.broadcast_to(1.0, len(self))
        return np.fromiter((record.subsampling if record.sample in fractionated else 1 for record in self), float)

    def pages_from(self, count: int) -> list[bytes]:
        """Those after the pages that hold the first `count` records."""
        return self.pages[-(-count // RECORDS_IN_A_PAGE) :]

    def repeated_ids(self) -> list[str]:
        hashes = np.sort(self._id_hashes)
        suspects = set(hashes[1:][hashes[1:] == hashes[:-1]].tolist())
        return _repeated(record.id for record in self if hash(record.id) in suspects) if suspects else []

    def _read(self, prefixes: dict[Path, str]) -> Iterator[Record]:
        for path, prefix in prefixes.items():
            self.reading.prefix = prefix
            for record in input_records(path, self.reading):
                self.counts[path] += 1
                yield record


def unpack(page: bytes) -> list[Record]:
    return pickle.loads(zlib.decompress(page))


def list_images(paths: Sequence[Path], labelled: bool, note: Callable[[str], None] = warnings.warn) -> Listing:
    """The images of each path in turn. `note` is told of whatever is left out."""
    if not paths:
        raise UserError("No data was given. Name a folder or a zip of images.")
    # A bin's three files are one input.
    inputs = list({bin_stem(real := str(path.resolve())) or real: path for path in paths}.values())
    listing = Listing(dict.fromkeys(inputs, ""), labelled)
    repeated = listing.repeated_ids()
    shared = repeated or [name for name, trees in listing.reading.sample_folders.items() if len(trees) > 1]
    if shared and len(set((prefixes := _prefixes(inputs)).values())) > 1:
        listing = Listing(prefixes, labelled)
        listing.reading.notes.append(
            f"Ids start with their input's name, because several inputs hold {name_some(shared)}."
        )
        repeated = listing.repeated_ids()
    if repeated:
        raise UserError(f"Several images have the same id: {name_some(repeated)}. Rename or remove them.")
    for text in listing.reading.notes:
        note(text)
    if not len(listing) and (labelled or not listing.samples):
        raise UserError(f"No usable image is listed in {name_some(list(map(str, inputs)))}. Check the tables' rows.")
    return listing


def read_records(paths: Sequence[Path], labelled: bool, note: Callable[[str], None] = warnings.warn) -> list[Record]:
    """`list_images`, for when they are few enough to hold unpacked."""
    return list(list_images(paths, labelled, note))


def _prefixes(inputs: list[Path]) -> dict[Path, str]:
    places = [path.resolve() for path in inputs]
    common = os.path.commonpath([place.parent for place in places])
    containers = [place if place.is_dir() or is_zip(place) else place.parent for place in places]
    prefixes = ["".join(f"{printable(part)}/" for part in place.relative_to(common).parts) for place in containers]
    return dict(zip(inputs, prefixes, strict=True))


def _repeated(ids: Iterable[str]) -> list[str]:
    return [id_ for id_, count in Counter(ids).items() if count > 1]

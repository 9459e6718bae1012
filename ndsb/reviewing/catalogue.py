"""The images under review: their ids as `predict` gives them, the input's own labels, and a way to each picture."""

import hashlib
import pickle
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from ndsb.datasets import Listing, Picture, list_images
from ndsb.datasets.selection import identity
from ndsb.errors import UserError
from ndsb.support.files import write_bytes
from ndsb.support.wording import name_some

# Few, since a screen's images come from all over. But neighbours often share a file, which is then opened once.
IMAGES_IN_A_PAGE = 32


@dataclass(frozen=True, eq=False)
class Catalogue:
    ids: list[str]
    keys: np.ndarray  # Each changes when its image may have.
    draw: np.ndarray  # The rows in the order of the spot check, which depends on nothing but their ids.
    pages: list[bytes]
    stated: list[str | None]  # the label in a table or export of the input
    folders: list[str | None]  # the label, if folders are classes

    def __len__(self) -> int:
        return len(self.ids)

    def readers(self, page: int) -> list[Callable[..., Picture]]:
        return pickle.loads(zlib.decompress(self.pages[page]))

    def picture(self, row: int) -> Picture:
        page, place = divmod(row, IMAGES_IN_A_PAGE)
        return self.readers(page)[place]()

    def is_same(self, other: "Catalogue") -> bool:
        return np.array_equal(self.keys, other.keys) and (self.stated, self.folders) == (other.stated, other.folders)

    def save(self, path: Path) -> None:
        write_bytes(path, zlib.compress(pickle.dumps(self), 1))


def load_catalogue(path: Path) -> Catalogue | None:
    try:
        return pickle.loads(zlib.decompress(path.read_bytes()))
    except (OSError, zlib.error):
        return None


def make_catalogue(inputs: Sequence[Path], labels: Path, note: Callable[[str], None]) -> Catalogue:
    listing = list_images(inputs, labelled=False, note=note, ignore=[labels])
    if not len(listing):
        raise UserError(f"There is no image in {name_some(list(map(str, inputs)))}. Name other data.")
    ids, keys, pages, records = list[str](), [], [], iter(listing)
    while page := list(islice(records, IMAGES_IN_A_PAGE)):
        ids += [record.id for record in page]
        keys.append(_hashes(f"{record.id}\0{record.stamp}" for record in page))
        pages.append(zlib.compress(pickle.dumps([record.read for record in page]), 1))
    return Catalogue(ids, np.concatenate(keys), _hashes(ids).argsort(), pages, *_own_labels(inputs, labels, listing))


def _own_labels(inputs: Sequence[Path], labels: Path, listing: Listing) -> tuple[list[str | None], list[str | None]]:
    """Those that tables state, and those that folders suggest."""
    stated, folders, names = dict[int, str | None](), dict[int, str | None](), dict[str | None, str | None]()
    for path in inputs:
        try:
            labelled = list_images([path], labelled=True, note=lambda _: None, ignore=[labels])
        except UserError:  # It has no labels. Any other fault has shown in listing it without them.
            continue
        own = stated if labelled.reading.tables else folders
        own |= {hash(identity(r)): names.setdefault(r.label, r.label) for r in labelled if not r.model_labelled}
    identities = [hash(identity(record)) for record in listing] if names else [0] * len(listing)
    return list(map(stated.get, identities)), list(map(folders.get, identities))


def _hashes(texts: Iterable[str]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts), "<u8")

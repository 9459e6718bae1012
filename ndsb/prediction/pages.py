"""Cutting each sample's images into pages, whose answers are saved one by one.

A page never holds two samples. So its key is the same whatever else the job holds.
"""

import hashlib
import io
import pickle
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ndsb.datasets import Listing, Picture, Record
from ndsb.datasets.records import Block

IMAGES_IN_A_PAGE = 512

# A record's id, `read` and `stamp`: all of it that an answer depends on.
Image = tuple[str, Callable[..., Picture], str]


class Page(NamedTuple):
    sample: str | None
    rows: np.ndarray  # of its images in the listing
    key: str  # It changes with anything that could change one of their answers.
    pack: Callable[[], bytes]  # its images, for another thread or machine


def cut_pages(listing: Listing, classifier_digest: str) -> list[Page]:
    """In the order in which they become whole, since a table may list the samples' images in any order."""
    pages: list[Page] = []
    left = listing.sizes.copy()
    open_pages: dict[str | None, dict[int, Record]] = defaultdict(dict)
    for row, item in listing.rows():
        if isinstance(item, Block):
            pages += _block_pages(item, row, classifier_digest)
            left[item.sample] -= len(item.numbers)
        else:
            open_pages[item.sample][row] = item
            left[item.sample] -= 1
        if (records := open_pages.get(item.sample)) and (len(records) == IMAGES_IN_A_PAGE or not left[item.sample]):
            del open_pages[item.sample]
            images = _pickled(records.values())
            rows, key = np.fromiter(records, np.uint32), _key(classifier_digest.encode() + images)
            pages.append(Page(item.sample, rows, key, partial(bytes, zlib.compress(images, 1))))
    return pages


def bundled(pages: Iterable[Page]) -> Iterator[list[Page]]:
    """Small pages together, with no more images than a full one."""
    bundle, size = list[Page](), 0
    for page in pages:
        if (size := size + len(page.rows)) > IMAGES_IN_A_PAGE:
            yield bundle
            bundle, size = [], len(page.rows)
        bundle.append(page)
    if bundle:
        yield bundle


def joined(pages: list[Page]) -> Page:
    """One to classify, but not to save."""

    def pack() -> bytes:
        return zlib.compress(pickle.dumps([image for page in pages for image in unpack_page(page.pack())]), 1)

    return pages[0] if len(pages) == 1 else Page(None, np.concatenate([page.rows for page in pages]), "", pack)


def unpack_page(packed: bytes) -> list[Image]:
    return pickle.loads(zlib.decompress(packed))


def _block_pages(block: Block, first_row: int, classifier_digest: str) -> Iterator[Page]:
    """Their keys are known without opening the block, which most nights is never done."""
    for start in range(0, len(block.numbers), IMAGES_IN_A_PAGE):
        end = min(start + IMAGES_IN_A_PAGE, len(block.numbers))
        key = _key(f"{classifier_digest} {block.stamp}".encode() + block.numbers[start:end].tobytes())
        rows = np.arange(first_row + start, first_row + end, dtype=np.uint32)
        yield Page(block.sample, rows, key, partial(_pack_part, block, start, end))


def _pack_part(block: Block, start: int, end: int) -> bytes:
    return zlib.compress(_pickled(_opened(block)[start:end]), 1)


@lru_cache(maxsize=2)  # Measuring may be at another block than classifying.
def _opened(block: Block) -> list[Record]:
    return block.records()


def _pickled(records: Iterable[Record]) -> bytes:
    pickler = pickle.Pickler(stream := io.BytesIO(), protocol=5)
    pickler.fast = True  # Or the bytes would depend on which equal values happen to be one object.
    pickler.dump([(record.id, record.read, record.stamp) for record in records])
    return stream.getvalue()


def _key(facts: bytes) -> str:
    return hashlib.sha256(facts).hexdigest()[:32]

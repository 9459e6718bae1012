"""Cutting each sample's images into pages, which are classified and saved one by one.

A page never holds two samples. So its answers, down to their rounding, are the same whatever else the job holds.
"""

import hashlib
import io
import pickle
import zlib
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ndsb.datasets import Listing, Picture

IMAGES_IN_A_PAGE = 512

# A record's id, `read` and `stamp`: all of it that an answer depends on.
Image = tuple[str, Callable[..., Picture], str]


class Page(NamedTuple):
    sample: str | None
    rows: np.ndarray  # of its images in the listing
    key: str  # It changes with anything that could change one of their answers.
    packed: bytes


def cut_pages(listing: Listing, classifier_digest: str) -> list[Page]:
    """In the order in which they become whole, since a table may list the samples' images in any order."""
    pages, left = [], listing.sizes.copy()
    open_pages: dict[str | None, dict[int, Image]] = defaultdict(dict)
    for row, record in enumerate(listing):
        images = open_pages[sample := record.sample]
        images[row] = record.id, record.read, record.stamp
        left[sample] -= 1
        if len(images) == IMAGES_IN_A_PAGE or not left[sample]:
            pages.append(_page(sample, open_pages.pop(sample), classifier_digest))
    return pages


def unpack_page(packed: bytes) -> list[Image]:
    return pickle.loads(zlib.decompress(packed))


def _page(sample: str | None, images: dict[int, Image], classifier_digest: str) -> Page:
    pickler = pickle.Pickler(stream := io.BytesIO(), protocol=5)
    pickler.fast = True  # Or the bytes would depend on which equal values happen to be one object.
    pickler.dump(list(images.values()))
    key = hashlib.sha256(classifier_digest.encode() + stream.getvalue()).hexdigest()[:32]
    return Page(sample, np.fromiter(images, np.uint32), key, zlib.compress(stream.getvalue(), 1))

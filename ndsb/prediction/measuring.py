"""`--measure`: each page's sizes, found while the network runs and saved beside its answers."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ndsb.datasets import Listing, Record, UnreadableImage
from ndsb.errors import UserError
from ndsb.prediction.pages import Page, bundled, unpack_page
from ndsb.prediction.sampling import Sampling
from ndsb.prediction.saved_arrays import load_array, save_array
from ndsb.support.files import source_hash
from ndsb.support.progress import image_bar, say

SIZES = {"area": 2, "esd": 1, "major": 1, "minor": 1, "biovolume": 3}  # each with its power of a length
SUFFIX, UNREADABLE = ".measures", -1
# Fewer do not repay starting the processes.
FEWEST_IMAGES_FOR_PROCESSES = 3000
_CODE_DIGEST = source_hash("prediction/measures.py", "datasets/images")


def size_columns(unit: str) -> list[str]:
    return [f"{name}_{unit}{power if power > 1 else ''}" for name, power in SIZES.items()]


def pixel_sizes(listing: Listing, sampling: Sampling, option: float | None) -> np.ndarray:
    """Each image's, in micrometres, or NaN: from --samples, or else the option, or else the files."""
    stated, given = np.full((2, len(listing)), np.nan, np.float32)
    for row, item in listing.rows():
        if isinstance(item, Record):
            stated[row] = item.pixel_size
    for name, sample in sampling.samples.items():
        given[sampling.rows[name]] = sample.pixel_size
    is_open = np.isnan(given)
    if option and len(other := stated[is_open & (abs(stated / option - 1) > 0.001)]):
        if np.isnan(stated[is_open]).any():
            raise UserError(
                f"Some of these files state a pixel size of {other[0]:g}, and others none. "
                "In place of --pixel-size, give each sample's in a column pixel_size of --samples."
            )
        say(f"The files state a pixel size of {other[0]:g}, and --pixel-size replaces it.")
    return np.where(is_open, np.float32(option) if option else stated, given)


@contextmanager
def measuring(folder: Path, pages: Sequence[Page]) -> Iterator[None]:
    """Other processes measure the unsaved pages during the block: measuring holds the GIL."""
    unsaved = [page for page in pages if load_array(_path(folder, page), len(page.rows), _CODE_DIGEST) is None]
    if (total := sum(len(page.rows) for page in unsaved)) < FEWEST_IMAGES_FOR_PROCESSES:
        yield
        return
    from joblib import Parallel, delayed  # type: ignore[import-untyped]

    tasks = (
        delayed(_measure_pages)([(_path(folder, page), page.pack()) for page in bundle]) for bundle in bundled(unsaved)
    )
    finished = Parallel(-1, return_as="generator", batch_size=1)(tasks)
    try:
        yield
        with image_bar(total) as bar:
            for count in finished:
                bar.update(count)
    finally:
        with warnings.catch_warnings(action="ignore"):  # It would count the tasks that were cancelled.
            finished.close()


def saved_sizes(folder: Path, pages: Sequence[Page], is_readable: np.ndarray) -> np.ndarray:
    """(images, SIZES) in pixels, and NaN for a blank image. Whatever is not yet saved is measured here."""
    sizes = np.empty((len(is_readable), len(SIZES)), np.float32)
    for page in pages:
        path = _path(folder, page)
        own = load_array(path, len(page.rows), _CODE_DIGEST)
        if own is None or (own[is_readable[page.rows]] == UNREADABLE).any():
            own = _measure_page(path, page.pack())
        sizes[page.rows] = own
    if (sizes[is_readable] == UNREADABLE).any():
        raise UserError("Some images were classified, but can no longer be read to measure them. Check the files.")
    return sizes


def _path(folder: Path, page: Page) -> Path:
    return folder / f"{page.key}{SUFFIX}"


def _measure_pages(pages: list[tuple[Path, bytes]]) -> int:
    return sum(len(_measure_page(*page)) for page in pages)


def _measure_page(path: Path, packed: bytes) -> np.ndarray:
    from ndsb.prediction.measures import measure

    images = unpack_page(packed)
    sizes = np.empty((len(images), len(SIZES)), np.float32)
    for row, (_, read, _) in enumerate(images):
        try:
            sizes[row] = measure(read(colour=False)) or np.nan
        except UnreadableImage:
            sizes[row] = UNREADABLE
    save_array(path, sizes, _CODE_DIGEST)
    return sizes

"""Preprocessed images on disk: a folder for each set of sources and settings, guarded by a lock."""

import hashlib
import json
import math
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import PIL
import platformdirs
from filelock import FileLock, Timeout
from tqdm import tqdm

from ndsb.datasets.copies import copy_groups
from ndsb.datasets.images.decoding import UnreadableImage
from ndsb.datasets.images.fingerprints import FINGERPRINT_BYTES, fingerprint
from ndsb.datasets.images.preprocessing import Preprocessing
from ndsb.datasets.index import Index, read_index, write_index
from ndsb.datasets.records import Record
from ndsb.errors import UserError
from ndsb.support.files import replacing, source_hash
from ndsb.support.wording import name_some

INDEX = "index.h5"
PIXELS = "pixels.u8"
ENTRY_PATTERN = "[0-9a-f]" * 64


def open_cached(
    paths: Sequence[Path], records: list[Record], preprocessing: Preprocessing, progress: bool
) -> tuple[Index, int]:
    """Return the index and a descriptor of the pixel file, which stays valid if the entry is rebuilt."""
    root = Path(os.environ.get("NDSB_CACHE") or platformdirs.user_cache_dir("ndsb")).absolute() / "datasets"
    sources = [str(path.resolve()) for path in paths]
    entry = root / _hash([sources, asdict(preprocessing)])
    stamp = _hash([_code_version(), [(r.id, r.label, r.sample, r.stamp) for r in records]])
    try:
        root.mkdir(parents=True, exist_ok=True)
        with _lock(entry):
            index = _intact_index(entry)
            if index is None or index.stamp != stamp:
                shutil.rmtree(entry, ignore_errors=True)
                _remove_stale_entries(root, sources, stamp)
                entry.mkdir()
                index = _build(entry, sources, stamp, records, preprocessing, progress)
            return index, os.open(entry / PIXELS, os.O_RDONLY)
    except OSError as error:
        raise UserError(
            f"Cannot write the image cache in {root}: {error.strerror}. It needs about "
            f"{len(records) * math.prod(preprocessing.shape) // 10**6 + 1:,} MB. "
            "Free some space, or set NDSB_CACHE to another folder."
        ) from error


def _build(
    entry: Path,
    sources: list[str],
    stamp: str,
    records: list[Record],
    preprocessing: Preprocessing,
    show: bool,
) -> Index:
    sizes = np.zeros((len(records), 2), np.int32)
    fingerprints = np.zeros((len(records), FINGERPRINT_BYTES), np.uint8)
    skipped: dict[str, str] = {}
    digest = hashlib.sha256()
    count = 0
    with (
        replacing(entry / PIXELS) as partial,
        partial.open("wb") as pixels,
        tqdm(records, "Reading", unit=" images", leave=False, delay=0.5, disable=None if show else True) as bar,
    ):
        for record in bar:
            try:
                picture = record.read()
            except UnreadableImage as error:
                skipped[record.id] = str(error)
                continue
            square, sizes[count] = preprocessing.apply(picture)
            pixels.write(square.data)
            fingerprints[count] = fingerprint(picture)
            facts = [record.id, record.label, picture.shape, *([record.sample] if record.sample else [])]
            digest.update(json.dumps(facts).encode() + picture.tobytes())
            count += 1
        if count == 0:
            reasons = [f"{id_} ({reason})" for id_, reason in skipped.items()]
            raise UserError(f"None of the images can be read: {name_some(reasons)}. Check the files.")
    index = Index(
        sources=sources,
        stamp=stamp,
        pixels_stamp=_pixels_stamp(entry),
        digest=digest.hexdigest(),
        skipped=skipped,
        sizes=sizes[:count],
        fingerprints=fingerprints[:count],
        groups=copy_groups(fingerprints[:count]),
    )
    write_index(entry / INDEX, index, entry / PIXELS, preprocessing.shape)
    return index


def _intact_index(entry: Path) -> Index | None:
    index = read_index(entry / INDEX)
    return index if index and (entry / PIXELS).is_file() and index.pixels_stamp == _pixels_stamp(entry) else None


def _pixels_stamp(entry: Path) -> str:
    status = (entry / PIXELS).stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def _remove_stale_entries(root: Path, sources: list[str], stamp: str) -> None:
    """Remove what killed runs left, entries whose data is gone, and older states of these sources."""
    for entry in root.glob(ENTRY_PATTERN):
        with suppress(Timeout, PermissionError), _lock(entry).acquire(blocking=False):
            index = _intact_index(entry)
            if (
                index is None
                or not all(map(os.path.exists, index.sources))
                or (index.sources == sources and index.stamp != stamp)
            ):
                shutil.rmtree(entry, ignore_errors=True)


def _lock(entry: Path) -> FileLock:
    return FileLock(entry.with_suffix(".lock"))


def _code_version() -> list[str]:
    return [PIL.__version__, source_hash(Path(__file__).parent)]


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()

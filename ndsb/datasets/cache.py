"""Preprocessed images on disk: a folder for each state of the sources and the settings, guarded by a lock."""

import errno
import hashlib
import io
import json
import math
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import IO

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
from ndsb.support.files import file_checksum, replacing, source_hash
from ndsb.support.wording import name_some

INDEX = "index.h5"
PIXELS = "pixels.u8"
ENTRY_PATTERN = "[0-9a-f]" * 64
NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


def cache_root() -> Path:
    return Path(os.environ.get("NDSB_CACHE") or platformdirs.user_cache_dir("ndsb")).absolute()


def open_cached(
    paths: Sequence[Path], records: list[Record], preprocessing: Preprocessing, progress: bool
) -> tuple[Index, IO[bytes]]:
    """Return the index and the open pixel file, which stays valid if the entry is rebuilt.

    Records that come from no `paths` are in memory already, and so are their pixels.
    """
    if not paths:
        pixels = io.BytesIO()
        return _preprocess(records, preprocessing, pixels, progress), pixels
    root = cache_root() / "datasets"
    sources = [str(path.resolve()) for path in paths]
    stamp = _hash([_code_version(), [(r.id, r.label, r.sample, r.time, r.stamp) for r in records]])
    # Changed images get a new folder: a run may have the old one open, and then Windows cannot replace it.
    entry = root / _hash([sources, asdict(preprocessing), stamp])
    try:
        root.mkdir(parents=True, exist_ok=True)
        with _lock(entry):
            index = read_index(entry / INDEX)
            if index is None or index.pixels_checksum != file_checksum(entry / PIXELS):
                shutil.rmtree(entry, ignore_errors=True)
                _remove_stale_entries(root, sources, stamp)
                entry.mkdir(exist_ok=True)
                with replacing(entry / PIXELS) as partial, partial.open("wb") as file:
                    index = _preprocess(records, preprocessing, file, progress)
                index = replace(index, sources=sources, stamp=stamp, pixels_checksum=file_checksum(entry / PIXELS))
                write_index(entry / INDEX, index, entry / PIXELS, preprocessing.shape)
            return index, (entry / PIXELS).open("rb", buffering=0)
    except OSError as error:
        size = len(records) * math.prod(preprocessing.shape) // 10**6 + 1
        advice = f"It needs about {size:,} MB. Free some space" if error.errno in NO_ROOM else "Delete that folder"
        raise UserError(
            f"Cannot write the image cache in {root}: {error.strerror}. {advice}, or set NDSB_CACHE to another folder."
        ) from error


def _preprocess(records: list[Record], preprocessing: Preprocessing, pixels: IO[bytes], show: bool) -> Index:
    sizes = np.zeros((len(records), 2), np.int32)
    fingerprints = np.zeros((len(records), FINGERPRINT_BYTES), np.uint8)
    skipped: dict[str, str] = {}
    digest = hashlib.sha256()
    count = 0
    with tqdm(records, "Reading", unit=" images", leave=False, delay=0.5, disable=None if show else True) as bar:
        for record in bar:
            try:
                picture = record.read()
            except UnreadableImage as error:
                skipped[record.id] = str(error)
                continue
            square, sizes[count] = preprocessing.apply(picture)
            pixels.write(square.data)
            # Within a sample, as of a flow-through instrument, the next image is of the next organism.
            fingerprints[count] = fingerprint(picture, None if record.sample else record.time)
            # Stored runs are resumed by this digest, so it must never change.
            facts = [record.id, record.label, picture.shape, *([record.sample] if record.sample else [])]
            digest.update(json.dumps(facts).encode() + picture.tobytes())
            count += 1
    if count == 0:
        reasons = [f"{id_} ({reason})" for id_, reason in skipped.items()]
        raise UserError(f"None of the images can be read: {name_some(reasons)}. Check the files.")
    labels = np.array([str(record.label) for record in records if record.id not in skipped])
    groups = copy_groups(fingerprints[:count], np.unique(labels, return_inverse=True)[1])
    return Index(digest.hexdigest(), skipped, sizes[:count], fingerprints[:count], groups)


def _remove_stale_entries(root: Path, sources: list[str], stamp: str) -> None:
    """Remove what killed runs left, entries whose data is gone, and older states of these sources."""
    for entry in root.glob(ENTRY_PATTERN):
        with suppress(Timeout, PermissionError), _lock(entry).acquire(blocking=False):
            index = read_index(entry / INDEX)
            if (
                index is None
                or not all(map(os.path.exists, index.sources))
                or (index.sources == sources and index.stamp != stamp)
            ):
                shutil.rmtree(entry, ignore_errors=True)


def _lock(entry: Path) -> FileLock:
    return FileLock(entry.with_suffix(".lock"))


def _code_version() -> list[str]:
    """Of what turns a record into pixels, fingerprints and groups. The records themselves are in the stamp."""
    code = [Path(__file__).with_name(name) for name in ("files", "sources", "images", "copies", "cache.py")]
    return [PIL.__version__, source_hash(*code)]


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()

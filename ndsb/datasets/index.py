"""What is known of each cached image, and the HDF5 file that holds it."""

import hashlib
import io
import json
from dataclasses import dataclass, field
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from ndsb.support.files import write_bytes

CHECKSUM_BYTES = hashlib.sha256().digest_size


@dataclass(frozen=True)
class Index:
    digest: str
    skipped: dict[str, str]  # The reason for each id. The arrays have a row for each other record.
    sizes: NDArray[np.int32]
    fingerprints: NDArray[np.uint8]
    groups: NDArray[np.int64]
    # For an index on disk:
    sources: list[str] = field(default_factory=list)
    stamp: str = ""  # Of the source files and of our code.
    pixels_checksum: str = ""


def write_index(path: Path, index: Index, pixels: Path, shape: tuple[int, ...]) -> None:
    # HDF5 can crash the process once a write has failed, so it writes to memory only,
    # and the pixels are an external dataset, which Python has already written.
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        for name, value in vars(index).items():
            file[name] = value if isinstance(value, np.ndarray) else json.dumps(value)
        file.create_dataset("pixels", (len(index.sizes), *shape), np.uint8, external=pixels)
    content = buffer.getvalue()
    write_bytes(path, content + hashlib.sha256(content).digest())


def read_index(path: Path) -> Index | None:
    """Return None if the file is missing, damaged or of another layout."""
    stored = path.read_bytes() if path.is_file() else b""
    content, checksum = stored[:-CHECKSUM_BYTES], stored[-CHECKSUM_BYTES:]
    if hashlib.sha256(content).digest() != checksum:
        return None
    with h5py.File(io.BytesIO(content)) as file:
        values = {name: data[()] for name, data in file.items() if name != "pixels"}
    if values.keys() != Index.__annotations__.keys():
        return None
    return Index(**{name: json.loads(v) if isinstance(v, bytes) else v for name, v in values.items()})

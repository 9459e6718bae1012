"""Files of what can be computed again. A checksum tells if one is damaged, or was written by other code."""

import os
import zlib
from pathlib import Path

import numpy as np

CHECKSUM_BYTES = 4


def save_checked(path: Path, body: bytes, digest: str = "") -> None:
    """Without waiting for the disk, which takes longer than classifying an image."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(_checksum(body, digest) + body)
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def load_checked(path: Path, digest: str = "") -> memoryview | None:
    try:
        content = memoryview(path.read_bytes())
    except FileNotFoundError:
        return None
    checksum, body = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
    return body if len(body) and checksum == _checksum(body, digest) else None


def save_array(path: Path, table: np.ndarray, digest: str = "") -> None:
    save_checked(path, table.astype("<f4").tobytes(), digest)


def load_array(path: Path, n_rows: int, digest: str = "") -> np.ndarray | None:
    return None if (body := load_checked(path, digest)) is None else np.frombuffer(body, "<f4").reshape(n_rows, -1)


def _checksum(body: bytes | memoryview, digest: str) -> bytes:
    return zlib.crc32(body, zlib.crc32(digest.encode())).to_bytes(CHECKSUM_BYTES)

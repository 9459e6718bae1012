"""Getting at a file's bytes, on disk or in a zip. A location can be pickled, and used from any thread."""

import io
import os
import shutil
import struct
import tempfile
import threading
import weakref
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import IO, Any, NamedTuple, TypeAlias

from ndsb.datasets.images.decoding import Picture, UnreadableImage, decode

MAX_FILE_BYTES = 256 * 2**20
ENTRY_HEADER = struct.Struct("<26x2H")  # ends with the lengths of the name and the extras, which the data follows


class ZipEntry(NamedTuple):
    archive: "File"
    offset: int
    packed_size: int
    size: int
    checksum: int
    method: int
    flags: int


Location: TypeAlias = str | ZipEntry


class File(NamedTuple):
    location: Location
    stamp: str  # Changes when the content may have.


class Handle:
    """A file that stays open while it is referred to. Threads may read at the same time."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock, self.size = file, threading.Lock(), file.seek(0, os.SEEK_END)
        weakref.finalize(self, file.close)

    def read(self, start: int, count: int) -> bytes:
        if not 0 <= start < self.size:
            return b""
        with self._lock:
            self._file.seek(start)
            return self._file.read(count)


class Cursor(io.RawIOBase):
    """A stream with a position of its own in a shared Handle."""

    def __init__(self, handle: Handle, position: int) -> None:
        self._handle, self._position = handle, position

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = self._handle.read(self._position, len(buffer))
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)


def disk_file(path: str) -> File:
    try:
        status = os.stat(path)
    except OSError:
        return File(path, "unreadable")  # Reading it will give the reason.
    # ctime also moves when a copy keeps the old mtime, and when permissions are mended.
    return File(path, f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")


def size_of(location: Location) -> int:
    with _explaining_failure(location):
        return os.path.getsize(location) if isinstance(location, str) else location.size


def read_picture(location: Location, colour: bool = True) -> Picture:
    return decode(read_bytes(location), colour)


def read_bytes(location: Location) -> bytes:
    if (size := size_of(location)) > MAX_FILE_BYTES:
        raise UnreadableImage(f"larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    if not size:  # A pipe has no size, and reading it would block.
        return b""
    with _explaining_failure(location), _open(location) as stream:
        return stream.read(size)  # With no count, a false size would not bound the memory.


def read_text(file: File | None) -> str:
    """An instrument's own, in which only ASCII matters."""
    return read_bytes(file.location).decode("latin-1") if file else ""


def read_span(file: File, start: int, count: int) -> bytes:
    with _explaining_failure(file.location):
        return handle_of(file).read(start, count)


def handle_of(file: File) -> Handle:
    """For reading in any order, which a zip's entry allows only once it is unpacked."""
    return _handle(file, os.getpid())  # A forked process would share its parent's position in the file.


@lru_cache(maxsize=8)
def _handle(file: File, process: int) -> Handle:
    if isinstance(file.location, str):  # A pipe has no size, and opening it would block.
        return Handle(_open(file.location) if os.path.getsize(file.location) else io.BytesIO())
    with _explaining_failure(file.location), _open(file.location) as stream, ExitStack() as unless_whole:
        shutil.copyfileobj(stream, unpacked := unless_whole.enter_context(tempfile.TemporaryFile()))
        handle = Handle(unpacked)
        unless_whole.pop_all()
        return handle


def open_stream(file: File) -> io.BufferedReader:
    """A table on disk is not kept open, since on Windows nothing could then replace it."""
    if isinstance(file.location, str) and os.path.getsize(file.location):
        return open(file.location, "rb")
    return io.BufferedReader(Cursor(handle_of(file), 0), 2**16)


def _open(location: Location) -> Any:
    if isinstance(location, str):
        return open(location, "rb", buffering=0)
    if location.flags & 1:
        raise UnreadableImage("the zip needs a password; unpack it first")
    archive, entry = handle_of(location.archive), zipfile.ZipInfo()
    entry.compress_size, entry.file_size, entry.CRC, entry.compress_type = location[2:6]
    start = location.offset + ENTRY_HEADER.size
    start += sum(ENTRY_HEADER.unpack(archive.read(location.offset, ENTRY_HEADER.size)))
    return zipfile.ZipExtFile(Cursor(archive, start), "r", entry)  # type: ignore[call-overload]


@contextmanager
def _explaining_failure(location: Location) -> Iterator[None]:
    try:
        yield
    except (UnreadableImage, MemoryError):
        raise
    except Exception as error:  # Each compression method has its own error type.
        what = "the file cannot be read" if isinstance(location, str) else "it cannot be unpacked from the zip"
        raise UnreadableImage(f"{what} ({getattr(error, 'strerror', None) or error})") from error

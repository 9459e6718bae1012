"""Folders and zips as the same thing: a sorted list of names such as `a/1.jpg`, without the junk."""

import os
import posixpath
import struct
import unicodedata
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

from ndsb.datasets.files.locations import File, ZipEntry, disk_file, handle_of, open_stream
from ndsb.datasets.files.zip_directory import entries
from ndsb.datasets.images.decoding import UnreadableImage
from ndsb.errors import UserError
from ndsb.support.tables import Columns, Table, reading_table

JUNK_NAMES = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
MAX_ZIP_ENTRIES = 20_000_000
MAX_NESTING = 3  # zips around a file
MAX_DEPTH = 100  # folders inside each other
# All the zips of an input, inner ones included, may unpack to the larger of these.
FREE_UNPACKED_BYTES, MAX_EXPANSION = 2**30, 200

_ENTRY_NUMBERS = struct.Struct("<q2QL2H")


@dataclass
class Unpacking:
    """What an input's zips add up to so far."""

    packed_bytes: int = 0
    bytes: int = 0
    files: int = 0  # in the latest outermost zip


class Tree(ABC):
    """`title` is for messages, and `top` is the name of the folder that it is or stands for."""

    def __init__(self, title: str, top: str, unpacking: Unpacking | None = None) -> None:
        self.title, self.top, self.unpacking = title, printable(top), unpacking or Unpacking()
        # These two are whole once `names` has been read.
        self.folders: set[str] = set()
        self.second_ways: list[str] = []  # links to folders that are listed under another name

    @cached_property
    def names(self) -> list[str]:
        return sorted(self._list(), key=lambda name: name.replace("/", "\0"))

    @abstractmethod
    def _list(self) -> list[str]: ...

    @abstractmethod
    def file(self, name: str) -> File: ...

    @abstractmethod
    def has(self, name: str) -> bool: ...

    def own_name(self, name: str) -> str:
        """As it is in `names`."""
        return name

    def title_of(self, name: str) -> str:
        return f"{self.title}/{name}"

    def find(self, name: str) -> File | None:
        return self.file(name) if self.has(name) else None

    def table(self, name: str, is_header: Callable[[Columns], object], advice: str) -> AbstractContextManager[Table]:
        return reading_table(open_stream(self.file(name)), self.title_of(name), is_header, advice)

    def _check_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise UserError(
                f"{self.title} passes the limit of {MAX_DEPTH} folders inside each other. Move the images up."
            )


class FolderTree(Tree):
    """It is listed only if `names` is read, and a name may lead out of it."""

    def __init__(self, path: Path) -> None:
        self._root = str(path.resolve())
        self._respelt: dict[str, str] = {}
        self._listed: list[str] = []
        super().__init__(str(path), os.path.basename(self._root))

    def file(self, name: str) -> File:
        return disk_file(self._path(name))

    def has(self, name: str) -> bool:
        return os.path.isfile(self._path(name))

    def own_name(self, name: str) -> str:
        if os.path.isabs(name):
            name = os.path.realpath(name).removeprefix(os.path.join(self._root, "")).replace(os.sep, "/")
        return self._spellings.get(name) or self._spellings.get(name.lower(), name)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """Windows and macOS find a file under its name in any letter case, and it is still one file."""
        return {name.lower(): name for name in self._listed} | {name: name for name in self._listed}

    def spell(self, name_on_disk: str) -> str:
        if (name := printable(name_on_disk)) != name_on_disk:
            self._respelt[name] = name_on_disk
        return name

    def _path(self, name: str) -> str:
        return os.path.join(self._root, self._respelt.get(name, name))

    def _list(self) -> list[str]:
        names = self._listed = []
        pending, links, seen = [""], deque[str](), set[str]()
        try:
            while pending or links:  # Links come last, so that a folder is read under its own name if it can be.
                folder = pending.pop() if pending else links.popleft()
                if (real := os.path.realpath(f"{self._root}/{folder}")) in seen:
                    self.second_ways.append(printable(folder[:-1]))
                    continue
                seen.add(real)
                self._check_depth(folder.count("/"))
                self.folders.add(printable(folder[:-1]))
                with os.scandir(real) as found:
                    below = []
                    for entry in (entry for entry in found if not _is_junk(entry.name)):
                        if entry.is_dir():
                            below.append((f"{folder}{entry.name}/", entry.is_symlink()))
                        else:
                            names.append(self.spell(folder + entry.name))
                for name, is_link in sorted(below):
                    (links.append if is_link else pending.append)(name)
        except OSError as error:
            raise UserError(
                f"Cannot read {error.filename or self.title}: {error.strerror}. Mend it, or move it out of the data."
            ) from error
        return names


class ZipTree(Tree):
    """No name leads out of it, and nothing is ever unpacked under an entry's name."""

    def __init__(self, archive: File, title: str, unpacking: Unpacking | None = None) -> None:
        super().__init__(title, Path(title).stem, unpacking)
        self._archive = archive
        self._numbers: dict[str, bytes] = {}
        if _zips_around(archive) >= MAX_NESTING:
            raise UserError(f"{title} passes the limit of {MAX_NESTING} zips inside each other. Unpack the outer one.")
        try:
            self._read_directory()
        except (BadZipFile, struct.error, UnicodeDecodeError, UnreadableImage) as error:
            raise UserError(f"{title} is damaged or is not a zip ({error}). Download or copy it again.") from error

    def file(self, name: str) -> File:
        return File(ZipEntry(self._archive, *_ENTRY_NUMBERS.unpack(self._numbers[name])), self._archive.stamp)

    def has(self, name: str) -> bool:
        return name in self._numbers

    def _list(self) -> list[str]:
        return list(self._numbers)

    def _read_directory(self) -> None:
        handle, unpacking = handle_of(self._archive), self.unpacking
        if isinstance(self._archive.location, str):
            unpacking.packed_bytes += handle.size
            unpacking.files = 0
        room = max(FREE_UNPACKED_BYTES, MAX_EXPANSION * unpacking.packed_bytes)
        for written, numbers in entries(handle):
            unpacking.bytes += numbers[2]
            unpacking.files += 1
            if unpacking.bytes > room or unpacking.files > MAX_ZIP_ENTRIES:
                raise UserError(
                    f"{self.title}, with the zips around and beside it, passes the limit of {MAX_ZIP_ENTRIES:,} files, "
                    f"or of {MAX_EXPANSION} times its own size once unpacked. "
                    "If you trust it, unpack it and name the folder."
                )
            self._add(printable(written).replace("\\", "/"), numbers)

    def _add(self, written: str, numbers: tuple[int, ...]) -> None:
        parts = [part for part in written.split("/") if part not in ("", ".", "..")]
        is_folder = written.endswith("/")
        above = parts if is_folder else parts[:-1]
        if "/".join(above) not in self.folders:
            if any(map(_is_junk, above)):
                return
            self._check_depth(len(above))
            self.folders.update("/".join(above[:depth]) for depth in range(len(above) + 1))
        if parts and not is_folder and not _is_junk(parts[-1]):
            if (name := "/".join(parts)) in self._numbers:
                raise UserError(f"Several files in {self.title} have the same id: {name}. Rename or remove them.")
            self._numbers[name] = _ENTRY_NUMBERS.pack(*numbers)


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def printable(name: str) -> str:
    """One spelling of a name on every system: macOS splits accents off, and Linux allows any bytes."""
    return name if name.isascii() else unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode())


def beside(table: str, written: str) -> str:
    """The name of a path that is written in `table`."""
    folder = "" if os.path.isabs(written) else posixpath.dirname(table)
    return posixpath.normpath(posixpath.join(folder, written.replace("\\", "/")))


def _is_junk(name: str) -> bool:
    return name.startswith((".", "~$")) or name.endswith(".lock") or name.lower() in JUNK_NAMES


def _zips_around(file: File) -> int:
    return 0 if isinstance(file.location, str) else 1 + _zips_around(file.location.archive)

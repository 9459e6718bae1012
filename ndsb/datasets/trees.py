"""Folders and zips as the same thing: a sorted list of files, without the junk."""

import os
import unicodedata
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

from ndsb.datasets.pictures import Picture, UnreadableImage, decode
from ndsb.errors import UserError

Parts: TypeAlias = tuple[str, ...]

MAX_FILE_BYTES = 256 * 2**20
JUNK_NAMES = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}


class File(NamedTuple):
    parts: Parts
    stamp: str
    location: str | tuple[zipfile.ZipFile, zipfile.ZipInfo]

    def read_picture(self) -> Picture:
        location = self.location
        return decode(_read_file(location) if isinstance(location, str) else _read_entry(*location))


@dataclass
class Tree:
    files: list[File] = field(default_factory=list)
    folders: set[Parts] = field(default_factory=set)


def read_tree(path: Path) -> Tree:
    """List a folder, a zip, or a lone file."""
    tree = Tree()
    try:
        if path.is_dir():
            _add_folder(tree, str(path.resolve()), (), frozenset())
        elif not path.exists():
            raise UserError(f"{path} does not exist. Check the spelling and the working folder.")
        elif is_zip(path):
            _add_zip(tree, path)
        else:
            tree.files.append(_disk_file(str(path.resolve()), (printable(path.name),)))
    except OSError as error:
        raise UserError(
            f"Cannot read {error.filename or path}: {error.strerror}. Mend it, or move it out of the data."
        ) from error
    tree.files.sort(key=lambda file: file.parts)
    return tree


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def printable(name: str) -> str:
    """One spelling of a name on every system: macOS splits accents off, and Linux allows any bytes."""
    return unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode())


def _is_junk(name: str) -> bool:
    return name.startswith((".", "~$")) or name.endswith(".lock") or name.lower() in JUNK_NAMES


def _add_folder(tree: Tree, folder: str, parts: Parts, ancestors: frozenset[str]) -> None:
    real_folder = os.path.realpath(folder)
    if real_folder in ancestors:  # A link back up the tree.
        return
    tree.folders.add(parts)
    for entry in list(os.scandir(folder)):
        if _is_junk(entry.name):
            continue
        below = (*parts, printable(entry.name))
        if entry.is_dir():
            _add_folder(tree, entry.path, below, ancestors | {real_folder})
        else:
            tree.files.append(_disk_file(entry.path, below))


def _disk_file(path: str, parts: Parts) -> File:
    return File(parts, _stamp(path), path)


def _stamp(path: str | Path) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return "unreadable"  # Reading it will give the reason.
    # ctime also moves when a copy keeps the old mtime, and when permissions are mended.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _read_file(path: str) -> bytes:
    try:
        size = os.path.getsize(path)
        _check_size(size)
        return Path(path).read_bytes() if size else b""  # A pipe has no size, and reading it would block.
    except OSError as error:
        raise UnreadableImage(f"the file cannot be read ({error.strerror})") from error


def _add_zip(tree: Tree, path: Path) -> None:
    try:
        archive = zipfile.ZipFile(path)  # Stays open as long as one of its files is referred to.
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise UserError(f"{path} is damaged or is not a zip ({error}). Download or copy it again.") from error
    stamp = _stamp(path)
    for entry in archive.infolist():
        name = printable(entry.filename).replace("\\", "/")
        parts = tuple([part for part in name.split("/") if part not in ("", ".", "..")])
        is_folder = name.endswith("/")
        folder = parts if is_folder else parts[:-1]
        if folder not in tree.folders:
            if any(map(_is_junk, folder)):
                continue
            tree.folders.update(folder[:depth] for depth in range(len(folder) + 1))
        if parts and not is_folder and not _is_junk(parts[-1]):
            tree.files.append(File(parts, stamp, (archive, entry)))


def _read_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    _check_size(entry.file_size)
    if entry.flag_bits & 1:
        raise UnreadableImage("the zip needs a password; unpack it first")
    try:
        with archive.open(entry) as file:
            return file.read(entry.file_size)  # With no count, a false size would not bound the memory.
    except Exception as error:  # Each compression method has its own error type.
        raise UnreadableImage(f"it cannot be unpacked from the zip ({error})") from error


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UnreadableImage(f"larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")

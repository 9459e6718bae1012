"""Replacing only what is ours: a result of the same kind that nobody has changed since it was written.

A result stays a plain file. Its kind and checksum are noted in a hidden folder beside it, which goes with it when its
folder is moved or copied.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ndsb.errors import UserError
from ndsb.support.files import file_checksum, replacing, write_bytes

HIDDEN_FOLDER = ".ndsb"
_STANDARD_STREAMS = (1, 2)


class _Receipt(NamedTuple):
    kind: str = ""
    checksum: str = ""
    # It is written first, so after a crash the file may still be the one before.
    checksum_before: str = ""
    stamp: str = ""
    made_from: str = ""


def check_replaceable(path: Path, kind: str, read: Iterable[Path] = (), option: str = "--out") -> None:
    """Refuse unless `path` is free, empty or an unedited result of this `kind`, and is not among those `read`."""
    if not path.exists():
        return
    if not path.is_file() or _is_a_standard_stream(path):
        raise UserError(f"{path} is not a file that a result can replace. Choose another {option}.")
    if any(source.exists() and source.samefile(path) for source in read):
        raise UserError(f"This command reads {path}, and would write over it. Choose another {option}.")
    if not path.stat().st_size or is_own_result(path, kind):
        return
    if not (found := _receipt(path).kind):
        cause = "is there already, and ndsb has no record of writing it"
    elif found != kind:
        cause = f"holds another kind of result ({found}, not {kind})"
    else:
        cause = "has been changed since ndsb wrote it"
    raise UserError(f"{path} {cause}, so it is left alone. Choose another {option}, or move the file away.")


def check_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Name a folder for --out.")


def is_own_result(path: Path, kind: str) -> bool:
    receipt = _receipt(path)
    checksums = receipt.checksum, receipt.checksum_before
    return receipt.kind == kind and path.is_file() and file_checksum(path) in checksums


def made_from(path: Path) -> str:
    """What `replacing_result` was told that `path` is made from, or "" if it has changed. It is seldom read to tell."""
    receipt = _receipt(path)
    if not receipt.made_from or not path.is_file():
        return ""
    return receipt.made_from if _stamp(path) == receipt.stamp or file_checksum(path) == receipt.checksum else ""


@contextmanager
def replacing_result(path: Path, kind: str, option: str = "--out", made_from: str = "") -> Iterator[Path]:
    """Yield a path to write to. If the block succeeds, and `path` is replaceable at that moment, it becomes `path`."""
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as partial:
        yield partial
        checksum = file_checksum(partial)
        check_replaceable(path, kind, option=option)
        receipt = _Receipt(kind, checksum, file_checksum(target), _stamp(partial), made_from)
        _receipt_path(target).parent.mkdir(exist_ok=True)
        write_bytes(_receipt_path(target), json.dumps(receipt._asdict()).encode())


def _receipt_path(path: Path) -> Path:
    target = path.resolve()
    return target.parent / HIDDEN_FOLDER / f"{target.name}.json"


def _receipt(path: Path) -> _Receipt:
    try:
        return _Receipt(**json.loads(_receipt_path(path).read_bytes()))
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        return _Receipt()


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def _is_a_standard_stream(path: Path) -> bool:
    """Such as the log behind /dev/stdout, which may still be empty."""
    for stream in _STANDARD_STREAMS:
        with suppress(OSError):  # It may be closed.
            if os.path.samestat(path.stat(), os.fstat(stream)):
                return True
    return False

"""Writing files so that a crash or a full disk never leaves half of one."""

import glob
import hashlib
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ndsb.errors import UserError

# Windows replaces no file that is open. A virus scanner, or another of our commands, soon lets go.
SECONDS_BETWEEN_TRIES = (0.01, 0.04, 0.15, 0.8)


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path beside `target` to write to; if the block succeeds it becomes `target`, with its permissions."""
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        _copy_permissions(target, partial)
        _replace(partial, target)
    except OSError as error:
        # A failed write names no file, and the user should learn which disk is full.
        if error.filename in (None, str(partial)):
            error.filename = str(target)
        raise
    finally:
        if partial.exists():
            _delete(partial)


def _replace(partial: Path, target: Path) -> None:
    for seconds in SECONDS_BETWEEN_TRIES:
        with suppress(PermissionError):
            partial.replace(target)
            return
        time.sleep(seconds)
    partial.replace(target)


def _delete(path: Path) -> None:
    with suppress(OSError):  # Windows deletes no file that is read-only.
        path.chmod(stat.S_IREAD | stat.S_IWRITE)
    path.unlink(missing_ok=True)


def delete_partials(target: Path) -> None:
    """What `replacing` left when its process was killed, also from a `replacing` inside it."""
    for dots in ".", "..":
        for partial in target.parent.glob(f"{dots}{glob.escape(target.name)}.[0-9]*.partial"):
            _delete(partial)


def _copy_permissions(old: Path, new: Path) -> None:
    # There may be no old file, the group may not be ours to give, and some disks keep no permissions.
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(new, -1, old.stat().st_gid)
    with suppress(OSError):
        shutil.copymode(old, new)


def write_bytes(target: Path, content: bytes) -> None:
    with replacing(target) as partial:
        partial.write_bytes(content)


def lock_or_refuse(
    lock: Path, refusal: str, advice: str = "Wait for it, or choose another --out."
) -> AbstractContextManager[object]:
    """Take a lock that the system frees if its holder is killed."""
    try:
        return FileLock(lock).acquire(blocking=False)
    except Timeout:
        raise UserError(f"{refusal} {advice}") from None


def file_checksum(path: Path) -> str:
    """Empty if there is no such file."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def source_hash(*places: str | Path) -> str:
    """Of the Python in these files and folders of the package: the key of a cache that must notice an edit."""
    paths = (Path(__file__).parents[1] / place for place in places)
    files = (file for path in paths for file in (sorted(path.rglob("*.py")) if path.is_dir() else [path]))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()

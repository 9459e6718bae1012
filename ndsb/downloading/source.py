"""What a place to download from provides, and the ways in which it may fail."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ndsb.errors import UserError

# Far above either set. It stops a wrong address or a wrong archive from filling the disk.
SIZE_LIMIT = 10 * 10**9

Entries = Iterator[tuple[str, int, IO[bytes]]]  # each file of an archive: its path, size and content


@dataclass(frozen=True)
class Source:
    fetch: Callable[[Path], None]  # writes the archive to this path, in a folder that it may litter
    read: Callable[[Path], Entries]
    class_root: str  # the archive's folder that holds the class folders
    published_images: int


class Incomplete(Exception):
    """A failure that another try may not meet: a busy server, a cut connection, a damaged archive."""


def check_size(size: int) -> None:
    if size > SIZE_LIMIT:
        raise UserError(
            f"The archive is over the limit of {SIZE_LIMIT / 1e9:g} GB, packed or unpacked, "
            "so it is not the plankton set. Check the address."
        )

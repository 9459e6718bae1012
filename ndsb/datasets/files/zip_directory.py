"""A zip's list of entries, one at a time. `zipfile` keeps an object for each, which a million images cannot afford."""

import io
import struct
from collections.abc import Iterator
from zipfile import BadZipFile

from ndsb.datasets.files.locations import Cursor, Handle

END = struct.Struct("<12x2L2x")  # the directory's size and offset
WIDE_END = struct.Struct("<4s36x2Q20x")  # zip64's, with the locator that follows it
LONGEST_COMMENT = 2**16
ENTRY = struct.Struct("<4s4x2H4x3L3H8xL")
SEE_EXTRAS = 2**32 - 1
UTF8_FLAG = 0x800


def entries(archive: Handle) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Each name, with the numbers of its ZipEntry. Damage raises BadZipFile, struct.error or UnicodeDecodeError."""
    start, remaining, shift = _directory(archive)
    stream = io.BufferedReader(Cursor(archive, start), 2**16)
    while remaining > 0:
        mark, flags, method, checksum, packed, size, *lengths, offset = ENTRY.unpack(stream.read(ENTRY.size))
        if mark != b"PK\1\2":
            raise BadZipFile("its list of files is broken")
        name, extras, _ = map(stream.read, lengths)
        remaining -= ENTRY.size + sum(lengths)
        if SEE_EXTRAS in (size, packed, offset):
            size, packed, offset = _widened([size, packed, offset], extras)
        numbers = offset + shift, packed, size, checksum, method, flags
        yield name.decode("utf-8" if flags & UTF8_FLAG else "cp437"), numbers


def _directory(archive: Handle) -> tuple[int, int, int]:
    """Its start and size, and the number of foreign bytes in front of the zip."""
    tail_start = max(0, archive.size - END.size - LONGEST_COMMENT)
    if (found := archive.read(tail_start, END.size + LONGEST_COMMENT).rfind(b"PK\5\6")) < 0:
        raise BadZipFile("its end is missing")
    end = tail_start + found
    size, offset = END.unpack(archive.read(end, END.size))
    if (wide := archive.read(end - WIDE_END.size, WIDE_END.size)).startswith(b"PK\6\6"):
        end -= WIDE_END.size
        _, size, offset = WIDE_END.unpack(wide)
    return end - size, size, end - size - offset


def _widened(numbers: list[int], extras: bytes) -> list[int]:
    while (field := struct.unpack_from("<2H", extras))[0] != 1:
        extras = extras[4 + field[1] :]
    wide = iter(struct.unpack_from(f"<{numbers.count(SEE_EXTRAS)}Q", extras, 4))
    return [next(wide) if number == SEE_EXTRAS else number for number in numbers]

"""Reading an archive to its end, and writing out the labelled images in it."""

import gzip
import re
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path

from tqdm import tqdm

from ndsb.downloading.source import Entries, Incomplete, Source, check_size
from ndsb.errors import UserError

_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError, zipfile.BadZipFile)

# With no leading dot, separator or drive in a name, nothing can land outside the target, on any system.
_PLAIN_NAME = r"[^./\\:][^/\\:]*"


def read_tar_gz(archive: Path) -> Entries:
    with gzip.open(archive) as stream, tarfile.open(fileobj=stream, mode="r:") as tar:
        for member in tar:
            if member.isfile() and (content := tar.extractfile(member)):
                yield member.name, member.size, content
        # tarfile stops silently at a missing or damaged header, and before gzip's checksum.
        # A whole archive has only zeros left, and reading them checks the sum.
        blocks = iter(lambda: stream.read(1 << 20), b"")
        if {byte for block in blocks for byte in set(block)} != {0}:
            raise EOFError("the list of files breaks off")


def read_zip(archive: Path) -> Entries:
    # A zip's index is at its end, and each file's checksum is tested as it is read.
    with zipfile.ZipFile(archive) as zipped:
        for member in zipped.infolist():
            with zipped.open(member) as content:
                yield member.filename, member.file_size, content


def unpack_images(source: Source, archive: Path, folder: Path) -> int:
    """Write each `CLASS_ROOT/class/name.jpg` to `folder/class/name.jpg`, and nothing else. Count them."""
    labelled = re.compile(rf"(?:.*/)?{re.escape(source.class_root)}/({_PLAIN_NAME}/{_PLAIN_NAME}\.(?i:jpe?g))")
    written = set()
    total_size = 0
    try:
        for name, size, content in tqdm(source.read(archive), "Unpacking", unit=" files"):
            total_size += size
            check_size(total_size)
            if match := labelled.fullmatch(name):
                image = folder / match[1]
                image.parent.mkdir(parents=True, exist_ok=True)
                with image.open("wb") as file:
                    shutil.copyfileobj(content, file)
                written.add(match[1])
    except _DAMAGE as error:
        raise Incomplete(f"the archive is cut short or damaged ({error})") from error
    if not written:
        raise UserError(
            f"The archive holds no {source.class_root}/CLASS/NAME.jpg, so it is not the plankton set. "
            "Check the address, or try the other --source."
        )
    return len(written)

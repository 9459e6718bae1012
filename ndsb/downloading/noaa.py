"""NOAA's release, over HTTP. Its server is reported to state no length and not to resume."""

import http.client
import ssl
import urllib.error
import urllib.request
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tqdm import tqdm

from ndsb import __version__
from ndsb.downloading.archives import read_tar_gz
from ndsb.downloading.source import Incomplete, Source, check_size
from ndsb.errors import UserError

URL = "https://www.ncei.noaa.gov/archive/archive-management-system/OAS/bin/prd/jquery/download/127422.2.3.tar.gz"
SILENCE_SECONDS = 300

_BUSY_STATUSES = {408, 429, 500, 502, 503, 504}
_CUT = (ConnectionError, TimeoutError, ssl.SSLEOFError, http.client.HTTPException)
_GZIP_START = b"\x1f\x8b"
_ELSEWHERE = "give a mirror with --url, or use --source kaggle"


def source(url: str | None = None) -> Source:
    url = URL if url is None else url
    if not url.lower().startswith(("http://", "https://")):
        raise UserError(f"--url must start with http:// or https://, and {url!r} does not.")
    return Source(partial(_fetch, url), read_tar_gz, "FINAL_Plankton_Segments_12082014", 60_736)


def _fetch(url: str, archive: Path) -> None:
    # A cut that looks like the end of the response shows when the archive is unpacked.
    with archive.open("wb") as file:
        for chunk in _chunks(url):
            if file.tell() == 0 and not _GZIP_START.startswith(chunk[:2]):
                raise UserError(
                    f"{url} sent a web page or another kind of file, not a .tar.gz archive. "
                    f"Open it in a browser to see why, {_ELSEWHERE}."
                )
            check_size(file.tell() + len(chunk))
            file.write(chunk)


def _chunks(url: str) -> Iterator[bytes]:
    """The response's body. A generator, so that the disk's errors are not taken for the network's."""
    try:
        request = urllib.request.Request(url, headers={"User-Agent": f"ndsb/{__version__}"})
        with (
            urllib.request.urlopen(request, timeout=SILENCE_SECONDS) as response,
            tqdm(desc="Downloading", total=response.length, unit="B", unit_scale=True) as progress,
        ):
            while chunk := response.read(1 << 16):
                progress.update(len(chunk))
                yield chunk
    except urllib.error.HTTPError as error:
        error.close()
        answer = f"{url} answered {error.code} {error.reason}"
        if error.code in _BUSY_STATUSES:
            raise Incomplete(answer) from error
        raise UserError(f"{answer}. Check the address, {_ELSEWHERE}.") from error
    except (ValueError, http.client.InvalidURL) as error:
        raise UserError(f"{url!r} is not a valid address ({error}). Check --url.") from error
    except (OSError, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        if isinstance(cause, _CUT):
            raise Incomplete(f"the connection to {url} failed ({cause})") from error
        raise UserError(f"Cannot reach {url} ({cause}). Check the address and your network.") from error

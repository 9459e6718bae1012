"""Kaggle's training set, through Kaggle's own client, which logs in, retries and shows progress."""

import io
import sys
from contextlib import redirect_stdout
from pathlib import Path

from ndsb.downloading.archives import read_zip
from ndsb.downloading.source import Incomplete, Source
from ndsb.errors import UserError
from ndsb.support import extras

COMPETITION = "datasciencebowl"

_LOG_IN = (
    "Run `kaggle auth login`, or set KAGGLE_API_TOKEN to a token from https://www.kaggle.com/settings/api. "
    "--source noaa needs no account."
)
_REFUSALS: dict[int | None, str] = {
    401: f"Kaggle did not accept your credentials. {_LOG_IN}",
    403: (
        "Kaggle refused the download, as it does until your account has accepted the competition's rules. "
        f"Accept them at https://www.kaggle.com/c/{COMPETITION}/rules, then run this again."
    ),
}


def source() -> Source:
    return Source(_fetch, read_zip, "train", 30_336)


def _fetch(archive: Path) -> None:
    # The client chooses the file's name, so it gets a folder to itself.
    folder = archive.with_name("kaggle")
    folder.mkdir()
    try:
        _ask_client(folder)
    except OSError as error:
        # The client's network errors are OSErrors too; only they have a `response`.
        if not hasattr(error, "response"):
            raise
        otherwise = f"The download from Kaggle failed ({error}). Try again later, or use --source noaa."
        raise UserError(_REFUSALS.get(getattr(error.response, "status_code", None), otherwise)) from error
    (received,) = folder.iterdir()
    received.rename(archive)


def _ask_client(folder: Path) -> None:
    # Without credentials the client prints a page of help, on import and again here, and exits.
    with redirect_stdout(io.StringIO()):
        client = extras.require("kaggle", extra="kaggle").KaggleApi()
        try:
            client.authenticate()
        except (SystemExit, ValueError) as error:
            raise UserError(f"No usable Kaggle credentials were found. {_LOG_IN}") from error
    with redirect_stdout(sys.stderr):
        try:
            # `unzip` takes off only the extra zip in which Kaggle wraps a large file.
            client.competition_download_file(COMPETITION, "train.zip", path=str(folder), unzip=True)
        except ValueError as error:  # how the client reports a file of the wrong length
            raise Incomplete(str(error)) from error

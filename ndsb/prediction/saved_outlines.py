"""Each bin's volume, time, place and image numbers, kept with the saved answers. Reading them takes minutes."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ndsb.datasets import Listing, Sample
from ndsb.datasets.records import Block, Outline
from ndsb.datasets.samples import Place
from ndsb.prediction.saved_answers import kept_with
from ndsb.support.files import write_bytes

_SUFFIX = ".outlines"


def load_outlines(result: Path, code_digest: str) -> dict[str, Outline]:
    """None at all if their file is damaged, or other code wrote it."""
    try:
        saved = json.loads(zlib.decompress(kept_with(result, _SUFFIX).read_bytes())).get(code_digest, {})
    except (OSError, zlib.error):
        return {}
    return {
        stamp: Outline(
            _sample(*sample), np.cumsum(np.frombuffer(zlib.decompress(bytes.fromhex(steps)), "<i4"), dtype=np.int32)
        )
        for stamp, (sample, steps) in saved.items()
    }


def _sample(*fields: Any) -> Sample:
    sample = Sample(*fields)
    return sample._replace(place=Place(*sample.place)) if sample.place else sample


def save_outlines(result: Path, code_digest: str, listing: Listing) -> None:
    stamps = {page.stamp for page in listing.pages if isinstance(page, Block)}
    # The steps between the numbers are nearly all 1, and so pack into a few bytes.
    saved = {
        stamp: (sample, zlib.compress(np.diff(numbers, prepend=0).astype("<i4").tobytes()).hex())
        for stamp, (sample, numbers) in listing.reading.outlines.items()
        if stamp in stamps
    }
    write_bytes(kept_with(result, _SUFFIX), zlib.compress(json.dumps({code_digest: saved}).encode()))

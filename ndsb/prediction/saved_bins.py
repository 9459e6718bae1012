"""Each bin's volume, time, place and image numbers, kept with the saved answers. Reading them takes minutes."""

import json
import zlib
from pathlib import Path

import numpy as np

from ndsb.datasets import Listing, Sample
from ndsb.datasets.records import BinFacts, Block
from ndsb.datasets.samples import Place
from ndsb.prediction.saved_answers import kept_with
from ndsb.prediction.saved_arrays import load_checked, save_checked
from ndsb.support.files import source_hash

_SUFFIX = ".bins"
_CODE_DIGEST = source_hash("datasets/sources", "datasets/samples.py", "prediction/saved_bins.py")


def load_bins(result: Path) -> dict[str, BinFacts]:
    """None at all if their file is damaged, or other code wrote it."""
    saved, bins = load_checked(kept_with(result, _SUFFIX), _CODE_DIGEST), {}
    for stamp, fields, packed in json.loads(zlib.decompress(saved)) if saved else ():
        sample, steps = Sample(*fields), np.frombuffer(zlib.decompress(bytes.fromhex(packed)), "<i4")
        sample = sample._replace(place=sample.place and Place(*sample.place))
        bins[stamp] = BinFacts(sample, np.cumsum(steps, dtype=np.int32))
    return bins


def save_bins(result: Path, listing: Listing) -> None:
    stamps = {page.stamp for page in listing.pages if isinstance(page, Block)}
    # The steps between the numbers are nearly all 1, and so pack into a few bytes.
    saved = [
        (stamp, sample, zlib.compress(np.diff(numbers, prepend=0).astype("<i4").tobytes()).hex())
        for stamp, (sample, numbers) in listing.reading.bins.items()
        if stamp in stamps
    ]
    save_checked(kept_with(result, _SUFFIX), zlib.compress(json.dumps(saved).encode()), _CODE_DIGEST)

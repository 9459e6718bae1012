"""Finding out whether images have colour worth keeping."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ndsb.datasets.images.decoding import UnreadableImage, is_colourful
from ndsb.datasets.listing import read_records

LOOKED_AT = 100


def have_colour(paths: Sequence[Path]) -> bool:
    """Whether a quarter of some evenly spaced labelled images do."""
    records, votes = read_records(paths, labelled=True, note=lambda _: None), []
    for record in records[:: len(records) // LOOKED_AT + 1]:
        with suppress(UnreadableImage):
            votes.append(is_colourful(record.read()))
    return 4 * sum(votes) > len(votes)

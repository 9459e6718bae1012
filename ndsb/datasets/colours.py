"""Finding out whether images have colour worth keeping."""

from collections.abc import Sequence
from contextlib import suppress

from ndsb.datasets.images.decoding import UnreadableImage, is_colourful
from ndsb.datasets.records import Record

LOOKED_AT = 100


def have_colour(records: Sequence[Record]) -> bool:
    """Whether a quarter of some evenly spaced images do."""
    votes = []
    for record in records[:: len(records) // LOOKED_AT + 1]:
        with suppress(UnreadableImage):
            votes.append(is_colourful(record.read()))
    return 4 * sum(votes) > len(votes)

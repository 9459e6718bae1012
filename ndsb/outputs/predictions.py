"""Streaming images through an ensemble into a table, a batch at a time."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ndsb import __version__
from ndsb.datasets import Record, UnreadableImage, read_records
from ndsb.datasets.preprocessing import stacked
from ndsb.datasets.wording import name_some
from ndsb.ensemble import Ensemble
from ndsb.errors import UserError
from ndsb.outputs.formats import FORMATS
from ndsb.outputs.resumable import growing_table
from ndsb.progress import image_bar, say


def write_predictions(path: Path, format_name: str, inputs: Sequence[Path], ensemble: Ensemble) -> tuple[int, int]:
    """Write a row for each readable image, and return the numbers of those and of the others."""
    records = read_records(inputs, labelled=False, note=say)
    header, row = FORMATS[format_name](ensemble.classes)
    with growing_table(path, header, _job(format_name, inputs, records, ensemble)) as table:
        done, skipped = table.progress.done, table.progress.skipped
        if done:
            say(f"Resuming after {done:,} of {len(records):,} images.")
        for image, reason in skipped.items():
            say(f"Skipped {image}: {reason}")
        # Batches start where an unbroken job's do, so even the rounding is the same.
        starts = range(done, len(records), ensemble.batch_size)
        with image_bar(len(records), done) as bar:
            for start in starts:
                batch = records[start : start + starts.step]
                for record, probabilities in _predict_readable(batch, ensemble, skipped):
                    table.write_row(*row(record, probabilities))
                table.advance(len(batch))
                bar.update(len(batch))
        if len(skipped) == len(records):
            raise UserError(f"None of the images can be read: {name_some(list(skipped))}. Check the files.")
    return len(records) - len(skipped), len(skipped)


def _predict_readable(
    batch: Sequence[Record], ensemble: Ensemble, skipped: dict[str, str]
) -> Iterator[tuple[Record, np.ndarray]]:
    readable, squares = [], []
    for record in batch:
        try:
            picture = record.read()
        except UnreadableImage as error:
            skipped[record.id] = str(error)
            say(f"Skipped {record.id}: {error}")
            continue
        readable.append(record)
        # At once, since a batch of whole pictures could be any size.
        squares.append({way: way.apply(picture) for way in ensemble.preprocessings})
    if readable:
        batches = {way: stacked([square[way] for square in squares]) for way in ensemble.preprocessings}
        yield from zip(readable, ensemble.answer(batches).probabilities, strict=True)


def _job(format_name: str, inputs: Sequence[Path], records: Sequence[Record], ensemble: Ensemble) -> str:
    """A name that changes with anything that could change a row."""
    places = [str(path.resolve()) for path in inputs]
    digest = hashlib.sha256(json.dumps([__version__, format_name, places, ensemble.digest()]).encode())
    for record in records:
        digest.update(json.dumps([record.id, record.sample, record.stamp]).encode())
    return digest.hexdigest()

"""`<bin>_class.h5`, as the IFCB dashboard, WHOI's tools and iRfcb read it."""

import io
from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np

from ndsb.datasets import Listing
from ndsb.datasets.sources.ifcb import bin_and_number, is_bin_name
from ndsb.errors import UserError
from ndsb.prediction.results import Results
from ndsb.support.files import write_bytes


def check(listing: Listing, classes: list[str]) -> None:
    for record in listing:
        if record.sample and not bin_and_number(record.id):
            raise UserError(
                f"--format ifcb is for IFCB bins, or files named <bin>_<number>.png, and {record.id} is neither. "
                "Move it out of the input, or choose another format."
            )


def write_class_files(folder: Path, results: Results) -> None:
    folder.mkdir()
    classifier = f"ndsb {results.ensemble.digest()[:12]}"
    # By the ids, since a table may have put the images in other samples.
    bin_numbers = {name: n for n, name in enumerate(filter(is_bin_name, results.listing.reading.samples))}
    places = np.full((len(results.decisions), 2), -1, np.int32)
    for records, rows in results.pages():
        found = filter(None, (bin_and_number(record.id) for record in records))
        pairs = [(bin_numbers.setdefault(name, len(bin_numbers)), number) for name, number in found]
        places[rows] = np.reshape(pairs, (-1, 2))
    # In order of bin and number, and a file that lies in two folders only once.
    places, rows = np.unique(places, axis=0, return_index=True)
    starts = np.searchsorted(places[:, 0], range(len(bin_numbers) + 1))
    for name, start, end in zip(bin_numbers, starts, starts[1:], strict=False):
        content = _class_file(results, classifier, rows[start:end], places[start:end, 1])
        write_bytes(folder / f"{name}_class.h5", content)


def _class_file(results: Results, classifier: str, rows: np.ndarray, numbers: np.ndarray) -> bytes:
    classes, decisions, buffer = results.ensemble.classes, results.decisions[rows], io.BytesIO()
    # In memory first: HDF5 does not recover from a full disk.
    with h5py.File(buffer, "w") as file:
        file["output_scores"] = results.saved.scores(rows)[:]
        file["output_classes"] = decisions["likeliest"]
        file["roi_numbers"] = numbers
        file["thresholds"] = np.asarray(results.ensemble.thresholds, np.float64)
        file["classifier_name"] = _ascii([classifier])
        file["class_labels"] = _ascii(classes)
        file["class_labels_utf8"] = np.array(classes, h5py.string_dtype())
        file["class_name_auto"] = _ascii(map(results.name_of, decisions["likeliest"].tolist()))
        file["class_name"] = _ascii(map(results.name_of, decisions["label"].tolist()))
    return buffer.getvalue()


def _ascii(names: Iterable[str]) -> np.ndarray:
    """The dashboard fails on any other byte."""
    return np.array([name.encode("ascii", "backslashreplace") for name in names], h5py.string_dtype("ascii"))

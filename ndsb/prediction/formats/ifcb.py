"""`<bin>_class.h5`, as the IFCB dashboard, WHOI's tools and iRfcb read it."""

import io
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import h5py
import numpy as np

from ndsb.datasets import Listing
from ndsb.datasets.sources.ifcb import bin_and_number, is_bin_name
from ndsb.errors import UserError
from ndsb.prediction.results import Results
from ndsb.support.own_results import check_replaceable, replacing_result

KIND = "ifcb"
LAYOUT_VERSION = "v3"


def check(folder: Path, listing: Listing, classes: list[str]) -> None:
    bins = set(filter(is_bin_name, listing.reading.samples))
    for record in listing:
        if found := bin_and_number(record.id):
            bins.add(found[0])
        elif record.sample:
            raise UserError(
                f"--format ifcb is for IFCB bins, or files named <bin>_<number>.png, and {record.id} is neither. "
                "Move it out of the input, or choose another format."
            )
    for name in sorted(bins):
        check_replaceable(folder / f"{name}_class.h5", KIND)


def write_class_files(folder: Path, results: Results) -> None:
    folder.mkdir(parents=True, exist_ok=True)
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
        content = _class_file(results, classifier, name, rows[start:end], places[start:end, 1])
        with replacing_result(folder / f"{name}_class.h5", KIND) as partial:
            partial.write_bytes(content)


def _class_file(results: Results, classifier: str, name: str, rows: np.ndarray, numbers: np.ndarray) -> bytes:
    classes, thresholds, scores = results.classes, results.ensemble.thresholds, results.scores(rows)
    likeliest, buffer = scores.argmax(axis=1).astype(np.int32), io.BytesIO()
    now = datetime.now(UTC).isoformat(timespec="seconds")
    # In memory first: HDF5 does not recover from a full disk.
    with h5py.File(buffer, "w") as file:
        file["metadata"] = h5py.Empty("f")
        file["metadata"].attrs.update(version=LAYOUT_VERSION, bin_id=name, model_id=classifier, timestamp=now)
        file["output_scores"] = scores
        file["output_classes"] = likeliest
        file["roi_numbers"] = numbers
        file["thresholds"] = np.pad(np.asarray(thresholds, np.float64), (0, len(classes) - len(thresholds)))
        file["classifier_name"] = _ascii([classifier])
        file["class_labels"] = _ascii(classes)
        file["class_labels_utf8"] = np.array(classes, h5py.string_dtype())
        file["class_name_auto"] = _ascii(map(results.name_of, likeliest.tolist()))
        file["class_name"] = _ascii(map(results.name_of, results.labels[rows].tolist()))
    return buffer.getvalue()


def _ascii(names: Iterable[str]) -> np.ndarray:
    """The dashboard fails on any other byte."""
    return np.array([name.encode("ascii", "backslashreplace") for name in names], h5py.string_dtype("ascii"))

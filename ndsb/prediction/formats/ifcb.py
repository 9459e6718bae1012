"""`<bin>_class.h5`, as the IFCB dashboard, WHOI's tools and iRfcb read it."""

import hashlib
import io
from array import array
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import h5py
import numpy as np

from ndsb.datasets import Listing
from ndsb.datasets.records import Block
from ndsb.datasets.sources.ifcb import bin_and_number, is_bin_name
from ndsb.errors import UserError
from ndsb.prediction.results import Results, Writer
from ndsb.support.own_results import check_replaceable, made_from, replacing_result

KIND = "ifcb"
LAYOUT_VERSION = "v3"


def prepare(folder: Path, listing: Listing) -> Writer:
    files = {folder / f"{name}_class.h5": (name, images) for name, images in _images_by_bin(listing).items()}
    # Asked first because it seldom reads the file, and a season's are gigabytes.
    sources = {path: made_from(path) for path in files}
    for path in (path for path, source in sources.items() if not source):
        check_replaceable(path, KIND)

    def write_class_files(folder: Path, results: Results) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        classifier = f"ndsb {results.ensemble.digest()[:12]}"
        for path, (name, images) in files.items():
            readable = images[results.is_readable[images[:, 0]]]
            # In order of number, and a file that lies in two folders only once.
            rows, numbers = readable[np.unique(readable[:, 1], return_index=True)[1]].T
            facts = repr([classifier, results.classes, results.saved.keys(rows)]).encode()
            source = hashlib.sha256(facts + numbers.tobytes() + results.given.labels[rows].tobytes()).hexdigest()
            if source != sources[path]:
                with replacing_result(path, KIND, made_from=source) as partial:
                    partial.write_bytes(_class_file(results, classifier, name, rows, numbers))

    return write_class_files


def _images_by_bin(listing: Listing) -> dict[str, np.ndarray]:
    """Each image's row and number. By the ids, since a table may have put the images in other samples."""
    bins: dict[str, array[int]] = defaultdict(lambda: array("i"))
    bins.update({name: array("i") for name in filter(is_bin_name, listing.reading.samples)})
    for row, item in listing.rows():
        if isinstance(item, Block) and is_bin_name(item.sample):
            pairs = np.column_stack([row + np.arange(len(item.numbers)), item.numbers])
            bins[item.sample].frombytes(pairs.astype(np.int32).tobytes())
            continue
        record = item.records()[0] if isinstance(item, Block) else item
        if found := bin_and_number(record.id):
            bins[found[0]].extend((row, found[1]))
        elif record.sample:  # A damaged bin's record has none.
            raise UserError(
                f"--format ifcb is for IFCB bins, or files named <bin>_<number>.png, and {record.id} is neither. "
                "Move it out of the input, or choose another format."
            )
    return {name: np.reshape(np.asarray(pairs, np.int32), (-1, 2)) for name, pairs in bins.items()}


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

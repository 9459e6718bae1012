"""Each image's features and the model's answer, in a file that only grows, so that it can be read meanwhile."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from filelock import FileLock

from ndsb.datasets import Picture, UnreadableImage
from ndsb.datasets.images.decoding import in_colour
from ndsb.datasets.images.foreground import are_blank
from ndsb.datasets.images.preprocessing import stacked
from ndsb.inference.ensemble import Ensemble
from ndsb.inference.predictor import Predictor
from ndsb.layers import global_pool
from ndsb.model.calibration import softmax
from ndsb.networks.building import Network
from ndsb.reviewing.catalogue import IMAGES_IN_A_PAGE, Catalogue

UNREADABLE = -1  # in place of the likeliest class
FACTS = [("key", "<u8"), ("checksum", "<u8"), ("likeliest", "<i4"), ("probability", "<f4"), ("novelty", "<f4")]
# The last features are the organism's colour and size, which a network may not see.
LOOKS = 8
_HEADER_BYTES = 4  # the number of features
_ENTRIES_AT_ONCE = 8192


def read_entries(path: Path, start: int, count: int = _ENTRIES_AT_ONCE) -> np.ndarray:
    """Only whole ones: the last may be in the writing."""
    try:
        with path.open("rb") as file:
            layout = entry_layout(int.from_bytes(file.read(_HEADER_BYTES)))
            file.seek(_HEADER_BYTES + start * layout.itemsize)
            content = file.read(count * layout.itemsize)
    except FileNotFoundError:
        return np.zeros(0, entry_layout(0))
    return np.frombuffer(content, layout, len(content) // layout.itemsize)


def add_features(path: Path, catalogue: Catalogue, load: Callable[[], Ensemble]) -> None:
    """For the images that have none, from all over the input at once, so that the first are a fair sample."""
    with FileLock(path.with_suffix(".lock")):
        keys, is_read = _stored(path)
        is_wanted = ~np.isin(catalogue.keys, keys[is_read])
        images = _images(catalogue, is_wanted, failed_before=np.isin(catalogue.keys, keys))
        if not (first := next(images, None)):
            return
        describer = Describer(load())
        with path.open("ab") as file:
            # A killed process may have left part of an entry.
            file.truncate(_HEADER_BYTES + len(keys) * describer.layout.itemsize if len(keys) else 0)
            file.write(b"" if len(keys) else describer.layout["features"].shape[0].to_bytes(_HEADER_BYTES))
            images = chain([first], images)
            while len(entries := describer.entries(islice(images, describer.predictor.batch_size))):
                file.write(entries.tobytes())
                file.flush()


def forget_if_outdated(path: Path, n_images: int) -> None:
    """Start afresh when most entries are of images that have changed or gone."""
    if len(read_entries(path, 3 * n_images + _ENTRIES_AT_ONCE, 1)):
        path.unlink()


class Describer:
    """The model's last hidden layer and the mean of each earlier stage, which suit other instruments better."""

    def __init__(self, ensemble: Ensemble) -> None:
        self.model, network = ensemble.members[0].model, ensemble.members[0].network
        stages = {x.type.shape[1]: x for x in network.outputs.values() if x.ndim == 4 and x.owner}
        parts = [network.features, *map(global_pool, stages.values())]
        self.predictor = Predictor.of(self.model, _with_features(network, parts), ensemble.backend)
        blank = np.zeros((1, *self.model.preprocessing.shape), np.uint8)
        self.layout = entry_layout(self.predictor.outputs(blank, np.ones((1, 2)))[1].shape[1] + LOOKS)

    def entries(self, images: Iterable[tuple[int, Picture | None]]) -> np.ndarray:
        keys, rows, prepared, checksums, looks = list[int](), [], [], [], []
        for key, picture in images:  # One at a time, since a batch of whole pictures could be any size.
            if picture is not None:
                rows.append(len(keys))
                prepared.append(self.model.preprocessing.apply(picture))
                checksums.append(int.from_bytes(hashlib.blake2b(picture.tobytes(), digest_size=8).digest()))
                looks.append([*_colour(picture), *np.log1p(prepared[-1].size)])
            keys.append(key)
        entries = np.zeros(len(keys), self.layout)
        entries["key"], entries["likeliest"] = np.array(keys, np.uint64), UNREADABLE
        if rows:
            pixels, sizes = stacked(prepared)
            logits, features = self.predictor.outputs(pixels, sizes)
            probabilities = softmax(logits, self.model.temperature).mean(axis=0)
            if statistics := self.model.statistics:
                entries["novelty"][rows] = statistics.novelty(features[:, : len(statistics.whitening)].copy())
            entries["novelty"][np.compress(are_blank(pixels), rows)] = np.inf
            entries["likeliest"][rows], entries["probability"][rows] = probabilities.argmax(1), probabilities.max(1)
            entries["checksum"][rows] = np.array(checksums, np.uint64)
            largest = float(np.finfo(np.float16).max)
            entries["features"][rows] = np.nan_to_num(np.hstack([features, looks])).clip(-largest, largest)
        return entries


def _with_features(network: Network, parts: list[Any]) -> Any:
    """What a Predictor needs of a network. Each part is averaged over the views that the network makes."""
    count = network.inputs.images.shape[0]
    features = pt.concatenate([x.reshape((-1, count, x.shape[1])).mean(axis=0) for x in parts], axis=1)
    needed = {name: getattr(network, name) for name in ("inputs", "variables", "prediction_logits")}
    return SimpleNamespace(**needed, features=features)


def _colour(picture: Picture) -> list[float]:
    """The contrast of what stands out from the background, its two tints, and how much those three vary."""
    small = in_colour(picture[:: -(-picture.shape[0] // 24), :: -(-picture.shape[1] // 24)])
    offsets = (small - background_of(small)).reshape(-1, 3)
    weights = np.abs(offsets).sum(axis=1) + 1e-3
    weights /= weights.sum()
    opposed = offsets @ np.array([[1 / 3, 1, 0], [1 / 3, -1, -1], [1 / 3, 0, 1]])
    mean = weights @ opposed
    contrast = abs(mean[0]) + 4
    return [np.log(contrast), *mean[1:] / contrast, *np.sqrt(weights @ np.square(opposed - mean)) / contrast]


def background_of(picture: Picture) -> np.ndarray:
    border = np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]])
    return np.sort(border, axis=0)[len(border) // 2].astype(np.float32)


def entry_layout(n_features: int) -> np.dtype:
    return np.dtype([*FACTS, ("features", "<f2", (n_features,))])


def _stored(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Each entry's key, and whether its image could be read."""
    keys, is_read = np.zeros(0, np.uint64), np.zeros(0, bool)
    while len(entries := read_entries(path, len(keys))):
        keys, is_read = np.append(keys, entries["key"]), np.append(is_read, entries["likeliest"] != UNREADABLE)
    return keys, is_read


def _images(
    catalogue: Catalogue, is_wanted: np.ndarray, failed_before: np.ndarray
) -> Iterator[tuple[int, Picture | None]]:
    for page in np.random.default_rng(0).permutation(np.unique(np.flatnonzero(is_wanted) // IMAGES_IN_A_PAGE)):
        for row, read in enumerate(catalogue.readers(page), page * IMAGES_IN_A_PAGE):
            try:
                if is_wanted[row]:
                    yield int(catalogue.keys[row]), read()
            except UnreadableImage:
                if not failed_before[row]:
                    yield int(catalogue.keys[row]), None

"""Dividing a dataset into training and validation images, with no picture on both sides."""

from collections import Counter, defaultdict
from itertools import zip_longest
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ndsb.datasets.dataset import Dataset
from ndsb.datasets.files.trees import printable
from ndsb.errors import UserError
from ndsb.support.wording import name_some

Split: TypeAlias = tuple[NDArray[np.intp], NDArray[np.intp]]  # Sorted training and validation indices.

DAY = 86_400
WINNERS_LIST = Path(__file__).with_name("winners_validation.txt")


def split(dataset: Dataset, fraction: float, seed: int) -> Split:
    """Hold out about `fraction` of the images, as `hold_out` does."""
    if not 0 < fraction < 1:
        raise UserError(f"The validation fraction must lie between 0 and 1, such as 0.25, not {fraction}.")
    if seed < 0:
        raise UserError(f"The seed must be 0 or more, not {seed}.")
    validation = hold_out(dataset, np.arange(len(dataset)), fraction, seed)
    if not len(validation):
        raise UserError(
            f"A fraction of {fraction} of these {len(dataset):,} images leaves none for validation, as each "
            "class keeps one for training and copies stay together. Raise it, or add distinct images."
        )
    return np.setdiff1d(np.arange(len(dataset)), validation), validation


def hold_out(dataset: Dataset, among: np.ndarray, fraction: float, seed: int) -> NDArray[np.intp]:
    """About `fraction` of the images `among`, which may come to none. It is never a class's last training image.

    These are whole samples if samples are known and some make up that share, and else that share of each class.
    """
    if any(dataset.samples):
        samples, groups, labels = _sample_numbers(dataset)[among], dataset.groups[among], dataset.labels[among]
        # Look-alikes can chain all samples together. Then they stay behind for training, apart from their sample.
        for units in (_joined(samples, groups), samples):
            chosen = _whole_units(units, labels, fraction, seed)
            chosen &= ~np.isin(groups, groups[~chosen])
            if chosen.sum() >= fraction * len(among) / 2:
                return among[chosen]
    return _share_of_each_class(dataset, among, fraction, seed)


def split_note(dataset: Dataset, training: np.ndarray, validation: np.ndarray) -> str | None:
    """What a user should know of how the samples fell, if any are known."""
    if not any(dataset.samples):
        return None
    learnt, scored = ({dataset.samples[row] for row in rows} - {None} for rows in (training, validation))
    if shared := learnt & scored:
        return (
            f"Samples with images on both sides of the split: {len(shared):,} of {len(learnt | scored):,}. "
            "Expect lower scores on new samples. A split by sample needs several that share their classes."
        )
    return f"Split by sample: {len(learnt):,} to train on and {len(scored):,} to validate on."


def occasions(dataset: Dataset) -> NDArray[np.intp]:
    """A number for each image's sample, or else for its day. It is -1 where neither is known."""
    numbers: dict[str | float | None, int] = {None: -1}
    days = (None if time is None else time // DAY for time in dataset.times)
    names = [sample or day for sample, day in zip_longest(dataset.samples, days)] or [None] * len(dataset)
    return np.array([numbers.setdefault(name, len(numbers) - 1) for name in names], np.intp)


def _sample_numbers(dataset: Dataset) -> np.ndarray:
    """An image of no known sample is one by itself."""
    numbers: dict[str | int, int] = {}
    return np.array([numbers.setdefault(name or row, len(numbers)) for row, name in enumerate(dataset.samples)])


def _joined(samples: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """One number for all samples that hold copies of each other's images."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    _, first, positions = np.unique(groups, return_index=True, return_inverse=True)
    links = coo_array((np.ones(len(samples), bool), (samples, samples[first][positions])), (samples.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][samples]


def _whole_units(units: np.ndarray, labels: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    members, in_training = _class_counts(units, labels), np.bincount(labels).tolist()
    wanted, held_out = fraction * len(units), []
    for unit in np.random.default_rng(seed).permutation(list(members)).tolist():
        counts = members[unit]
        if counts.total() <= 2 * wanted and all(count < in_training[label] for label, count in counts.items()):
            held_out.append(unit)
            wanted -= counts.total()
            for label, count in counts.items():
                in_training[label] -= count
    return np.isin(units, held_out)


def _class_counts(units: np.ndarray, labels: np.ndarray) -> dict[int, Counter[int]]:
    members: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for unit, label in zip(units.tolist(), labels.tolist(), strict=True):
        members[unit][label] += 1
    return members


def _share_of_each_class(dataset: Dataset, among: np.ndarray, fraction: float, seed: int) -> NDArray[np.intp]:
    rng, groups, labels = np.random.default_rng(seed), dataset.groups[among], dataset.labels[among]
    class_sizes = np.bincount(labels)
    wanted, in_training = _quotas(class_sizes, fraction, rng).tolist(), class_sizes.tolist()
    members, held_out = _class_counts(groups, labels), []
    for group in rng.permutation(list(members)).tolist():
        counts = members[group].items()
        # A group of copies moves whole, unless that would overshoot a quota by more than it now falls short.
        if all(count <= 2 * wanted[label] and count < in_training[label] for label, count in counts):
            held_out.append(group)
            for label, count in counts:
                wanted[label] -= count
                in_training[label] -= count
    return among[np.isin(groups, held_out)]


def _quotas(class_sizes: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Round each class's share up or down so that the total is right: largest remainders go up."""
    shares = class_sizes * fraction
    quotas = shares.astype(int)
    remainders = np.where(quotas + 1 < class_sizes, shares - quotas, 0)
    order = np.lexsort((rng.random(len(shares)), -remainders))
    rounded_up = order[: round(shares.sum()) - quotas.sum()]
    quotas[rounded_up] += remainders[rounded_up] > 0
    return quotas


def split_by_list(dataset: Dataset, source: str) -> Split:
    """Hold out the `listed_images`. Unlisted copies of them go to neither side."""
    validation = listed_images(dataset, source)
    training = np.flatnonzero(~np.isin(dataset.groups, dataset.groups[validation]))
    if len(training) == 0:
        raise UserError(f"The validation list {source} leaves no image for training. List fewer images.")
    return training, validation


def listed_images(dataset: Dataset, source: str) -> NDArray[np.intp]:
    """The indices of the ids in a text file, or in "winners". It may name skipped and dropped images too."""
    listed = _read_ids(WINNERS_LIST if source == "winners" else Path(source))
    if unknown := listed - set(dataset.ids) - {id_ for id_, _ in dataset.skipped} - dataset.dropped:
        raise UserError(
            f"The validation list {source} names images that are not in the data: "
            f"{name_some(sorted(unknown))}. Use a list made for this data, with ids such as {dataset.ids[0]}."
        )
    indices = np.flatnonzero([id_ in listed for id_ in dataset.ids])
    if len(indices) == 0:
        raise UserError(f"The validation list {source} names no readable image. Write one image id a line.")
    return indices


def _read_ids(path: Path) -> set[str]:
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise UserError(
            f"Cannot read the validation list {path}: {error.strerror}. Name a file of ids, or 'winners'."
        ) from error
    except UnicodeDecodeError as error:
        raise UserError(f"The validation list {path} is not UTF-8 text. Save it as UTF-8.") from error
    return {line.strip() for line in printable(text).replace("\\", "/").split("\n")} - {""}

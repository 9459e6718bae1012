"""Dividing a dataset into training and validation images, with no picture on both sides."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ndsb.datasets.dataset import Dataset
from ndsb.datasets.trees import printable
from ndsb.datasets.wording import name_some
from ndsb.errors import UserError

Split: TypeAlias = tuple[NDArray[np.intp], NDArray[np.intp]]  # Sorted training and validation indices.

WINNERS_LIST = Path(__file__).with_name("winners_validation.txt")


def split(dataset: Dataset, fraction: float, seed: int) -> Split:
    """Hold out about `fraction` of each class, but never its last training image."""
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
    """About `fraction` of each class of the images `among`, which may come to none."""
    rng, groups, labels = np.random.default_rng(seed), dataset.groups[among], dataset.labels[among]
    class_sizes = np.bincount(labels)
    wanted, in_training = _quotas(class_sizes, fraction, rng).tolist(), class_sizes.tolist()
    members: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for group, label in zip(groups.tolist(), labels.tolist(), strict=True):
        members[group][label] += 1

    held_out = []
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
    """The indices of the ids in a text file, or in "winners"."""
    listed = _read_ids(WINNERS_LIST if source == "winners" else Path(source))
    if unknown := listed - set(dataset.ids) - {id_ for id_, _ in dataset.skipped}:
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

"""Dividing a dataset into training and validation images, with no organism on both sides."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ndsb.datasets.copies import components
from ndsb.datasets.dataset import Dataset
from ndsb.datasets.files.trees import printable
from ndsb.errors import UserError
from ndsb.support.dates import DAY, HOUR
from ndsb.support.wording import name_some, natural_order

Sides: TypeAlias = tuple[NDArray[np.intp], NDArray[np.intp]]  # Sorted training and validation indices.

# Frames of one organism follow each other, as do the copies that a script names after it. So runs are held out.
RUN = 20
LARGEST_UNIT = 0.35
WINNERS_LIST = Path(__file__).with_name("winners_validation.txt")


def split(dataset: Dataset, fraction: float, seed: int) -> Sides:
    """Keep the split of the input's folders, or else hold out about `fraction` of the images, as `hold_out` does."""
    validation = chosen_by_folders(dataset)
    if validation is None:
        validation = hold_out(dataset, scorable(dataset), fraction, seed)
    if not len(validation):
        raise nothing_to_validate_on(dataset, fraction)
    return left_to_learn(dataset, validation), validation


def nothing_to_validate_on(dataset: Dataset, fraction: float) -> UserError:
    labelled = "images that a person labelled" if any(dataset.model_labelled) else "images"
    return UserError(
        f"A fraction of {fraction} of these {len(scorable(dataset)):,} {labelled} leaves none for validation, as each "
        "class keeps one for training and copies stay together. Raise it, or add distinct images."
    )


def scorable(dataset: Dataset) -> NDArray[np.intp]:
    """The images that a person labelled."""
    return np.delete(np.arange(len(dataset)), np.flatnonzero(dataset.model_labelled))


def chosen_by_folders(dataset: Dataset) -> NDArray[np.intp] | None:
    """Those of the folder `validation`, or if there is none, of `test`."""
    for name in ("validation", "test"):
        if name in dataset.splits:
            return np.intersect1d(np.flatnonzero([side == name for side in dataset.splits]), scorable(dataset))
    return None


def left_to_learn(dataset: Dataset, held_out: np.ndarray) -> NDArray[np.intp]:
    """All but these, the folders `validation` and `test`, and the copies of any of them."""
    barred = np.union1d(held_out, np.flatnonzero([side in ("validation", "test") for side in dataset.splits]))
    left = np.flatnonzero(~np.isin(dataset.groups, dataset.groups[barred]))
    # Where a sample or day is held out whole, its model-labelled images stay out of training with it.
    numbers = occasions(dataset)
    whole = np.setdiff1d(numbers[held_out], [-1, *numbers[np.intersect1d(left, scorable(dataset))]])
    left = left[~np.isin(numbers[left], whole)]
    if not len(left):
        raise UserError(
            "Holding out the validation and test images, and their copies, leaves no image for training. "
            "Hold out fewer, or add distinct images."
        )
    return left


def hold_out(dataset: Dataset, among: np.ndarray, fraction: float, seed: int, pieces: int = 1) -> NDArray[np.intp]:
    """About `fraction` of the images `among`, which may come to none. It is never a class's last training image.

    These are whole samples or days, about `pieces` or more if enough are small, or failing that whole hours.
    If no such units make up half of the share, that share of each class is held out.
    """
    if not 0 < fraction < 1:
        raise UserError(f"The validation fraction must lie between 0 and 1, such as 0.25, not {fraction}.")
    if seed < 0:
        raise UserError(f"The seed must be 0 or more, not {seed}.")
    if not len(among):
        return among
    groups, labels = dataset.groups[among], dataset.labels[among]
    for units in _units(dataset, among, fraction):
        chosen = _whole_units(units, labels, fraction, seed, pieces)
        chosen &= ~np.isin(groups, groups[~chosen])
        if chosen.sum() >= fraction * len(among) / 2:
            return among[chosen]
    return _share_of_each_class(dataset, among, fraction, seed)


def occasions(dataset: Dataset) -> NDArray[np.intp]:
    """A number for each image's sample, or else for its day. It is -1 where neither is known."""
    samples, days = dataset.samples or [None] * len(dataset), _periods(dataset, DAY)
    return _numbered([sample or day for sample, day in zip(samples, days, strict=True)])


def split_note(dataset: Dataset, training: np.ndarray, validation: np.ndarray) -> str | None:
    """What a user should know of how the folders, samples or days fell, if any are known."""
    if (chosen := chosen_by_folders(dataset)) is not None and np.isin(validation, chosen).all():
        name, tests = dataset.splits[validation[0]], dataset.splits.count("test")
        unused = f" The {tests:,} images of test are neither learnt nor scored." if tests and name != "test" else ""
        return f"Split by the input's folders: {name} is validated on.{unused}"
    numbers, unit = occasions(dataset), "sample" if any(dataset.samples) else "day"
    learnt, scored = (set(numbers[rows].tolist()) - {-1} for rows in (training, validation))
    if shared := learnt & scored:
        return (
            f"{unit.title()}s with images on both sides of the split: {len(shared):,} of {len(learnt | scored):,}. "
            f"Expect lower scores on new {unit}s. A split by {unit} needs several that share their classes."
        )
    return f"Split by {unit}: {len(learnt):,} to train on and {len(scored):,} to validate on." if scored else None


def _periods(dataset: Dataset, seconds: int) -> list[float | None]:
    return [None if time is None else time // seconds for time in dataset.times] or [None] * len(dataset)


def _numbered(names: list[str | float | None] | list[float | None]) -> NDArray[np.intp]:
    numbers: dict[str | float | None, int] = {None: -1}
    return np.array([numbers.setdefault(name, len(numbers) - 1) for name in names], np.intp)


def _units(dataset: Dataset, among: np.ndarray, fraction: float) -> Iterator[np.ndarray]:
    """Ways to number the images so that those of one number move together, the best first."""
    groups = np.unique(dataset.groups[among], return_inverse=True)[1]
    for numbers in (occasions(dataset)[among], _numbered(_periods(dataset, HOUR))[among]):
        if numbers.max() < 0:
            continue
        # An image of no known sample or time goes with its copies.
        of_group = np.full(groups.max() + 1, -1)
        np.maximum.at(of_group, groups, numbers)
        of_group = np.where(of_group < 0, numbers.max() + 1 + np.arange(len(of_group)), of_group)
        units = np.where(numbers < 0, of_group[groups], numbers)
        # Units that share a picture move together, unless look-alikes tie too many. Then these stay for training.
        joined = components(units.max() + 1, units, of_group[groups])[units]
        if np.bincount(joined).max() <= max(fraction * len(among), 2 * np.bincount(units).max()):
            yield joined
        yield units


def _whole_units(units: np.ndarray, labels: np.ndarray, fraction: float, seed: int, pieces: int) -> np.ndarray:
    members, sizes = _class_counts(units, labels), np.bincount(labels)
    order = np.random.default_rng(seed).permutation(list(members)).tolist()
    share, in_training = fraction * len(units), sizes.tolist()
    wanted, held_out = share, set()
    # A class may bloom on a few days. It keeps half of its usual training images, unless no such split is found.
    plenty, one = np.ceil((1 - fraction) * sizes / 2).tolist(), [1] * len(sizes)
    # The largest unit, how far it may overshoot what is still wanted, and what it must leave of each class.
    passes = [(2 * share / pieces, 2, plenty), (2 * share, 2, plenty), (2 * share, 2, one)]
    # One day of three says more about the next than a tenth of each does. Only the validation images are worth that.
    passes += [(LARGEST_UNIT * len(units), len(units), plenty)] * (pieces == 1)
    for largest, reach, fewest in passes:
        for unit in order if wanted > share / 2 else []:
            counts = members[unit]
            fits = unit not in held_out and counts.total() <= min(largest, reach * wanted)
            if fits and all(in_training[label] - count >= fewest[label] for label, count in counts.items()):
                held_out.add(unit)
                wanted -= counts.total()
                for label, count in counts.items():
                    in_training[label] -= count
    return np.isin(units, list(held_out))


def _class_counts(units: np.ndarray, labels: np.ndarray) -> dict[int, Counter[int]]:
    members: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for unit, label in zip(units.tolist(), labels.tolist(), strict=True):
        members[unit][label] += 1
    return members


def _share_of_each_class(dataset: Dataset, among: np.ndarray, fraction: float, seed: int) -> NDArray[np.intp]:
    rng, groups, labels = np.random.default_rng(seed), dataset.groups[among], dataset.labels[among]
    class_sizes = np.bincount(labels)
    wanted, in_training = _quotas(class_sizes, fraction, rng).tolist(), class_sizes.tolist()
    members, held_out = _class_counts(groups, labels), set()
    order = list(dict.fromkeys(dataset.groups[_in_shuffled_runs(dataset, among, rng)].tolist()))
    # A group of copies moves whole. It overshoots a quota only if nothing fits, and by less than that falls short.
    for reach in (1, 2):
        for group in order:
            counts = members[group].items()
            if group not in held_out and all(n <= reach * wanted[c] and n < in_training[c] for c, n in counts):
                held_out.add(group)
                for label, count in counts:
                    wanted[label] -= count
                    in_training[label] -= count
    return among[np.isin(groups, list(held_out))]


def _in_shuffled_runs(dataset: Dataset, among: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each class's images in the order of their times, or else of their names, cut into runs that are shuffled."""
    times, by_class = dataset.times or [None] * len(dataset), defaultdict(list)
    for row in sorted(among.tolist(), key=lambda row: (times[row] or 0, natural_order(dataset.ids[row]))):
        by_class[dataset.labels[row]].append(row)
    runs = []
    for rows in by_class.values():
        runs += np.split(np.roll(rows, rng.integers(len(rows))), range(RUN, len(rows), RUN))
    return np.concatenate([runs[index] for index in rng.permutation(len(runs))])


def _quotas(class_sizes: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Round each class's share up or down so that the total is right: largest remainders go up."""
    shares = class_sizes * fraction
    quotas = shares.astype(int)
    remainders = np.where(quotas + 1 < class_sizes, shares - quotas, 0)
    order = np.lexsort((rng.random(len(shares)), -remainders))
    rounded_up = order[: round(shares.sum()) - quotas.sum()]
    quotas[rounded_up] += remainders[rounded_up] > 0
    return quotas


def split_by_list(dataset: Dataset, source: str) -> Sides:
    """Hold out the `listed_images`. Unlisted copies of them go to neither side."""
    listed = listed_images(dataset, source)
    validation = np.intersect1d(listed, scorable(dataset))
    if not len(validation):
        raise UserError(f"The validation list {source} names only model-labelled images. List some that a person did.")
    return left_to_learn(dataset, listed), validation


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

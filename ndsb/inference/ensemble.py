"""One or more stored models that predict together. Each counts the same, however many views it has."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ndsb.datasets import Dataset, Preprocessing, matches
from ndsb.datasets.images.foreground import are_blank
from ndsb.errors import UserError
from ndsb.inference.predictor import Predictor, in_batches
from ndsb.model import Model, learnt_by, load_model, members_of
from ndsb.model.calibration import Calibration, decide, fit_thresholds, softmax
from ndsb.networks.building import Network
from ndsb.networks.user_code import read_build
from ndsb.ops import backends
from ndsb.support.progress import image_bar
from ndsb.support.run_files import METRICS
from ndsb.support.wording import name_some


@dataclass(frozen=True, eq=False)
class Member:
    model: Model
    network: Network
    views: int
    code: bytes  # of the file that built the network, if one did


class Answers(NamedTuple):
    """An ensemble's answers for a batch of images."""

    each: np.ndarray  # (members, images, classes): each member's mean over its views
    novelty: np.ndarray  # above 1, an image is unlike anything learnt; a blank image's is infinite
    features: np.ndarray  # (images, features): the members' side by side
    views: np.ndarray  # (views, images, classes): those of every member

    @property
    def probabilities(self) -> np.ndarray:
        return self.each.mean(axis=0)


class Ensemble:
    """Its classes are in the first member's order. Nothing is compiled until it is needed."""

    def __init__(self, members: Sequence[Member], backend: str = "auto") -> None:
        self.members, self.backend = members, backends.choose(backend)
        self.classes = members[0].model.classes
        self.preprocessings = list(dict.fromkeys(member.model.preprocessing for member in members))
        self._columns = [[member.model.classes.index(name) for name in self.classes] for member in members]

    @cached_property
    def predictors(self) -> list[Predictor]:
        return [Predictor.of(member.model, member.network, self.backend, member.views) for member in self.members]

    @property
    def batch_size(self) -> int:
        return min(predictor.batch_size for predictor in self.predictors)

    @cached_property
    def calibration(self) -> Calibration | None:
        """None unless all members were calibrated, and on the same images."""
        parts = [member.model.calibration for member in self.members]
        if (first := parts[0]) is None:
            return None
        rows = []
        for part, columns in zip(parts, self._columns, strict=True):
            if part is None or not np.array_equal(part.fingerprints, first.fingerprints):
                return None
            rows.append(part.probabilities[:, columns])
        mean = np.mean(rows, axis=0)
        return dataclasses.replace(first, probabilities=mean, thresholds=fit_thresholds(mean, first.labels))

    @cached_property
    def thresholds(self) -> np.ndarray:
        """Without a calibration in common, the mean of the members' own; zeros if none has any."""
        if self.calibration:
            return self.calibration.thresholds
        pairs = zip((member.model.calibration for member in self.members), self._columns, strict=True)
        own = [part.thresholds[columns] for part, columns in pairs if part]
        return np.mean(own or [np.zeros(len(self.classes))], axis=0)

    @cached_property
    def usual_novelty(self) -> np.ndarray:
        """For each class, what most held-out images stayed under: the mean of the members that measure novelty."""
        pairs = zip((member.model.statistics for member in self.members), self._columns, strict=True)
        own = [np.broadcast_to(part.usual, len(columns))[columns] for part, columns in pairs if part]
        return np.mean(own or [np.ones(len(self.classes))], axis=0)

    def answer(self, batches: Mapping[Preprocessing, tuple[np.ndarray, np.ndarray]]) -> Answers:
        """For the same images' pixels and sizes in each of `preprocessings`."""
        views, novelties, features = [], [], []
        for member, predictor, columns in zip(self.members, self.predictors, self._columns, strict=True):
            logits, rows = predictor.outputs(*batches[member.model.preprocessing])
            views.append(softmax(logits, predictor.temperature)[..., columns])
            features.append(rows)
            if member.model.statistics:
                novelties.append(member.model.statistics.novelty(rows))
        novelty = np.mean(novelties or [np.zeros(len(rows))], axis=0)
        novelty[np.any([are_blank(pixels) for pixels, _ in batches.values()], axis=0)] = np.inf
        each = np.stack([own.mean(axis=0) for own in views])
        return Answers(each, novelty, np.hstack(features), np.concatenate(views))

    def labels(self, answers: Answers) -> np.ndarray:
        """Positions in `classes`, or UNCLASSIFIED."""
        return decide(answers.probabilities, self.thresholds, answers.novelty)

    def load(self, read: Callable[[Preprocessing], Dataset]) -> dict[Preprocessing, Dataset]:
        """The same images in each of `preprocessings`."""
        datasets = {way: read(way) for way in self.preprocessings}
        if len({dataset.digest for dataset in datasets.values()}) > 1:
            raise UserError("The images changed while they were being read. Run again once they are all in place.")
        return datasets

    def batches(
        self, datasets: Mapping[Preprocessing, Dataset], indices: np.ndarray, show_bar: bool = True
    ) -> Iterator[tuple[np.ndarray, Answers]]:
        with image_bar(len(indices), show=show_bar) as bar:
            for batch in in_batches(indices, self.batch_size):
                yield batch, self.answer({way: dataset.batch(batch) for way, dataset in datasets.items()})
                bar.update(len(batch))

    def has_learnt(self, fingerprints: np.ndarray) -> np.ndarray:
        """For each image, whether any member learnt from it or from a copy of it."""
        return matches(fingerprints, learnt_by(member.model for member in self.members))

    def digest(self) -> str:
        """Of all that decides the probabilities: from what was loaded, as a run may rewrite its model.h5."""
        members = [(dataclasses.asdict(member.model), member.views, member.code) for member in self.members]
        return _hash(json.dumps([members, self.backend], default=_hash).encode())


def load_ensemble(
    paths: Sequence[Path], recipes: Sequence[Path] = (), views: int | None = None, backend: str = "auto"
) -> Ensemble:
    """`recipes` are run: one file for each model that was built in Python, or one for them all.

    Without `views`, each model has as many as its validation had.
    """
    paths = [member for path in paths for member in _finished_members(path)]
    models = [load_model(path) for path in paths]
    for path, model in zip(paths, models, strict=True):
        if unshared := set(model.classes) ^ set(models[0].classes):
            raise UserError(
                f"Only one of {paths[0]} and {path} knows {name_some(sorted(unshared))}. "
                "Name models that have the same classes."
            )
    coded = [path for path, model in zip(paths, models, strict=True) if not model.layers]
    recipe_of = iter(_recipe_for_each(coded, recipes))
    members = []
    for model in models:
        recipe = None if model.layers else next(recipe_of)
        build, code = (read_build(recipe), recipe.read_bytes()) if recipe else (None, b"")
        members.append(Member(model, model.network(build), views or model.views, code))
    return Ensemble(members, backend)


def _finished_members(path: Path) -> list[Path]:
    members = members_of(path)
    if members != [path] and not all((folder / METRICS).exists() for folder in (path, *members)):
        raise UserError(
            f"The ensemble in {path} is unfinished. Add --resume to its command, or name single runs in it."
        )
    return members


def _recipe_for_each(coded: list[Path], recipes: Sequence[Path]) -> Sequence[Path]:
    if recipes and not coded:
        raise UserError("--recipe is for a network that was built in Python, and none here was. Leave it out.")
    if coded and (len(recipes) not in (1, len(coded)) or any(r.suffix.lower() != ".py" for r in recipes)):
        several = ": one for all such models, or one for each in their order" if len(coded) > 1 else ""
        raise UserError(
            f"The network of {name_some(list(map(str, coded)))} was built in Python. "
            f"Name its file again with --recipe FILE.py{several}."
        )
    return list(recipes) * len(coded) if len(recipes) == 1 else recipes


def _hash(content: bytes | np.ndarray) -> str:
    return hashlib.sha256(np.asarray(content).tobytes()).hexdigest()

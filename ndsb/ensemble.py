"""One or more stored models that predict together. Each counts the same, however many views it has."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ndsb.datasets import Preprocessing, matches
from ndsb.datasets.wording import name_some
from ndsb.errors import UserError
from ndsb.inference import Predictor
from ndsb.model import Model, load_model
from ndsb.ops import backends
from ndsb.recipes.network import Network, read_python


@dataclass(frozen=True, eq=False)
class Member:
    model: Model
    network: Network
    views: int
    code: bytes  # of the file that built the network, if one did


class Ensemble:
    """Its classes are in the first member's order. Nothing is compiled until it is needed."""

    def __init__(self, members: Sequence[Member], backend: str = "auto") -> None:
        self.members, self.backend = members, backends.choose(backend)
        self.classes = members[0].model.classes
        self.preprocessings = list(dict.fromkeys(member.model.preprocessing for member in members))
        self._columns = [[member.model.classes.index(name) for name in self.classes] for member in members]

    @cached_property
    def predictors(self) -> list[Predictor]:
        return [
            Predictor(member.network, member.model.pixel_scale, self.backend, member.views, frozen=True)
            for member in self.members
        ]

    @property
    def batch_size(self) -> int:
        return min(predictor.batch_size for predictor in self.predictors)

    def each(self, pixels: Mapping[Preprocessing, np.ndarray], sizes: np.ndarray) -> np.ndarray:
        """Each member's mean over its views: (members, images, classes)."""
        return np.stack(
            [
                predictor.views(pixels[member.model.preprocessing], sizes).mean(axis=0)[:, columns]
                for member, predictor, columns in zip(self.members, self.predictors, self._columns, strict=True)
            ]
        )

    def has_learnt(self, fingerprints: np.ndarray) -> np.ndarray:
        """For each image, whether any member learnt from it or from a copy of it."""
        return matches(fingerprints, np.concatenate([member.model.fingerprints for member in self.members]))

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
        build, code = (read_python(recipe)[0], recipe.read_bytes()) if recipe else (None, b"")
        members.append(Member(model, model.network(build), views or model.training.get("views", 1), code))
    return Ensemble(members, backend)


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

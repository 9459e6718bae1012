"""A trained model, and its file `model.h5`. docs/formats.md describes the file."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ndsb import storage
from ndsb.datasets import Preprocessing
from ndsb.errors import UserError
from ndsb.recipes.network import Builder, Network
from ndsb.recipes.settings import Layers


@dataclass(frozen=True, eq=False)
class Model:
    layers: Layers  # none if a function of the user's builds the network
    preprocessing: Preprocessing
    pixel_scale: float
    classes: list[str]
    weights: dict[str, np.ndarray]
    fingerprints: np.ndarray  # of the images learnt from
    training: dict[str, Any]  # how it was trained; prediction does not need it

    def network(self, build: Builder | None = None) -> Network:
        """Loading never runs code, so a network that was built in Python needs its `build` again."""
        source = self.layers or build
        if source is None:
            raise UserError("This model's network was built in Python. Name the same `build` function again.")
        return Network(source, self.preprocessing.side, len(self.classes), weights=self.weights)

    def save(self, path: Path) -> None:
        description = {
            "layers": self.layers,
            "preprocessing": dataclasses.asdict(self.preprocessing),
            "pixel_scale": self.pixel_scale,
            "classes": self.classes,
            "training": self.training,
        }
        groups = {"weights": self.weights, "learnt": {"fingerprints": self.fingerprints}}
        storage.save(path, "model", description, groups)


def load_model(path: str | Path) -> Model:
    """From a run folder or a `model.h5`."""
    path = Path(path) / "model.h5" if Path(path).is_dir() else Path(path)
    description, groups = storage.load(path, "model", "`train --resume` writes it again from the checkpoint.")
    return Model(
        layers=description["layers"],
        preprocessing=Preprocessing(**description["preprocessing"]),
        pixel_scale=description["pixel_scale"],
        classes=description["classes"],
        weights=groups["weights"],
        fingerprints=groups["learnt"]["fingerprints"],
        training=description["training"],
    )

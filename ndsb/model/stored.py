"""A trained model, and its file `model.h5`. docs/reference/formats.md describes the file."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ndsb.datasets import Preprocessing
from ndsb.datasets.images.fingerprints import FINGERPRINT_BYTES, UPRIGHT_BYTES, outlines_only, widened
from ndsb.errors import UserError
from ndsb.model import storage
from ndsb.model.calibration import Calibration, FeatureStatistics
from ndsb.networks.building import Builder, Network
from ndsb.networks.wiring import Layers
from ndsb.support.run_files import MODEL, RECIPE

PRETRAINED = Path(__file__).parents[1] / "pretrained.h5"
# Beyond this many, whole fingerprints would outweigh the weights.
MOST_WHOLE_FINGERPRINTS = 50_000
# The fields that a file holds as JSON.
_DESCRIBED = (
    *("layers", "preprocessing", "pixel_scale", "classes", "training"),
    *("category_ids", "merges", "class_sizes", "probe", "temperature"),
)


def _no_fingerprints() -> np.ndarray:
    return np.zeros((0, FINGERPRINT_BYTES), np.uint8)


@dataclass(frozen=True, eq=False)
class Model:
    layers: Layers  # none if a function of the user's builds the network
    preprocessing: Preprocessing
    pixel_scale: float
    classes: list[str]
    weights: dict[str, np.ndarray]
    # Of the images learnt from.
    fingerprints: np.ndarray = field(default_factory=_no_fingerprints)
    validation_fingerprints: np.ndarray = field(default_factory=_no_fingerprints)
    training: dict[str, Any] = field(default_factory=dict)  # the recipe's settings
    category_ids: dict[str, str] = field(default_factory=dict)  # EcoTaxa's, for the classes that have one
    merges: dict[str, str] = field(default_factory=dict)  # the class of each label that training renamed; "" drops it
    class_sizes: list[int] = field(default_factory=list)  # the number of training images in each, if it is known
    probe: list[float] = field(default_factory=list)  # a Python network's logits for a fixed input
    # A run that has not ended has fitted none of these.
    temperature: float = 1.0
    calibration: Calibration | None = None
    statistics: FeatureStatistics | None = None

    @property
    def views(self) -> int:
        """As many as its validation had."""
        return self.training.get("views", 1)

    @property
    def was_calibrated_apart(self) -> bool:
        """Most recipes hold images apart to calibrate on. The posts' two use their validation images instead."""
        return bool(self.training.get("calibration"))

    def network(self, build: Builder | None = None) -> Network:
        """Loading never runs code, so a network that was built in Python needs its `build` again."""
        source = self.layers or build
        if source is None:
            raise UserError("This model's network was built in Python. Name the same `build` function again.")
        channels, side, _ = self.preprocessing.shape
        return Network(source, side, len(self.classes), weights=self.weights, channels=channels, probe=self.probe)

    def halved(self) -> "Model":
        """For `save`, with filters and matrices rounded to float16. `load_model` widens them again."""
        weights = {name: w.astype(np.float16) if w.ndim > 1 else w for name, w in self.weights.items()}
        return dataclasses.replace(self, weights=weights)

    def save(self, path: Path) -> None:
        storage.save(path, "model", *self.contents())

    def contents(self) -> tuple[dict[str, Any], storage.Groups]:
        """The description and the groups of arrays that a file holds."""
        description = {name: getattr(self, name) for name in _DESCRIBED}
        description["preprocessing"] = dataclasses.asdict(self.preprocessing)
        is_few = len(self.fingerprints) <= MOST_WHOLE_FINGERPRINTS
        groups = {
            "weights": self.weights,
            "learnt": {"fingerprints": self.fingerprints if is_few else outlines_only(self.fingerprints)},
            "validation": {"fingerprints": self.validation_fingerprints[:, :UPRIGHT_BYTES]},
        }
        for name, part in {"calibration": self.calibration, "statistics": self.statistics}.items():
            if part:
                groups[name] = {key: array for key, array in vars(part).items() if array is not None}
        return description, groups

    @classmethod
    def of_contents(cls, description: dict[str, Any], groups: storage.Groups) -> "Model":
        """Of any format version: what an earlier one lacks has its default."""
        groups = {
            name: {**group, "fingerprints": widened(group["fingerprints"])} if "fingerprints" in group else group
            for name, group in groups.items()
        }
        usual = {"usual": groups["usual"]["novelty"]} if "usual" in groups else {}  # a group of its own in format 1
        settings: dict[str, Any] = {**description, "preprocessing": Preprocessing(**description["preprocessing"])}
        return cls(
            **settings,
            weights={n: w.astype(np.float32) if w.dtype == np.float16 else w for n, w in groups["weights"].items()},
            fingerprints=groups["learnt"]["fingerprints"],
            validation_fingerprints=groups.get("validation", {}).get("fingerprints", _no_fingerprints()),
            calibration=Calibration(**groups["calibration"]) if "calibration" in groups else None,
            statistics=FeatureStatistics(**groups["statistics"], **usual) if "statistics" in groups else None,
        )


def learnt_by(models: Iterable[Model]) -> np.ndarray:
    """The fingerprints of the images that any of them learnt from."""
    return np.concatenate([_no_fingerprints(), *(model.fingerprints for model in models)])


def model_file(name: str | Path) -> Path:
    """For a run folder, a `model.h5`, or the word "pretrained"."""
    if str(name) == "pretrained":
        return PRETRAINED
    return Path(name) / MODEL if Path(name).is_dir() else Path(name)


def member_folder(folder: Path, seed: int) -> Path:
    return folder / f"seed-{seed}"


def member_folders(folder: Path) -> list[Path]:
    """Those in which a run has started."""
    return sorted(run.parent for run in folder.glob(f"seed-*/{RECIPE}"))


def members_of(name: Path) -> list[Path]:
    """The runs in a folder that `train --seeds` wrote. Any other model stands for itself."""
    if str(name) == "pretrained" or model_file(name).exists():
        return [name]
    return member_folders(name) or [name]


def load_model(name: str | Path) -> Model:
    if (members := members_of(Path(name))) != [Path(name)]:
        raise UserError(f"{name} holds an ensemble, and this takes one model. Name a member, such as {members[0]}.")
    advice = "`train --resume` writes it again from the checkpoint."
    return Model.of_contents(*storage.load(model_file(name), "model", advice))

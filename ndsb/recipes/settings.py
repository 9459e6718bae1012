"""The settings that every recipe has. A recipe's own file changes their defaults, and adds its network's."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt

from ndsb.augment import Augmentation
from ndsb.datasets.images.preprocessing import Fit
from ndsb.networks.options import Fraction, Side, Width
from ndsb.networks.wiring import Layers, connect, with_sizes

Count = Annotated[int, Field(ge=1, le=1_000_000)]
Factor = Annotated[float, Field(ge=1, le=10)]
Rate = Annotated[float, Field(ge=1e-30, le=1e6)]
Amount = Annotated[float, Field(ge=0, le=1e6)]
Seed = Annotated[NonNegativeInt, Field(lt=2**63)]
# `--set nkerns=8,16,32,64` means the same as with brackets.
Widths = Annotated[list[Width], BeforeValidator(lambda v: [int(n) for n in v.split(",")] if isinstance(v, str) else v)]
Stages = Annotated[list[Annotated[Widths, Field(min_length=1)]], Field(min_length=1)]
Paths = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]

# Where things are. They may move between a run's start and its end, and a model does not hold them.
PLACES = {"data", "classes", "validation_list", "init", "teachers", "unlabelled", "backend"}
PREPROCESSING = {"side", "fit", "trim", "pixel_scale"}


class Recipe(BaseModel):
    """Made by `make_recipe`. Its `model_fields_set` are the settings that a person chose."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)
    defaults: ClassVar[dict[str, Any]] = {}  # in place of those below

    network: str

    data: list[str] = []
    classes: str = ""
    validation: Annotated[float, Field(gt=0, lt=1)] = 0.1
    validation_list: str = ""
    calibration: Fraction = 0.0
    seed: Seed = 0
    split_seed: Seed | None = None
    backend: Literal["auto", "c", "numba", "jax"] = "auto"
    reduced_precision: bool = False

    side: Side = 48
    fit: Fit = "pad"
    trim: bool = False
    colour: bool | Literal["auto"] = False
    pixel_scale: Rate = 64.0
    sizes: bool = False

    copies: bool = False
    rotation: Annotated[float, Field(ge=0, le=180)] = 0.0
    half_turn: bool = False
    flip: bool = False
    zoom: Factor = 1.0
    shift: Fraction = 0.0
    shear: Annotated[float, Field(ge=0, le=60)] = 0.0
    stretch: Factor = 1.0

    views: Annotated[int, Field(ge=1, le=256)] = 1

    init: str = ""
    init_layers: Literal["all", "conv"] = "all"
    teachers: Paths = []
    teacher_weight: Annotated[float, Field(ge=0, le=1)] = 0.5
    teacher_temperature: Factor = 2.0
    unlabelled: Paths = []

    epochs: Count = 10
    minutes: Annotated[float, Field(ge=0, le=1e6)] = 0.0
    steps: Annotated[int, Field(ge=0, le=10**12)] = 0
    batch_size: Count = 32
    keep: Literal["best", "last"] = "last"

    optimizer: Literal["momentum", "nesterov", "adamw", "muon"] = "adamw"
    schedule: Literal["halving", "linear"] = "linear"
    learning_rate: Rate = 0.003
    muon_rate: Rate = 0.02
    rho: Fraction = 0.9
    clip: Amount = 0.0
    weight_decay: Amount = 0.0
    l2: Amount = 0.0
    l2_fall: Annotated[float, Field(ge=1)] = 1.0

    @staticmethod
    def defaults_for_the_job(given: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        """What kind of job these settings ask for, and the defaults that suit it better."""
        return "", {}

    @property
    def augmentation(self) -> Augmentation:
        return Augmentation(**self.model_dump(include=set(Augmentation.__annotations__)))

    @property
    def seed_of_split(self) -> int:
        return self.seed if self.split_seed is None else self.split_seed

    @property
    def takes_network(self) -> bool:
        """From the model of `init`, in place of its own."""
        return bool(self.init) and self.init_layers == "all"

    @classmethod
    def network_settings(cls) -> set[str]:
        return {"sizes"} | cls.model_fields.keys() - Recipe.model_fields.keys()

    def without_effect(self) -> dict[str, str]:
        """Each setting that the others make idle, and when that is so."""
        optimizer = f"with optimizer={self.optimizer}"
        rules = [
            (["clip"], self.optimizer != "momentum", optimizer),
            (["rho"], self.optimizer == "adamw", optimizer),
            (["weight_decay"], self.optimizer in ("momentum", "nesterov"), optimizer),
            (["muon_rate"], self.optimizer != "muon", optimizer),
            (["l2_fall"], not self.l2, "without l2"),
            (["epochs"], self.minutes or self.steps, "beside minutes or steps"),
            (["validation", "split_seed"], self.validation_list, "beside a validation_list"),
            (["trim"], self.fit == "align", "with fit=align"),
            (["teacher_weight", "teacher_temperature", "unlabelled"], not self.teachers, "without teachers=MODEL"),
            (["init_layers"], not self.init, "without --init"),
            (self.network_settings(), self.takes_network, "with --init"),
        ]
        return {key: when for keys, applies, when in rules if applies for key in keys}

    def in_effect(self) -> dict[str, Any]:
        """The settings that decide the run, and so repeat it."""
        fields = type(self).model_fields
        unused = {key for key, value in self if value in ("", [], None) and value == fields[key].default}
        unused |= {key for key in ("minutes", "steps") if not getattr(self, key)}
        return self.model_dump(exclude=unused | self.without_effect().keys())

    def describe(self) -> Layers:
        """The network as named layers, which `Network` builds and `model.h5` stores."""
        layers = connect(self.body())
        return with_sizes(layers) if self.sizes and layers else layers

    def body(self) -> Layers:
        """No layers, if a function of the user's builds the network."""
        return []

    def starting_weights(self) -> dict[str, np.ndarray]:
        """By name, any that do not start at random."""
        return {}


class Listed(Recipe):
    """A network written out in the recipe file, as `[[layers]]` tables."""

    layers: Layers = []

    def body(self) -> Layers:
        return self.layers

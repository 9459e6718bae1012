"""The settings that every recipe has. A recipe's own file changes their defaults, and adds its network's."""

from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt

from ndsb.augment import Augmentation
from ndsb.datasets.images.preprocessing import Fit
from ndsb.networks.options import Fraction, Side, Width
from ndsb.networks.wiring import Layers, connect, with_sizes

Count = Annotated[int, Field(ge=1, le=1_000_000)]
Factor = Annotated[float, Field(ge=1, le=10)]
Turn = Annotated[float, Field(ge=0, le=180)]
Views = Annotated[int, Field(ge=1, le=256)]
Share = Annotated[float, Field(gt=0, lt=1)]
Rate = Annotated[float, Field(ge=1e-30, le=1e6)]
Amount = Annotated[float, Field(ge=0, le=1e6)]
Fall = Annotated[float, Field(ge=1)]
Optimizer = Literal["momentum", "nesterov", "adamw", "muon"]
Schedule = Literal["halving", "linear"]
Colour = bool | Literal["auto"]
Shear = Annotated[float, Field(ge=0, le=60)]
Seed = Annotated[NonNegativeInt, Field(lt=2**63)]
Keep = Literal["best", "last"]
# `--set nkerns=8,16,32,64` means the same as with brackets.
Widths = Annotated[list[Width], BeforeValidator(lambda v: [int(n) for n in v.split(",")] if isinstance(v, str) else v)]
Stages = Annotated[list[Annotated[Widths, Field(min_length=1)]], Field(min_length=1)]
Paths = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class Recipe(BaseModel):
    """docs/reference/recipes.md describes each setting."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    network: str

    data: list[str] = []
    classes: str = ""
    validation: Share = 0.1
    validation_list: str = ""
    calibration: Fraction = 0.0
    seed: Seed = 0
    split_seed: Seed | None = None
    backend: Literal["auto", "c", "numba", "jax"] = "auto"
    reduced_precision: bool = False

    side: Side = 48
    fit: Fit = "pad"
    trim: bool = False
    colour: Colour = False
    pixel_scale: Rate = 64.0
    sizes: bool = False

    copies: bool = False
    rotation: Turn = 0.0
    half_turn: bool = False
    flip: bool = False
    zoom: Factor = 1.0
    shift: Fraction = 0.0
    shear: Shear = 0.0
    stretch: Factor = 1.0

    views: Views = 1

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
    keep: Keep = "last"

    optimizer: Optimizer = "adamw"
    schedule: Schedule = "linear"
    learning_rate: Rate = 0.003
    muon_rate: Rate = 0.02
    rho: Fraction = 0.9
    clip: Amount = 0.0
    weight_decay: Amount = 0.0
    l2: Amount = 0.0
    l2_fall: Fall = 1.0

    @property
    def augmentation(self) -> Augmentation:
        return Augmentation(**self.model_dump(include=set(Augmentation.__annotations__)))

    @property
    def seed_of_split(self) -> int:
        return self.seed if self.split_seed is None else self.split_seed

    def decided_by_init(self) -> set[str]:
        """The settings that come with a network that is taken whole."""
        own = type(self).model_fields.keys() - Recipe.model_fields.keys()
        return (
            own | {"side", "fit", "trim", "pixel_scale", "sizes"} if self.init and self.init_layers == "all" else set()
        )

    def describe(self) -> Layers:
        """The network as named layers, which `network.py` builds and `model.h5` stores."""
        layers = connect(self.body())
        return with_sizes(layers) if self.sizes and layers else layers

    def body(self) -> Layers:
        raise NotImplementedError

    def starting_weights(self) -> dict[str, np.ndarray]:
        """By name, any that do not start at random."""
        return {}


class Listed(Recipe):
    """A network written out in the recipe file, as `[[layers]]` tables."""

    network: str = "layers"
    layers: Annotated[Layers, Field(min_length=1)]

    def body(self) -> Layers:
        return self.layers


class Coded(Recipe):
    """A network that a function of the user's builds. Only its weights are stored."""

    network: str = "python"

    def body(self) -> Layers:
        return []

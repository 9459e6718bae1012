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
Names = Annotated[list[str], BeforeValidator(lambda v: v.split(",") if isinstance(v, str) else v)]
Function = Literal["augment", "loss", "schedule", "updates"]

# Where things are. They may move between a run's start and its end, and a model does not hold them.
PLACES = {"data", "labels", "classes", "validation_list", "init", "teachers", "unlabelled", "backend"}
PREPROCESSING = {"side", "fit", "trim", "pixel_scale"}


class Recipe(BaseModel):
    """Made by `make_recipe`. Its `model_fields_set` are the settings that a person chose."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, use_attribute_docstrings=True
    )
    defaults: ClassVar[dict[str, Any]] = {}  # in place of those below

    network: str
    """Whose defaults these settings change: a recipe's name, `layers` or `python`."""

    data: list[str] = []
    """The labelled inputs."""
    labels: str = ""
    """A table of a person's labels, which win over the inputs' own."""
    classes: str = ""
    """A table of labels to rename, merge or drop."""
    validation: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """The share of each class that is held out for the score."""
    validation_list: str = ""
    """A file of the ids to hold out instead, or `winners`."""
    calibration: Fraction = 0.0
    """The share of the training images that is held out to fit the temperature and the thresholds."""
    seed: Seed = 0
    """Decides the split, the first weights, the batches, augmentation and dropout."""
    split_seed: Seed | None = None
    """Decides the split alone, in place of `seed`."""
    backend: Literal["auto", "c", "numba", "jax"] = "auto"
    """What compiles the network. `auto` takes a GPU if JAX sees one."""
    reduced_precision: bool = False
    """Train wide convolutions in 16 bits where the CPU can."""

    side: Side = 48
    """Images become squares of this many pixels."""
    fit: Fit = "pad"
    """How they become square: `pad` keeps their shape, `stretch` fills the square, `align` stands them upright."""
    trim: bool = False
    """Cut away blank margins first."""
    colour: bool | Literal["auto"] = False
    """Keep three channels. `auto` does so if the images have colour."""
    pixel_scale: Rate = 64.0
    """The inverted pixels, 0 to 255, are divided by this."""
    sizes: bool = False
    """Tell the last hidden layer each image's size."""

    copies: bool = False
    """An epoch holds the second post's rotated copies of each image."""
    rotation: Annotated[float, Field(ge=0, le=180)] = 0.0
    """Turn each training image at random, by up to so many degrees either way."""
    half_turn: bool = False
    """Turn half of the training images upside down."""
    flip: bool = False
    """Mirror half of the training images."""
    zoom: Factor = 1.0
    """Enlarge or shrink them by up to this factor."""
    shift: Fraction = 0.0
    """Move them by up to this fraction of the side."""
    shear: Annotated[float, Field(ge=0, le=60)] = 0.0
    """Shear them by up to so many degrees."""
    stretch: Factor = 1.0
    """Change their height over their width by up to this factor."""

    views: Annotated[int, Field(ge=1, le=256)] = 1
    """The turned views of each image that the final score and prediction average."""

    init: str = ""
    """A model to start from: a run folder, a `model.h5` or `pretrained`."""
    init_layers: Literal["all", "conv"] = "all"
    """Take `all` of that model's network, or copy its convolutions (`conv`) into the recipe's own."""
    teachers: Paths = []
    """Models whose probabilities are learnt beside the labels."""
    teacher_weight: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The share of the cost that is for matching the teachers."""
    teacher_temperature: Factor = 2.0
    """Both sides' logits are divided by this for the match, so that unlikely classes count too."""
    unlabelled: Paths = []
    """Inputs that only the teachers label. A batch gains one for every two labelled images."""

    epochs: Count = 10
    """The length of the run. The whole schedule is fitted into it."""
    minutes: Annotated[float, Field(ge=0, le=1e6)] = 0.0
    """Its length in minutes of training instead, which a short trial turns into `steps`."""
    steps: Annotated[int, Field(ge=0, le=10**12)] = 0
    """Its length in batches instead."""
    batch_size: Count = 32
    """At most this many images a step. An epoch's batches differ by one image at most."""
    keep: Literal["best", "last"] = "last"
    """Which epoch ends in `model.h5`: the `last`, or the `best` on validation."""

    optimizer: Literal["momentum", "nesterov", "adamw", "muon"] = "adamw"
    """The update rule. With `muon`, AdamW trains the biases, the last layer and layers of up to three inputs."""
    schedule: Literal["linear", "cosine", "constant", "halving"] = "linear"
    """`linear` rises for 5% of the run, then falls to zero. `cosine` only falls. `halving` is the first post's."""
    learning_rate: Rate = 0.003
    """The schedule's highest rate."""
    muon_rate: Rate = 0.02
    """Muon's highest rate."""
    rho: Fraction = 0.9
    """The momentum of `momentum`, `nesterov` and `muon`."""
    clip: Amount = 0.0
    """If set, the largest step that `momentum` gives a weight."""
    weight_decay: Amount = 0.0
    """For `adamw` and `muon`. It spares biases and batch norm."""
    l2: Amount = 0.0
    """The post's C: the cost gains this times the sum of squares of all parameters."""
    l2_fall: Annotated[float, Field(ge=1)] = 1.0
    """`l2` falls by this factor over the run."""
    class_weights: Literal["", "balanced"] | dict[str, Rate] = ""
    """What each class's images weigh in the cost: `balanced`, or a table such as `{rare = 5}`, where others are 1."""
    frozen: Names = []
    """Layers whose weights stay as they start. `*` stands for any letters, as in `conv*`."""
    functions: list[Function] = []
    """Those of a Python recipe that replace ours. A run notes them itself, and then needs that file to resume."""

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
        optimizer, own = f"with optimizer={self.optimizer}", "beside the recipe's own function `{}`".format
        has_muon = self.optimizer == "muon" and "updates" not in self.functions
        rules = [
            (["clip"], self.optimizer != "momentum", optimizer),
            (["rho"], self.optimizer == "adamw", optimizer),
            (["weight_decay"], self.optimizer in ("momentum", "nesterov"), optimizer),
            (["muon_rate"], self.optimizer != "muon", optimizer),
            (["optimizer", "clip", "rho", "weight_decay", "muon_rate"], "updates" in self.functions, own("updates")),
            (["schedule"], "schedule" in self.functions, own("schedule")),
            # Muon's rate is the schedule's, times muon_rate / learning_rate.
            (["learning_rate"], "schedule" in self.functions and not has_muon, own("schedule")),
            (["class_weights"], "loss" in self.functions, own("loss")),
            (["sizes"], self.network == "python", "where `build` decides"),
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
        return self._completed(self.body())

    def start(self) -> tuple[Layers, dict[str, np.ndarray]]:
        """The layers that a run begins with and, by name, any weights that do not start at random."""
        return self.describe(), {}

    def body(self) -> Layers:
        """No layers, if a function of the user's builds the network."""
        return []

    def _completed(self, body: Layers) -> Layers:
        return with_sizes(connect(body)) if self.sizes and body else connect(body)


class Listed(Recipe):
    """A network written out in the recipe file, as `[[layers]]` tables."""

    layers: Layers = []
    """The network, as `[[layers]]` tables."""

    def body(self) -> Layers:
        return self.layers

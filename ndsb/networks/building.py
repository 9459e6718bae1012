"""A network's graphs and weights, built from named layers or by a function of the user's."""

import inspect
import runpy
import traceback
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pydantic import ConfigDict, ValidationError, validate_call
from pytensor.compile import SharedVariable
from pytensor.graph.traversal import ancestors

from ndsb.errors import UserError
from ndsb.layers import for_prediction, state_updates
from ndsb.networks.catalogue import CATALOGUE, Site
from ndsb.networks.options import explain
from ndsb.networks.wiring import Layers, connect
from ndsb.ops.matmul import MatMul

Weights = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Inputs:
    """The symbolic inputs of a network."""

    images: Any  # float32 (batch, channels, side, side), with 0 as the background
    sizes: Any  # float32 (batch, 2): the logarithms of the height and width before resizing, near 0 and of spread 1
    seed: Any  # an integer that differs at each step, for `srng`


# From (rng, inputs, n_classes) to logits, or to a pair of them: for training, and for prediction.
Builder = Callable[[np.random.Generator, Inputs, int], Any]


class Network:
    """Logits have a row for each image, or several views of the whole batch one after another.

    `coming` names weights that the caller is about to set, and that need no random start.
    """

    def __init__(
        self,
        source: Layers | Builder,
        side: int,
        n_classes: int,
        seed: int = 0,
        weights: Weights | None = None,
        channels: int = 1,
        coming: Collection[str] = (),
    ) -> None:
        self.n_classes = n_classes
        self.inputs = Inputs(
            pt.tensor("images", dtype="float32", shape=(None, channels, side, side)),
            pt.tensor("sizes", dtype="float32", shape=(None, 2)),
            pt.scalar("seed", dtype="uint32"),
        )
        arguments = np.random.default_rng(seed), self.inputs, n_classes
        if callable(source):
            with _running_code_of_the_user():
                built = source(*arguments)
        else:
            built = _build_layers(source, weights or coming, *arguments)
        pair = built if isinstance(built, tuple) else (built,)
        if not all(
            isinstance(x, pt.TensorVariable) and x.ndim == 2 and x.type.shape[1] in (None, n_classes) for x in pair
        ):
            raise UserError(f"A network must end in the logits of {n_classes} classes, as a logistic layer does.")
        self.training_logits, self.prediction_logits = pair[0], for_prediction(pair[-1])
        self.state_updates = state_updates(self.training_logits)

        self.variables = named_variables([self.training_logits, self.prediction_logits])
        untrained, trained = dict(self.state_updates), set(ancestors([self.training_logits]))
        self.params = [v for v in self.variables.values() if v in trained and v not in untrained and "float" in v.dtype]
        if weights is not None:
            set_values(self.variables, weights)

    @property
    def last_params(self) -> list[Any]:
        """Those of the last layer: the ones that lie between the logits and the product nearest to them."""
        blockers = _last_factor(self.training_logits)
        return [x for x in ancestors([self.training_logits], blockers=blockers) if x in self.params]

    @property
    def features(self) -> Any:
        """The input of the last layer in prediction, or the logits if no dense layer makes them."""
        return (*_last_factor(self.prediction_logits), self.prediction_logits)[0]


def _last_factor(logits: Any) -> list[Any]:
    return [x.owner.inputs[0] for x in ancestors([logits]) if x.owner and isinstance(x.owner.op, MatMul)][:1]


def named_variables(outputs: list[Any]) -> dict[str, Any]:
    """The shared variables under `outputs`. Those without a name of their own are numbered."""
    variables, seen = {}, Counter[str]()
    for variable in ancestors(outputs):
        if isinstance(variable, SharedVariable):
            if not isinstance(variable, pt.TensorVariable):
                raise UserError("A network that draws from a generator cannot be resumed. Pass `srng=inputs.seed`.")
            name = variable.name or "unnamed"
            seen[name] += 1
            variable.name = name if seen[name] == 1 else f"{name}#{seen[name]}"
            variables[variable.name] = variable
    return variables


def get_values(variables: Mapping[str, Any]) -> dict[str, np.ndarray]:
    return {name: np.array(variable.get_value(borrow=True), variable.dtype) for name, variable in variables.items()}


def set_values(variables: Mapping[str, Any], values: Weights) -> None:
    needed = {name: variable.get_value(borrow=True).shape for name, variable in variables.items()}
    stored = {name: value.shape for name, value in values.items()}
    for name in sorted(needed | stored):
        if needed.get(name) != stored.get(name):
            raise UserError(
                f"The stored weights are another network's: {name} is {stored.get(name, 'missing')} there and "
                f"{needed.get(name, 'missing')} here. Use the network that they were trained with."
            )
    for name, variable in variables.items():
        variable.set_value(values[name])


def read_python(path: Path) -> tuple[Builder, dict[str, Any]]:
    """Run a recipe file that the user has named, for its `build` function and its `settings`."""
    with _running_code_of_the_user():
        names = runpy.run_path(str(path))
    if not callable(names.get("build")) or not isinstance(names.get("settings", {}), dict):
        raise UserError(f"{path} must define `build(rng, inputs, n_classes)`, and may define a dict `settings`.")
    return names["build"], names.get("settings", {})


@contextmanager
def _running_code_of_the_user() -> Iterator[None]:
    """Name the line of theirs that failed. From Python, the whole traceback is the error's cause."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [
            f"{f.filename}, line {f.lineno}: " for f in frames if f.filename != __file__ and "runpy" not in f.filename
        ]
        raise UserError(f"{''.join(lines[:1])}{type(error).__name__}: {error}") from error


def _build_layers(
    layers: Layers, stored: Collection[str], rng: np.random.Generator, inputs: Inputs, n_classes: int
) -> Any:
    outputs = {"images": inputs.images, "sizes": inputs.sizes}
    for options in connect(layers):
        name, kind, sources = str(options.pop("name")), str(options.pop("type", None)), options.pop("inputs")
        if kind not in CATALOGUE:
            raise UserError(f"Layer {name} has the type {kind!r}. Choose from {', '.join(CATALOGUE)}.")
        if name in outputs or not isinstance(sources, list) or not all(str(source) in outputs for source in sources):
            raise UserError(f"Layer {name} needs a name of its own, and a list of inputs from {', '.join(outputs)}.")
        build = validate_call(config=ConfigDict(strict=True, arbitrary_types_allowed=True))(CATALOGUE[kind])
        try:
            site = Site(name, rng, inputs.seed, n_classes, stored)
            outputs[name] = build(site, *(outputs[str(source)] for source in sources), **options)
        except ValidationError as error:
            known = inspect.getfullargspec(CATALOGUE[kind]).kwonlyargs
            raise UserError(f"Layer {name}: {explain(error, known)}") from None
        except (ValueError, TypeError, IndexError, AttributeError, MemoryError) as error:
            raise UserError(f"Layer {name} does not fit its inputs. {error}") from None
    if kind != "logistic":
        raise UserError(f"The last layer must be of the type logistic, not {kind}.")
    return outputs[name]

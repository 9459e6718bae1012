"""A network's graphs and weights, built from named layers or by a function of the user's."""

import inspect
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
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
from ndsb.networks.user_code import running_user_code
from ndsb.networks.wiring import Layers, connect
from ndsb.ops.matmul import MatMul

Weights = Mapping[str, np.ndarray]

# Of the largest logit. It allows for other CPUs, and for weights that were stored in 16 bits.
PROBE_TOLERANCE = 0.005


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
    `probe` is what `answer_probe` gave when the `weights` were stored.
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
        probe: Sequence[float] = (),
    ) -> None:
        self.n_classes = n_classes
        self.inputs = Inputs(
            pt.tensor("images", dtype="float32", shape=(None, channels, side, side)),
            pt.tensor("sizes", dtype="float32", shape=(None, 2)),
            pt.scalar("seed", dtype="uint32"),
        )
        arguments = np.random.default_rng(seed), self.inputs, n_classes
        self._layers: dict[str, Any] = {}
        if callable(source):
            with running_user_code():
                built = source(*arguments)
        else:
            self._layers = _build_layers(source, weights or coming, *arguments)
            built = [*self._layers.values()][-1]
        pair = built if isinstance(built, tuple) else (built,)
        are_matrices = all(isinstance(x, pt.TensorVariable) and x.ndim == 2 for x in pair)
        if not are_matrices or any(x.type.shape[1] not in (None, n_classes) for x in pair):
            raise UserError(f"A network must end in the logits of {n_classes} classes, as a logistic layer does.")
        self.training_logits, self.prediction_logits = pair[0], for_prediction(pair[-1])
        self.state_updates = state_updates(self.training_logits)

        self.variables = named_variables([self.training_logits, self.prediction_logits])
        untrained, trained = dict(self.state_updates), set(ancestors([self.training_logits]))
        self.params = [v for v in self.variables.values() if v in trained and v not in untrained and "float" in v.dtype]
        if weights is not None:
            set_values(self.variables, weights)
        if len(probe):
            self._check_probe(np.array(probe))

    @cached_property
    def outputs(self) -> dict[str, Any]:
        """Each layer's output in prediction, by name, all in one graph. In Python, any variable that has a name."""
        named = {x.name: x for x in ancestors([self.training_logits]) if x.name and x.owner}
        layers: dict[str, Any] = self._layers or named | {"logits": self.training_logits}
        totals = [(x[0] if isinstance(x, tuple) else x).sum() for x in layers.values()]
        # One root makes them share their ancestors, so that one can be differentiated by another.
        twins = for_prediction(pt.add(0, *totals)).owner.inputs[1:]
        return {name: total.owner.inputs[0] for name, total in zip(layers, twins, strict=True)}

    @property
    def uses_sizes(self) -> bool:
        return self.inputs.sizes in ancestors([self.training_logits])

    def answer_probe(self) -> np.ndarray:
        """The logits of four fixed images: they change with what the graph computes, not with how it is written."""
        shape = (4, *self.inputs.images.type.shape[1:])
        images = np.maximum(3 * np.sin(np.arange(np.prod(shape)) ** 1.5 / 100), 0).reshape(shape).astype(np.float32)
        given = {self.inputs.images: images, self.inputs.sizes: np.linspace(-1, 1, 8, dtype=np.float32).reshape(4, 2)}
        with fitting_together():
            return self.prediction_logits.eval(given, mode="FAST_COMPILE", on_unused_input="ignore")

    def _check_probe(self, stored: np.ndarray) -> None:
        found = self.answer_probe().ravel()
        if found.shape != stored.shape or not abs(found - stored).max() <= PROBE_TOLERANCE * abs(stored).max():
            raise UserError(
                "This `build` does not compute what the model was trained with: its code has changed since. "
                "Name the recipe file as it was then."
            )

    @property
    def last_params(self) -> list[Any]:
        """Those of the last layer: the ones that lie between the logits and the product nearest to them."""
        blockers = _last_factor(self.training_logits)
        return [x for x in ancestors([self.training_logits], blockers=blockers) if x in self.params]

    @property
    def features(self) -> Any:
        """The input of the last layer in prediction, or the logits if no dense layer makes them."""
        return (*_last_factor(self.prediction_logits), self.prediction_logits)[0]


@contextmanager
def fitting_together() -> Iterator[None]:
    """Around a network's first call, where shapes that were left open meet."""
    try:
        yield
    except UserError:
        raise
    except (ValueError, TypeError, IndexError, AssertionError) as error:
        # PyTensor adds a page about the node that failed.
        cause = str(error).partition("\n")[0]
        raise UserError(f"The network's layers do not fit together. {cause}") from error


def layer_of(variable: Any) -> str:
    """The name of the layer that holds it, or its own if that has none."""
    return re.sub(r"_[Wb](#\d+)?$", r"\1", variable.name)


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


def _build_layers(
    layers: Layers, stored: Collection[str], rng: np.random.Generator, inputs: Inputs, n_classes: int
) -> dict[str, Any]:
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
    return outputs

"""The estimator itself."""

import numbers
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, check_random_state

from ndsb.datasets.images.preprocessing import stacked
from ndsb.errors import UserError
from ndsb.estimator.fitting import fit_model, sources_for
from ndsb.estimator.inputs import as_classes, as_images, read_picture
from ndsb.inference.predictor import Predictor, in_batches, network_inputs
from ndsb.model import Model, load_model
from ndsb.networks.building import Builder, Network
from ndsb.ops.backends import compile_graph
from ndsb.recipes import make_recipe
from ndsb.recipes.reading import read_source

# The kernels use all cores themselves, and neither they nor PyTensor may be entered by two threads.
_ONE_AT_A_TIME = threading.RLock()
_SETTINGS = ("epochs", "minutes", "batch_size", "learning_rate", "side", "validation", "init", "views", "backend")


class _Compiled(dict[Any, Predictor]):
    """Left out of pickles, which then hold only arrays and load on any machine."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Compiled, ()


class PlanktonClassifier(ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, BaseEstimator):
    """A convolutional network over images, which are paths, arrays of pixels or Pillow images.

    recipe: a recipe's name, a .toml or .py file, or a `build` function
    epochs ... backend: the recipe's settings of those names; None leaves one as it is
    settings: a dict of any other settings
    random_state: decides the held-out images, the first weights and the batches
    verbose: print the command's progress
    """

    def __init__(
        self,
        recipe: str | os.PathLike | Builder = "fast",
        *,
        epochs: int | None = None,
        minutes: float | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        side: int | None = None,
        validation: float | None = None,
        init: str | os.PathLike | None = None,
        views: int | None = None,
        backend: str | None = None,
        settings: dict[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
    ) -> None:
        self.recipe = recipe
        self.epochs = epochs
        self.minutes = minutes
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.side = side
        self.validation = validation
        self.init = init
        self.views = views
        self.backend = backend
        self.settings = settings
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:
        """Train from the start, or from `init`. A few images are held out, to follow and calibrate the run."""
        images = as_images(X)
        classes, labels = as_classes(y, len(images))
        with _ONE_AT_A_TIME:
            sources = sources_for(len(images), read_source(self.recipe), self._changes())
            result = fit_model(sources, images, list(map(str, classes)), labels, quiet=not self.verbose)
        self.history_, self.metrics_ = result.history, result.metrics
        return self._adopt(result.model, classes)

    def predict_proba(self, X: Any) -> np.ndarray:
        """(images, classes), in the order of `classes_`: the mean over the views."""
        probabilities = self._in_batches(X, lambda predictor, *batch: predictor.views(*batch).mean(axis=0))
        return probabilities[:, [self.model_.classes.index(str(label)) for label in self.classes_]]

    def predict(self, X: Any) -> np.ndarray:
        """Each image's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def transform(self, X: Any) -> np.ndarray:
        """(images, features): the input of the last layer, for the plain view."""
        return self._in_batches(X, _features)

    def layer_output(self, X: Any, name: str) -> np.ndarray:
        """What the layer `name` gives for the plain view, a row for each image. Of several turns, the first."""
        check_is_fitted(self)
        with _ONE_AT_A_TIME:
            network = self._network()
            if name not in network.outputs:
                raise UserError(f"There is no layer {name!r}. Choose from {', '.join(network.outputs)}.")
            inputs = [network.inputs.images, network.inputs.sizes]
            output = compile_graph(inputs, network.outputs[name], self._backend())

        def answer(predictor: Predictor, pixels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
            return np.array(output(*network_inputs(pixels, sizes, predictor.pixel_scale))[: len(pixels)])

        return self._in_batches(X, answer)

    def save(self, path: str | os.PathLike) -> None:
        """Write a `model.h5`, for `ndsb.load` and the commands. It holds the classes as text."""
        check_is_fitted(self)
        if Path(path).suffix.lower() != ".h5":
            raise UserError(f"A model's name ends in .h5, and {path} does not. Name a file such as model.h5.")
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        self.model_.save(Path(path))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        tags.non_deterministic = bool(self.minutes)
        return tags

    @property
    def _n_features_out(self) -> int:
        return self._in_batches([np.zeros((1, 1), np.uint8)], _features).shape[1]

    def _changes(self) -> dict[str, Any]:
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        given = {name: value for name in _SETTINGS if (value := getattr(self, name)) is not None}
        return {"seed": seed, **(self.settings or {}), **given}

    def _adopt(self, model: Model, classes: np.ndarray) -> Self:
        self.model_, self.classes_, self._compiled = model, classes, _Compiled()
        return self

    def _backend(self) -> str:
        return self.backend or (self.settings or {}).get("backend", "auto")

    def _network(self) -> Network:
        return self.model_.network(None if self.model_.layers else read_source(self.recipe).functions.get("build"))

    def _predictor(self) -> Predictor:
        """`views` and `backend` may change after `fit`."""
        model = self.model_
        views = model.views if self.views is None else np.asarray(self.views).item()
        backend = self._backend()
        if (views, backend) not in self._compiled:
            make_recipe(views=views)  # Checks its range.
            self._compiled[views, backend] = Predictor.of(model, self._network(), backend, views)
        return self._compiled[views, backend]

    def _in_batches(self, X: Any, answer: Callable[..., np.ndarray]) -> np.ndarray:
        """`answer(predictor, pixels, sizes)` for each batch, of which only one is in memory at a time."""
        check_is_fitted(self)
        images, way, answers = as_images(X), self.model_.preprocessing, []
        with _ONE_AT_A_TIME:
            predictor = self._predictor()
            for batch in in_batches(np.arange(len(images)), predictor.batch_size):
                squares = [way.apply(read_picture(images[position], position, way.colour)) for position in batch]
                answers.append(answer(predictor, *stacked(squares)))
        return np.concatenate(answers)


def _features(predictor: Predictor, pixels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return predictor.plain().outputs(pixels, sizes)[1]


def load(model: str | os.PathLike = "pretrained", **parameters: Any) -> PlanktonClassifier:
    """A fitted classifier, from a run folder, a `model.h5` or "pretrained". Fitting it again fine-tunes that model.

    `parameters` are the classifier's. A network that was built in Python needs its `recipe` again.
    """
    stored, classifier = load_model(os.fspath(model)), PlanktonClassifier(init=model).set_params(**parameters)
    if not stored.layers and "build" not in read_source(classifier.recipe).functions:
        raise UserError(f'The network of {model} was built in Python. Name its code again with recipe="FILE.py".')
    return classifier._adopt(stored, np.array(sorted(stored.classes)))

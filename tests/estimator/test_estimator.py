import pickle
import re
import tempfile
from pathlib import Path

import joblib
import numpy as np
import pytest
from joblib.externals.loky import get_reusable_executor
from PIL import Image
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator
from tiny_run import CLASSES, LAYERS, assert_same, probabilities, variant
from uncompiled import run_uncompiled

import ndsb
from ndsb import layers
from ndsb.errors import UserError
from ndsb.estimator import fitting
from ndsb.estimator.inputs import as_images, read_picture
from ndsb.recipes.reading import Source
from ndsb.recipes.resolving import resolve

MANUAL = (Path(__file__).parents[2] / "docs" / "reference" / "estimator.md").read_text("utf-8")
LINEAR = {"network": "layers", "layers": [{"type": "logistic"}], "side": 8, "learning_rate": 0.05}
GREY = np.random.default_rng(0).integers(0, 256, (9, 7), np.uint8)
COLOUR = np.dstack([GREY, GREY // 2, np.ones_like(GREY)])


@pytest.fixture
def data(tiny):
    paths = sorted(tiny.data.glob("*/*.png"))
    return paths, [path.parent.name for path in paths]


@pytest.fixture
def quick(monkeypatch):
    run_uncompiled(monkeypatch)
    return ndsb.PlanktonClassifier(settings=LINEAR, epochs=1)


def like_the_run(tiny):
    return ndsb.PlanktonClassifier(tiny.run / "recipe.toml")


def noise(count):
    return np.random.default_rng(0).integers(0, 256, (count, 8, 8), np.uint8)


@pytest.mark.parametrize("read", [str, lambda path: np.asarray(Image.open(path)) / 255], ids=["paths", "arrays"])
def test_fit_gives_the_commands_weights_and_leaves_no_file(tiny, data, tmp_path, monkeypatch, read):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NDSB_CACHE", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    classifier = like_the_run(tiny).fit(list(map(read, data[0])), data[1])
    np.testing.assert_equal(classifier.model_.weights, tiny.model.weights)
    assert (classifier.metrics_["log_loss"], len(classifier.history_)) == (tiny.metrics["log_loss"], 3)
    assert list(tmp_path.iterdir()) == []


def test_a_loaded_model_gives_its_runs_probabilities_also_after_joblib(tiny, data, tmp_path):
    loaded = ndsb.load(tiny.run)
    found = loaded.predict_proba(data[0])
    ids = [f"{path.parent.name}/{path.name}" for path in data[0]]
    expected = {image.lstrip("'"): row for image, row in probabilities(tiny.run / "validation.csv").items()}
    assert_same(dict(zip(ids, found, strict=True)), expected)
    joblib.dump(loaded, tmp_path / "model.joblib")
    assert b"pytensor" not in pickle.dumps(loaded)
    np.testing.assert_array_equal(joblib.load(tmp_path / "model.joblib", mmap_mode="r").predict_proba(data[0]), found)
    assert not np.allclose(loaded.set_params(views=4).predict_proba(data[0]), found)


def test_a_loaded_models_classes_are_sorted(tiny, data, tmp_path):
    loaded = ndsb.load(variant(tiny, tmp_path / "model.h5", classes=CLASSES[::-1]))
    assert loaded.classes_.tolist() == CLASSES
    np.testing.assert_array_equal(loaded.predict_proba(data[0]), ndsb.load(tiny.run).predict_proba(data[0])[:, ::-1])


def test_a_frozen_model_gives_named_features_in_a_pipeline(tiny, data):
    loaded = ndsb.load(tiny.run)
    features = make_pipeline(FrozenEstimator(loaded), StandardScaler()).fit_transform(data[0])
    assert features.shape == (36, len(loaded.get_feature_names_out())) == (36, 6)


def test_any_layers_output_is_given_by_name(tiny, data):
    loaded = ndsb.load(tiny.run)
    maps, features = (loaded.layer_output(data[0], name) for name in ("conv", "sized"))
    assert maps.shape == (36, 4, 7, 7)
    np.testing.assert_allclose(maps.mean(axis=(2, 3)), features[:, :4], atol=1e-6)
    np.testing.assert_allclose(features, loaded.transform(data[0]), atol=1e-6)
    with pytest.raises(UserError, match="conv, joined, sized, out"):
        loaded.layer_output(data[0], "conv2")


def test_pandas_goes_in_and_comes_out(quick, data):
    pandas = pytest.importorskip("pandas")
    paths, labels = pandas.Series(data[0], index=range(5, 41)), pandas.Series(data[1], dtype="category")
    features = quick.set_output(transform="pandas").fit_transform(paths, labels)
    assert (features.shape, features.index[0], quick.classes_.tolist()) == ((36, 64), 5, CLASSES)


def test_fitting_a_loaded_model_starts_from_all_its_weights(tiny, data, quick):
    tuned = ndsb.load(tiny.run, epochs=1, learning_rate=1e-9, validation=0.25, settings={"optimizer": "adamw"})
    for name, value in tuned.fit(*data).model_.weights.items():
        np.testing.assert_allclose(value, tiny.model.weights[name], atol=1e-6)


def test_worker_processes_give_what_one_process_does(tiny, data):
    try:
        side_by_side = cross_val_predict(like_the_run(tiny), *data, cv=2, method="predict_proba", n_jobs=2)
    finally:
        get_reusable_executor().shutdown()
    with joblib.parallel_config("threading"):
        in_turn = cross_val_predict(like_the_run(tiny), *data, cv=2, method="predict_proba", n_jobs=2)
    np.testing.assert_allclose(side_by_side, in_turn, atol=1e-5)


@pytest.mark.parametrize(
    "classes",
    [[2, 10, -1], [False, True], ["", " a", "a", "#0", "'=b", "x/y\n", "e\u0301", "\u00e9", "label"]],
    ids=["integers", "booleans", "awkward text"],
)
def test_any_labels_come_back_as_they_were(quick, tmp_path, classes):
    X, y = noise(len(classes) + 1), [*classes, classes[0]]
    found = quick.set_params(epochs=25).fit(X, y).predict(X).tolist()
    assert quick.classes_.tolist() == sorted(classes)
    assert found[1:-1] == classes[1:]
    quick.save(tmp_path / "model.h5")
    assert ndsb.load(tmp_path / "model.h5").predict(X).tolist() == list(map(str, found))


def test_a_network_in_python_is_loaded_only_with_its_code(quick, tmp_path):
    def build(rng, inputs, n_classes):
        return layers.LogisticLayer(inputs.images.flatten(2), 64, n_classes).logits

    fitted = ndsb.PlanktonClassifier(build, side=np.int64(8), epochs=2).fit(X := noise(6), [0, 1] * 3)
    fitted.save(tmp_path / "model.h5")
    with pytest.raises(UserError, match="built in Python"):
        ndsb.load(tmp_path / "model.h5")
    loaded = ndsb.load(tmp_path / "model.h5", recipe=build)
    np.testing.assert_array_equal(loaded.predict_proba(X), fitted.predict_proba(X))


def test_a_damaged_file_is_skipped_in_fit_and_refused_in_predict(quick, data, tmp_path):
    (damaged := tmp_path / "damaged.png").write_text("no picture")
    paths, labels = [*data[0], data[0][0], damaged], data[1] + data[1][:2]
    with pytest.warns(UserWarning, match=r"skipped: .*damaged\.png"):
        quick.fit(paths, labels)
    assert quick.metrics_["n_train"] + quick.metrics_["n_validation"] == 37
    with pytest.raises(UserError, match=r"X\[37\], .*damaged\.png, cannot be used"):
        quick.predict(paths)
    with pytest.warns(UserWarning), pytest.raises(UserError, match="no usable image of new"):
        quick.fit(paths, [*labels[:-1], "new"])


@pytest.mark.parametrize("picture", [GREY, COLOUR], ids=["grey", "colour"])
def test_every_form_of_an_image_gives_the_same_picture(picture, tmp_path):
    Image.fromarray(picture).save(path := tmp_path / "picture.png")
    planes = np.atleast_3d(picture)
    numbers = [picture / 255, picture.astype(np.float32), picture.astype(int), picture.astype(np.uint16) * 257]
    singles = [*numbers, planes, planes.transpose(2, 0, 1), picture.tolist(), Image.fromarray(picture), path, str(path)]
    for X in [singles, np.stack([picture] * 2), np.array([path]), np.array([[str(path)]])]:
        for image in as_images(X):
            np.testing.assert_array_equal(read_picture(image, 0), picture, strict=True)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ("images", [0], r"pass \[image\]"),
        ([], [], "empty"),
        (GREY, range(9), "Reshape your data"),
        (COLOUR, range(9), "Reshape your data"),
        ([GREY, "absent.png"], [0, 1], r"X\[1\] is absent.png, which is not a file"),
        ([GREY, GREY - 128.0], [0, 1], r"X\[1\] cannot be used: its pixels go down to -"),
        ([GREY, None], [0, 1], r"X\[1\] cannot be used"),
        (noise(3), [0, 1], "3 and 2"),
        (noise(3), ["a", None, "b"], "missing labels"),
        (noise(2), [0, 1], "add distinct images"),
    ],
)
def test_bad_input_names_its_cause(quick, X, y, message):
    with pytest.raises(UserError, match=message):
        quick.fit(X, y)


def test_the_defaults_hold_out_little_and_give_a_small_set_enough_steps():
    def recipe_for(count, settings, changes):
        return resolve(fitting.sources_for(count, Source("", settings), changes)).recipe

    large, small = (recipe_for(count, {"network": "fast"}, {"batch_size": 50}) for count in (30_000, 20))
    assert (large.validation, large.calibration, large.epochs) == (0.05, 0.05, 10)
    assert (small.validation, small.epochs) == (0.1, 100)
    asked = recipe_for(20, {"network": "fast", "steps": 9, "validation": 0.3}, {"epochs": 2})
    assert (asked.validation, asked.epochs, asked.steps) == (0.3, 2, 0)


def test_the_manuals_examples_run(quick, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A small network stands in for the recipe's.
    small = Source("", {"network": "layers", "layers": LAYERS, "side": 16})
    monkeypatch.setattr("ndsb.estimator.classifier.read_source", lambda _: small)
    monkeypatch.setattr(fitting, "FEWEST_STEPS", 1)
    exec("\n".join(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)), names := {})
    assert names["probabilities"].shape == (15, 3)
    assert np.isfinite([*names["scores"], *names["search"].cv_results_["mean_test_score"]]).all()
    assert set(joblib.load("best.joblib").predict(names["paths"])) <= set(names["labels"])
    assert set(names["clusters"]) == {0, 1, 2}


class OnRows(ndsb.PlanktonClassifier):
    """Draws each row of a table as a picture. Whatever is not a table goes on as it is."""

    def fit(self, X, y):
        super().fit(self.drawn(X), y)
        self._width = np.asarray(X).shape[1]
        return self

    def _in_batches(self, X, answer):
        if np.asarray(X).ndim == 2 and np.asarray(X).shape[1] != getattr(self, "_width", np.asarray(X).shape[1]):
            raise ValueError("The number of columns has changed.")
        return super()._in_batches(self.drawn(X), answer)

    @staticmethod
    @np.errstate(invalid="ignore")
    def drawn(X):
        if (rows := np.asarray(X)).ndim != 2:
            return X
        values = (rows.astype(float) if rows.dtype == object else rows)[:, np.arange(12) % rows.shape[1]]
        # The waves keep close rows from being copies of one picture.
        shades = np.hstack([values / (1 + abs(values))] * 2 + [np.sin(values * np.arange(11, 23))])
        return np.pad((1 + shades.reshape(-1, 6, 6)) / 2, [(0, 0), (1, 1), (1, 1)])

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags = type(tags.input_tags)()
        return tags


NOT_FOR_IMAGES = re.findall(r"`(check_\w+)`", "".join(re.findall(r"^\| `check_.*?\|", MANUAL, re.MULTILINE)))
CHECKS = {
    check.func.__name__: (estimator, check)
    for estimator, check in estimator_checks_generator(OnRows(settings=LINEAR, epochs=3))
    if check.func.__name__ not in NOT_FOR_IMAGES
}


@pytest.mark.parametrize("name", CHECKS)
def test_scikit_learns_checks_pass(quick, name):
    estimator, check = CHECKS[name]
    check(clone(estimator))

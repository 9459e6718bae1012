import dataclasses
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytensor
import pytensor.tensor as pt
import pytest
from PIL import Image
from tiny_run import probabilities, variant
from uncompiled import run_uncompiled

from ndsb import export, layers, predict
from ndsb.datasets import Preprocessing
from ndsb.datasets.images.scale_bars import without_scale_bar
from ndsb.errors import UserError
from ndsb.exporting import as_onnx
from ndsb.inference.ensemble import load_ensemble
from ndsb.inference.predictor import Predictor
from ndsb.model import Model
from ndsb.model.calibration import FeatureStatistics, decide
from ndsb.networks.building import Network, get_values, set_values
from ndsb.recipes import make_recipe

DOCS = Path(__file__).parents[2] / "docs" / "reference"
CLASSES = ["a", "Cératium", "c"]
RARE_LAYERS = [
    {"type": "conv", "maps": 6, "size": 4, "padding": 2, "stride": 2, "pool": 3, "activation": "tanh"},
    {"type": "maxout", "pieces": 3, "name": "stem"},
    {"type": "conv", "maps": 2, "activation": "sigmoid", "name": "branch"},
    {"type": "residual_sum", "inputs": ["stem", "branch"], "activation": 0.2, "name": "sum"},
    {"type": "join", "inputs": ["sum", "stem"]},
    {"type": "transposed_conv", "maps": 6, "size": 3, "groups": 2, "activation": "gelu"},
    {"type": "upsample", "mode": "bilinear"},
    {"type": "layer_norm"},
    {"type": "upsample", "factor": 3},
    {"type": "conv", "maps": 6, "groups": 6, "dilation": 2, "stride": 4},
    {"type": "batch_norm"},
    {"type": "pool", "size": 3, "stride": 1, "padding": 1, "mode": "mean", "name": "maps"},
    {"type": "global_pool", "mode": "max", "name": "peaks"},
    {"type": "join", "inputs": ["peaks", "maps"]},
    {"type": "logistic"},
]
RECIPES = {
    "lenet": {"network": "lenet", "side": 60, "nkerns": [3, 4, 4, 5], "hidden": 8},
    "vgg10": {"network": "vgg10", "side": 32, "nkerns": [3, 4, 4, 5], "hidden": 8},
    "fast in colour": {"network": "fast", "side": 20, "stages": [[4], [4, 6]], "hidden": 8, "colour": True},
    "cyclic": {"network": "cyclic", "side": 23, "stages": [[3], [4, 2]], "hidden": 6},
    "cyclic with maxout": {"network": "cyclic", "side": 23, "stages": [[3], [4, 2]], "hidden": 6, "maxout": True},
    "resnet18": {"network": "resnet18", "side": 40, "hub": ""},
    "layers": {"network": "layers", "side": 21, "layers": RARE_LAYERS, "sizes": True},
}


@pytest.fixture
def uncompiled(monkeypatch):
    run_uncompiled(monkeypatch)


def random_model(source, way):
    """Its biases and batch-norm statistics are not the neutral ones that a network starts with."""
    rng = np.random.default_rng(0)
    described = [] if callable(source) else source
    coming = [f"{layer['name']}_W" for layer in described]
    network = Network(source, way.side, len(CLASSES), channels=way.shape[0], coming=coming)
    weights = get_values(network.variables)
    for name, value in weights.items():
        if value.ndim > 1:
            value[...] = rng.normal(0, (value[0].size if value.ndim == 4 else len(value)) ** -0.5, value.shape)
        elif value.ndim == 1:
            positive = name.endswith(("_W", "_variance"))
            value[...] = rng.uniform(0.5, 1.5, value.shape) if positive else rng.normal(0, 0.2, value.shape)
    set_values(network.variables, weights)
    return Model(described, way, 100.0, CLASSES, weights, temperature=0.7), network


def random_batch(way, count):
    rng = np.random.default_rng(count)
    pixels = rng.uniform(0, 255, (count, *way.shape)) * rng.uniform(0.1, 1, (count, 1, 1, 1))
    return pixels.astype(np.uint8), rng.integers(20, 200, (count, 2))


def run(file, pixels, sizes):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file.SerializeToString(), options)
    return session.run(None, {"pixels": pixels, "sizes": sizes.astype(np.float32)})


def assert_agrees(model, network):
    file, predictor = (
        as_onnx(model, network),
        Predictor(network, model.pixel_scale, temperature=model.temperature, fit="pad"),
    )
    onnx.checker.check_model(file, full_check=True)
    for count in (1, 5):
        batch = random_batch(model.preprocessing, count)
        found, features, novelty = run(file, *batch)
        np.testing.assert_allclose(found, predictor.views(*batch).mean(axis=0), atol=1e-5)
        np.testing.assert_allclose(features, predictor.outputs(*batch)[1], atol=1e-4, rtol=1e-4)
        assert novelty.tolist() == [0] * count
    assert np.ptp(found, axis=0).max() > 1e-4, "a network that ignores its input would prove nothing"
    return file


@pytest.mark.parametrize("name", RECIPES)
def test_onnx_runtime_agrees_with_us_on_every_recipe(uncompiled, name):
    recipe = make_recipe(**RECIPES[name])
    assert_agrees(*random_model(recipe.describe(), Preprocessing(recipe.side, colour=recipe.colour is True)))


def test_the_operations_that_the_manual_lists_for_python_networks_agree(uncompiled):
    def build(rng, inputs, n_classes):
        x = layers.ConvLayer(rng, inputs.images, (4, 1, 3, 3), activation=pt.softplus).output
        x = layers.cyclic_pool(layers.cyclic_slice(x))[:, :, ::-2, 1:-1]
        row, batch = x.mean(axis=(2, 3)), x.shape[0]
        W = pytensor.shared(np.ones((4, 4), np.float32), name="mixing")
        parts = [
            x.flatten(2)[:, : x.shape[1] * 3 // 2],
            x.reshape((batch, 4, -1)).std(axis=2) + x.var(axis=(2, 3)) - x.max(axis=(2, 3)) * x.min(axis=(2, 3)),
            x.dimshuffle(0, 3, "x", 1, 2).sum(axis=(1, 4), keepdims=True).dimshuffle(0, 3) / 20,
            pt.clip(row * 0.9, 0.6, 0.8) + pt.maximum(row, 0.7) - pt.minimum(row, 0.7) + abs(-row) ** 1.5,
            pt.erf(pt.sin(row)) + pt.cos(pt.log(row)) * pt.exp(-pt.sqr(row)) + pt.sqrt(pt.reciprocal(row)),
            pt.switch(row > 0.7, pt.tanh(row), pt.sigmoid(row)) + (row >= 0.7) * pt.sign(row - 1) - row // 0.3,
            (row < 0.7).astype("float32") - (row <= 0.6) + pt.eq(row, row.max(axis=1, keepdims=True)),
            pt.special.softmax(row @ pt.tril(W), axis=1) + pt.special.log_softmax(pt.dot(row, W.T), axis=1),
            pt.stack([row.prod(axis=1), x[:, -1, 0, 1]], axis=1) + pt.zeros((batch, 2)) + pt.ones_like(inputs.sizes),
        ]
        return layers.LogisticLayer(pt.concatenate(parts, axis=1).astype("float32") / 4, 36, n_classes).logits

    assert_agrees(*random_model(build, Preprocessing(8)))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda inputs: pt.cumsum(inputs.sizes, axis=1), "Cum.*no translation"),
        (lambda inputs: pt.arctan(inputs.sizes), "(?i)arctan.*no translation"),
        (lambda inputs: inputs.sizes * inputs.seed, "depends on seed"),
    ],
)
def test_what_cannot_be_translated_is_named(step, message):
    def build(rng, inputs, n_classes):
        return layers.LogisticLayer(step(inputs), 2, n_classes).logits

    with pytest.raises(UserError, match=message):
        as_onnx(*random_model(build, Preprocessing(8)))


def test_the_file_holds_no_transposes_of_the_kernels_layout():
    recipe = make_recipe(**RECIPES["vgg10"])
    file = as_onnx(*random_model(recipe.describe(), Preprocessing(recipe.side)))
    assert "Transpose" not in {node.op_type for node in file.graph.node}


def test_the_command_writes_the_classes_calibration_and_novelty(tiny, tmp_path):
    rng = np.random.default_rng(0)
    statistics = FeatureStatistics(*(rng.normal(size=shape).astype(np.float32) for shape in [(6, 6), (3, 6)]))
    model = variant(tiny, tmp_path / "model.h5", statistics=statistics, temperature=1.5)
    out = tmp_path / "new" / "tiny.onnx"
    assert export.main([str(model), "--out", str(out)]) == 0

    file, ensemble, way = onnx.load(out), load_ensemble([model]), tiny.model.preprocessing
    about = {entry.key: json.loads(entry.value) for entry in file.metadata_props}
    assert (about["classes"], about["thresholds"]) == (ensemble.classes, ensemble.thresholds.tolist())
    assert Preprocessing(**about["preprocessing"]) == way
    answers = ensemble.answer({way: (batch := random_batch(way, 7))})
    for found, expected in zip(run(file, *batch), ("probabilities", "features", "novelty"), strict=True):
        np.testing.assert_allclose(found, getattr(answers, expected), atol=1e-4)


def test_turning_and_mirroring_the_pixels_gives_our_first_eight_views(tiny):
    network = tiny.model.network()
    file, (pixels, sizes) = as_onnx(tiny.model, network), random_batch(tiny.model.preprocessing, 3)
    views = [np.rot90(x, k, axes=(2, 3)) for x in (pixels, pixels[..., ::-1]) for k in range(4)]
    ours = Predictor(network, tiny.model.pixel_scale, views=8, temperature=tiny.model.temperature, fit="pad").views(
        pixels, sizes
    )
    np.testing.assert_allclose(np.mean([run(file, x, sizes)[0] for x in views], axis=0), ours.mean(axis=0), atol=1e-4)


def instrument_images(tiny, folder):
    folder.mkdir()
    white = np.asarray(Image.open(next(tiny.data.rglob("*.png"))).resize((57, 44)))
    barred = np.vstack([white, np.full((31, 57), 255, np.uint8)])
    barred[-5:-3, 9:45] = 0
    assert len(without_scale_bar(barred)) == len(white)
    tinted = ((255 - white)[..., None] * [1.0, 0.6, 0.2]).astype(np.uint8)
    pictures = {"white": white, "black": tinted, "grey": white.T // 2 + 30, "bar": barred, "blank": white[:1, :3]}
    for name, picture in pictures.items():
        Image.fromarray(picture).save(folder / f"{name}.png")
    return sorted(folder.iterdir())


@pytest.mark.parametrize(
    "way",
    [Preprocessing(20, "stretch"), Preprocessing(20, trim=True, colour=True), Preprocessing(20, "align", colour=True)],
)
def test_the_manuals_script_predicts_as_we_do_without_importing_ndsb(tiny, uncompiled, tmp_path, monkeypatch, way):
    monkeypatch.chdir(tmp_path)
    paths = instrument_images(tiny, Path("images"))
    model, _ = random_model(make_recipe(**RECIPES["layers"]).describe(), way)
    dataclasses.replace(model, calibration=tiny.model.calibration).save(Path("model.h5"))
    assert export.main(["model.h5", "--out", "plankton.onnx"]) == 0
    assert predict.main(["images", "--model", "model.h5", "--views", "1", "--format", "kaggle", "--out", "p.csv"]) == 0

    script = re.search(r"```python\n(.*?)```", (DOCS / "onnx.md").read_text("utf-8"), re.DOTALL)[1]
    Path("classify.py").write_text(f"import sys; sys.modules.update(ndsb=None, onnx=None)\n{script}")
    command = [sys.executable, "-X", "utf8", "classify.py", "plankton.onnx", *paths]
    lines = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout.splitlines()
    _, labels, found, verdicts = zip(*(line.split("\t") for line in lines), strict=True)
    expected = np.array([probabilities(Path("p.csv"))[path.name] for path in paths])
    np.testing.assert_allclose(np.array(found, float), expected.max(axis=1), atol=1e-6)
    assert list(labels) == [CLASSES[best] for best in expected.argmax(axis=1)]
    thresholds = load_ensemble([Path("model.h5")]).thresholds
    assert [verdict == "trusted" for verdict in verdicts] == (decide(expected, thresholds) >= 0).tolist()


def test_a_python_network_is_exported_only_when_its_file_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    code = re.search(r"```python\n(.*?)```", (DOCS / "recipes.md").read_text("utf-8"), re.DOTALL)[1]
    Path("mine.py").write_text(code)
    exec(code, names := {})
    random_model(names["build"], Preprocessing(names["settings"]["side"]))[0].save(Path("model.h5"))
    assert export.main(["model.h5", "--out", "mine.onnx"]) == 2
    assert "--recipe FILE.py" in capsys.readouterr().err
    assert export.main(["model.h5", "--recipe", "mine.py", "--out", "mine.onnx"]) == 0
    onnx.checker.check_model("mine.onnx", full_check=True)


@pytest.mark.parametrize("out", ["model.onnx", "other_model.onnx", "other.h5", "folder.onnx"])
def test_out_never_replaces_a_model(tiny, tmp_path, monkeypatch, capsys, out):
    monkeypatch.chdir(tmp_path)
    models = [variant(tiny, Path(name)) for name in ("model.onnx", "other_model.onnx", "other.h5")]
    before = [path.read_bytes() for path in models]
    Path("folder.onnx").mkdir()
    assert export.main(["model.onnx", "--out", out]) == 2
    assert "Choose another --out" in capsys.readouterr().err
    assert [path.read_bytes() for path in models] == before


def test_a_missing_extra_names_its_install_command(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert export.main(["pretrained", "--out", "plankton.onnx"]) == 2
    assert 'pip install "ndsb-plankton[onnx]"' in capsys.readouterr().err

import itertools
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytensor
import pytest
from PIL import Image, ImageDraw

from ndsb import augment
from ndsb.errors import UserError
from ndsb.networks.building import Network
from ndsb.recipes import make_recipe
from ndsb.training import schedules
from ndsb.training.batches import Batches
from ndsb.training.step import compile_train


def test_203_epochs_give_the_posts_learning_rates():
    rates = [schedules.learning_rate(make_recipe("lenet"), step, 203 * 7) for step in range(203 * 7)]
    spells = [(rate, len(list(steps)) / 7) for rate, steps in itertools.groupby(rates)]
    assert spells == [(0.04, 3), *((0.02 / 2**k, 20) for k in range(8)), (pytest.approx(0.0001), 40)]


def test_constant_and_cosine_rates():
    constant, cosine = (make_recipe("fast", schedule=name, learning_rate=0.4) for name in ("constant", "cosine"))
    assert [schedules.learning_rate(constant, step, 6) for step in (0, 5)] == [0.4, 0.4]
    assert [schedules.learning_rate(cosine, step, 6) for step in (0, 2, 3, 6)] == pytest.approx([0.4, 0.3, 0.2, 0])


def test_the_l2_constant_falls():
    recipe = make_recipe("lenet", l2=1e-3, l2_fall=100)
    assert [schedules.l2_constant(recipe, step, 10) for step in (0, 5, 10)] == pytest.approx([1e-3, 1e-4, 1e-5])


def test_lenet_has_the_posts_shapes_and_orthogonal_weights():
    recipe = make_recipe("lenet", nkerns=[6, 10, 12, 14], gains=[1.0, 1.0, 1.0])
    network = Network(recipe.describe(), recipe.side, 121)
    weights = {param.name: param.get_value() for param in network.params if param.ndim > 1}
    assert {name: value.shape for name, value in weights.items()} == {
        "layer0_W": (6, 1, 5, 5),
        "layer1_W": (10, 6, 5, 5),
        "layer2_W": (12, 10, 4, 4),
        "layer3_W": (14, 12, 3, 3),
        "layer_h0_W": (14 * 5 * 5, 500),
        "layer_logistic_W": (500, 121),
    }
    for value in weights.values():
        np.testing.assert_allclose(np.linalg.svd(value.reshape(len(value), -1), compute_uv=False), 1, atol=1e-5)


MODERN = [
    {"type": "conv", "maps": 8, "pool": 2},
    {"type": "batch_norm", "activation": 0.1, "name": "start"},
    {"type": "conv", "maps": 8, "name": "branch"},
    {"type": "batch_norm", "inputs": ["branch", "start"]},
    {"type": "global_pool", "name": "shape"},
    {"type": "join", "inputs": ["shape", "sizes"]},
    {"type": "dropout", "dropout": 0.1},
    {"type": "logistic"},
]


@pytest.mark.parametrize("recipe", [make_recipe("lenet"), make_recipe("layers", layers=MODERN, optimizer="muon")])
def test_no_float64_creeps_into_a_training_step(recipe):
    train, _ = compile_train(Network(recipe.describe(), recipe.side, 5), recipe.model_copy(update={"backend": "numba"}))
    assert [
        variable for variable in train.maker.fgraph.variables if getattr(variable.type, "dtype", "") == "float64"
    ] == []


@pytest.mark.parametrize("reduced", [False, True])
def test_only_a_recipe_that_asks_for_it_trains_in_reduced_precision(reduced):
    recipe = make_recipe("layers", layers=MODERN, reduced_precision=reduced, backend="numba")
    train, _ = compile_train(Network(recipe.describe(), recipe.side, 5), recipe)
    convolutions = [repr(node.op) for node in train.maker.fgraph.apply_nodes if "Convolution" in repr(node.op)]
    assert any("Gradient" in op for op in convolutions) and all(f"precision={reduced}" in op for op in convolutions)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([{"type": "convolution"}], "has the type 'convolution'"),
        ([{"type": "conv", "map": 3}], "layer0: maps is missing"),
        ([{"type": "conv", "maps": 3, "sise": 3}], "Did you mean size"),
        ([{"type": "conv", "maps": 3, "inputs": ["later"]}], "inputs from images, sizes"),
        ([{"type": "conv", "maps": 3, "name": "images"}], "a name of its own"),
        ([{"type": "conv", "maps": 3, "inputs": ["sizes"]}], "does not fit its inputs"),
        ([{"type": "hidden", "units": 5}], "must be of the type logistic"),
    ],
)
def test_a_mistake_in_the_layers_names_the_layer(layers, message):
    with pytest.raises(UserError, match=message):
        Network(layers, 16, 5)


def outputs(network, images, output):
    """Without compiling: the kernels are the same in every mode."""
    inputs = [network.inputs.images, network.inputs.sizes]
    function = pytensor.function(inputs, output, mode="FAST_COMPILE", on_unused_input="ignore")
    return function(images, np.float32(np.linspace(-1, 1, 2 * len(images)).reshape(-1, 2)))


@pytest.mark.parametrize(("depth", "size"), [(10, 3), (8, 5), (6, 7)])
def test_vgg10_has_the_posts_depths_and_filters(depth, size):
    recipe = make_recipe("vgg10", depth=depth, filter=size, nkerns=[2, 3, 4, 5], hidden=6)
    shapes = [param.type.shape for param in Network(recipe.describe(), recipe.side, 7).params if param.ndim > 1]
    assert sorted(shape[2:] for shape in shapes) == [(), ()] + [(size, size)] * (depth - 2)
    assert (recipe.fit, recipe.validation, recipe.copies) == ("stretch", 0.2, True)


def test_an_epoch_holds_eight_copies_of_each_image_but_four_in_the_four_largest_classes():
    labels = np.repeat(np.arange(6), [3, 9, 8, 2, 7, 6])
    batches = Batches(make_recipe("vgg10", batch_size=7), SimpleNamespace(labels=labels), np.arange(len(labels)))
    examples = np.concatenate(batches.of_epoch(0))
    assert len(set(examples)) == len(examples)
    assert np.bincount(examples // 8).tolist() == np.where(np.isin(labels, [0, 3]), 8, 4).tolist()


@pytest.mark.parametrize("copy", range(8))
def test_a_copy_is_the_picture_turned_on_a_canvas_that_fits_it_and_then_stretched(copy):
    picture = Image.new("L", (120, 50))
    ImageDraw.Draw(picture).polygon([(5, 5), (110, 10), (115, 44), (50, 25)], 255)
    turned = picture.rotate(-90 * (copy % 4) - 45 * (copy // 4), Image.Resampling.BILINEAR, expand=True)
    square, expected = (np.asarray(image.resize((64, 64), Image.Resampling.BILINEAR)) for image in (picture, turned))
    ours = augment.warp(square[None], augment.posted_copies(np.array([copy]), np.array([[50, 120]])), 64, 1)[0]
    assert abs(ours - expected).sum() < 0.08 * expected.sum()


def test_composed_transforms_act_one_after_the_other():
    first, second = augment.transforms(shift=(0.25, 0)), augment.transforms(rotation=90, shift=(0, 0.125))
    image = np.zeros((1, 16, 16), np.uint8)
    image[0, 3:6, 2:9] = 200
    stepwise = augment.warp(augment.warp(image, first, 16, 1).round().astype(np.uint8), second, 16, 1)
    np.testing.assert_allclose(augment.warp(image, augment.composed([first, second]), 16, 1), stepwise, atol=0.01)


def test_cyclic_has_the_winners_shapes():
    layers = make_recipe("cyclic", sizes=False).describe()
    names = [layer["name"] for layer in layers if layer["type"] in ("conv", "hidden", "logistic")]
    with mock.patch("ndsb.networks.catalogue.orthogonal", lambda _, shape, gain: np.zeros(shape)):
        variables = Network(layers, 95, 121).variables
    assert [variables[f"{name}_W"].type.shape[:2] for name in names] == [
        *[(32, 1), (16, 32), (64, 64), (32, 64), (128, 128), (128, 128), (64, 128), (256, 256), (256, 256), (128, 256)],
        *[(512 * 5 * 5, 256), (1024, 256), (256, 121)],
    ]


@pytest.mark.parametrize("maxout", [False, True])
def test_cyclic_gives_a_turned_image_the_same_answer(maxout):
    network = Network(make_recipe("cyclic", stages=[[3], [4, 2]], hidden=5, maxout=maxout).describe(), 15, 3)
    images = np.random.default_rng(0).random((2, 1, 15, 15), np.float32)
    plain, turned = (outputs(network, x, network.prediction_logits) for x in (images, np.rot90(images, 1, (2, 3))))
    np.testing.assert_allclose(turned, plain, atol=1e-5)
    assert abs(plain[0] - plain[1]).max() > 1e-3


@pytest.mark.parametrize(
    ("name", "settings", "rows"),
    [
        ("lenet", {"nkerns": [2, 2], "filters": [3, 4], "hidden": 4}, 8),
        ("vgg10", {"nkerns": [2, 2, 2, 2], "hidden": 8}, 2),
        ("layers", {"layers": [{"type": "logistic"}]}, 2),
    ],
)
def test_any_recipe_can_be_told_the_size(name, settings, rows):
    network = Network(make_recipe(name, sizes=True, **settings).describe(), 20, 3)
    logits = outputs(network, np.zeros((2, 1, 20, 20), np.float32), network.prediction_logits)
    assert logits.shape == (rows, 3) and abs(logits[0] - logits[1]).max() > 1e-3
    np.testing.assert_allclose(logits, np.tile(logits[:2], (rows // 2, 1)), atol=1e-6)


def test_the_layers_outputs_are_one_prediction_graph():
    network = Network(MODERN, 8, 3)
    images, logits = np.random.default_rng(0).random((2, 1, 8, 8), np.float32), network.outputs["layer7"]
    np.testing.assert_array_equal(outputs(network, images, logits), outputs(network, images, network.prediction_logits))
    gradient = outputs(network, images, pytensor.grad(logits[:, 0].sum(), network.outputs["shape"]))
    np.testing.assert_allclose(gradient[0], 0.9 * network.variables["layer7_W"].get_value()[:8, 0], atol=1e-6)


def test_fast_suits_its_defaults_to_the_job_and_keeps_what_was_asked():
    long, short = make_recipe("fast", minutes=10), make_recipe("fast", minutes=1, dropout=0.4)
    assert (long.side, short.side, short.dropout, make_recipe("fast", minutes=15).side) == (48, 32, 0.4, 96)
    assert make_recipe("fast", minutes=1, init="pretrained").muon_rate < long.muon_rate / 5
    assert make_recipe(**short.model_dump() | {"minutes": 10}).stages == short.stages != long.stages

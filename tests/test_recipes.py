import itertools

import numpy as np
import pytest

from ndsb.errors import UserError
from ndsb.recipes import make_recipe
from ndsb.recipes.network import Network
from ndsb.training import schedules
from ndsb.training.step import compile_train


def test_203_epochs_give_the_posts_learning_rates():
    rates = [schedules.learning_rate(make_recipe("lenet"), step, 203 * 7) for step in range(203 * 7)]
    spells = [(rate, len(list(steps)) / 7) for rate, steps in itertools.groupby(rates)]
    assert spells == [(0.04, 3), *((0.02 / 2**k, 20) for k in range(8)), (pytest.approx(0.0001), 40)]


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

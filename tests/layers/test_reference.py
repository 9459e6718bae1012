"""The first post's network, written as the post writes it, against what Theano computed."""

import numpy as np
import pytensor
import pytensor.tensor as T
import pytest

from ndsb.layers import HiddenLayer, LeNetConvPoolLayer, LogisticLayer
from ndsb.updates import momentum


@pytest.fixture(scope="module")
def theano(real_data):
    return dict(np.load(real_data / "theano" / "reference.npz"))


def build(values, x, y):
    rng, batch_size = np.random.RandomState(0), len(values["x"])

    def saved(name):
        return {"W": values[f"{name}_W"], "b": values[f"{name}_b"], "name": name}

    x_ = x.reshape((batch_size, 1, 120, 120))
    x1_ = x_[:, :, ::-1, :].dimshuffle((0, 1, 3, 2))
    x2_ = x1_[:, :, ::-1, :].dimshuffle((0, 1, 3, 2))
    x3_ = x2_[:, :, ::-1, :].dimshuffle((0, 1, 3, 2))
    maps, params = T.concatenate([x_, x1_, x2_, x3_], axis=0), []
    for index, side in enumerate((120, 58, 27, 12)):
        shape = values[f"layer{index}_W"].shape
        image_shape = (4 * batch_size, shape[1], side, side)
        layer = LeNetConvPoolLayer(rng, maps, shape, image_shape, (2, 2), **saved(f"layer{index}"))
        maps, params = layer.output, params + layer.params
    hidden = HiddenLayer(rng, maps.flatten(2), 350, 40, activation=T.sigmoid, **saved("layer_h0"))
    logistic = LogisticLayer(hidden.output, 40, 11, **saved("layer_logistic"))
    halved = HiddenLayer(rng, maps.flatten(2), 350, 40, hidden.W, hidden.b, T.sigmoid, dropout=0.5)
    validating = LogisticLayer(halved.output_shrunk, 40, 11, W=logistic.W, b=logistic.b)
    params += hidden.params + logistic.params
    l2_norm = sum(T.sum(p**2) for p in params)
    return logistic.negative_log_likelihood(T.concatenate([y] * 4)) + 0.001 * l2_norm, validating, params


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * np.abs(theirs).max())


def test_probabilities_gradients_costs_and_three_steps_match_theano(theano, mode):
    x, y = T.fmatrix("x"), T.ivector("y")
    cost, validating, params = build(theano, x, y)
    grads = pytensor.grad(cost, params)
    updates = momentum(params, grads, eta=0.04, rho=0.9)
    train = pytensor.function([x, y], [cost, validating.p_y_given_x, *grads], updates=updates, mode=mode)

    steps = [train(theano["x"], theano["y"]) for _ in range(3)]

    assert_close([step[0] for step in steps], theano["cost"])
    assert_close(steps[0][1], theano["p_validate"])
    for param, grad in zip(params, steps[0][2:], strict=True):
        assert_close(grad, theano[f"grad_{param.name}"])
        assert_close(param.get_value(), theano[f"after_{param.name}"])

"""The convolution and pooling Ops on every backend, against naive NumPy."""

import pickle
import subprocess
import sys

import numpy as np
import oracles
import pytensor
import pytensor.tensor as pt
import pytest
from oracles import assert_close

from ndsb.layers import LeakyReLU, sigmoid, tanh
from ndsb.ops import conv2d, pool2d
from ndsb.ops.base import Gradient

SETTINGS = [
    ({"padding": (0, 0), "stride": 1, "poolsize": (2, 2)}, "tanh", tanh),
    ({"padding": (2, 1), "stride": 2, "poolsize": (1, 1)}, "leaky", LeakyReLU(0.1)),
    ({"padding": (1, 1), "stride": 1, "poolsize": (3, 2)}, "sigmoid", sigmoid),
]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("settings", "name", "activation"), SETTINGS)
def test_one_function_takes_any_shape_with_ties_and_strided_arrays(settings, name, activation, dtype, mode):
    x, w, dy, b = *(pt.tensor4(dtype=dtype) for _ in range(3)), pt.vector(dtype=dtype)
    y = conv2d(x, w, b, activation=activation, **settings)
    run = pytensor.function([x, w, b, dy], [y, *pytensor.grad(None, [x, w, b], known_grads={y: dy})], mode=mode)

    rng = np.random.default_rng(0)
    for channels, maps, ties in [(1, 5, True), (19, 1, False), (3, 33, False)]:
        taps = rng.integers(1, 6, 2)
        images = rng.standard_normal((2, channels, *(2 * (taps + rng.integers(3, 9, 2)) + 1)))
        filters, bias = rng.standard_normal((maps, channels, *taps)), rng.standard_normal(maps).astype(dtype)
        images, filters = (np.round(images * 0.4), np.round(filters)) if ties else (images, filters / 8)
        images, filters = images.astype(dtype)[:, :, ::2, ::-2], filters.astype(dtype)[::-1]

        def upstream(shape):
            return np.random.default_rng(1).standard_normal(shape).astype(dtype)

        expected = oracles.conv_pool(images, filters, bias, upstream, activation=name, **settings)
        for ours, theirs in zip(run(images, filters, bias, upstream(expected[0].shape)), expected, strict=True):
            assert ours.dtype == dtype
            assert_close(ours, theirs, 1e-4 if dtype == "float32" else 1e-11)


def test_the_gradient_of_the_images_is_not_computed_unless_it_is_used():
    x, w = pt.ftensor4(), pt.ftensor4()
    run = pytensor.function([x, w], pytensor.grad(conv2d(x, w).sum(), w), mode="NUMBA")
    assert [node.op.wanted for node in run.maker.fgraph.toposort() if isinstance(node.op, Gradient)] == [(1,)]


@pytest.mark.parametrize(
    ("images", "filters", "message"),
    [((1, 2, 8, 8), (4, 3, 3, 3), "need 3 input channels"), ((1, 3, 3, 8), (4, 3, 3, 3), "too small")],
)
def test_shapes_that_do_not_fit_are_refused_when_known_and_when_met(images, filters, message):
    arrays = np.zeros(images, "float32"), np.zeros(filters, "float32")
    with pytest.raises(ValueError, match=message):
        conv2d(*arrays, poolsize=2)
    x, w = pt.ftensor4(), pt.ftensor4()
    with pytest.raises(ValueError, match=message):
        pytensor.function([x, w], conv2d(x, w, poolsize=2), mode="FAST_COMPILE")(*arrays)


@pytest.mark.parametrize("settings", [{"size": 0}, {"size": 2.5}, {"padding": 2}, {"mode": "median"}, {"size": 9}])
def test_bad_pooling_settings_are_refused(settings):
    with pytest.raises(ValueError, match=r"size|[Pp]adding|mode|too small"):
        pool2d(np.zeros((1, 1, 8, 8), "float32"), **settings)


def test_an_empty_batch_gives_an_empty_output_and_zero_gradients():
    x, w = pt.ftensor4(), pt.ftensor4()
    y = conv2d(x, w, poolsize=2)
    run = pytensor.function([x, w], [y, pytensor.grad(y.sum(), w)], mode="FAST_COMPILE")
    output, gradient = run(np.zeros((0, 2, 8, 8), "float32"), np.ones((3, 2, 3, 3), "float32"))
    assert output.shape == (0, 3, 3, 3) and not gradient.any()


def test_a_gradient_of_the_wrong_shape_is_refused():
    x, dy = pt.ftensor4(), pt.ftensor4()
    run = pytensor.function([x, dy], pytensor.grad(None, x, known_grads={pool2d(x): dy}), mode="FAST_COMPILE")
    with pytest.raises(ValueError, match="got a gradient of shape"):
        run(np.ones((4, 1, 2, 2), "float32"), np.ones((1, 1, 1, 1), "float32"))


def test_pooling_keeps_a_nan_wherever_it_lies_in_the_window():
    x, one = pt.ftensor4(), np.ones((1, 1, 1, 1), "float32")
    run = pytensor.function([x], [pool2d(x), conv2d(x, one, poolsize=2)], mode="FAST_COMPILE")
    assert np.isnan(run(np.where(np.eye(4), np.nan, 1).astype("float32").reshape(4, 1, 2, 2))).all()


def test_a_pickled_function_runs_in_a_new_process(mode):
    x = pt.ftensor4()
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer)([[[[1, 2], [7, 4]]]]).item())"
    pickled = pickle.dumps(pytensor.function([x], pool2d(x), mode=mode))
    result = subprocess.run([sys.executable, "-c", script], input=pickled, capture_output=True)
    assert result.stdout.strip() == b"7.0" and b"object mode" not in result.stderr

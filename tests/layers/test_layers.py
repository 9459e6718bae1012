"""Each layer's output against NumPy, and its gradients against NumPy's finite differences."""

import functools
import math

import numpy as np
import oracles
import pytensor
import pytensor.tensor as pt
import pytest
from oracles import assert_close

from ndsb import layers
from ndsb.ops.normalisation import NormalisedConvolution

RNG = np.random.default_rng(0)
IMAGES, VIEWS = (3, 6, 7, 9), (8, 2, 3, 3)
W, GAIN, BIAS, MEAN = RNG.standard_normal((6, 6, 3, 5)) / 9, *RNG.standard_normal((3, 6))
VARIANCE = RNG.random(6) + 0.5


def batch_norm(x, **options):
    return layers.BatchNormLayer(x, 6, GAIN, BIAS, MEAN, VARIANCE, **options)


def standardise(x, mean=None, variance=None):
    x = np.moveaxis(x, 1, -1)
    rows = x.reshape(-1, 6)
    mean, variance = (rows.mean(axis=0), rows.var(axis=0)) if mean is None else (mean, variance)
    return np.moveaxis((x - mean) / np.sqrt(variance + 1e-5) * GAIN + BIAS, -1, 1)


def roll(x):
    views = x.reshape(4, -1, *x.shape[1:])
    turn_back = (lambda view, k: np.rot90(view, k, (2, 3))) if x.ndim == 4 else (lambda view, k: view)
    return np.concatenate([np.concatenate([turn_back(views[(i + k) % 4], k) for k in range(4)], 1) for i in range(4)])


def transposed(x, w, padding, stride, extra):
    """Each pixel lays its share of the flipped filters on the output."""
    sides = [
        (side - 1) * stride + taps + more for side, taps, more in zip(x.shape[2:], w.shape[2:], extra, strict=True)
    ]
    y = np.zeros((len(x), w.shape[1], *sides))
    for i, j in np.ndindex(*x.shape[2:]):
        stamp = np.einsum("nc,cohw->nohw", x[:, :, i, j], w[:, :, ::-1, ::-1])
        y[:, :, i * stride : i * stride + w.shape[2], j * stride : j * stride + w.shape[3]] += stamp
    return oracles.unpad(y, padding) + BIAS[:, None, None]


def interpolated(x, factor):
    def enlarge(line):
        return np.interp((np.arange(len(line) * factor) + 0.5) / factor, np.arange(len(line)) + 0.5, line)

    return np.apply_along_axis(enlarge, 3, np.apply_along_axis(enlarge, 2, x))


def layer_norm(x):
    x = np.moveaxis(x, 1, -1)
    return np.moveaxis((x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * GAIN + BIAS, -1, 1)


def grouped(groups, dilation, stride, pool=1):
    w = W[:, : 6 // groups]
    options = {"stride": stride, "poolsize": pool, "groups": groups, "dilation": dilation}

    def oracle(x):
        sums = oracles.convolve(x, oracles.as_plain(w, groups, dilation), (dilation, 2 * dilation), stride)
        return np.tanh(oracles.pool(sums, (pool, pool)) + BIAS[:, None, None])

    return (
        IMAGES,
        lambda x: layers.ConvLayer(RNG, x, w.shape, W=w, b=BIAS, activation=layers.tanh, **options).output,
        oracle,
    )


CASES = {
    "groups": grouped(2, 1, 1, pool=2),
    "depthwise": grouped(6, 2, 2),
    "dilation": grouped(1, 3, 2),
    "transposed": (
        IMAGES,
        lambda x: layers.TransposedConvLayer(RNG, x, W.shape, W=W, b=BIAS, activation=layers.tanh).output,
        lambda x: np.tanh(transposed(x, W, (1, 2), 2, (1, 1))),
    ),
    "transposed with groups and dilation": (
        IMAGES,
        lambda x: (
            layers.TransposedConvLayer(RNG, x, (6, 2, 3, 5), 1, 3, (2, 0), W[:, :2], BIAS, groups=3, dilation=2).output
        ),
        lambda x: transposed(x, oracles.as_plain(W[:, :2], 3, 2), (1, 1), 3, (2, 0)),
    ),
    "nearest upsampling": (IMAGES, lambda x: layers.upsample(x, 3), lambda x: np.kron(x, np.ones((3, 3)))),
    "bilinear upsampling": (VIEWS, lambda x: layers.upsample(x, 3, "bilinear"), lambda x: interpolated(x, 3)),
    "gelu": (IMAGES, layers.gelu, np.vectorize(lambda x: x * (1 + math.erf(x / 2**0.5)) / 2)),
    "layer norm": (IMAGES, lambda x: layers.LayerNormLayer(x, 6, GAIN, BIAS).output, layer_norm),
    "layer norm of a matrix": ((70, 6), lambda x: layers.LayerNormLayer(x, 6, GAIN, BIAS).output, layer_norm),
    "same padding and a stride": (
        IMAGES,
        lambda x: layers.ConvLayer(RNG, x, W.shape, stride=2, W=W, b=BIAS).output,
        lambda x: oracles.convolve(x, W, (1, 2), 2) + BIAS[:, None, None],
    ),
    "overlapping pooling": (
        IMAGES,
        lambda x: layers.pool2d(x, 3, 2, 1),
        lambda x: oracles.pool(x, (3, 3), (2, 2), (1, 1)),
    ),
    "mean pooling": (
        IMAGES,
        lambda x: layers.pool2d(x, 3, 2, 1, "mean"),
        lambda x: oracles.pool(x, (3, 3), (2, 2), (1, 1), mean=True),
    ),
    "global pooling": (IMAGES, layers.global_pool, lambda x: x.mean(axis=(2, 3))),
    "batch norm with a residual": (
        IMAGES,
        lambda x: batch_norm(x, residual=x, activation=layers.LeakyReLU(0.1)).output,
        lambda x: oracles.ACTIVATIONS["leaky"][0](standardise(x) + x),
    ),
    "batch norm of a matrix": ((70, 6), lambda x: batch_norm(x).output, standardise),
    "batch norm in prediction": (
        IMAGES,
        lambda x: batch_norm(x).output_shrunk,
        lambda x: standardise(x, MEAN, VARIANCE),
    ),
    "residual sum": (
        (3, 4),
        lambda x: layers.residual_sum(x, x**2, layers.relu),
        lambda x: np.maximum(x + x**2, 0),
    ),
    "maxout": ((3, 6), lambda x: layers.maxout(x, 3), lambda x: x.reshape(3, 2, 3).max(axis=2)),
    "cyclic slice": (
        VIEWS,
        layers.cyclic_slice,
        lambda x: np.concatenate([np.rot90(x, -k, (2, 3)) for k in range(4)]),
    ),
    "cyclic roll": (VIEWS, layers.cyclic_roll, roll),
    "cyclic roll of a matrix": ((8, 3), layers.cyclic_roll, roll),
    "cyclic pool": (
        (8, 3),
        layers.cyclic_pool,
        lambda x: np.sqrt((x.reshape(4, 2, 3) ** 2).mean(axis=0) + 1e-6),
    ),
}


def values_of(name):
    shape, _, oracle = CASES[name]
    rng = np.random.default_rng(1)
    x = rng.standard_normal(shape)
    return x, rng.standard_normal(oracle(x).shape)


@functools.cache
def results(mode):
    """One compiled function serves all the cases, since compiling is what takes the time."""
    inputs, outputs = [], []
    for shape, layer, _ in CASES.values():
        y = layer(x := pt.tensor(dtype="float64", shape=(None, *shape[1:])))
        assert None not in y.type.shape[1:]
        inputs += [x, dy := y.type()]
        outputs += [y, pytensor.grad(None, x, known_grads={y: dy})]
    values = pytensor.function(inputs, outputs, mode=mode)(*(value for name in CASES for value in values_of(name)))
    return dict(zip(CASES, zip(values[::2], values[1::2], strict=True), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_output_and_gradient_match_numpy(name, mode):
    (x, dy), (y, dx), oracle = values_of(name), results(mode)[name], CASES[name][2]
    assert_close(y, oracle(x), 1e-11)
    for step in 1e-6 * np.random.default_rng(2).standard_normal((3, *x.shape)):
        assert np.sum(dx * step) == pytest.approx(np.sum(dy * (oracle(x + step) - oracle(x - step))) / 2, rel=1e-5)


def test_batch_norm_learns_its_gain_and_bias_and_follows_the_batches(mode):
    x, (values, dy) = pt.tensor4(dtype="float64"), values_of("batch norm in prediction")
    layer = batch_norm(x)
    gradients = pytensor.grad((layer.output * pytensor.shared(dy)).sum(), layer.params)
    d_gain, d_bias = pytensor.function([x], gradients, updates=layers.state_updates(layer.output), mode=mode)(values)
    axes = (0, 2, 3)
    standard = (standardise(values) - BIAS[:, None, None]) / GAIN[:, None, None]
    assert_close(d_gain, (dy * standard).sum(axes), 1e-11)
    assert_close(d_bias, dy.sum(axes), 1e-11)
    assert_close(layer.mean.get_value(), 0.9 * MEAN + 0.1 * values.mean(axes), 1e-11)
    assert_close(layer.variance.get_value(), 0.9 * VARIANCE + 0.1 * values.var(axes), 1e-11)


def test_in_prediction_batch_norm_folds_into_a_pooled_convolution_even_with_negative_gains(mode):
    x, (values, _) = pt.tensor4(dtype="float64"), values_of("global pooling")
    maps = layers.ConvLayer(RNG, x, W.shape, poolsize=2, W=W, b=MEAN).output
    output = batch_norm(maps, residual=layers.pool2d(x), activation=layers.relu).output
    predict = pytensor.function([x], layers.for_prediction(output), mode=mode)
    pooled = oracles.pool(oracles.convolve(values, W, (1, 2)), (2, 2)) + MEAN[:, None, None]
    assert GAIN.min() < 0
    assert any(isinstance(node.op, NormalisedConvolution) for node in predict.maker.fgraph.toposort())
    assert_close(
        predict(values),
        np.maximum(standardise(pooled, MEAN, VARIANCE) + oracles.pool(values, (2, 2)), 0),
        1e-11,
    )


def test_a_quarter_turn_leaves_a_cyclic_networks_output_unchanged():
    x = pt.tensor(dtype="float64", shape=(None, 1, 8, 8))
    maps = layers.ConvLayer(RNG, layers.cyclic_slice(x), (3, 1, 3, 3), poolsize=2, activation=layers.tanh).output
    maps = layers.ConvLayer(RNG, layers.cyclic_roll(maps), (2, 12, 3, 3), activation=layers.tanh).output
    hidden = layers.HiddenLayer(RNG, maps.flatten(2), 32, 5, activation=layers.tanh).output
    hidden = layers.HiddenLayer(RNG, layers.cyclic_roll(hidden), 20, 4).output
    run = pytensor.function([x], layers.cyclic_pool(hidden), mode="FAST_COMPILE")
    images = RNG.standard_normal((2, 1, 8, 8))
    assert_close(run(np.rot90(images, 1, (2, 3))), run(images), 1e-11)
    assert np.abs(run(images[..., ::-1]) - run(images)).max() > 1e-3


@pytest.mark.parametrize("rng", [np.random.RandomState(0), np.random.default_rng(0)])
def test_weights_start_orthogonal_in_the_inputs_precision_and_shared_ones_are_not_copied(rng):
    first = layers.HiddenLayer(rng, pt.fmatrix(), 7, 4, name="first")
    second = layers.LogisticLayer(pt.fmatrix(), 7, 4, W=first.W, b=first.b)
    assert second.params == [first.W, first.b] and second.W is first.W and first.W.name == "first_W"
    assert first.W.dtype == first.output.dtype == "float32"
    assert_close(first.W.get_value().T @ first.W.get_value(), np.eye(4), 1e-6)
    assert layers.HiddenLayer(rng, pt.dmatrix(), 7, 4).W.dtype == "float64"


def test_the_logistic_layer_scores_its_predictions():
    x, y = pt.dmatrix(), pt.lvector()
    layer = layers.LogisticLayer(x, 2, 2, W=np.eye(2))
    outputs = [layer.p_y_given_x, layer.y_pred, layer.negative_log_likelihood(y), layer.errors(y)]
    p, predicted, loss, errors = pytensor.function([x, y], outputs, mode="FAST_COMPILE")(
        np.log([[3, 1], [1, 4]]), [0, 0]
    )
    assert_close(p, [[0.75, 0.25], [0.2, 0.8]], 1e-12)
    assert (list(predicted), errors) == ([0, 1], 0.5) and loss == pytest.approx(-np.log(0.75 * 0.2) / 2)


def test_the_posts_own_4_by_4_is_refused_with_the_cause():
    images = pt.ftensor4()
    maps = layers.LeNetConvPoolLayer(RNG, images, (2, 1, 3, 3), (None, 1, 12, 12)).output
    with pytest.raises(ValueError, match="layer_h0 has n_in=32, but its input has 50 columns"):
        layers.HiddenLayer(RNG, maps.flatten(2), 2 * 4 * 4, 3, name="layer_h0")
    with pytest.raises(ValueError, match=r"layer1 has image_shape=\(8, 2, 4, 4\), but its input is \(None, 2, 5, 5\)"):
        layers.LeNetConvPoolLayer(RNG, maps, (2, 2, 3, 3), (8, 2, 4, 4), name="layer1")
    with pytest.raises(ValueError, match=r"layer1: Filters .* need 3 input channels"):
        layers.LeNetConvPoolLayer(RNG, maps, (2, 3, 3, 3), (8, 2, 5, 5), name="layer1")
    with pytest.raises(ValueError, match=r"shape \(3, 3\), but this layer needs \(3, 4\)"):
        layers.HiddenLayer(RNG, pt.fmatrix(), 3, 4, W=np.eye(3))


@pytest.mark.parametrize(("labels", "message"), [([0, 2], "0 to 1"), ([-1, 0], "0 to 1"), ([0], "1 labels for 2 rows")])
def test_labels_that_do_not_fit_are_refused(labels, message):
    x, y = pt.dmatrix(), pt.lvector()
    loss = pytensor.function([x, y], layers.LogisticLayer(x, 2, 2).negative_log_likelihood(y), mode="FAST_COMPILE")
    with pytest.raises(ValueError, match=message):
        loss(np.eye(2), labels)


def test_an_empty_batch_passes_through_a_whole_network():
    x, y = pt.ftensor4(), pt.ivector()
    conv = layers.LeNetConvPoolLayer(RNG, layers.cyclic_slice(x), (2, 1, 3, 3), (None, 1, 8, 8))
    hidden = layers.HiddenLayer(RNG, layers.BatchNormLayer(conv.output, 2).output.flatten(2), 18, 4, dropout=0.5)
    last = layers.LogisticLayer(layers.cyclic_pool(hidden.output), 4, 3)
    cost = last.negative_log_likelihood(y)
    run = pytensor.function([x, y], [last.p_y_given_x, cost, pytensor.grad(cost, conv.W)], mode="FAST_COMPILE")
    probabilities, loss, gradient = run(np.zeros((0, 1, 8, 8), "float32"), np.zeros(0, "int32"))
    assert probabilities.shape == (0, 3) and loss == 0 and not gradient.any()


def test_a_binomial_mask_keeps_float32_and_changes_at_each_call(mode):
    hidden = layers.HiddenLayer(RNG, x := pt.fmatrix(), 1, 4000, W=np.ones((1, 4000)), dropout=0.5)
    srng = layers.RandomStreams(1)
    masked = [hidden.output_ * srng.binomial(size=(4000,), p=0.7) for _ in range(2)]
    run = pytensor.function([x], masked, mode=mode)
    (first, beside), (second, _) = (run(np.ones((1, 1), "float32")) for _ in range(2))
    assert first.dtype == "float32" and set(np.unique(first)) == {0, 1}
    assert [np.mean(first), np.mean(first * beside), np.mean(first * second)] == pytest.approx(
        [0.7, 0.49, 0.49], abs=0.03
    )

"""The float32 kernels of groups, dilation, GELU and layer norm, on shapes that reach each of their paths."""

import numpy as np
import oracles
import pytest
from oracles import assert_close
from scipy.stats import norm

from ndsb.kernels import layer_norm, planning
from ndsb.kernels.activations import LEAKY
from ndsb.kernels.gelu import gelu
from ndsb.kernels.plan import Window
from ndsb.ops.convolution import Convolution
from ndsb.ops.transposed import Transposed


def last(images):
    return np.ascontiguousarray(np.moveaxis(images, 1, -1), np.float32)


def check(rng, images, sides, groups, seen, maps, taps, padding, stride, dilation):
    x, w = rng.standard_normal((images, groups * seen, *sides)), rng.standard_normal((groups * maps, seen, *taps))
    b, plain, own = rng.standard_normal(len(w)), *(oracles.as_plain(v, groups, dilation) for v in (w, np.ones_like(w)))
    op, inputs = (
        Convolution(Window(padding, stride), (LEAKY, 0.1), groups, dilation),
        [last(x), *map(np.float32, (w, b))],
    )
    outputs = op.run(*inputs)
    linear = oracles.convolve(x, plain, padding, stride) + b[:, None, None]
    assert_close(outputs[0], last(np.maximum(linear, 0.1 * linear)), 1e-4)
    dy = rng.standard_normal(linear.shape) * (abs(linear) > 1e-2)
    d_linear = dy * np.where(linear > 0, 1, 0.1)
    dx, dw = oracles.convolve_gradients(x, plain, d_linear, padding, stride)
    expected = last(dx), dw[own > 0].reshape(w.shape), d_linear.sum(axis=(0, 2, 3))
    for wanted in ((0, 1, 2), (0,), (1,)):
        found = op.run_gradient(inputs, outputs, last(dy), wanted)
        for index in wanted:
            assert_close(found[index], expected[index], 1e-4)


@pytest.mark.parametrize("seed", range(30))
def test_random_groups_and_dilations_match_numpy(seed):
    rng = np.random.default_rng(seed)
    groups, seen, maps = [(8, 4, 8), (2, 16, 32), (3, 2, 5), (16, 1, 2), (1, 3, 4), (2, 2, 1)][seed % 6]
    taps, (stride, dilation), padding = rng.integers(1, 5, 2), rng.integers(1, 4, 2).tolist(), rng.integers(0, 5, 2)
    sides = np.maximum((taps - 1) * dilation + rng.integers(1, 14, 2) - 2 * padding, 1)
    check(rng, rng.integers(1, 4), sides, groups, seen, maps, taps, tuple(padding.tolist()), stride, dilation)


@pytest.mark.parametrize(("channels", "stride", "dilation", "padding"), [(32, 1, 1, 1), (21, 3, 2, 6), (3, 2, 2, 2)])
def test_depthwise_matches_numpy(channels, stride, dilation, padding):
    rng = np.random.default_rng(0)
    for height, width, taps, margin in rng.integers((7, 1, 1, 0), (14, 30, 5, 5), (8, 4)).tolist():
        check(rng, 3, (height, width), channels, 1, 1, (taps, 3), (margin, padding), stride, dilation)


@pytest.mark.parametrize(("groups", "seen", "maps", "dilation"), [(2, 32, 16, 1), (8, 4, 8, 2)])
def test_groups_by_winograds_method_match_numpy(groups, seen, maps, dilation, monkeypatch):
    monkeypatch.setattr(planning, "choose_tile", lambda task: 4)
    check(np.random.default_rng(0), 3, (15, 18), groups, seen, maps, (3, 3), (1, 1), 1, dilation)


@pytest.mark.parametrize(("maps", "size", "stride"), [(24, 2, 2), (16, 3, 3), (5, 2, 2), (16, 4, 2)])
def test_a_transposed_convolution_is_a_convolutions_gradient(maps, size, stride):
    rng = np.random.default_rng(0)
    x, w, b = (rng.standard_normal(shape) for shape in [(3, 7, 4, 5), (7, maps, size, size), maps])
    like = np.zeros((3, maps, 3 * stride + size, 4 * stride + size))
    linear = oracles.convolve_gradients(like, w, x, (0, 0), stride)[0] + b[:, None, None]
    op = Transposed(Convolution(Window(stride=stride), (LEAKY, 1.0)), (0, 0), (LEAKY, 0.0))
    assert_close(op.run(last(x), np.float32(w), np.float32(b))[0], last(np.maximum(linear, 0)), 1e-5)


def test_gelu_in_float32_is_right_to_rounding_and_keeps_nan():
    x = np.float32([*np.linspace(-15, 15, 1001), -1e30, 1e30])
    exact = np.float64(x)
    np.testing.assert_allclose(gelu(x), exact * norm.cdf(exact), rtol=3e-7, atol=5e-7)
    np.testing.assert_allclose(gelu(x, np.ones_like(x)), norm.cdf(exact) + exact * norm.pdf(exact), atol=5e-7)
    assert np.isnan(gelu(np.float32([np.nan])))


@pytest.mark.parametrize("width", [3, 16, 70])
def test_layer_norm_in_float32_bears_a_large_offset(width):
    rng = np.random.default_rng(0)
    (x, dy), (gain, bias) = rng.standard_normal((2, 37, width), np.float32), rng.standard_normal((2, width), np.float32)
    exact = np.float64(x := x + 100)
    spread = np.sqrt(exact.var(axis=1, keepdims=True) + 1e-5)
    standard, g = (exact - exact.mean(axis=1, keepdims=True)) / spread, dy * gain
    y, moments = layer_norm.forward(x, gain, bias, 1e-5)
    dx = (g - g.mean(axis=1, keepdims=True) - standard * (g * standard).mean(axis=1, keepdims=True)) / spread
    expected = standard * gain + bias, dx, (dy * standard).sum(axis=0), dy.sum(axis=0)
    for found, right in zip([y, *layer_norm.backward(x, gain, moments, dy)], expected, strict=True):
        assert_close(found, right, 2e-4)

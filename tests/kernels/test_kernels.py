"""The kernels against naive NumPy. `test_vector_widths.py` runs this file again for narrower CPUs."""

import numpy as np
import oracles
import pytest
from oracles import assert_close

from ndsb.kernels import convolution, convolution_gradient, machine, memory, plan, planning, pooling
from ndsb.kernels.activations import LEAKY, SIGMOID, TANH
from ndsb.kernels.convolution_gradient import backward
from ndsb.kernels.matmul import _is_worth_skipping_zeros, matmul

FUSED = {
    "none": (LEAKY, 1.0),
    "relu": (LEAKY, 0.0),
    "leaky": (LEAKY, 0.1),
    "tanh": (TANH, 0.0),
    "sigmoid": (SIGMOID, 0.0),
}


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


def tolerance(dtype):
    return 1e-4 if dtype == np.float32 else 1e-11


def inward(x):
    return np.ascontiguousarray(x.transpose(0, 2, 3, 1))


def outward(x):
    return x.transpose(0, 3, 1, 2)


def check_convolution(x, w, b, window, activation, rounding=1):
    def dy(shape):
        return np.random.default_rng(1).standard_normal(shape).astype(x.dtype)

    expected = oracles.conv_pool(x, w, b, dy, window.padding, window.stride, (window.pool,) * 2, activation)
    y, winners = convolution.forward(inward(x), w, b, window, FUSED[activation])
    given = (inward(x), w, y, winners, inward(dy(expected[0].shape)), window, FUSED[activation])
    dx, dw, db = backward(*given, input_gradient=True)
    _, *without_dx = backward(*given, input_gradient=False)
    for ours, theirs in zip([outward(y), outward(dx), dw, db, *without_dx], [*expected, *expected[2:]], strict=True):
        assert ours.dtype == x.dtype
        assert_close(ours, theirs, rounding * tolerance(x.dtype))


def random_case(rng, taps, dtype, stride=1, pools=(1, 2)):
    channels, maps = rng.choice([1, 2, 3, 5, 16, 17, 35, 64], 2)
    window = plan.Window(tuple(rng.integers(0, 4, 2).tolist()), stride, int(rng.choice(pools)))
    x = rng.standard_normal((rng.integers(1, 6), channels, *(taps + stride + rng.integers(0, 15, 2))))
    w = rng.standard_normal((maps, channels, *taps)) / np.sqrt(channels * taps.prod())
    return x.astype(dtype), w.astype(dtype), rng.standard_normal(maps).astype(dtype), window


@pytest.fixture
def force_tile(monkeypatch):
    def force(tile, sparse=False):
        monkeypatch.setattr(planning, "choose_tile", lambda *_: tile)
        monkeypatch.setattr(convolution_gradient, "prefers_sparse", lambda *_: sparse)

    # Without their caches, which would keep a forced plan.
    for module in (convolution, convolution_gradient):
        monkeypatch.setattr(module, "make_plan", planning.make_plan.__wrapped__)
    monkeypatch.setattr(convolution_gradient, "sparse_plan", planning.sparse_plan.__wrapped__)
    return force


@pytest.mark.parametrize("seed", range(40))
def test_direct_convolution_matches_numpy_on_random_shapes(seed, dtype, force_tile):
    rng = np.random.default_rng(seed)
    force_tile(1)
    case = random_case(rng, rng.integers(1, 8, 2), dtype, stride=int(rng.choice([1, 1, 2, 3])))
    check_convolution(*case, activation=list(FUSED)[seed % 5])


@pytest.mark.parametrize(
    ("tile", "taps"), [(2, (3, 3)), (3, (3, 3)), (4, (3, 4)), (6, (3, 4)), (6, (5, 5)), (4, (7, 7))]
)
def test_winograd_convolution_matches_numpy_for_every_count_of_points(tile, taps, dtype, force_tile):
    force_tile(tile)
    for seed in range(4):
        case = random_case(np.random.default_rng(seed), np.array(taps), dtype, pools=(1,) if tile % 2 else (1, 2))
        # Ten points, the most that are used, amplify rounding errors five times as much as eight.
        check_convolution(*case, activation="tanh", rounding=3 if tile + max(taps) - 1 == 10 else 1)


@pytest.mark.parametrize(("tile", "taps", "stride"), [(3, (3, 3), 2), (4, (3, 4), 2), (3, (4, 4), 3)])
def test_strided_winograd_convolution_matches_numpy(tile, taps, stride, force_tile):
    force_tile(tile)
    for seed in range(6):
        case = random_case(np.random.default_rng(seed), np.array(taps), np.float32, stride, (1, 2)[: 2 - tile % 2])
        check_convolution(*case, activation="tanh")


@pytest.mark.parametrize("seed", range(30))
def test_sparse_gradients_match_numpy_on_random_shapes(seed, dtype, force_tile, monkeypatch):
    rng = np.random.default_rng(seed)
    force_tile(1, sparse=True)
    monkeypatch.setattr(planning, "SPARSE_SLAB_BYTES", [1, 5000, 10**6][seed % 3])
    x, w, b, window = random_case(rng, rng.integers(1, 7, 2), dtype, stride=int(rng.choice([1, 1, 2, 3])), pools=(2,))
    check_convolution(x, w, b - 1, window, activation=list(FUSED)[seed % 5])


@pytest.mark.parametrize("slab_bytes", [1, 5000, 10**6])
@pytest.mark.parametrize("stride", [1, 2])
def test_sparse_gradients_of_unpadded_images_with_rows_that_no_window_reads(
    slab_bytes, stride, force_tile, monkeypatch
):
    rng = np.random.default_rng(0)
    force_tile(1, sparse=True)
    monkeypatch.setattr(planning, "SPARSE_SLAB_BYTES", slab_bytes)
    x, w = rng.standard_normal((5, 32, 17, 14)), rng.standard_normal((19, 32, 3, 4)) / 20
    check_convolution(x, w, np.linspace(-9, 1, 19), plan.Window(stride=stride, pool=2), "relu")


@pytest.mark.parametrize(
    ("activation", "bias", "sparse"), [("relu", -2.5, True), ("relu", 0, False), ("leaky", -2.5, False)]
)
def test_the_sparse_method_is_chosen_when_few_units_are_active(activation, bias, sparse):
    rng, window = np.random.default_rng(0), plan.Window(pool=2)
    x, w, b = rng.standard_normal((3, 16, 58, 58)), rng.standard_normal((32, 16, 5, 5)) / 20, np.full(32, float(bias))
    _, winners = convolution.forward(inward(x), w, b, window, FUSED[activation])
    layout, _ = planning.make_plan(planning.Task(inward(x).shape, w.shape, window, x.dtype, 1))
    assert convolution_gradient.prefers_sparse(layout, winners, FUSED[activation], input_gradient=True) == sparse
    check_convolution(x, w, b, window, activation)


@pytest.mark.parametrize("sides", [(380, 2), (2, 380), (380, 380)])
def test_the_sparse_methods_memory_follows_the_size_of_an_image(sides):
    window, pixels = plan.Window((1, 1), pool=2), sides[0] * sides[1]
    layout = planning.sparse_plan(planning.Task((1, *sides, 16), (512, 16, 3, 3), window, np.dtype("float32"), 1))
    assert max(layout.block * layout.strip_rows, layout.scratch / 100) <= pixels


needs_pairs = pytest.mark.skipif(not machine.MULTIPLIES_PAIRS, reason="this CPU has no product of 16-bit pairs")


@needs_pairs
@pytest.mark.parametrize(("seed", "scale"), list(enumerate([1, 1, 1, 1e-12, 1e12, 0])))
def test_paired_convolution_is_within_one_percent_at_any_scale(seed, scale, force_tile):
    rng, window = np.random.default_rng(seed), plan.Window((1, 1), reduced_precision=True)
    tile, taps = [(6, (3, 3)), (4, (5, 4)), (3, (3, 3))][seed % 3]
    force_tile(tile)
    channels, maps = rng.integers(48, 100, 2)
    # All of one sign, which brings the sums nearest to overflowing.
    x = np.float32(scale * rng.random((rng.integers(1, 10), channels, *rng.integers(5, 20, 2))))
    w, b = np.float32(rng.random((maps, channels, *taps))), np.zeros(maps, np.float32)
    assert planning.make_plan(planning.Task(inward(x).shape, w.shape, window, x.dtype, 1))[0].paired
    check_convolution(x, w, b, window, "none", rounding=100)
    x[0, 0, 0, 0] = np.nan
    assert np.isnan(convolution.forward(inward(x), w, b, window, FUSED["none"])[0][0, 0, 0]).all()


@needs_pairs
def test_a_paired_convolution_may_have_a_stride(force_tile):
    force_tile(3)
    x, w = (np.random.default_rng(0).standard_normal(shape, np.float32) for shape in [(3, 48, 12, 11), (50, 48, 3, 3)])
    check_convolution(x, w, w[:, 0, 0, 0].copy(), plan.Window((1, 1), 2, reduced_precision=True), "none", rounding=100)


@needs_pairs
def test_a_paired_block_may_be_a_single_tile(force_tile):
    force_tile(3)
    x, w = (np.random.default_rng(0).standard_normal((count, 48, 3, 3), np.float32) for count in (1, 50))
    check_convolution(x, w, w[:, 0, 0, 0].copy(), plan.Window((1, 1), reduced_precision=True), "none", rounding=100)


def test_a_layer_of_several_blocks_for_each_thread_matches_numpy():
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((7, 16, 58, 45)), rng.standard_normal((32, 16, 5, 5)) / 20
    layout, _ = planning.make_plan(planning.Task(inward(x).shape, w.shape, plan.Window(pool=2), x.dtype, 2))
    assert layout.winograd and 4 * layout.block < layout.strips * len(x)
    check_convolution(x, w, rng.standard_normal(32), plan.Window(pool=2), "leaky")


@pytest.mark.parametrize("seed", range(12))
def test_ties_go_to_the_first_maximum_and_blank_background_is_skipped_exactly(seed, dtype, force_tile):
    rng = np.random.default_rng(seed)
    force_tile(1)
    x, w, b, window = random_case(rng, rng.integers(1, 6, 2), dtype, stride=1 + seed % 2, pools=(2,))
    channels = min(x.shape[1], 1 + seed % 6)
    x, w = np.round(x[:, :channels]), rng.integers(-2, 3, w[:, :channels].shape).astype(dtype)
    x *= rng.random((len(x), 1, *x.shape[2:])) < [0.0, 0.02, 0.3][seed % 3]
    check_convolution(x, w, np.round(b), window, "relu")


@pytest.mark.parametrize("name", ["tanh", "sigmoid"])
def test_activations_are_accurate_from_tiny_to_huge_values(name, dtype):
    x = np.concatenate([sign * np.geomspace(1e-20, 1e20, 400) for sign in (1, -1)] + [[0, np.nan]]).astype(dtype)
    one, zero = np.ones((1, 1, 1, 1), dtype), np.zeros(1, dtype)
    y, _ = convolution.forward(x.reshape(1, 1, -1, 1), one, zero, plan.Window(), FUSED[name])
    expected = np.tanh(x) if name == "tanh" else 1 / (1 + np.exp(-x.astype(float).clip(-700, 700)))
    np.testing.assert_allclose(y.ravel(), expected, rtol=8 * np.finfo(dtype).eps, atol=1e-30)


@pytest.mark.parametrize("seed", range(20))
def test_pooling_matches_numpy_on_random_windows_with_ties(seed, dtype):
    rng = np.random.default_rng(seed)
    size, stride = (tuple(rng.integers(1, 5, 2).tolist()) for _ in range(2))
    settings = size, stride, tuple(int(rng.integers(side)) for side in size), bool(seed % 2)
    x = rng.integers(-3, 3, (rng.integers(1, 4), rng.integers(1, 40), *rng.integers(4, 12, 2))).astype(dtype)
    y = pooling.forward(inward(x), pooling.Pooling(*settings))
    dy = rng.standard_normal(y.shape).astype(dtype)
    dx = pooling.backward(inward(x), y, dy, pooling.Pooling(*settings))
    assert_close(outward(y), oracles.pool(x, *settings), tolerance(dtype))
    assert_close(outward(dx), oracles.pool_gradient(x, outward(dy), *settings), tolerance(dtype))


@pytest.mark.parametrize("seed", range(45))
def test_matmul_matches_numpy_in_every_memory_order(seed, dtype):
    rng = np.random.default_rng(seed)
    rows, depth, columns = rng.choice([0, 1, 7, 16, 61, 200, 600], 3)
    orders = [np.asarray, np.asfortranarray, lambda matrix: matrix[::-1]]
    a = orders[seed % 3](rng.standard_normal((rows, depth)).astype(dtype))
    b = orders[seed // 3 % 3](rng.standard_normal((depth, columns)).astype(dtype))
    assert_close(matmul(a, b), a.astype(float) @ b, tolerance(dtype))


@pytest.mark.parametrize("order", [np.asarray, np.asfortranarray, lambda matrix: matrix[::-1]])
@pytest.mark.parametrize(("rows", "depth"), [(33, 2500), (2500, 33)])
def test_matmul_passes_over_zeros_only_when_most_are(rows, depth, order, dtype):
    rng = np.random.default_rng(0)
    full, b = rng.standard_normal((rows, depth)).astype(dtype), rng.standard_normal((depth, 301)).astype(dtype)
    a = order(full * (full > 2))
    assert _is_worth_skipping_zeros(a, b) and not _is_worth_skipping_zeros(full, b)
    assert_close(matmul(a, b), a.astype(float) @ b, tolerance(dtype))
    a[3, 4] = np.nan
    assert np.isnan(matmul(a, b)).sum(axis=1).tolist() == [301 * (row == 3) for row in range(rows)]


def test_memory_is_used_again_only_when_no_view_of_it_is_left():
    first = memory.empty((1234, 567), np.float32)
    address, view = first.ctypes.data, first[5:].T
    del first
    second = memory.empty((1234, 567), np.float32)
    assert second.ctypes.data != address and address % 64 == 0
    del view
    assert memory.empty((1234, 567), np.float32).ctypes.data == address

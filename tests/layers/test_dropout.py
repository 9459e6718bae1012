import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from ndsb.layers import DropoutLayer, HiddenLayer, for_prediction

ONES = np.ones((5, 2000), "float32")


def hidden(x, srng):
    return HiddenLayer(np.random.default_rng(0), x, 2000, 2000, W=np.eye(2000), srng=srng, dropout=0.25)


@pytest.mark.parametrize("srng", [None, 7])
def test_a_plain_function_draws_a_new_mask_for_the_whole_batch_at_each_call(srng, mode):
    layer = hidden(x := pt.fmatrix(), srng)
    run = pytensor.function([x], [layer.output, layer.output_shrunk, pytensor.grad(layer.output.sum(), x)], mode=mode)
    (first, shrunk, gradient), (second, _, _) = (map(np.asarray, run(ONES)) for _ in range(2))
    assert set(first.flat) == {0, 1} and (first == first[0]).all() and (gradient == first).all()
    assert first.mean() == pytest.approx(0.75, abs=0.04)
    assert (first * second).mean() == pytest.approx(0.75**2, abs=0.04)
    assert (shrunk == 0.75).all()


def test_a_random_stream_also_draws_a_new_mask_at_each_call():
    from pytensor.tensor.random.utils import RandomStream

    with pytest.warns((FutureWarning, DeprecationWarning)):
        layer = hidden(x := pt.fmatrix(), RandomStream(3))
    run = pytensor.function([x], layer.output, mode="FAST_COMPILE")
    assert (run(ONES) * run(ONES)).mean() == pytest.approx(0.75**2, abs=0.04)


def test_a_symbolic_seed_gives_each_example_and_layer_its_own_mask_alike_on_every_backend(mode):
    x, seed, rng = pt.fmatrix(), pt.lscalar(), np.random.default_rng(0)
    outputs = [DropoutLayer(rng, x, 0.5, seed).output for _ in range(2)]
    first, second = map(np.asarray, pytensor.function([x, seed], outputs, mode=mode)(ONES, 12345))
    plain = pytensor.function([x, seed], outputs[0], mode="FAST_COMPILE")
    assert (first == plain(ONES, 12345)).all()
    for other in (second, first[::-1][[1, 0, 3, 2, 2]], plain(ONES, 12346)):
        assert (first * other).mean() == pytest.approx(0.25, abs=0.02)


def test_the_prediction_graph_shrinks_at_every_dropout():
    x, rng = pt.fmatrix(), np.random.default_rng(0)
    output = DropoutLayer(rng, DropoutLayer(rng, x, 0.5).output + 1, 0.25).output
    assert (pytensor.function([x], for_prediction(output), mode="FAST_COMPILE")(ONES) == 1.5 * 0.75).all()


@pytest.mark.parametrize("dropout", [-0.1, 1.0, float("nan")])
def test_an_impossible_dropout_is_refused(dropout):
    with pytest.raises(ValueError, match="from 0 to below 1"):
        DropoutLayer(np.random.default_rng(0), pt.fmatrix(), dropout)

"""Through a network with every kind of layer, against finite differences of its first derivatives."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from oracles import assert_close
from pytensor.compile import Mode

from ndsb import layers


def every_layer(rng, x):
    """The last layer, and the weights of all."""
    params = []

    def keep(layer):
        params.extend(layer.params)
        return layer.output

    x = keep(layers.ConvLayer(rng, layers.cyclic_slice(x), (2, 1, 3, 3), poolsize=2, activation=layers.tanh))
    x = keep(layers.BatchNormLayer(x, 2, activation=layers.sigmoid, residual=x))
    x = keep(layers.ConvLayer(rng, layers.cyclic_roll(x), (8, 1, 3, 3), groups=8, activation=layers.gelu))
    x = keep(layers.TransposedConvLayer(rng, x, (8, 3, 2, 2), activation=layers.LeakyReLU(0.3)))
    x = layers.pool2d(layers.upsample(layers.pool2d(x, 3, 2, 1), mode="bilinear"), mode="mean")
    x = keep(layers.LayerNormLayer(layers.global_pool(x, "max"), 3))
    running = layers.BatchNormLayer(x, 3)
    x = layers.DropoutLayer(rng, running.output_shrunk, 0.1, pt.constant(1, dtype="uint32")).output
    last = layers.LogisticLayer(layers.cyclic_pool(x), 3, 4)
    return last, params + running.params + [running.mean, running.variance] + last.params


# The C and Numba backends call the same kernels as the Python one, and take a minute to compile this graph.
@pytest.mark.parametrize("mode", [Mode("py", "merge"), "JAX"], ids=["python", "jax"])
def test_a_hessian_vector_product_and_a_gradient_penalty_pass_through_every_layer(mode):
    rng, x, y = np.random.default_rng(0), pt.tensor(dtype="float64", shape=(None, 1, 6, 6)), pt.lvector()
    last, params = every_layer(rng, x)
    starts = [param.get_value() + rng.uniform(0.1, 0.9, param.type.shape) for param in params]
    steps = [rng.standard_normal(start.shape) for start in starts]
    d_images, *gradients = pytensor.grad(last.negative_log_likelihood(y), [x, *params])
    # One pass gives both, since compiling is what takes the time: `share` chooses between them.
    share, penalty = pt.dscalar(), (d_images**2).sum()
    along = pt.add(*((gradient * step).sum() for gradient, step in zip(gradients, steps, strict=True)))
    second = pytensor.grad(share * penalty + (1 - share) * along, params)
    run = pytensor.function([x, y, share], [penalty, *gradients, *second], mode=mode)
    images = rng.standard_normal((2, 1, 6, 6))

    def at(distance, share=0.0):
        for param, start, step in zip(params, starts, steps, strict=True):
            param.set_value(start + distance * step)
        penalty, *rest = run(images, np.array([3, 1]), share)
        return float(penalty), *np.split(np.concatenate([np.ravel(part) for part in rest]), 2)

    ahead, behind = at(1e-6), at(-1e-6)
    assert np.abs(at(0)[2]).max() > 1e-2 and ahead[0] > 1e-8
    assert_close(at(0)[2], (ahead[1] - behind[1]) / 2e-6, 1e-6)
    direction = np.concatenate([step.ravel() for step in steps])
    assert at(0, share=1.0)[2] @ direction == pytest.approx((ahead[0] - behind[0]) / 2e-6, rel=1e-5)


def test_a_gradient_penalty_compiles_on_each_backend(mode):
    rng, x = np.random.default_rng(0), pt.tensor(dtype="float64", shape=(2, 1, 6, 6))
    layer = layers.ConvLayer(rng, x, (2, 1, 3, 3), poolsize=2, activation=layers.tanh)
    slopes = pytensor.grad(layer.output.sum(), x)
    gradient, given = pytensor.grad((slopes**2).sum(), layer.W), {x: rng.standard_normal(x.type.shape)}
    assert_close(gradient.eval(given, mode=mode), gradient.eval(given, mode=Mode("py", "merge")), 1e-11)

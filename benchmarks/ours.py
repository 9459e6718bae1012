"""Our side of each comparison."""

import numpy as np
import pytensor
import pytensor.tensor as pt
from networks import N_CLASSES
from timing import Job

from ndsb.inference.predictor import Predictor
from ndsb.layers import HiddenLayer, LeNetConvPoolLayer, LogisticLayer, cyclic_slice, sigmoid
from ndsb.networks.building import Network
from ndsb.recipes import Recipe
from ndsb.training.step import compile_train
from ndsb.updates import momentum

Batch = tuple[np.ndarray, ...]


def random_batch(recipe: Recipe, count: int) -> Batch:
    """Noise, in which no blank background can be skipped."""
    rng = np.random.default_rng(0)
    images = rng.random((count, 1, recipe.side, recipe.side), np.float32)
    return images, rng.random((count, 2), np.float32), rng.integers(N_CLASSES, size=count, dtype=np.int32)


def training_job(recipe: Recipe, batch: Batch) -> Job:
    train, _ = compile_train(Network(recipe.describe(), recipe.side, N_CLASSES), recipe)
    targets = np.eye(N_CLASSES, dtype=np.float32)[batch[2]]
    images, sizes = batch[:2]
    if recipe.backend == "jax":  # A run keeps its images on the device.
        import jax

        images = jax.device_put(images)
    return lambda: float(train(images, sizes, np.uint32(0), targets, np.float32(1e-3), np.float32(recipe.l2)))


def forward_job(recipe: Recipe, batch: Batch) -> Job:
    validate = Predictor(
        Network(recipe.describe(), recipe.side, N_CLASSES), recipe.pixel_scale, frozen=True, fit=recipe.fit
    ).validate
    return lambda: validate(*batch[:2])


def public_classes_job(batch: Batch) -> Job:
    """The first post's network as a researcher would write it, with tanh and PyTensor's default mode."""
    rng, x, y = np.random.default_rng(0), pt.ftensor4("x"), pt.ivector("y")
    maps, params = cyclic_slice(x), []
    for n_in, n_out, size, side in [(1, 16, 5, 120), (16, 32, 5, 58), (32, 64, 4, 27), (64, 128, 3, 12)]:
        layer = LeNetConvPoolLayer(rng, maps, (n_out, n_in, size, size), (None, n_in, side, side))
        maps, params = layer.output, params + layer.params
    hidden = HiddenLayer(rng, maps.flatten(2), 128 * 5 * 5, 500, activation=sigmoid, dropout=0.5)
    logistic = LogisticLayer(hidden.output, 500, N_CLASSES)
    params += hidden.params + logistic.params
    loss = logistic.negative_log_likelihood(pt.concatenate([y] * 4))
    grads = pytensor.grad(loss + np.float32(1e-5) * sum(pt.sum(param**2) for param in params), params)
    train = pytensor.function([x, y], loss, updates=momentum(params, grads, 1e-3, 0.9, 0.01))
    return lambda: train(batch[0], batch[2])

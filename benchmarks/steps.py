"""Training steps and forward passes, ours beside the peers'."""

from collections.abc import Iterator

import networks
import numba
import ours
import peers
from timing import Job, Row, alternate, contenders

from ndsb.recipes import Recipe

MODERN = {"starting network": networks.starting, "VGG-10": networks.vgg10, "ResNet-18": networks.resnet18}
BOTH = ["float32", "bfloat16"]


def compare(work: str, job: Job, rivals: dict[str, Job], target: float) -> Row:
    times = alternate(contenders({"ours": job}) | contenders(rivals))
    mine, best = times.pop("ours"), min(times, key=times.__getitem__)
    return Row(work, f"{1e3 * mine:.3g} ms", f"{1e3 * times[best]:.3g} ms, {best}", times[best] / mine, target)


def training(work: str, recipe: Recipe, compiled: bool, target: float = 2) -> Row:
    batch = ours.random_batch(recipe, recipe.batch_size)
    return compare(work, ours.training_job(recipe, batch), peers.training_jobs(recipe, batch, BOTH, compiled), target)


def lenet(compiled: bool) -> Iterator[Row]:
    recipe = networks.lenet()
    batch = ours.random_batch(recipe, recipe.batch_size)
    job = ours.training_job(recipe, batch)
    yield compare("`lenet` step, float32 peer", job, peers.training_jobs(recipe, batch, ["float32"], compiled), 2)
    yield compare("`lenet` step", job, peers.training_jobs(recipe, batch, BOTH, compiled), 3)
    rivals = peers.training_jobs(recipe.model_copy(update={"activation": "tanh"}), batch, BOTH, compiled)
    yield compare("the same from the public classes", ours.public_classes_job(batch), rivals, 2)


def random(compiled: bool, seed: int, count: int = 4) -> Iterator[Row]:
    for recipe in map(networks.random_network, range(seed, seed + count)):
        shapes = ", ".join(f"{layer['maps']}@{layer['size']}" for layer in recipe.describe()[:-1])
        yield training(f"random step: {recipe.side} px, {shapes}", recipe, compiled)


def modern(compiled: bool) -> Iterator[Row]:
    for name, network in MODERN.items():
        yield training(f"{name} step, batch {network().batch_size}", network(), compiled)


def forward(compiled: bool) -> Iterator[Row]:
    for name, network in MODERN.items():
        for count in (1, 256):
            recipe = network()
            batch = ours.random_batch(recipe, count)
            rivals = peers.forward_jobs(recipe, batch, BOTH, compiled) | {"ONNX Runtime": peers.onnx_job(recipe, batch)}
            yield compare(f"{name} forward, batch {count}", ours.forward_job(recipe, batch), rivals, 2)


def threads() -> Iterator[Row]:
    for name, recipe in {"`lenet`": networks.lenet(), "starting network": networks.starting()}.items():
        step = ours.training_job(recipe, ours.random_batch(recipe, recipe.batch_size))

        def on(count: int, step: Job = step) -> Job:
            return lambda: (numba.set_num_threads(count), step())

        yield compare(f"{name} step, two threads", on(2), {"one thread": on(1)}, 1.8)


def narrow(compiled: bool) -> Iterator[Row]:
    """`run.py` calls this in a process that it holds to AVX2."""
    for name, recipe in {"`lenet`": networks.lenet(), "starting network": networks.starting()}.items():
        yield training(f"{name} step, both on AVX2", recipe, compiled, target=1)

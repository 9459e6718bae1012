"""Check the `jax` backend on a GPU and time it beside PyTorch, within 8 minutes: python benchmarks/gpu.py FOLDER

FOLDER is that of NDSB_TEST_DATA, of which this reads ndsb/train.zip and theano/reference.npz.
It needs pytest, and builds of JAX and PyTorch that see the GPU. The exit status is 1 if a check fails or is cut short.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import networks
import numpy as np
import ours
from timing import Job, Row, alternate, contenders

from ndsb.datasets import generate, load_dataset
from ndsb.inference.predictor import Predictor
from ndsb.model import load_model
from ndsb.networks.building import Network
from ndsb.ops.backends import MODES
from ndsb.recipes import Recipe, make_recipe
from ndsb.training import train

CHECKOUT = Path(__file__).parents[1]
# The checks run side by side. Then each timing has the GPU to itself.
CHECKS = ["theano", "pretrained", "agreement:lenet", "agreement:fast", "training:lenet", "training:fast"]
TIMINGS = ["step:lenet", "step:fast", "prediction:lenet", "prediction:fast"]
SECONDS_FOR_CHECKS, SECONDS_IN_ALL, CORES_FOR_A_CHECK = 240, 465, 2
TOLERANCE = 1e-3
PRECISIONS = ["float32", "bfloat16"]
TINY = {
    "lenet": dict(side=20, nkerns=[4, 6], filters=[3, 4], hidden=12, batch_size=8),
    "fast": dict(side=16, stages=[[4], [8]], hidden=12, batch_size=8),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", metavar="FOLDER", type=Path)
    parser.add_argument("--rehearse", action="store_true", help="tiny networks on generated images, with no GPU")
    parser.add_argument("--only", nargs="+", choices=CHECKS + TIMINGS, default=CHECKS + TIMINGS)
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    options = parser.parse_args()
    # Or else JAX's first process would take most of the GPU's memory.
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", NDSB_TEST_DATA=str(options.data.resolve()))
    if options.inside:
        section, *arguments = options.inside.split(":")
        getattr(Sections(options.data, options.rehearse), section)(*arguments)
        return 0

    import jax

    if jax.default_backend() != "gpu" and not options.rehearse:
        parser.error("JAX sees no GPU. Install the extra `gpu`, or add --rehearse")
    start = time.monotonic()
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, with {os.cpu_count()} cores\n", flush=True)

    def run(section: str, deadline: float) -> bool:
        command = [sys.executable, *sys.argv, "--inside", section]
        try:
            seconds = None if options.rehearse else max(start + deadline - time.monotonic(), 0)
            status = subprocess.run(command, timeout=seconds).returncode
        except subprocess.TimeoutExpired:
            print(f"{section} was CUT SHORT. Run it again with --only.", flush=True)
            return False
        if status:
            print(f"{section} FAILED", flush=True)
        return not status

    with ThreadPoolExecutor(max((os.cpu_count() or 1) // CORES_FOR_A_CHECK, 1)) as pool:
        passed = list(pool.map(lambda name: run(name, SECONDS_FOR_CHECKS), (c for c in CHECKS if c in options.only)))
    print("\n| work | ours | peer | ratio | target |\n|---|---|---|---|---|", flush=True)
    passed += [run(name, SECONDS_IN_ALL) for name in TIMINGS if name in options.only]
    print(f"\n{sum(passed)} of {len(passed)} parts ran through, in {time.monotonic() - start:.0f} s.")
    return 0 if all(passed) else 1


class Sections:
    """Each runs in a process of its own, so that one's crash leaves the others their turn."""

    def __init__(self, data: Path, rehearse: bool) -> None:
        self.data, self.rehearse, self.scratch = data, rehearse, tempfile.TemporaryDirectory()

    def recipe(self, name: str, **settings: object) -> Recipe:
        return make_recipe(name, **{"backend": "jax"} | (TINY[name] if self.rehearse else {}) | settings)

    def generated(self, per_class: int) -> Path:
        return generate(Path(self.scratch.name, "images"), 4, per_class)

    def theano(self) -> None:
        import pytest

        if pytest.main(["-q", "-p", "no:cacheprovider", str(CHECKOUT / "tests/layers/test_reference.py")]):
            sys.exit(1)
        print("The backends give Theano's probabilities, gradients and steps.")

    def pretrained(self) -> None:
        model = load_model(Path("pretrained"))
        dataset = load_dataset([self.generated(2)], model.preprocessing, progress=False)
        batch = dataset.batch(np.arange(len(dataset)))
        logits = {backend: Predictor.of(model, model.network(), backend).outputs(*batch)[0] for backend in MODES}
        check_agreement("The logits of `pretrained`", logits)

    def agreement(self, name: str) -> None:
        """Dropout's masks come from the seed, so they are the same on each backend."""
        losses = {}
        for backend in MODES:
            recipe = self.recipe(name, backend=backend, reduced_precision=False)
            step = ours.training_job(recipe, ours.random_batch(recipe, 16))
            losses[backend] = np.array([step() for _ in range(4)])
        check_agreement(f"Four steps of `{name}`", losses)

    def training(self, name: str) -> None:
        data = self.generated(20) if self.rehearse else self.data / "ndsb" / "train.zip"
        recipe = self.recipe(name, data=[str(data)], **({"epochs": 30} if self.rehearse else {"minutes": 1}))
        result = train(recipe, Path(self.scratch.name, "run"), quiet=True)
        metrics, guessing = result.metrics, math.log(len(result.model.classes))
        print(
            f"`{name}` trained for {len(result.history)} epochs in {metrics['train_seconds']:.0f} s, on a shared "
            f"device: validation log loss {metrics['log_loss']:.3f}, where guessing gives {guessing:.3f}."
        )
        if not metrics["log_loss"] < guessing:
            sys.exit(1)

    def step(self, name: str) -> None:
        peers, recipe = self.peers(), self.recipe(name)
        batch = ours.random_batch(recipe, recipe.batch_size)
        rivals = peers.training_jobs(recipe, batch, PRECISIONS, compiled=True)
        compare(f"`{name}` step, batch {recipe.batch_size}", ours.training_job(recipe, batch), rivals)

    def prediction(self, name: str) -> None:
        peers, recipe = self.peers(), self.recipe(name)
        network = Network(recipe.describe(), recipe.side, networks.N_CLASSES)
        predictor = Predictor(network, recipe.pixel_scale, "jax", frozen=True, fit=recipe.fit)
        batch = ours.random_batch(recipe, predictor.batch_size)
        rivals = peers.forward_jobs(recipe, batch, PRECISIONS, compiled=True)
        work = f"`{name}` prediction, batch {predictor.batch_size}"
        compare(work, lambda: np.asarray(predictor.validate(*batch[:2])[0]), rivals)

    def peers(self):
        import peers
        import torch

        if not self.rehearse:
            torch.set_default_device("cuda")
            torch.backends.cudnn.benchmark = True
            torch.set_float32_matmul_precision("high")
        return peers


def check_agreement(what: str, results: dict[str, np.ndarray]) -> None:
    values = np.stack(list(results.values()))
    spread = np.ptp(values, axis=0).max() / abs(values).max()
    print(f"{what} differ by {spread:.1e} of the largest between {', '.join(results)}. The limit is {TOLERANCE:g}.")
    if not spread <= TOLERANCE:
        sys.exit(1)


def compare(work: str, job: Job, rivals: dict[str, Job]) -> None:
    eager = {name: rival for name, rival in rivals.items() if "compiled" not in name}
    compiled = {name: rival for name, rival in rivals.items() if "compiled" in name}
    times = alternate(contenders({"ours": job}) | contenders(eager) | contenders(compiled), rounds=3)
    for group, target in ((eager, 2), (compiled, 1)):
        best = min(group.keys() & times.keys(), key=times.__getitem__)
        shown = f"{1e3 * times['ours']:.3g} ms", f"{1e3 * times[best]:.3g} ms, {best}"
        print(Row(work, *shown, times[best] / times["ours"], target))


if __name__ == "__main__":
    sys.exit(main())

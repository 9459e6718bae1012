"""A run's score beside PyTorch's, when that fine-tunes ImageNet's ResNet-18 on the same split for twice as long.

python benchmarks/finetuning.py RUN...
"""

import csv
import itertools
import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from networks import resnet18
from peers import Twin, has_bfloat16
from torch.nn import functional

from ndsb.datasets import Dataset, Preprocessing, load_dataset
from ndsb.datasets.colours import have_colour
from ndsb.datasets.selection import select_images
from ndsb.inference.predictor import in_batches, network_inputs
from ndsb.inference.views import view_transforms
from ndsb.metrics import log_loss
from ndsb.networks.resnet import ROLES
from ndsb.recipes import make_recipe, read_settings
from ndsb.training.schedules import learning_rate

# The peer takes our images, augmentation and schedule, as they are in this recipe.
RECIPE = resnet18()
MILLISECONDS = 1000


def imagenet_twin(channels: int, n_classes: int) -> Twin:
    twin, weights = Twin(RECIPE, channels, n_classes), RECIPE.starting_weights()
    for layer in twin.layers[:-1]:
        for role, ours in ROLES.items():
            if (value := weights.get(f"{layer['name']}_{ours}")) is not None:
                value = value[..., ::-1, ::-1] if value.ndim == 4 else value
                value = value.sum(1, keepdims=True) if value.shape[1:2] == (3,) and channels == 1 else value
                getattr(twin.part(layer), role).data.copy_(torch.tensor(value.copy()))
    return twin.to(memory_format=torch.channels_last)


def logits(twin: Twin, dataset: Dataset, batch: np.ndarray, transforms: np.ndarray) -> torch.Tensor:
    inputs = network_inputs(*dataset.batch(batch), RECIPE.pixel_scale, np.broadcast_to(transforms, (len(batch), 2, 3)))
    with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16()):
        return twin(*map(torch.tensor, inputs)).float()


def fine_tune(twin: Twin, dataset: Dataset, training: np.ndarray, seconds: float) -> None:
    optimiser = torch.optim.AdamW(twin.parameters(), weight_decay=RECIPE.weight_decay, fused=True)
    rng, start, steps = np.random.default_rng(0), time.perf_counter(), -(-len(training) // RECIPE.batch_size)
    epochs = (np.array_split(rng.permutation(training), steps) for _ in itertools.count())
    for batch in itertools.chain.from_iterable(epochs):
        if (now := int(MILLISECONDS * (time.perf_counter() - start))) >= MILLISECONDS * seconds:
            return
        optimiser.param_groups[0]["lr"] = learning_rate(RECIPE, now, int(MILLISECONDS * seconds))
        optimiser.zero_grad()
        outputs = logits(twin, dataset, batch, RECIPE.augmentation.draw(rng, len(batch)))
        functional.cross_entropy(outputs, torch.tensor(dataset.labels[batch]).long()).backward()
        optimiser.step()


@torch.no_grad()
def probabilities(twin: Twin, dataset: Dataset, indices: np.ndarray) -> np.ndarray:
    views = [
        torch.cat([logits(twin.eval(), dataset, batch, view).softmax(1) for batch in in_batches(indices, 64)])
        for view in view_transforms(RECIPE.views)
    ]
    return torch.stack(views).mean(0).numpy()


def row(run: Path) -> str:
    ours = make_recipe(**read_settings(str(run / "recipe.toml")))
    metrics = json.loads((run / "metrics.json").read_text())
    paths, seconds = list(map(Path, ours.data)), 2 * metrics["train_seconds"]
    images = select_images(paths)
    dataset = load_dataset(images, Preprocessing(RECIPE.side, RECIPE.fit, RECIPE.trim, have_colour(images.records)))
    with (run / "validation.csv").open(newline="", encoding="utf-8") as file:
        scored = np.isin(dataset.ids, [line["image"] for line in csv.DictReader(file)])
    twin, labels = imagenet_twin(dataset.pixels([0]).shape[1], len(dataset.classes)), dataset.labels[scored]
    fine_tune(twin, dataset, np.flatnonzero(~scored), seconds)
    found = probabilities(twin, dataset, np.flatnonzero(scored))
    return (
        f"| {paths[0].name} | {len(labels):,} | {metrics['accuracy']:.1%}, {metrics['log_loss']:.2f} "
        f"| {np.mean(found.argmax(1) == labels):.1%}, {log_loss(found, labels):.2f} |"
    )


if __name__ == "__main__":
    print("| data | images scored | ours: accuracy, log loss | PyTorch |\n|---|---|---|---|")
    for name in sys.argv[1:]:
        print(row(Path(name)), flush=True)

"""Seeded weights and images for a ResNet. Run as a script, this stores the features that PyTorch computes."""

from pathlib import Path

import numpy as np

FEATURES = Path(__file__).with_name("resnet_features.npy")


def seeded_weights(blocks, **changes):
    """With PyTorch's names and shapes. RandomState's numbers never change."""
    shapes, before = {"conv1": (64, 3, 7, 7), "bn1": 64}, 64
    for stage, count in enumerate(blocks):
        for index in range(count):
            maps = 64 << stage
            own = {"conv1": (maps, before, 3, 3), "bn1": maps, "conv2": (maps, maps, 3, 3), "bn2": maps}
            if maps != before:
                own |= {"downsample.0": (maps, before, 1, 1), "downsample.1": maps}
            shapes |= {f"layer{stage + 1}.{index}.{part}": shape for part, shape in own.items()}
            before = maps
    tensors, rng = {}, np.random.RandomState(0)
    for layer, shape in (shapes | changes).items():
        if isinstance(shape, int):
            for role, middle in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
                tensors[f"{layer}.{role}"] = middle + rng.uniform(-0.5, 0.5, shape)
        elif shape:
            tensors[f"{layer}.weight"] = rng.uniform(-2, 2, shape) / np.sqrt(np.prod(shape[1:]))
    return {name: value.astype(np.float32) for name, value in tensors.items()}


def seeded_images(channels):
    return np.random.RandomState(1).normal(size=(2, channels, 64, 64)).astype(np.float32)


def torch_features(weights, x):
    from torch.nn import functional

    def normalised(x, conv, norm, stride=1):
        w = weights[f"{conv}.weight"]
        terms = [weights[f"{norm}.{role}"] for role in ("running_mean", "running_var", "weight", "bias")]
        return functional.batch_norm(functional.conv2d(x, w, None, stride, w.shape[-1] // 2), *terms)

    x = functional.max_pool2d(normalised(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in [f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)]:
        shrinks = f"{block}.downsample.0.weight" in weights
        branch = normalised(x, f"{block}.conv1", f"{block}.bn1", 1 + shrinks).relu()
        shortcut = normalised(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = (normalised(branch, f"{block}.conv2", f"{block}.bn2") + shortcut).relu()
    return x.mean((2, 3))


if __name__ == "__main__":
    import torch

    weights = {name: torch.tensor(value) for name, value in seeded_weights([2] * 4).items()}
    grey_and_colour = [torch.tensor(seeded_images(channels)).expand(-1, 3, -1, -1) for channels in (1, 3)]
    np.save(FEATURES, [torch_features(weights, images).numpy() for images in grey_and_colour])

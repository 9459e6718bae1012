"""How well copies are recognised, and whether a folder full of them still gets an honest score.

python benchmarks/copies.py DATA [--frames] [TRAINING OPTIONS]

With options for `ndsb train`, it also trains on originals and copies under unrelated names, and scores fresh images.
With --frames, the copies are further frames of the same organism, without times.
"""

import io
import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from ndsb import evaluate, train
from ndsb.datasets import copy_groups, fingerprint, matches, read_records

COPIED, CLASSES, EACH, FRAMES = 400, 30, 60, 4


def copies(picture: np.ndarray, rng: np.random.Generator) -> dict[str, Image.Image]:
    image = Image.fromarray(picture).convert("L")
    background = int(np.median(np.asarray(image)[[0, -1]]))

    def resized(least: float, most: float) -> Image.Image:
        return image.resize(tuple(np.ceil(np.multiply(image.size, rng.uniform(least, most))).astype(int).tolist()))

    def turned(fill: int, expand: bool) -> Image.Image:
        return image.rotate(rng.uniform(0, 360), Image.Resampling.BILINEAR, expand, fillcolor=fill)

    return {
        "mirrored or quarter turn": image.transpose(Image.Transpose(int(rng.integers(7)))),
        "enlarged": resized(1.1, 2),
        "shrunk": resized(0.5, 0.9),
        "any angle": turned(background, expand=True),
        "any angle, cut to the frame": turned(background, expand=False),
        "any angle, contrasting corners": turned(255 * (background < 128), expand=True),
    }


def frames(picture: np.ndarray, rng: np.random.Generator) -> dict[str, Image.Image]:
    """Each is a little turned, stretched, moved and faded, and has noise of its own."""
    image, made = Image.fromarray(picture).convert("L"), {}
    background = int(np.median(np.asarray(image)[[0, -1]]))
    for number in range(FRAMES):
        turned = image.rotate(rng.normal(0, 6), Image.Resampling.BILINEAR, expand=True, fillcolor=background)
        stretch, (before, after) = np.eye(2) + rng.normal(0, 0.03, (2, 2)), rng.integers(0, 4, (2, 2))
        shift = np.divide(turned.size, 2) - stretch @ (np.divide(image.size, 2) + before)
        size, mapping = tuple((image.size + before + after).tolist()), np.column_stack([stretch, shift]).ravel()
        moved = turned.transform(size, Image.Transform.AFFINE, mapping, Image.Resampling.BILINEAR, fillcolor=background)
        ink = (np.asarray(moved, float) - background) * rng.uniform(0.9, 1.1) + rng.normal(0, 2, size[::-1])
        made[f"frame {number}"] = Image.fromarray((background + ink).clip(0, 255).astype(np.uint8))
    return made


def as_jpeg(image: Image.Image) -> np.ndarray:
    image.save(buffer := io.BytesIO(), "JPEG", quality=75)
    return np.asarray(Image.open(buffer))


def recognition(records: list, rng: np.random.Generator) -> None:
    known = np.array([fingerprint(record.read()) for record in records])
    copy_groups(known[:100])
    start = time.process_time()
    sizes = np.bincount(copy_groups(known))
    print(f"{len(known):,} images: {np.sum(sizes[sizes > 0] - 1)} joined to another, largest group {sizes.max()},")
    print(f"in {time.process_time() - start:.1f} s")
    fresh = np.arange(len(known)) % 4 == 0
    print(f"a quarter against the rest: {matches(known[fresh], known[~fresh]).mean():.1%} taken for copies")
    made = [copies(records[row].read(), rng) for row in rng.choice(len(records), COPIED, replace=False)]
    for way in made[0]:
        print(f"{way}: {matches(np.array([fingerprint(as_jpeg(each[way])) for each in made]), known).mean():.0%}")


def honesty(records: list, rng: np.random.Generator, folder: Path, options: list[str]) -> None:
    make, options = (frames, options[1:]) if options[0] == "--frames" else (copies, options)
    labels = np.array([record.label for record in records])
    names, sizes = np.unique(labels, return_counts=True)
    for name in names[np.argsort(-sizes)[:CLASSES]]:
        for part in ("copied", "fresh"):
            (folder / part / name).mkdir(parents=True)
        for number, row in enumerate(rng.permutation(np.flatnonzero(labels == name))[: 2 * EACH]):
            picture = records[row].read()
            part, more = ("fresh", []) if number % 2 else ("copied", make(picture, rng).values())
            for image in (Image.fromarray(picture).convert("L"), *more):
                image.save(folder / part / name / f"{rng.integers(10**12)}.jpg")
    train.main([str(folder / "copied"), f"--out={folder / 'claimed'}", *options])
    evaluate.main([str(folder / "fresh"), f"--model={folder / 'claimed'}", f"--out={folder / 'on fresh images'}"])
    for name in ("claimed", "on fresh images"):
        print(f"accuracy {name}: {json.loads((folder / name / 'metrics.json').read_text())['accuracy']:.1%}")


if __name__ == "__main__":
    labelled = list(read_records([Path(sys.argv[1])], labelled=True))
    if sys.argv[2:]:
        with TemporaryDirectory() as scratch:
            honesty(labelled, np.random.default_rng(0), Path(scratch), sys.argv[2:])
    else:
        recognition(labelled, np.random.default_rng(0))

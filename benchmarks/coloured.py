"""Draw 10,000 colour images of 40 made-up species, as from a flow microscope, for `finetuning.py`.

python benchmarks/coloured.py FOLDER
"""

import colorsys
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter, ImageOps

from ndsb.datasets.generated import CANVAS, KINDS, Sketch, speckled_colony

IMAGES = 10_000
# Each shape is four species, which overlap in their pigment's hue and in their number of green plastids.
SPECIES = {"amber": (0.08, 0.5), "olive": (0.17, 0.5), "amber_spotted": (0.08, 4.0), "olive_spotted": (0.17, 4.0)}
WATER, PLASTID = np.array([215, 208, 190]), np.array([0.5, 0.85, 0.5])


def specimen(shape: int, hue: float, plastids: float, rng: np.random.Generator) -> Image.Image:
    body, spots, debris = Sketch(rng), Sketch(rng), Sketch(rng)
    KINDS[shape](body)
    for _ in range(rng.poisson(plastids)):
        spots.oval(complex(*rng.normal(0, 0.25, 2)), 0.05, 0.04, 255)
    (speckled_colony if rng.random() < 0.3 else KINDS[rng.integers(len(KINDS))])(debris)
    pigment = colorsys.hsv_to_rgb(rng.normal(hue, 0.025) % 1, rng.uniform(0.4, 0.8), rng.uniform(0.4, 0.7))
    light = WATER * rng.uniform(0.9, 1.1)
    for sketch, colour, depth in [(body, pigment, 1), (spots, PLASTID, 1), (debris, (0.6,) * 3, rng.uniform(0, 0.5))]:
        light = light * np.array(colour) ** (depth * np.asarray(sketch.image)[..., None] / 255)
    framed = ImageOps.expand(Image.fromarray(light.astype(np.uint8)), CANVAS // 10, tuple(light[0, 0].astype(int)))
    seen = ImageOps.scale(framed, rng.uniform(0.3, 1)).filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1.5)))
    return Image.fromarray(rng.normal(np.asarray(seen), 3).clip(0, 255).astype(np.uint8))


def draw(folder: Path) -> None:
    rng = np.random.default_rng(0)
    classes = [(shape, name) for shape in range(len(KINDS)) for name in SPECIES]
    for number, chosen in enumerate(rng.choice(len(classes), IMAGES, p=rng.dirichlet(np.full(len(classes), 2.0)))):
        shape, name = classes[chosen]
        (place := folder / f"{KINDS[shape].__name__}_{name}").mkdir(parents=True, exist_ok=True)
        specimen(shape, *SPECIES[name], rng).save(place / f"{number}.jpg", quality=90)


if __name__ == "__main__":
    draw(Path(sys.argv[1]))

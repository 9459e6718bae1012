"""Made-up plankton, for the demo and for tests."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from ndsb.errors import UserError

CANVAS = 160


class Sketch:
    """Draws in ink (0 is none, 255 is black) at points x + iy of the unit disc, bent and turned at random."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.image = Image.new("L", (CANVAS, CANVAS))
        self._draw = ImageDraw.Draw(self.image)
        self._turn = np.exp(2j * np.pi * rng.random())
        # Specimens that differed only in size and angle would be copies of each other.
        self._bends = 0.08 * np.exp(2j * np.pi * rng.random(3))

    def line(self, points: list[complex] | np.ndarray, width: int = 3, ink: int = 210) -> None:
        self._draw.line(self._pixels(points), ink, width, joint="curve")

    def shape(self, points: list[complex] | np.ndarray, ink: int, rim: int = 0) -> None:
        self._draw.polygon(self._pixels(points), ink)
        if rim:
            self.line([*points, points[0]], rim)

    def oval(self, centre: complex, half_length: float, half_width: float, ink: int, rim: int = 0) -> None:
        circle = _spokes(24)
        self.shape(centre + half_length * circle.real + 1j * half_width * circle.imag, ink, rim)

    def _pixels(self, points: list[complex] | np.ndarray) -> list[tuple[float, float]]:
        z = np.asarray(points)
        bent = z + self._bends @ [z**2, z.conj() ** 2, abs(z) ** 2 * z.conj()]
        placed = (bent * self._turn * 0.42 + 0.5 + 0.5j) * CANVAS
        return [(point.real, point.imag) for point in placed.tolist()]


def _spokes(count: int) -> np.ndarray:
    return np.exp(2j * np.pi * np.arange(count) / count)


def _curve(start: float, end: float, bend: float, count: int = 16) -> np.ndarray:
    x = np.linspace(start, end, count)
    return x + 1j * bend * (x**2 - 0.4)


def spiny_star(sketch: Sketch) -> None:
    for spoke in _spokes(int(sketch.rng.integers(9, 15))):
        sketch.line([0, spoke * sketch.rng.uniform(0.7, 1)])
    sketch.oval(0, 0.22, 0.22, 240)


def arrow_worm(sketch: Sketch) -> None:
    waves = np.sin(np.outer(np.linspace(0, np.pi, 16), [2, 3, 4])) @ sketch.rng.normal(0, 0.06, 3)
    body = _curve(-0.95, 0.9, sketch.rng.uniform(-0.2, 0.2)) + 1j * waves
    sketch.line(body, 10, 140)
    for meal in sketch.rng.choice(body[:-2], 2):
        sketch.oval(meal, 0.09, 0.08, 240)
    sketch.oval(body[-1], 0.1, 0.07, 240)


def copepod(sketch: Sketch) -> None:
    sweep = sketch.rng.uniform(0, 0.4)
    for side in (1j, -1j):
        sketch.line([0.45, 0.55 + 0.4 * side, 0.45 - sweep + 0.85 * side])
        sketch.line([-0.3, -0.7, -0.9 + 0.12 * side], 4)
    sketch.oval(0.1, 0.48, sketch.rng.uniform(0.2, 0.27), 235)


def hollow_sphere(sketch: Sketch) -> None:
    sketch.oval(0, 0.9, sketch.rng.uniform(0.8, 0.9), 25, rim=6)
    sketch.oval(sketch.rng.uniform(0, 0.5), 0.12, 0.12, 220)


def dark_pellet(sketch: Sketch) -> None:
    sketch.oval(0, 0.9, sketch.rng.uniform(0.4, 0.6), 235)


def diatom_chain(sketch: Sketch) -> None:
    cells = _curve(-0.85, 0.85, sketch.rng.uniform(-0.5, 0.5), int(sketch.rng.integers(5, 8)))
    sketch.line(cells, 2)
    for cell in cells:
        sketch.oval(cell, 0.09, 0.18, 220)


def jellyfish(sketch: Sketch) -> None:
    x = np.linspace(0.2, -0.85, 12)
    for y in np.linspace(-0.5, 0.5, int(sketch.rng.integers(4, 7))):
        sketch.line(x + 1j * (y + 0.06 * np.sin(8 * x + sketch.rng.uniform(0, 6))), 2, 170)
    sketch.shape(0.2 + 0.65 * np.exp(1j * np.linspace(-np.pi / 2, np.pi / 2, 16)), 110, rim=4)


def three_horns(sketch: Sketch) -> None:
    spread = sketch.rng.uniform(1.9, 2.4)
    for horn in np.exp(1j * np.array([0, spread, -spread])):
        base = 1j * horn * sketch.rng.uniform(0.1, 0.3)
        sketch.shape([base, horn * sketch.rng.uniform(0.6, 1), -base], 220)
    sketch.oval(0, 0.22, 0.22, 220)


def coiled_shell(sketch: Sketch) -> None:
    along = np.linspace(0, 1, 60)
    sketch.line(0.9 * along * np.exp(2j * np.pi * sketch.rng.uniform(2.2, 3) * along), 8)


def speckled_colony(sketch: Sketch) -> None:
    for spoke in _spokes(int(sketch.rng.integers(22, 34))):
        sketch.oval(0.85 * np.sqrt(sketch.rng.random()) * spoke, 0.06, 0.06, 230)


KINDS = (
    spiny_star,
    arrow_worm,
    copepod,
    hollow_sphere,
    dark_pellet,
    diatom_chain,
    jellyfish,
    three_horns,
    coiled_shell,
    speckled_colony,
)


def generate(folder: Path, n_classes: int = 10, per_class: int = 40, seed: int = 0) -> Path:
    """Write `folder/<kind>/<number>.png`, dark on white, and return `folder`."""
    if not 1 <= n_classes <= len(KINDS) or per_class < 1 or seed < 0:
        raise UserError(
            f"Ask for 1 to {len(KINDS)} classes of at least one image, with a seed of 0 or more, "
            f"not {n_classes} classes of {per_class} with seed {seed}."
        )
    for label, kind in enumerate(KINDS[:n_classes]):
        class_folder = folder / kind.__name__
        class_folder.mkdir(parents=True, exist_ok=True)
        for number in range(per_class):
            image = _photograph(kind, np.random.default_rng([seed, label, number]))
            image.save(class_folder / f"{number:04d}.png")
    return folder


def _photograph(kind: Callable[[Sketch], None], rng: np.random.Generator) -> Image.Image:
    """Draw one specimen, then crop, scale, blur and grain it as a camera would."""
    sketch = Sketch(rng)
    kind(sketch)
    cropped = ImageOps.expand(sketch.image.crop(sketch.image.getbbox()), border=10)
    scaled = ImageOps.scale(cropped, rng.uniform(0.3, 0.7), Image.Resampling.BILINEAR)
    ink = np.asarray(scaled.filter(ImageFilter.GaussianBlur(rng.uniform(0.2, 0.7))))
    blotches = Image.fromarray(rng.uniform(0.4, 1.2, (6, 6)).astype(np.float32)).resize(scaled.size)
    grain = rng.normal(np.asarray(blotches), 0.1)
    return Image.fromarray((255 - ink * grain).clip(0, 255).astype(np.uint8))

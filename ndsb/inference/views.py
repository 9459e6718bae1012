"""The fixed series of turned and mirrored views over which a prediction is averaged."""

import numpy as np

from ndsb import augment


def view_transforms(count: int, quarter_turns: bool = True) -> np.ndarray:
    """The first `count` of a fixed series of distinct views, of which the first is the plain image.

    First the quarter turns, then their mirror images, then all those turned by 45, 22.5, 67.5, ... degrees.
    """
    rest, turns = np.divmod(np.arange(count), 4 if quarter_turns else 1)
    rounds, flips = np.divmod(rest, 2)
    # A round's binary digits, reversed behind the point, halve the widest gap left: 0, 1/2, 1/4, 3/4, ...
    fractions = [int(f"{n:b}"[::-1], 2) / 2 ** n.bit_length() for n in rounds.tolist()]
    return augment.transforms(rotation=90 * (turns + np.array(fractions)), flip=flips == 1)


def upright_view_transforms(count: int) -> np.ndarray:
    """The same for aligned images: the plain one, its mirror image, their half turns, then those leant and zoomed."""
    rest, flips = np.divmod(np.arange(count), 2)
    rounds, turns = np.divmod(rest, 2)
    # Steps that are no simple fraction of a circle never repeat.
    lean, zoom = 10 * np.sin(2.4 * rounds), 1.1 ** np.sin(4 * rounds)
    return augment.transforms(rotation=180 * turns + lean, zoom=zoom, flip=flips == 1)

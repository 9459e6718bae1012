"""Groups of images that look alike."""

import numpy as np

from ndsb.reviewing.space import highest, unit

SCREENFUL = 100
N_SEEDS, N_AROUND = 1024, 4096
NEIGHBOURS = 3
REACH = 1.5  # A pile ends this many times as far out as its core does.
LEAST_RADIUS = 0.05  # or the tightest piles would be a picture's copies


def tightest_pile(points: np.ndarray, free: np.ndarray, seen: np.ndarray, interest: np.ndarray) -> np.ndarray:
    """Of the rows `free`, from its middle outwards: the tightest for its `interest`, and its distance from `seen`."""
    if len(free) <= NEIGHBOURS:
        return free
    rng = np.random.default_rng(len(free))
    sample = rng.choice(free, min(len(free), N_AROUND), replace=False)
    around, known = points[sample], points[rng.choice(seen, min(len(seen), N_AROUND), replace=False)]
    distances = 1 - around[:N_SEEDS] @ around.T
    radii = np.partition(distances, NEIGHBOURS, axis=1)[:, NEIGHBOURS]
    apart = 1 - (around[:N_SEEDS] @ known.T).max(axis=1, initial=-1)
    seed = np.argmax(interest[sample[:N_SEEDS]] * apart / (radii + LEAST_RADIUS))
    distance = 1 - (points @ unit(around[highest(-distances[seed], NEIGHBOURS + 1)].mean(axis=0)))[free]
    nearest = highest(-distance, SCREENFUL)
    return free[nearest[distance[nearest] <= REACH * max(distance[nearest[NEIGHBOURS]], LEAST_RADIUS)]]


def split(points: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """In two by k-means, starting from the direction in which they differ most. The larger part is first."""
    offsets = points[rows] - points[rows].mean(axis=0)
    direction = np.linalg.svd(offsets, full_matrices=False)[2][0]
    is_first = offsets @ direction > 0
    for _ in range(10):
        if is_first.all() or not is_first.any():
            break
        first, second = offsets[is_first].mean(axis=0), offsets[~is_first].mean(axis=0)
        is_first = (offsets - (first + second) / 2) @ (first - second) > 0
    parts = sorted((part for part in (rows[is_first], rows[~is_first]) if len(part)), key=len, reverse=True)
    return [part[highest(points[part] @ points[part].mean(axis=0), len(part))] for part in parts]


def most_like(points: np.ndarray, free: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """Like the examples as a whole, and like some one of them."""
    overall = (points @ unit(points[examples].mean(axis=0)))[free]
    near = highest(overall, N_AROUND)
    return free[near[highest(overall[near] + (points[free[near]] @ points[examples].T).max(axis=1), SCREENFUL)]]

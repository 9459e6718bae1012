"""How the learning rate and the L2 constant change."""

import math

from ndsb.recipes import Recipe

# The first post's schedule, in its own epochs.
POSTED_EPOCHS, OPENING_EPOCHS, EPOCHS_A_HALVING = 203, 3, 20
LOWEST_FRACTION = 0.0001 / 0.04

WARM_UP = 0.05


def learning_rate(recipe: Recipe, step: int, steps: int) -> float:
    if recipe.schedule == "halving":
        epoch = step * POSTED_EPOCHS // steps
        halvings = 1 + (epoch - OPENING_EPOCHS) // EPOCHS_A_HALVING
        return recipe.learning_rate * max(0.5**halvings, LOWEST_FRACTION)
    if recipe.schedule == "constant":
        return recipe.learning_rate
    if recipe.schedule == "cosine":
        return recipe.learning_rate * (1 + math.cos(math.pi * step / steps)) / 2
    progress = (step + 0.5) / steps
    return recipe.learning_rate * min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))


def l2_constant(recipe: Recipe, step: int, steps: int) -> float:
    """The post's C, which falls geometrically by the factor `l2_fall`."""
    return recipe.l2 / recipe.l2_fall ** (step / steps)

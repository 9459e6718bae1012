"""Recipes: a network and how to train it, as data. Importing this does not import PyTensor."""

from ndsb.recipes.reading import RECIPES, as_toml, read_settings
from ndsb.recipes.resolving import make_recipe
from ndsb.recipes.settings import Recipe

__all__ = ["RECIPES", "Recipe", "as_toml", "make_recipe", "read_settings"]

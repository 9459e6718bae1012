"""The defaults of the recipes that go beyond the posts: plankton has no up, and may be any colour."""

from ndsb.recipes.settings import Amount, Colour, Factor, Fraction, Optimizer, Recipe, Turn, Views


class Turning(Recipe):
    reduced_precision: bool = True

    trim: bool = True
    colour: Colour = "auto"
    sizes: bool = True
    calibration: Fraction = 0.1

    rotation: Turn = 180.0
    flip: bool = True
    zoom: Factor = 1.13
    shift: Fraction = 0.03
    views: Views = 8

    optimizer: Optimizer = "muon"
    weight_decay: Amount = 0.05

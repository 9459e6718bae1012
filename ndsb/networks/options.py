"""The values that a layer's options may take, and what to say of others."""

import difflib
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field, ValidationError

Fraction = Annotated[float, Field(ge=0, lt=1)]
# A name, or the slope of a leaky ReLU.
ActivationName = Literal["none", "relu", "tanh", "sigmoid", "gelu"] | Fraction
Side = Annotated[int, Field(ge=1, le=2048)]
Width = Annotated[int, Field(ge=1, le=16_384)]


def explain(error: ValidationError, known: Iterable[str]) -> str:
    """The first of pydantic's complaints, in the terms of a recipe file."""
    problem = error.errors()[0]
    key = str(problem["loc"][0])
    if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        close = difflib.get_close_matches(key.lower(), list(known), n=1)
        advice = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(known)}."
        return f"there is no {key!r}. {advice}"
    if problem["type"].startswith("missing"):
        return f"{key} is missing."
    return f"{key} cannot be {problem['input']!r}. {problem['msg']}."

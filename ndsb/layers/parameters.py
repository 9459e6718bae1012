"""Shared variables for a layer's weights, and its name."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pytensor
from pytensor.compile import SharedVariable


@contextmanager
def errors_of(layer: str | None) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{layer}: {error}" if layer else error) from None


def parameter(
    given: Any,
    default: Callable[[tuple[int, ...]], np.ndarray],
    shape: tuple[int, ...],
    input: Any,
    layer: str | None,
    role: str,
) -> Any:
    """`given` itself if it is shared. Else a new shared variable, in the precision of `input`."""
    name, shape = f"{layer}_{role}" if layer else role, tuple(int(side) for side in shape)
    if isinstance(given, SharedVariable):
        value = given.get_value(borrow=True)
    else:
        dtype = input.dtype if input.dtype in ("float32", "float64") else pytensor.config.floatX
        value = np.array(default(shape) if given is None else given, dtype, order="C")
    if value.shape != shape:
        raise ValueError(f"{name} has shape {value.shape}, but this layer needs {shape}.")
    return given if isinstance(given, SharedVariable) else pytensor.shared(value, name=name, shape=shape, borrow=True)

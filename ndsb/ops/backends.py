"""Choosing a backend, and the one place where the package compiles a graph."""

import importlib.util
import warnings
from collections.abc import Sequence
from importlib.metadata import entry_points
from typing import Any

import pytensor
from pytensor.compile import get_mode

from ndsb.errors import UserError
from ndsb.support import extras

MODES = {"c": "CVM", "numba": "NUMBA", "jax": "JAX"}


def choose(backend: str = "auto") -> str:
    """The backend to use, once it is known to work here. "auto" takes a GPU if JAX sees one."""
    if backend == "auto":
        return "jax" if _has_gpu() else "c" if pytensor.config.cxx else "numba"
    if backend not in MODES:
        raise UserError(f"There is no backend {backend!r}. Choose auto, {', '.join(MODES)}.")
    if backend == "jax":
        extras.require("jax", extra="gpu")
    if backend == "c" and not pytensor.config.cxx:
        raise UserError("The c backend needs a C++ compiler, and none was found. Install g++, or use --backend numba.")
    return backend


def _has_gpu() -> bool:
    # JAX takes a second to start, and without a plug-in it has only the CPU.
    if not entry_points(group="jax_plugins") or not importlib.util.find_spec("jax"):
        return False
    return extras.require("jax", extra="gpu").default_backend() == "gpu"


def compile_graph(
    inputs: Sequence[Any], outputs: Any, backend: str, updates: Sequence[Any] = (), reduced_precision: bool = False
) -> Any:
    mode = get_mode(MODES[choose(backend)])
    if reduced_precision:
        mode = mode.including("ndsb_reduce_precision")
    with warnings.catch_warnings():
        # Our matrix products do not go through PyTensor's BLAS.
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
        return pytensor.function(inputs, outputs, updates=list(updates), mode=mode, on_unused_input="ignore")

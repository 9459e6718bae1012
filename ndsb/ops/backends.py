"""Choosing a backend, and the one place where the package compiles a graph."""

import contextlib
import functools
import importlib.util
import io
import tempfile
import warnings
from collections.abc import Sequence
from importlib.metadata import entry_points
from typing import Any

import pytensor
from pytensor.compile import get_mode
from pytensor.link.c.cmodule import GCC_compiler
from pytensor.link.c.exceptions import CompileError

from ndsb.errors import UserError
from ndsb.ops.rewrites import ignore_stray_warnings
from ndsb.support import extras

MODES = {"c": "CVM", "numba": "NUMBA", "jax": "JAX"}
# All of Python.h would take ten times as long to read.
PROBE = '#include <patchlevel.h>\nextern "C" int Py_IsInitialized();\nint probe() { return Py_IsInitialized(); }'


def choose(backend: str = "auto") -> str:
    """The backend to use, once it is known to work here. "auto" takes a GPU if JAX sees one."""
    if backend == "auto":
        return "jax" if _has_gpu() else "c" if _can_build() else "numba"
    if backend not in MODES:
        raise UserError(f"There is no backend {backend!r}. Choose auto, {', '.join(MODES)}.")
    if backend == "jax":
        extras.require("jax", extra="gpu")
    if backend == "c" and not _can_build():
        raise UserError(
            "The c backend needs a C++ compiler that can build Python modules, and none was found. "
            "Install g++ and Python's headers, or use --backend numba."
        )
    return backend


def _can_build() -> bool:
    return bool(pytensor.config.cxx) and _builds(pytensor.config.cxx)


@functools.cache
def _builds(compiler: str) -> bool:
    """It may lack Python's headers or fail to link, and PyTensor's cache says only that it once worked."""
    # PyTensor prints its advice on a failure.
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        try:
            GCC_compiler.compile_str("probe", PROBE, folder, preargs=GCC_compiler.compile_args(False), py_module=False)
            importlib.import_module("pytensor.link.c.lazylinker_c")
        except (CompileError, ImportError, OSError):
            return False
    return True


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
        ignore_stray_warnings()
        return pytensor.function(inputs, outputs, updates=list(updates), mode=mode, on_unused_input="ignore")

"""Decorators that compile kernels once, cache them on disk and spread them over threads."""

from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ndsb.kernels.threads import PART, board_for, run_parts
from ndsb.kernels.threads import thread_count as thread_count
from ndsb.support.files import source_hash

# Numba's cache watches only the file of the cached function, and not the files that it calls into.
SOURCE_HASH = source_hash(Path(__file__).parent)[:12]

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}


def variant(function: Callable, name: str = "", **constants: object) -> Callable:
    """A copy of `function` that sees `constants` as globals and has its own entry in Numba's cache."""
    copy = FunctionType(function.__code__, function.__globals__ | constants)
    copy.__qualname__ = f"{function.__name__}_{name}_{SOURCE_HASH}"
    return copy


def helper(function: Callable) -> Any:
    """Compile a function that only other kernels call."""
    return numba.njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


def inlined(function: Callable) -> Any:
    """Compile a `helper` that belongs inside its callers' inner loops."""
    return numba.njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)


def kernel(function: Callable) -> Any:
    """Compile a function that Python calls, on one thread."""
    return numba.njit(variant(function), cache=True, nogil=True, no_cfunc_wrapper=True, **_OPTIONS)


def callback(function: Callable, signature: Any) -> Any:
    """Compile a `variant` that kernels call by its `.address`, and so need not be compiled with."""
    return numba.cfunc(signature, cache=True, **_OPTIONS)(function)


def threaded(function: Callable, name: str = "") -> Any:
    """Compile `function(part, parts, *args)`. A call with `(parts, *args)` runs the parts side by side."""
    launch = variant(_launch, WORK=helper(function))
    launch.__name__ = f"{function.__module__.rpartition('.')[2]}_{function.__name__}{name}"
    compiled = kernel(launch)
    return lambda parts, *args: compiled(board_for(parts), parts, *args)


@helper
def share(count: int, part: int, parts: int) -> tuple[int, int]:
    """The start and end of one part of `range(count)`."""
    return count * part // parts, count * (part + 1) // parts


# Threads reach every kernel through the address of a function and the address of its arguments.

WORK: Any = None


def _launch(board: Any, parts: int, *args: Any) -> None:
    entry, arguments = _bind(WORK, (parts, *args))
    run_parts(board, entry, arguments, parts)
    _keep_alive(args)


@intrinsic
def _bind(typing: Any, work: Any, args: Any) -> Any:
    signature = work.get_call_type(typing, (types.intp, *args), {})

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        compiled = work.dispatcher.overloads[signature.args]
        context.add_linking_libs([compiled.library])
        entry = ir.Function(builder.module, PART, "part_of_" + compiled.fndesc.mangled_name)
        entry.linkage = "internal"
        inner = ir.IRBuilder(entry.append_basic_block())
        stored = cgutils.alloca_once_value(builder, values[1])
        unpacked = cgutils.unpack_tuple(inner, inner.load(inner.bitcast(entry.args[0], stored.type)))
        context.call_internal_no_propagate(inner, compiled.fndesc, signature, [entry.args[1], *unpacked])
        inner.ret_void()
        return cgutils.pack_array(builder, [builder.ptrtoint(p, cgutils.intp_t) for p in (entry, stored)])

    return types.UniTuple(types.intp, 2)(work, args), emit


@intrinsic
def _keep_alive(_: Any, args: Any) -> Any:
    return types.void(args), lambda *_: None

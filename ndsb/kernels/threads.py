"""The threads that share a kernel's parts.

OpenMP's do not survive a fork, and while they wait they keep a core from other programs. These helpers give way as
they wait, and whoever is free takes the next part, so a kernel never waits for a helper that has not begun.
"""

import atexit
import ctypes
import os
import sys
import threading
import weakref
from queue import SimpleQueue
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# A part is a function of the address of its arguments, and of its number.
PART = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, cgutils.intp_t])
# The places on the board that a team shares.
ENTRY, ARGUMENTS, UNCLAIMED, UNFINISHED, RETIRED, STOP, GIVE_WAY = range(7)
# A helper looks for work this many times before it sleeps: some milliseconds, which bridges two kernels.
PATIENCE = 10_000

if sys.platform == "win32":
    _give_way = ctypes.windll.kernel32.SwitchToThread
else:
    _give_way = ctypes.CDLL(None).sched_yield
HELPER = "ndsb kernels"

_local = threading.local()
_teams: weakref.WeakSet["_Team"] = weakref.WeakSet()


def thread_count() -> int:
    return numba.get_num_threads()


def board_for(parts: int) -> np.ndarray:
    """The board of the calling thread's own team, with a helper awake for each part but one."""
    team = getattr(_local, "team", None)
    if team is None or team.process != os.getpid():
        team = _local.team = _Team()
    for _ in range(parts - 1 - team.called + team.board.item(RETIRED)):
        team.call(parts - 1)
    return team.board


class _Team:
    def __init__(self) -> None:
        self.process, self.board = os.getpid(), np.zeros(GIVE_WAY + 1, np.intp)
        self.board[GIVE_WAY] = ctypes.cast(_give_way, ctypes.c_void_p).value or 0
        self.calls: SimpleQueue[bool] = SimpleQueue()
        self.helpers = self.called = 0
        # Compiled here, since a fork while a helper compiles would inherit Numba's lock.
        _serve(np.zeros_like(self.board), 0)
        _teams.add(self)

    def call(self, wanted: int) -> None:
        if self.helpers < wanted:
            threading.Thread(target=_help, args=(self.board, self.calls), name=HELPER, daemon=True).start()
            self.helpers += 1
        self.calls.put(True)
        self.called += 1

    def dismiss(self) -> None:
        self.board[STOP] = 1
        for _ in range(self.helpers):
            self.calls.put(False)

    __del__ = dismiss


def _help(board: np.ndarray, calls: SimpleQueue[bool]) -> None:
    while calls.get():
        _serve(board, PATIENCE)


@atexit.register
def _dismiss_all() -> None:
    """Compiled code must not be freed under a helper."""
    for team in list(_teams):
        team.dismiss()
    for thread in threading.enumerate():
        if thread.name == HELPER:
            thread.join()


def _atomic(operation: str) -> Any:
    @intrinsic
    def change(_: Any, board: Any, place: Any, value: Any) -> Any:
        """Returns what was there before."""

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            cell = builder.gep(context.make_array(board)(context, builder, values[0]).data, [values[1]])
            if operation == "read":
                return builder.load_atomic(cell, "acquire", align=8)
            return builder.atomic_rmw(operation, cell, values[2], "acq_rel")

        return types.intp(board, types.intp, types.intp), emit

    return change


_read, _add, _write = _atomic("read"), _atomic("add"), _atomic("xchg")


@intrinsic
def _run(_: Any, entry: Any, arguments: Any, part: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        function = builder.inttoptr(values[0], PART.as_pointer())
        builder.call(function, [builder.inttoptr(values[1], cgutils.voidptr_t), values[2]])

    return types.void(types.intp, types.intp, types.intp), emit


@intrinsic
def _call(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.call(builder.inttoptr(values[0], ir.FunctionType(ir.IntType(32), []).as_pointer()), [])

    return types.void(types.intp), emit


@numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _take_part(board: np.ndarray) -> bool:
    """Run one, if any is left. The board cannot change until a part that was claimed is finished."""
    part = _add(board, UNCLAIMED, -1) - 1 if _read(board, UNCLAIMED, 0) > 0 else -1
    if part >= 0:
        _run(board[ENTRY], board[ARGUMENTS], part)
        _add(board, UNFINISHED, -1)
    return part >= 0


@numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
def run_parts(board: np.ndarray, entry: int, arguments: int, parts: int) -> None:
    board[ENTRY], board[ARGUMENTS], board[UNFINISHED] = entry, arguments, parts
    _write(board, UNCLAIMED, parts)
    while _read(board, UNFINISHED, 0):
        if not _take_part(board):
            _call(board[GIVE_WAY])


@numba.njit(cache=True, nogil=True, no_cfunc_wrapper=True)
def _serve(board: np.ndarray, patience: int) -> None:
    idle = 0
    while idle < patience and not _read(board, STOP, 0):
        if _take_part(board):
            idle = 0
        else:
            idle += 1
            _call(board[GIVE_WAY])
    _add(board, RETIRED, 1)

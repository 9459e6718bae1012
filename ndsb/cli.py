"""What all commands share: the shape of their help, and errors without a traceback.

Nothing heavy may be imported here, or `--help` becomes slow.
"""

import argparse
import errno
import io
import os
import sys
import textwrap
import traceback
from collections.abc import Callable
from typing import NoReturn

from ndsb.errors import UserError

MISTAKE = 2
INTERRUPTED = 130  # the shell's convention: 128 + SIGINT

_FREE_SPACE = "Free some space, or choose a folder on another disk."
_CHECK_PERMISSIONS = "Close it if another program has it open, change its permissions, or choose another path."
_CHECK_PATH = "Check the path."
_SHORTEN_PATH = "Check the path. Windows takes only short ones, unless LongPathsEnabled is set: move the folder up."
# For a folder on Windows, which reports a longer path as missing.
LONGEST_SAFE_PATH = 247
_FIXES: dict[int | None, str] = {
    errno.ENOSPC: _FREE_SPACE,
    errno.EDQUOT: _FREE_SPACE,
    errno.EFBIG: "Choose a disk that takes larger files, or raise `ulimit -f`.",
    errno.EACCES: _CHECK_PERMISSIONS,
    errno.EPERM: _CHECK_PERMISSIONS,
    errno.EROFS: "Choose a folder on a disk that can be written to.",
    errno.ENOENT: _CHECK_PATH,
    errno.ENOTDIR: _CHECK_PATH,
    errno.EISDIR: _CHECK_PATH,
    errno.EEXIST: "Move it away, or choose another path.",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(MISTAKE, f"error: {message}. See `{self.prog} --help`.\n")


def parser(name: str, description: str, examples: list[str]) -> argparse.ArgumentParser:
    """A parser for `python -m ndsb.NAME` whose help ends with `examples`, each shown as given.

    An empty `name` gives the parser of `ndsb` itself.
    """
    _print_in_utf8()
    return _Parser(
        prog=f"python -m ndsb.{name}" if name else "ndsb",
        description=description,
        epilog="examples:\n" + textwrap.indent("\n".join(examples), "  "),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        # An abbreviation that works today would break when a later option shares its letters.
        allow_abbrev=False,
    )


def _print_in_utf8() -> None:
    """A pipe or a log otherwise gets the system's old code page, in which some class's name cannot be written."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def run(work: Callable[[], int]) -> int:
    """Do `work` and return the exit status. Only a fault of ours gets a traceback."""
    try:
        return work()
    except UserError as error:
        _report(f"error: {error}", error)
        return MISTAKE
    except MemoryError as error:
        _report("error: There is not enough memory. Use a smaller batch_size, side or network.", error)
        return MISTAKE
    except KeyboardInterrupt as interrupt:
        _report("Interrupted.", interrupt)
        return INTERRUPTED
    except Exception as error:
        if not (message := _explain_cache(error) or (isinstance(error, OSError) and _explain(error))):
            raise
        _report(f"error: {message}", error)
        return MISTAKE


def _explain(error: OSError) -> str:
    place = f"{error.filename}: " if error.filename else ""
    # Not str(error): it repeats the file name, and hides the cause of an error that has no number.
    cause = error.strerror or " ".join(map(str, error.args))
    is_long = error.errno == errno.ENOENT and len(os.path.abspath(str(error.filename))) > LONGEST_SAFE_PATH
    return f"{place}{cause.rstrip('.')}. {_SHORTEN_PATH if is_long else _FIXES.get(error.errno, '')}".rstrip()


def _explain_cache(error: Exception) -> str | None:
    """A failed write names no file, so only the traceback tells a compiler's cache from the result's disk."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    in_module = {frame.f_globals.get("__name__"): frame for frame in frames}  # the innermost of each
    if frame := in_module.get("numba.core.caching"):
        folder = getattr(frame.f_locals.get("self"), "_cache_path", None)
        cache = f"Numba's cache of compiled code in {folder}" if folder else "Numba's cache of compiled code"
        if folder and not isinstance(error, OSError):
            return f"{cache} is damaged. Delete that folder, which is made again."
    elif (frame := in_module.get("pytensor.link.c.cmodule")) and isinstance(error, OSError):
        cache = f"PyTensor's cache of compiled code in {frame.f_globals['config'].compiledir}"
    elif "tempfile" in in_module and isinstance(error, OSError) and not error.filename:
        return f"A temporary file cannot be written: {error.strerror}. Set TMPDIR to a folder on another disk."
    else:
        return None
    # Numba raises a RuntimeError if it can write to none of its folders.
    cause = getattr(error, "strerror", None) or "Its disk is full or read-only"
    return (
        f"{cache} cannot be written: {cause}. Make room there, or name folders on another disk in NUMBA_CACHE_DIR "
        "and PYTENSOR_FLAGS=base_compiledir=FOLDER."
    )


def _report(message: str, error: BaseException) -> None:
    print(message, *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)

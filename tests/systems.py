"""What Windows does not have. A test may skip for these, and for nothing else."""

import os

import pytest

IS_WINDOWS = os.name == "nt"
# The return code of a process that `os.kill(pid, 9)` ends.
KILLED = 9 if IS_WINDOWS else -9


def not_on_windows(lacking):
    return pytest.mark.skipif(IS_WINDOWS, reason=f"Windows has no {lacking}")


def symlink(link, target):
    """Windows lets only administrators and developers make one, and Wine only pretends to."""
    try:
        link.symlink_to(target)
    except OSError:
        if not IS_WINDOWS:
            raise
    if not link.is_symlink():
        pytest.skip("symbolic links cannot be made here")
    return link

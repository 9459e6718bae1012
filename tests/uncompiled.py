"""PyTensor's Python mode, for graphs that run too few times to repay compiling them."""

from pytensor.compile import Mode

from ndsb.ops import backends


def run_uncompiled(monkeypatch):
    for backend in backends.MODES:
        monkeypatch.setitem(backends.MODES, backend, Mode("py", None))

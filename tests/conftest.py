"""Fixtures that all tests share."""

import os
import shutil
import signal
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real images and reference values, which the repository does not hold."""
    folder = os.environ.get("NDSB_TEST_DATA")
    if not folder:
        pytest.skip("needs real data, which is not in the repository: set NDSB_TEST_DATA to its folder")
    if not Path(folder).is_dir():
        pytest.fail(f"NDSB_TEST_DATA is {folder}, which is not a folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def temporary_cache(tmp_path_factory):
    """Keep the tests, and the commands that they start, out of the user's image cache."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NDSB_CACHE", str(folder))
        yield folder


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_is_heard():
    """A shell starts its background jobs with Ctrl-C ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    from tiny_run import tiny_run  # Here, so that tests without a model do not wait for PyTensor.

    return tiny_run(tmp_path_factory.getbasetemp())


@pytest.fixture(params=["c", "numba", "jax"])
def backend(request):
    if request.param == "c" and not shutil.which("g++"):
        pytest.skip("needs a C++ compiler")
    return request.param


@pytest.fixture
def mode(backend):
    """The backend's name as `pytensor.function` takes it."""
    return {"c": "CVM", "numba": "NUMBA", "jax": "JAX"}[backend]

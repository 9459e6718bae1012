"""The kernels as a guest in a program with threads and processes of its own."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ndsb.kernels import matmul


def many_products(seed):
    """Whole numbers, so a part that was lost or late shows exactly."""
    rng = np.random.default_rng(seed)
    for _ in range(100):
        a, b = (rng.integers(-9, 9, shape).astype(np.float32) for shape in [(9, 20), (20, 130)])
        np.testing.assert_array_equal(matmul.matmul(a, b), np.einsum("ij,jk->ik", a, b))
    return seed


@pytest.fixture(autouse=True)
def four_parts(monkeypatch):
    monkeypatch.setattr(matmul, "thread_count", lambda: 4)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_pool_works_after_the_parent_has_run_a_kernel():
    many_products(0)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(many_products, [1, 2]).get(timeout=120) == [1, 2]
    many_products(3)


def test_threads_run_kernels_at_once_and_their_helpers_end_with_them():
    before = set(threading.enumerate())
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(many_products, range(6))) == [*range(6)]
    for thread in set(threading.enumerate()) - before:
        thread.join(timeout=60)
        assert not thread.is_alive()

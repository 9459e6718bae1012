"""`predict` on two Dask workers of one thread each, against one."""

import contextlib
import io
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from distributed import LocalCluster
from files import Inputs
from timing import Row

from ndsb import predict

IMAGES, WARM_UP, ROUNDS = 20_000, 4_000, 3


def rows() -> Iterator[Row]:
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        tempfile.TemporaryDirectory() as home,
        LocalCluster(n_workers=1, **options) as one,
        LocalCluster(n_workers=2, **options) as two,
    ):
        inputs = Inputs(Path(home))

        def seconds(cluster: LocalCluster, count: int) -> float:
            command = [str(inputs.folder(count)), "--views=1", f"--out={home}/labels.csv"]
            start = time.perf_counter()
            with contextlib.redirect_stdout(io.StringIO()):
                assert predict.main([*command, f"--scheduler={cluster.scheduler_address}"]) == 0
            return time.perf_counter() - start

        for cluster in (one, two):
            seconds(cluster, WARM_UP)
        turns = [(seconds(one, IMAGES), seconds(two, IMAGES)) for _ in range(ROUNDS)]
    alone, both = map(statistics.median, zip(*turns, strict=True))
    yield Row(f"predict {IMAGES:,} images, two Dask workers", f"{both:.1f} s", f"{alone:.1f} s, one", alone / both, 1.8)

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

WARM_UP, ROUNDS = 1_024, 3
# The images for each number of views: the default, and the fewest.
IMAGES = {4: 10_240, 1: 8_192}


def rows() -> Iterator[Row]:
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        tempfile.TemporaryDirectory() as home,
        LocalCluster(n_workers=1, **options) as one,
        LocalCluster(n_workers=2, **options) as two,
    ):
        inputs = Inputs(Path(home))

        def seconds(cluster: LocalCluster, count: int, views: int) -> float:
            command = [str(inputs.folder(count)), f"--views={views}", f"--out={home}/labels.csv"]
            start = time.perf_counter()
            with contextlib.redirect_stdout(io.StringIO()):
                assert predict.main([*command, f"--scheduler={cluster.scheduler_address}"]) == 0
            return time.perf_counter() - start

        for cluster in (one, two):
            seconds(cluster, WARM_UP, 1)
        for views, count in IMAGES.items():
            turns = [(seconds(one, count, views), seconds(two, count, views)) for _ in range(ROUNDS)]
            alone, both = map(statistics.median, zip(*turns, strict=True))
            work = f"predict {count:,} images with `--views {views}`, two Dask workers"
            yield Row(work, f"{both:.1f} s", f"{alone:.1f} s, one", alone / both, 1.8)

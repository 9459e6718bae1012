"""Spreading work over a Dask cluster."""

import logging
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numba

from ndsb import __version__
from ndsb.errors import UserError
from ndsb.inference.ensemble import Ensemble, Member
from ndsb.model import Model
from ndsb.networks.user_code import read_build
from ndsb.prediction.classifying import ClassifiedPage, PageClassifier, in_order, reasons_unreadable
from ndsb.prediction.pages import Page
from ndsb.support import extras
from ndsb.support.progress import say

distributed = extras.require("distributed", extra="cluster")

SECONDS_TO_CONNECT = 10
PAGES_AHEAD = 4  # for each thread of the cluster

_turn = threading.Lock()  # to train or to build networks, on one worker


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client, once there is a worker. The cluster's failures inside the block become UserErrors."""
    # It logs tracebacks about the failures that are reported here in a sentence.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        distributed.comm.get_address_host_port(address)  # A client that fails on a malformed one hangs as it closes.
        client = distributed.Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, NotImplementedError) as error:
        raise UserError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, and give the "
            "address that it prints, such as tcp://10.0.0.5:8786."
        ) from error
    try:
        if not client.nthreads():
            say(f"Waiting for a worker. Start one with `dask worker {address}`.")
            client.wait_for_workers(1)
        _check_versions(client)
        yield client
    except distributed.KilledWorker as error:
        raise UserError("Several workers died on the same task. Read their logs, and give them more memory.") from error
    except (CancelledError, distributed.comm.CommClosedError, distributed.client.ClosedClientError) as error:
        raise UserError(f"The scheduler at {address} went away. Start it again.") from error
    finally:
        client.close()


def _check_versions(client: Any) -> None:
    def version() -> str:  # It is sent whole, so it also runs where ndsb is missing.
        try:
            return __import__("ndsb").__version__
        except ImportError:
            return "none"

    versions = {"The scheduler": client.run_on_scheduler(version)} | client.run(version, on_error="ignore")
    for place, found in versions.items():
        if found != __version__:
            raise UserError(f"{place} needs ndsb {__version__}, and has {found}. Start it in the same environment.")


def train_on_cluster(address: str, rehearsal: Callable[[], None], runs: list[Callable[[], float]]) -> Iterator[float]:
    with connect(address) as client:
        # Numba's cache has no lock, so one worker compiles before all start.
        list(run_on_cluster(client, [rehearsal]))
        say(f"Training {len(runs)} runs. Each one's history.csv shows how far it is.")
        yield from run_on_cluster(client, runs)


def run_on_cluster(client: Any, jobs: Sequence[Callable[[], Any]]) -> Iterator[Any]:
    """Each job's result, in order. A job has all of its worker's threads."""
    futures = [client.submit(_alone, job, pure=False) for job in jobs]
    for future in futures:
        try:
            yield future.result()
        except (UserError, OSError) as error:
            raise UserError(f"On a worker: {error}") from error


def _alone(job: Callable[[], Any]) -> Any:
    with _turn:
        numba.set_num_threads(min(distributed.get_worker().state.nthreads, numba.config.NUMBA_NUM_THREADS))
        return job()


def classify_on_cluster(
    address: str, classifier: PageClassifier, pages: Sequence[Page]
) -> Generator[ClassifiedPage, None, None]:
    """A task for each page. Dask runs a dead worker's tasks again, and each page is taken once, in order."""
    with connect(address) as client:
        models = _Models(classifier)
        client.register_plugin(models)

        @lru_cache(maxsize=1)
        def threads(second: int) -> int:
            return max(1, sum(client.nthreads().values()))

        def submit(page: Page) -> Any:
            return client.submit(_classify, models.name, page.pack(), pure=False)

        try:
            answers = in_order(submit, pages, ahead=lambda: PAGES_AHEAD * threads(int(time.monotonic())))
            for page, classified in zip(pages, answers, strict=True):
                _check_skipped(page, classified)
                yield classified
        finally:
            if client.status == "running":
                client.unregister_worker_plugin(models.name)


def _check_skipped(page: Page, classified: ClassifiedPage) -> None:
    for id_, reason in reasons_unreadable(page, classified.decisions).items():
        if reason is None:
            raise UserError(
                f"A worker cannot see {id_}, which can be read here: {classified.skipped[id_]}. "
                "Put the inputs on a file system that every worker has, under the same path."
            )


class _Models(distributed.WorkerPlugin):  # type: ignore[name-defined]
    """The scheduler hands this to every worker, those that join later too. So they need no model file."""

    def __init__(self, classifier: PageClassifier) -> None:
        ensemble = classifier.ensemble
        self.name = f"ndsb-{uuid.uuid4().hex}"
        self._parts = [(member.model, member.views, member.code) for member in ensemble.members]
        self._backend = ensemble.backend
        self._classifier: PageClassifier | None = None

    def classifier(self) -> PageClassifier:
        with _turn:
            if self._classifier is None:
                ensemble = Ensemble([_member(*part) for part in self._parts], self._backend)
                self._classifier = PageClassifier(ensemble)
            return self._classifier


def _member(model: Model, views: int, code: bytes) -> Member:
    if not code:
        return Member(model, model.network(), views, code)
    with tempfile.TemporaryDirectory() as folder:
        (recipe := Path(folder) / "recipe.py").write_bytes(code)
        return Member(model, model.network(read_build(recipe)), views, code)


def _classify(name: str, packed: bytes) -> ClassifiedPage:
    classifier = distributed.get_worker().plugins[name].classifier()
    numba.set_num_threads(1)  # Dask gives each core a thread of its own.
    return classifier(packed)

"""The process that computes features while a person works, so that the page never waits for it."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection

from ndsb.errors import UserError
from ndsb.reviewing.catalogue import Catalogue, load_catalogue, make_catalogue
from ndsb.reviewing.features import add_features
from ndsb.reviewing.job import Job


class Worker:
    """With `list_again`, it first checks the saved catalogue against the input."""

    def __init__(self, job: Job, list_again: bool) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe(duplex=False)
        self._process = context.Process(target=_work, args=(job, list_again, theirs), daemon=True)
        self._process.start()
        theirs.close()

    def news(self) -> Iterator[Catalogue | str]:
        """The catalogue, if the input has changed, or why the work has stopped."""
        try:
            while not self._pipe.closed and self._pipe.poll():
                yield self._pipe.recv()
        except (EOFError, BrokenPipeError):
            self._pipe.close()
            self._process.join()
            if self._process.exitcode:
                yield "Reading the images stopped early. Start `ndsb review` again to go on."

    def stop(self) -> None:
        self._process.terminate()


def _work(job: Job, list_again: bool, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(AttributeError, OSError):  # Windows has none.
        os.nice(10)
    try:
        catalogue = load_catalogue(job.catalogue_file)
        if list_again or catalogue is None:
            saved, catalogue = catalogue, make_catalogue(job.inputs, job.labels, note=lambda _: None)
            if saved is None or not saved.is_same(catalogue):
                catalogue.save(job.catalogue_file)
                pipe.send(catalogue)
            del saved
        add_features(job.features_file, catalogue, job.load_model)
    except (UserError, OSError) as error:
        pipe.send(f"The images cannot all be read: {error}")


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)

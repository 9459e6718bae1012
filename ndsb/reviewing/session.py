"""One review: its images, labels and suggestions, kept in step, and what the page is told of them."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from ndsb.datasets.labels import SPOT_CHECK, check_ids
from ndsb.inference.ensemble import Ensemble
from ndsb.reviewing.catalogue import Catalogue, load_catalogue, make_catalogue
from ndsb.reviewing.features import forget_if_outdated
from ndsb.reviewing.job import Job
from ndsb.reviewing.labelling import NO_LABEL, Labelling, Outdated
from ndsb.reviewing.piles import SCREENFUL
from ndsb.reviewing.screens import Screen, Screens, Wish
from ndsb.reviewing.space import Space
from ndsb.reviewing.suggestions import Suggestions
from ndsb.reviewing.table import LabelTable, opening_table
from ndsb.reviewing.worker import Worker
from ndsb.support.progress import say

# So many take seconds to list. The last list serves while the worker makes a new one.
MANY_IMAGES = 50_000


class Action(BaseModel):
    do: Literal["label", "keep", "rule_out", "add", "rename", "remove", "take_folders", "undo"]
    images: dict[str, str | None] = Field({}, max_length=SCREENFUL)  # each with the label that it was shown with
    strays: list[str] = Field([], max_length=SCREENFUL)  # those that are not of the class `proposed`
    proposed: str | None = None
    name: str | None = None
    new_name: str = ""
    source: Literal["pile", "similar", "checked", "picked", "mended", "spot_check"] = "picked"


class Session:
    """Any thread may call its public methods."""

    def __init__(self, job: Job, table: LabelTable, catalogue: Catalogue, model: Ensemble) -> None:
        self._job, self._model, self._lock = job, model, threading.Lock()
        self.labelling = Labelling(table, catalogue)
        self.trouble = self._notice = ""
        self._notices = 0
        self._place(catalogue)

    def screen(self, wish: Wish) -> dict[str, Any]:
        with self._lock:
            self._catch_up()
            screen = self._described(self._screens.choose(wish))
            return {"screen": screen | {"skipped": self._screens.n_skipped(wish)}, "state": self._state()}

    def act(self, action: Action) -> dict[str, Any]:
        """When this returns, the decision is on disk."""
        with self._lock:
            self._follow_table()
            strays, labelling = self.labelling.rows(action.strays), self.labelling
            undone = labelling.history[-1].number if action.do == "undo" and labelling.history else None
            n_outdated = len(action.images) - len(labelling.still_as_shown(action.images))
            warning = f"Labelled elsewhere meanwhile, and left as they are: {n_outdated}." if n_outdated else None
            message = self._do(action)
            if undone in self._strays_of:
                self._suggestions.allow(self._strays_of.pop(undone))
            if len(strays) and action.proposed and (name := labelling.spelt(action.proposed)) in labelling.names:
                self._suggestions.rule_out(strays, labelling.position(name))
                if action.do == "label":
                    self._strays_of[labelling.version] = strays
            return {"message": message, "warning": warning, "undone": undone, "state": self._state()}

    def state(self) -> dict[str, Any]:
        with self._lock:
            self._catch_up()
            return {"state": self._state()}

    def work_on(self) -> bool:
        """Take in some new features, or bring some suggestions up to date. False if there was nothing to do."""
        with self._lock:
            if (rows := self._space.read_on()) is None:
                return self._fit() or self._suggestions.renew_some()
            if (self.labelling.classes[rows] != NO_LABEL).any():
                self._fitted_version = -1
            return True

    def use(self, catalogue: Catalogue) -> None:
        with self._lock:
            self.labelling.use(catalogue)
            self._place(catalogue)
            self._tell(f"The input has changed, and now has {len(catalogue):,} images.")

    def find_unreadable(self, id_: str) -> None:
        with self._lock:
            rows = self.labelling.rows([id_])
            self._space.is_ready[rows], self._space.is_unreadable[rows] = False, True

    def _place(self, catalogue: Catalogue) -> None:
        self._space = Space(self._job.features_file, catalogue.keys)
        self._space.read_on()
        self._suggestions = Suggestions(self._space)
        self._screens = Screens(self.labelling, self._space, self._suggestions, self._model)
        self._fitted_version = -1
        self._strays_of: dict[int | None, np.ndarray] = {}
        self._folders = Counter(filter(None, catalogue.folders))
        self._has_folder = np.array(catalogue.folders, bool)

    def _do(self, action: Action) -> str:
        labelling, name = self.labelling, action.name or ""
        match action.do:
            case "label":
                is_drawn = np.array_equal(labelling.rows(action.images), self._screens.next_drawn())
                if action.source == SPOT_CHECK and not (is_drawn and name):
                    raise Outdated("The spot check has moved on to another image.")
                return labelling.label(action.images, action.name, action.source)
            case "keep":
                return labelling.keep(action.images)
            case "rule_out":
                return ""
            case "add":
                return labelling.add_class(name)
            case "rename":
                return labelling.rename(name, action.new_name)
            case "remove":
                return labelling.remove_class(name)
            case "take_folders":
                return labelling.take_folders()
            case "undo":
                return f"Undone: {labelling.undo().text}"

    def _catch_up(self) -> None:
        self._follow_table()
        self._fit()

    def _follow_table(self) -> None:
        if notice := self.labelling.follow_outside_edit():
            self._tell(notice)

    def _tell(self, notice: str) -> None:
        self._notice, self._notices = notice, self._notices + 1

    def _fit(self) -> bool:
        if is_due := self._fitted_version != self.labelling.version:
            self._suggestions.fit(self.labelling.classes)
            self._fitted_version = self.labelling.version
        return is_due

    def _described(self, screen: Screen) -> dict[str, Any]:
        labelling, images = self.labelling, []
        for row, note, flag in zip_longest(screen.rows.tolist(), screen.notes, screen.flags):
            guess = self._suggestions.likeliest[row]
            named = {"label": labelling.name_of(row), "guess": None if guess == NO_LABEL else labelling.names[guess]}
            images.append({"id": labelling.catalogue.ids[row], "note": note, "flag": flag, **named})
        parts = list(map(self._described, screen.parts))
        return {"images": images, "name": screen.name, "left": screen.left, "kind": screen.kind, "parts": parts}

    def _state(self) -> dict[str, Any]:
        labelling, space = self.labelling, self._space
        counts = dict(zip(labelling.names, labelling.counts().tolist(), strict=True))
        last = labelling.history[-1] if labelling.history else None
        n_in_folders = int((self._has_folder & (labelling.classes == NO_LABEL)).sum())
        return {
            "input": ", ".join(path.resolve().name for path in self._job.inputs[:3]),
            "table": labelling.table.path.name,
            "model": self._job.model and self._job.model.name,
            "model_classes": self._model.classes if self._job.model else [],
            "images": len(labelling.catalogue),
            "ready": int(space.is_ready.sum()),
            "unreadable": int(space.is_unreadable.sum()),
            "labelled": sum(counts.values()),
            "spot_checked": int(labelling.is_spot_checked.sum()),
            # Pairs, since some names mean something else as a key in JavaScript.
            "classes": [[name, counts.get(name, 0)] for name in labelling.in_use()],
            "waiting": {by: list(found.items()) for by, found in self._screens.waiting().items()},
            "folders": {"count": len(self._folders), "names": list(self._folders)[:3], "images": n_in_folders},
            "undo": last and {"number": last.number, "text": last.text},
            "notice": {"number": self._notices, "text": self._notice},
            "trouble": self.trouble,
        }


@contextmanager
def opening_session(job: Job) -> Iterator[Session]:
    """Features are computed and taken in for as long as it is open."""
    model = job.load_model()
    with opening_table(job.labels) as table:
        catalogue = load_catalogue(job.catalogue_file) if all(path.exists() for path in job.inputs) else None
        is_remembered = catalogue is not None and len(catalogue) >= MANY_IMAGES
        if catalogue is None or not is_remembered:
            catalogue = make_catalogue(job.inputs, job.labels, say)
            catalogue.save(job.catalogue_file)
        check_ids(job.labels, table.labels, catalogue.ids, say)
        job.forget_old_files()
        forget_if_outdated(job.features_file, len(catalogue))
        session, closing = Session(job, table, catalogue, model), threading.Event()
        worker = Worker(job, list_again=is_remembered)
        del catalogue
        threading.Thread(target=_follow, args=(session, worker, closing), daemon=True).start()
        try:
            yield session
        finally:
            closing.set()
            worker.stop()


def _follow(session: Session, worker: Worker, closing: threading.Event) -> None:
    while not closing.is_set():
        for news in worker.news():
            if isinstance(news, Catalogue):
                session.use(news)
            else:
                session.trouble = news
        # Even when there is more to do, so that a waiting request gets its turn.
        time.sleep(0.02 if session.work_on() else 0.5)

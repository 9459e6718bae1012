"""`ndsb review` with a simulated person, who knows the true labels and uses the server as the page does.

    python benchmarks/review.py learn FOLDER WORK    macro F1 after 400 actions, beside 2,000 random labels
    python benchmarks/review.py sort FOLDER WORK     actions until 90% of the images have a label
    python benchmarks/review.py speed ZIP WORK       seconds to open and to answer, and memory

FOLDER and ZIP hold a folder for each class. Features are computed once, and kept in WORK.
"""

import argparse
import csv
import json
import os
import signal
import statistics
import subprocess
import sys
import time
import urllib.request
from collections import Counter
from contextlib import contextmanager
from itertools import compress
from pathlib import Path

import numpy as np
import psutil
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from ndsb.datasets import list_images, read_labels
from ndsb.datasets.labels import label_of
from ndsb.reviewing.catalogue import make_catalogue
from ndsb.reviewing.job import Job
from ndsb.reviewing.space import Space

ACTIONS, RANDOM_LABELS, HELD_OUT = 400, 2000, 0.2


def truth(id_):
    return id_.split("/")[-2]


class Person:
    """Knows only what is on the screen. Every click and key counts: Shift, Enter and each letter of a new name too.

    `worth` is that of more labels for a class, in actions. A new name is cut to `letters`, if that tells it apart.
    Strays are left in if they are no more than `tolerance` of a screen.
    """

    def __init__(self, ask, worth=lambda count, has: count + 5, letters=None, tolerance=0):
        self.ask, self.worth, self.letters, self.tolerance, self.skip = ask, worth, letters, tolerance, []
        self.actions = self.screens = self.labelled = 0
        self.names, self.has, self.job = {}, Counter(), "piles"

    def work(self, is_done, checks):
        """Ten piles, then `checks(self)` screens of suggestions, and so on."""
        while not is_done(self):
            for job in ["piles"] * 10 + ["check"] * checks(self):
                if not is_done(self):
                    self.take(job)

    def take(self, job):
        if job != self.job:
            if self.skip:
                self.ask("screen", {"job": self.job, "order": "sure", "skip": self.skip})
            self.actions, self.job, self.skip = self.actions + 1, job, []
        screen = self.ask("screen", {"job": job, "order": "sure", "skip": self.skip})["screen"]
        self.screens, self.skip = self.screens + 1, []
        if not screen["images"]:
            self.actions += 1
            screen = self.ask("screen", {"job": job, "order": "sure", "again": True})["screen"]
        if screen["images"]:
            self.decide(screen, "pile" if job == "piles" else "checked")

    def decide(self, screen, source):
        """Of all the ways to label one kind, take the one that is worth most beyond its actions, or else skip."""
        ids = [image["id"] for image in screen["images"]]
        ways = [(kind, *way) for kind in dict.fromkeys(map(truth, ids)) for way in self.ways(screen, kind)]
        gains = [self.worth(len(chosen), self.has[kind]) - actions for kind, chosen, actions, _ in ways]
        if max(gains) < -1:
            self.actions, self.skip = self.actions + 1, ids
            return
        kind, chosen, actions, end = ways[np.argmax(gains)]
        self.actions += actions + (0 if kind in self.names else self.typing(kind))
        self.has[kind] += len(chosen)
        shown = {image["id"]: None for image in chosen}
        rest, name = [id_ for id_ in ids if id_ not in shown], self.names[kind]
        strays = {} if end else {"strays": rest, "proposed": name if source == "pile" else screen["name"]}
        self.ask("act", {"do": "label", "images": shown, "name": name, "source": source, **strays})
        self.labelled += len(chosen)
        self.skip = rest if end else []

    def ways(self, screen, kind):
        """The images that get the label, the actions without any typing, and where the selection of them ends."""
        images, name = screen["images"], self.names.get(kind)
        is_kind = [truth(image["id"]) == kind for image in images]
        if np.mean(is_kind) >= 1 - self.tolerance:
            is_kind = [True] * len(images)
        is_proposed = name is not None and name == screen["name"]
        for end in [None, *(place + 1 for place, flag in enumerate(is_kind) if flag)]:
            chosen = list(compress(images[:end], is_kind))
            if end:  # Select them, name them, and skip the rest.
                actions = selecting(is_kind[:end]) + 1
            else:  # Select the strays, and take them out unless Enter accepts the rest.
                actions = selecting([not flag for flag in is_kind]) + (not is_proposed and not all(is_kind))
            guesses = Counter(image["guess"] for image in chosen if image["guess"]).most_common(2)
            has_button = is_proposed or (name in dict(guesses) and (end or not screen["name"]))
            yield chosen, actions + (0 if name is None else 1 if has_button else 2), end

    def typing(self, kind):
        """A new name and Enter, with an arrow to pass any longer name that holds it."""
        taken = self.names.values()
        short = (kind[:length].strip() for length in range(self.letters or len(kind), len(kind)))
        name = next((name for name in short if label_of(name) and name.lower() not in map(str.lower, taken)), kind)
        keys = len(name) + sum(letter.isupper() or letter == "_" for letter in name)
        keys += 1 + any(name.lower() in other.lower() for other in taken)
        self.names[kind] = name
        return keys


def selecting(flags):
    """A click each, or three for a run: a click, Shift and a click."""
    runs = "".join("x" if flag else " " for flag in flags).split()
    return sum(min(len(run), 3) for run in runs)


class Server:
    def __init__(self, process):
        self.process, self.address = psutil.Process(process.pid), process.stdout.readline().strip()
        self.timings, self.memory = [], 0

    def __call__(self, route, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.address + route, data, {"Content-Type": "application/json"})
        wall, cpu = time.perf_counter(), self.cpu_seconds()
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            answer = json.load(response)
        kind = body.get("job") or body["do"] if body else route
        self.timings.append((kind, time.perf_counter() - wall, self.cpu_seconds() - cpu))
        return answer

    def cpu_seconds(self):
        return sum(self.process.cpu_times()[:2])

    def note_memory(self):
        processes = [self.process, *self.process.children()]
        self.memory = max(self.memory, sum(process.memory_info().rss for process in processes))

    def wait_for_features(self):
        while (state := self("state")["state"])["ready"] + state["unreadable"] < state["images"]:
            self.note_memory()
            time.sleep(1)


@contextmanager
def serving(data, labels, afresh=True):
    if afresh:
        labels.unlink(missing_ok=True)
    command = [sys.executable, "-m", "ndsb.review", data, "--labels", labels, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process)
        finally:
            process.send_signal(signal.SIGTERM)


def listed(work, ids):
    """A table of paths tells the server nothing of the classes. Features stay with it when its rows change."""
    with (work / "images.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["path"], *([id_] for id_ in ids)])
    return work / "images.csv"


def described(folder, work):
    """The set's ids, their points, and for each a number that its copies and the same hour's frames share."""
    data = listed(work, sorted(str(path) for path in folder.resolve().glob("*/*")))
    with serving(data, work / "labels.csv") as server:
        server.wait_for_features()
    job = Job([data], work / "labels.csv")
    catalogue = make_catalogue(job.inputs, job.labels, print)
    space = Space(job.features_file, catalogue.keys)
    while space.read_on() is not None:
        pass
    times = [record.time for record in list_images([data], labelled=False)]
    groups = [time // 3600 for time in times] if all(times) else space.facts["checksum"]
    return np.array(catalogue.ids), space.points, np.unique(groups, return_inverse=True)[1]


def macro_f1(points, classes, learnt, held_out):
    model = LogisticRegression(C=30, class_weight="balanced", tol=1e-3).fit(points[learnt], classes[learnt])
    present = np.unique(classes[held_out])
    return f1_score(classes[held_out], model.predict(points[held_out]), labels=present, average="macro")


def learn(folder, work, options):
    ids, points, groups = described(folder, work)
    classes = np.array([truth(id_) for id_ in ids])
    for draw in range(options.draws):
        rng = np.random.default_rng(draw)
        held_out = (rng.random(groups.max() + 1) < HELD_OUT)[groups]
        pool = np.flatnonzero(~held_out)
        scores = [macro_f1(points, classes, rng.choice(pool, RANDOM_LABELS, False), held_out) for _ in range(5)]
        print(f"draw {draw}: {RANDOM_LABELS:,} random labels give {np.mean(scores):.3f} +- {np.std(scores):.3f}")
        for letters in None, 2:
            with serving(listed(work, ids[pool]), work / "labels.csv") as server:
                server.wait_for_features()
                person = Person(within_budget(server, lambda: person.actions), for_learning, letters)  # noqa: B023
                person.work(lambda person: person.actions >= ACTIONS, checks=lambda _: 0)
            learnt = np.isin(ids, list(read_labels(work / "labels.csv")))
            print(
                f"  with {'whole names' if letters is None else 'two-letter names'}, {learnt.sum():,} labels of "
                f"{len(set(classes[learnt]))} classes give {macro_f1(points, classes, learnt, held_out):.3f}"
            )


def for_learning(count, has):
    """A class's first labels teach most."""
    return 15 * np.log1p(count / (has + 1))


def within_budget(ask, spent):
    """A decision that would pass the budget is not made."""
    return lambda route, body: ask(route, body) if route == "screen" or spent() <= ACTIONS else None


def sort(folder, work, options):
    ids = described(folder, work)[0]
    with serving(listed(work, ids), work / "labels.csv") as server:
        server.wait_for_features()
        person = Person(server, tolerance=options.tolerance)
        person.work(lambda person: person.labelled >= 0.9 * len(ids), checks=lambda person: 10 + person.screens // 3)
    labels, kinds = read_labels(work / "labels.csv"), {name: kind for kind, name in person.names.items()}
    precision = np.mean([kinds[label.name] == truth(id_) for id_, label in labels.items()])
    print(
        f"{len(labels):,} of {len(ids):,} images, in {len(kinds)} classes, at a precision of {precision:.1%}, "
        f"in {person.actions:,} actions on {person.screens} screens"
    )


def speed(data, work, _):
    labels = work / "labels.csv"
    for title, afresh in ("first opening", True), ("opening again", False), ("with every image labelled", False):
        start = time.perf_counter()
        with serving(data, labels, afresh) as server:
            while not server("screen", {"job": "spot" if "every" in title else "piles"})["screen"]["images"]:
                time.sleep(0.2)
            print(f"{title}: a screen after {time.perf_counter() - start:.1f} s, {server.cpu_seconds():.1f} s of CPU")
            if "every" not in title:
                person = Person(server)
                person.work(lambda person: server.note_memory() or person.screens >= 40, checks=lambda _: 10)
            print(f"  images with features by then: {server('state')['state']['ready']:,}")
            server.wait_for_features()
            if title == "opening again":
                server("act", {"do": "take_folders"})
            other_jobs(server)
            print(f"  most memory, with the worker's: {server.memory / 1e9:.2f} GB")
            for kind in dict.fromkeys(kind for kind, *_ in server.timings):
                wall, cpu = zip(*(timing[1:] for timing in server.timings if timing[0] == kind), strict=True)
                figures = [f"median {statistics.median(own):.2f}, most {max(own):.2f}" for own in (wall, cpu)]
                print(f"  {kind:<13}{len(wall):>4} times; wall: {figures[0]}; CPU: {figures[1]}")


def other_jobs(server):
    name = max(server("state")["state"]["classes"], key=lambda pair: pair[1])[0]
    for _ in range(5):
        for job in "more", "mend", "labelled", "spot":
            images = server("screen", {"job": job, "name": None if job == "mend" else name})["screen"]["images"]
            shown = {image["id"]: image["label"] for image in images}
            if shown:
                server("act", {"do": "label", "images": shown, "name": name})
                server("act", {"do": "undo"})
            server.note_memory()
    server("act", {"do": "rename", "name": name, "new_name": f"{name}s"})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["learn", "sort", "speed"])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--draws", type=int, default=2, help="of the held-out images, for learn")
    parser.add_argument("--tolerance", type=float, default=0.05, help="the share of strays left in a screen, for sort")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    os.environ["NDSB_CACHE"] = str(options.work / "cache")
    globals()[options.measure](options.data, options.work, options)

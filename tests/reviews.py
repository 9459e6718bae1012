"""Reviews of generated images whose features are made up: a cloud of points for each kind."""

import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from ndsb.datasets import generate
from ndsb.reviewing.catalogue import make_catalogue
from ndsb.reviewing.features import entry_layout
from ndsb.reviewing.job import Job
from ndsb.reviewing.server import make_app
from ndsb.reviewing.session import Session
from ndsb.reviewing.table import opening_table

KINDS = ["spiny_star", "arrow_worm", "copepod"]
SECRET = "s3cret"


def kind_of(id_):
    return next(kind for kind in KINDS if kind in id_)


@cache
def cruise(temporary_root):
    """Two stations, with 12 images of each kind in all."""
    drawn, folder = generate(temporary_root / "drawn_for_review", len(KINDS), 12), temporary_root / "cruise"
    for path in list(drawn.glob("*/*")):
        (station := folder / f"st{int(path.stem) % 2 + 1}").mkdir(parents=True, exist_ok=True)
        path.rename(station / f"{path.parent.name}_{path.name}")
    return folder


@cache
def pretrained():
    return Job([], Path()).load_model()


def made_up_features(job):
    """The model's likeliest class is the kind's number. It doubts a kind's image 1, and finds image 2 novel."""
    catalogue, rng = make_catalogue(job.inputs, job.labels, print), np.random.default_rng(0)
    kinds = [KINDS.index(kind_of(id_)) for id_ in catalogue.ids]
    with job.features_file.open("wb") as file:
        file.write((40).to_bytes(4))
        entries = np.zeros(len(catalogue), entry_layout(40))
        entries["key"], entries["likeliest"] = catalogue.keys, kinds
        entries["checksum"] = [hash(catalogue.picture(row).tobytes()) % 2**63 for row in range(len(catalogue))]
        entries["probability"] = [0.01 if "0001" in id_ else 0.99 for id_ in catalogue.ids]
        entries["novelty"] = [2 if "0002" in id_ else 0.5 for id_ in catalogue.ids]
        entries["features"] = rng.normal(size=(len(KINDS), 40))[kinds] + rng.normal(0, 0.1, (len(kinds), 40))
        file.write(entries.tobytes())
    return catalogue


@contextmanager
def reviewing(data, labels):
    """The server's application, in this process."""
    job = Job([data], labels)
    with opening_table(labels) as table:
        session = Session(job, table, made_up_features(job), pretrained())
        client = make_app(session, SECRET).test_client()

        def act(do, **action):
            return client.post(f"/{SECRET}/act", json={"do": do, **action}).json

        def screen(job, **wish):
            found = client.post(f"/{SECRET}/screen", json={"job": job, **wish}).json["screen"]
            return SimpleNamespace(**found, ids=[image["id"] for image in found["images"]])

        def label(ids, name, was=None, **action):
            return act("label", images=dict.fromkeys(ids, was), name=name, **action)

        def of_kind(kind):
            return [id_ for id_ in session.labelling.catalogue.ids if kind_of(id_) == kind]

        def state():
            return client.get(f"/{SECRET}/state").json["state"]

        yield SimpleNamespace(**locals())


@contextmanager
def running(data, labels, *options):
    """The real command. It is killed at the end, so whatever is on disk then has survived that."""
    command = [sys.executable, "-m", "ndsb", "review", data, "--labels", labels, "--port", "0", "--no-browser"]
    with subprocess.Popen([*command, *options], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip(), process
        finally:
            process.kill()

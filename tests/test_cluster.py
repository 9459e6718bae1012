"""`--scheduler`, on a real scheduler and workers that listen on loopback only."""

import json
import shutil
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from tiny_run import assert_same, probabilities, tiny_run

from ndsb import cluster, train
from ndsb.predict import main
from ndsb.prediction import pages, saved_answers

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    folder, processes = tmp_path_factory.mktemp("dask"), []

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK, "--scheduler-file", folder / "scheduler.json"]
        processes.append(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0")
        for _ in range(2):
            start("worker", "--nthreads", "1", "--no-nanny", "--local-directory", folder)
        while not (address := written_address(folder / "scheduler.json")):
            assert processes[0].poll() is None
            time.sleep(0.1)
        with cluster.connect(address) as client:
            client.wait_for_workers(2, timeout=120)
            yield SimpleNamespace(option=f"--scheduler={address}", client=client, workers=processes[1:])
    finally:
        for process in processes:
            process.kill()
            process.wait()


def written_address(path):
    try:
        return json.loads(path.read_text())["address"]
    except (FileNotFoundError, ValueError):
        return None


@pytest.fixture
def predict(tmp_path_factory, tmp_path, monkeypatch):
    tiny = tiny_run(tmp_path_factory.getbasetemp())
    monkeypatch.setattr(pages, "IMAGES_IN_A_PAGE", 2)
    images = shutil.copytree(tiny.data, tmp_path / "images")
    (images / "a,b/0001.png").write_bytes(b"")
    fixed = [str(images), f"--model={tiny.run}", "--format=kaggle"]
    return lambda name, *more: main([*fixed, f"--out={tmp_path / name}", *more])


def test_files_that_a_worker_cannot_see_are_an_error_and_not_skipped(dask, predict, tmp_path, capsys):
    def hide(folder):
        from ndsb.datasets.files import locations

        size_of = vars(locations).setdefault("true_size_of", locations.size_of)
        locations.size_of = lambda path: size_of(path.replace(folder, f"{folder}/not mounted"))

    dask.client.run(hide, str(tmp_path))
    assert predict("out.csv", dask.option) == 2
    assert "A worker cannot see =1+1/0000.png" in capsys.readouterr().err


def test_members_trained_on_workers_equal_a_run_on_one_machine(dask, tmp_path_factory, tmp_path, capsys):
    tiny = tiny_run(tmp_path_factory.getbasetemp())
    options = [f"--recipe={tiny.run / 'recipe.toml'}", "--seeds=2", dask.option]
    assert train.main([str(tmp_path / "missing"), f"--out={tmp_path / 'run'}", *options]) == 2
    assert "On a worker" in capsys.readouterr().err
    assert train.main([f"--out={tmp_path / 'run'}", *options]) == 0
    assert_same(probabilities(tmp_path / "run/seed-0/validation.csv"), probabilities(tiny.run / "validation.csv"))
    assert json.loads((tmp_path / "run/metrics.json").read_text())["views"] == [1, 1]


def test_a_stopped_client_and_a_killed_worker_lose_and_repeat_no_row(dask, predict, tmp_path, monkeypatch, capsys):
    assert predict("here/out.csv") == 1
    add = saved_answers.SavedAnswers.add

    def add_with_mishaps(saved, page, *answers):
        add(saved, page, *answers)
        if page.rows[-1] == 5:
            raise KeyboardInterrupt
        if page.rows[-1] == 9:
            dask.workers[0].kill()

    monkeypatch.setattr(saved_answers.SavedAnswers, "add", add_with_mishaps)
    assert predict("spread.csv", dask.option) == 130
    assert predict("spread.csv", dask.option) == 1
    assert "Resuming after 6 of 36" in capsys.readouterr().err and dask.workers[0].wait() < 0
    assert (tmp_path / "spread.csv").read_bytes() == (tmp_path / "here/out.csv").read_bytes()


@pytest.mark.parametrize("address", ["nonsense://127.0.0.1:1", "tcp://127.0.0.1:port"])
def test_a_malformed_address_is_named_and_leaves_nothing_behind(predict, tmp_path, capsys, address):
    assert predict("out.csv", f"--scheduler={address}") == 2
    assert address in capsys.readouterr().err and [path.name for path in tmp_path.iterdir()] == ["images"]


def test_an_unreachable_scheduler_is_named(predict, monkeypatch, capsys):
    monkeypatch.setattr(cluster, "SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # It never listens, and no one else can.
        address = "tcp://{}:{}".format(*ours.getsockname())
        assert predict("out.csv", f"--scheduler={address}") == 2
    assert f"No Dask scheduler answers at {address}" in capsys.readouterr().err

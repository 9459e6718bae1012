"""The download command, against a loopback server and a stand-in for Kaggle's client."""

import errno
import gzip
import io
import random
import shutil
import sys
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from filelock import FileLock

from ndsb.download import main
from ndsb.downloading import noaa, source, staging

ROOT = "0127422/2.3/data/0-data/FINAL_Plankton_Segments_12082014"
IMAGES = {
    name: random.Random(name).randbytes(2048)
    for name in ["amphipods/1.jpg", "amphipods/2.jpg", "copepod_calanoid/1.jpg"]
}


def tar_of(entries, links=()):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, destination in links:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, destination
            tar.addfile(member)
        for name, content in entries.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def zip_of(entries):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for name, content in entries.items():
            zipped.writestr(name, content)
    return buffer.getvalue()


def flipped(content, index):
    damaged = bytearray(content)
    damaged[index] ^= 0xFF
    return bytes(damaged)


def reply(body=b"", status=200, header=""):
    return f"HTTP/1.1 {status} Reason\r\n{header}\r\n".encode() + body


def images_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.jpg")}


def names_in(folder):
    return [path.name for path in folder.iterdir() if path.suffix != ".lock"]


ENTRIES = {f"{ROOT}/{name}": content for name, content in IMAGES.items()}
TAR = tar_of(ENTRIES)
ARCHIVE = gzip.compress(TAR)
TRAIN_ZIP = zip_of({f"train/{name}": content for name, content in IMAGES.items()})
FAILURES = {
    "busy": reply(status=503),
    "no answer": b"",
    "empty body": reply(),
    "cut with no length": reply(ARCHIVE[:3000]),
    "cut with a length": reply(ARCHIVE[:3000], header=f"Content-Length: {len(ARCHIVE)}\r\n"),
    "cut inside a chunk": reply(b"ffff\r\n" + ARCHIVE[:3000], header="Transfer-Encoding: chunked\r\n"),
    "cut in the checksum": reply(ARCHIVE[:-5]),
    "wrong checksum": reply(flipped(ARCHIVE, -6)),
    "cut between files, then packed": reply(gzip.compress(TAR[: 512 + 2048])),
    "damaged header, then packed": reply(gzip.compress(flipped(TAR, 512 + 2048))),
}


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Stands in for NOAA: sends its `replies` in turn, the last one for ever, and hangs up after each."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            self.wfile.write(server.replies[min(server.requests, len(server.replies)) - 1])

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.requests = [reply(ARCHIVE)], 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(noaa, "URL", f"{server.url}/noaa.tar.gz")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def client(monkeypatch):
    """Stands in for Kaggle's client: delivers its `archives` in turn."""

    def deliver(competition, file_name, path, unzip):
        assert (competition, file_name) == ("datasciencebowl", "train.zip")
        print("Downloading train.zip")
        Path(path, file_name).write_bytes(client.archives.pop(0))

    client = Mock(archives=[TRAIN_ZIP], competition_download_file=Mock(side_effect=deliver))
    monkeypatch.setitem(sys.modules, "kaggle", SimpleNamespace(KaggleApi=lambda: client))
    return client


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    waited = []
    monkeypatch.setattr(staging, "sleep", waited.append)
    return waited


@pytest.fixture
def refusal(tmp_path, capsys):
    """Runs a download that must fail and leave nothing, and returns its message."""

    def run(*options):
        assert main([str(tmp_path), *options]) == 2
        assert names_in(tmp_path) == []
        return capsys.readouterr().err.splitlines()[-1]

    return run


def test_a_download_gives_class_folders_the_credit_and_the_train_command(tmp_path, capsys):
    folder = tmp_path / "my data"
    assert main([str(folder)]) == 0
    assert images_in(folder / "noaa") == IMAGES
    assert names_in(folder) == ["noaa"]
    out, err = capsys.readouterr()
    assert "Downloaded 3 images" in out
    assert "NOAA's set contains Kaggle's" in out
    assert "PlanktonSet 1.0" in out
    assert out.endswith(f'python -m ndsb.train "{folder.as_posix()}/noaa"\n')
    assert "the published set has 60,736 images" in err


def test_a_second_run_does_nothing_and_says_so(tmp_path, server, capsys):
    assert [main([str(tmp_path)]), main([str(tmp_path)])] == [0, 0]
    assert server.requests == 1
    assert "already downloaded" in capsys.readouterr().out


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failed_try_is_repeated_after_a_growing_wait(tmp_path, server, waits, failure):
    server.replies = [FAILURES[failure], FAILURES[failure], reply(ARCHIVE)]
    assert main([str(tmp_path)]) == 0
    assert waits == [5, 10]
    assert images_in(tmp_path / "noaa") == IMAGES


@pytest.mark.parametrize(("failure", "cause"), [("busy", "503"), ("cut in the checksum", "cut short")])
def test_a_server_that_always_fails_is_given_up_on(server, refusal, failure, cause):
    server.replies = [FAILURES[failure]]
    message = refusal()
    assert "Gave up after 11 tries" in message
    assert cause in message
    assert server.requests == 11


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (reply(b"<html>Down for maintenance</html>"), "sent a web page"),
        (reply(status=404), "answered 404"),
        (reply(gzip.compress(tar_of({"cats/1.jpg": b"cat"}))), "not the plankton set"),
    ],
    ids=["web page", "not found", "another archive"],
)
def test_a_wrong_address_is_explained_and_not_tried_again(server, refusal, answer, cause):
    server.replies = [answer]
    assert cause in refusal()
    assert server.requests == 1


def test_the_url_option_replaces_the_address(server, refusal):
    server.replies = [reply(status=404)]
    assert f"{server.url}/mirror answered 404" in refusal("--url", f"{server.url}/mirror")


def test_a_mistyped_url_is_explained(server, refusal):
    assert "must start with http" in refusal("--url", "archive.tar.gz")
    assert "not a valid address" in refusal("--url", f"{server.url}/two words")


def test_a_url_cannot_go_with_kaggle(tmp_path, server, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([str(tmp_path), "--source", "kaggle", "--url", server.url])
    assert "cannot go with --source kaggle" in capsys.readouterr().err


def test_only_labelled_images_are_written_and_none_outside_the_target(tmp_path, server):
    strays = [
        "../../../out.jpg",
        f"{tmp_path}/absolute.jpg",
        f"{ROOT}/../out.jpg",
        f"{ROOT}/amphipods/../../../../out.jpg",
        f"{ROOT}/amphipods/a\\..\\..\\out.jpg",
        f"{ROOT}/amphipods/._1.jpg",
        "0127422/2.3/about/map.jpg",
    ]
    links = [(f"{ROOT}/amphipods", str(tmp_path)), (f"{ROOT}/amphipods/link.jpg", "1.jpg")]
    server.replies = [reply(gzip.compress(tar_of(ENTRIES | dict.fromkeys(strays, b"stray"), links)))]
    assert main([str(tmp_path / "data")]) == 0
    assert images_in(tmp_path) == {f"data/noaa/{name}": content for name, content in IMAGES.items()}


@pytest.mark.parametrize(
    "body",
    [ARCHIVE + bytes(10_000), gzip.compress(tar_of({f"{ROOT}/a/1.jpg": bytes(10_001)}))],
    ids=["packed", "unpacked"],
)
def test_an_archive_over_the_size_limit_is_refused(server, refusal, monkeypatch, body):
    monkeypatch.setattr(source, "SIZE_LIMIT", 10_000)
    server.replies = [reply(body)]
    assert "over the limit" in refusal()


def test_a_users_folder_of_the_same_name_is_left_alone(tmp_path, server, capsys):
    (tmp_path / "noaa").mkdir()
    (tmp_path / "noaa/mine.jpg").write_bytes(b"mine")
    assert main([str(tmp_path)]) == 2
    assert "Move it away" in capsys.readouterr().err
    assert images_in(tmp_path) == {"noaa/mine.jpg": b"mine"}
    assert server.requests == 0


def test_what_a_killed_run_left_is_not_taken_into_the_next(tmp_path):
    leftover = tmp_path / ".noaa.partial/images/amphipods/half.jpg"
    leftover.parent.mkdir(parents=True)
    leftover.write_bytes(b"ha")
    assert main([str(tmp_path)]) == 0
    assert images_in(tmp_path / "noaa") == IMAGES
    assert names_in(tmp_path) == ["noaa"]


def test_two_downloads_to_one_folder_do_not_run_together(tmp_path, refusal):
    with FileLock(tmp_path / ".noaa.lock"):
        assert "Another download" in refusal()


def test_a_full_disk_is_named_and_not_tried_again(tmp_path, server, refusal, monkeypatch):
    monkeypatch.setattr(shutil, "copyfileobj", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    assert f"{tmp_path / 'noaa'}: No space left. Free some space" in refusal()
    assert server.requests == 1


def test_ctrl_c_while_unpacking_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "copyfileobj", Mock(side_effect=[None, KeyboardInterrupt]))
    assert main([str(tmp_path)]) == 130
    assert names_in(tmp_path) == []


def test_kaggles_zip_becomes_class_folders(tmp_path, capsys):
    assert main([str(tmp_path), "--source", "kaggle"]) == 0
    assert images_in(tmp_path / "kaggle") == IMAGES
    assert capsys.readouterr().out.startswith("Downloaded 3 images")


def test_a_cut_or_damaged_zip_from_kaggle_is_fetched_again(tmp_path, client, waits):
    client.archives = [TRAIN_ZIP[:-30], flipped(TRAIN_ZIP, 3000), TRAIN_ZIP]
    assert main([str(tmp_path), "--source", "kaggle"]) == 0
    assert waits == [5, 10]
    assert images_in(tmp_path / "kaggle") == IMAGES


def test_without_kaggles_client_the_install_command_is_given(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "kaggle", None)
    assert 'pip install "ndsb-plankton[kaggle]"' in refusal("--source", "kaggle")


def test_without_kaggle_credentials_the_way_to_log_in_is_given(client, refusal):
    client.authenticate.side_effect = SystemExit(1)
    assert "credentials were found. Run `kaggle auth login`" in refusal("--source", "kaggle")


@pytest.mark.parametrize(
    ("status", "advice"),
    [(401, "did not accept your credentials"), (403, "datasciencebowl/rules"), (None, "Try again later")],
)
def test_a_refusal_by_kaggle_is_explained(client, refusal, status, advice):
    error = OSError("refused")
    error.response = status and SimpleNamespace(status_code=status)
    client.competition_download_file.side_effect = error
    assert advice in refusal("--source", "kaggle")

import io
import json
import socket
import time
import urllib.request
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from PIL import Image
from reviews import SECRET, made_up_features, reviewing, running

from ndsb.datasets import read_labels
from ndsb.review import main
from ndsb.reviewing.job import Job


@pytest.mark.parametrize(
    ("secret", "headers"),
    [
        ("", {}),
        ("/wrong", {}),
        ("/é", {}),
        (f"/{SECRET}", {"Host": "other.example"}),
        (f"/{SECRET}", {"Host": "localhost.example"}),
        (f"/{SECRET}", {"Origin": "http://other.example"}),
        (f"/{SECRET}", {"Origin": "http://localhost:1"}),
        (f"/{SECRET}", {"Origin": "null"}),
        (f"/{SECRET}", {"Sec-Fetch-Site": "same-site"}),
    ],
)
def test_other_users_and_other_sites_are_refused(review, secret, headers):
    id_ = review.of_kind("copepod")[0]
    action = {"do": "label", "images": {id_: None}, "name": "x"}
    answers = [review.client.get(f"{secret}/{path}", headers=headers) for path in ("state", f"picture?id={id_}")]
    answers.append(review.client.post(f"{secret}/act", json=action, headers=headers))
    assert [answer.status_code for answer in answers] == [403] * 3
    assert not any(SECRET in answer.text for answer in answers)
    assert not review.labels.exists()


def test_only_the_inputs_images_are_served_and_as_they_are(review, data, tmp_path):
    Image.new("L", (9, 9)).save(outside := tmp_path / "outside.png")
    id_ = review.of_kind("copepod")[0]
    served = review.client.get(f"/{SECRET}/picture", query_string={"id": id_})
    np.testing.assert_array_equal(Image.open(io.BytesIO(served.data)), Image.open(data / id_))
    assert "default-src 'self'" in served.headers["Content-Security-Policy"]
    for other in str(outside), f"../{outside.relative_to(data.parent)}", "":
        assert review.client.get(f"/{SECRET}/picture", query_string={"id": other}).status_code == 404
        assert "not among" in review.label([other], "x")["error"]
    assert review.client.get(f"/{SECRET}/../server.py").status_code == 404


@pytest.mark.parametrize("action", [{"do": "burn"}, {"do": "label", "source": "model"}, [], {"do": "add", "name": 1}])
def test_a_request_that_makes_no_sense_is_refused(review, action):
    assert review.client.post(f"/{SECRET}/act", json=action).status_code == 400


def ask(address, body):
    request = urllib.request.Request(address, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)


def test_it_listens_on_loopback_alone(data, tmp_path):
    made_up_features(Job([data], labels := tmp_path / "labels.csv"))
    with running(data, labels) as (address, process):
        assert address.startswith("http://127.0.0.1:")
        listening = [own.laddr for own in psutil.Process(process.pid).net_connections() if own.status == "LISTEN"]
        assert listening == [("127.0.0.1", urlsplit(address).port)]


def test_a_kill_loses_nothing_and_leaves_nothing_running(data, tmp_path):
    made_up_features(Job([data], labels := tmp_path / "labels.csv"))
    with running(data, labels) as (address, process):
        children = psutil.Process(process.pid).children()
        pile = {image["id"]: None for image in ask(f"{address}screen", {"job": "piles"})["screen"]["images"]}
        ask(f"{address}act", {"do": "add", "name": "rare"})
        ask(f"{address}act", {"do": "label", "images": pile, "name": "first"})
    assert pile and read_labels(labels).keys() == pile.keys()
    with reviewing(data, labels) as review:
        assert dict(review.state()["classes"]) == {"first": len(pile), "rare": 0}
    deadline = time.monotonic() + 60
    while any(map(is_working, children)):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def is_working(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_mistakes_get_one_message_and_no_address(data, tmp_path, capsys):
    (other := tmp_path / "other.csv").write_text("image,label\nelsewhere.png,x\n")
    labels = ["--labels", tmp_path / "labels.csv"]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, cause in [
            ([data, *labels, "--port", taken.getsockname()[1]], "Cannot listen"),
            ([tmp_path / "absent", *labels], "absent"),
            ([data, *labels, "--model", tmp_path / "no_run"], "no_run"),
            ([data, "--labels", tmp_path], "not a file"),
            ([data, "--labels", tmp_path / "absent" / "labels.csv"], "no folder"),
            ([data, "--labels", other], "No id"),
        ]:
            assert main([*map(str, arguments), "--no-browser"]) == 2
            out, err = capsys.readouterr()
            assert not out and cause in err and err.count("\n") == 1

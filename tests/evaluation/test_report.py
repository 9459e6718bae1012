"""report.html: its figures, the networks that it can draw, and how a browser shows it."""

import base64
import io
import re
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytensor.tensor as pt
import pytest
from onlooker import needs_chromium, seen_in
from PIL import Image
from scipy.signal import convolve2d

from ndsb import layers
from ndsb.datasets.images.decoding import UnreadableImage
from ndsb.evaluation.count_check import check_counts
from ndsb.evaluation.report.confusion import LARGEST_GROUP, confused_groups
from ndsb.evaluation.report.convolutions import convolution_views
from ndsb.evaluation.report.page import PICTURES_SHOWN, write_report
from ndsb.evaluation.scored import Scored
from ndsb.metrics import class_scores
from ndsb.model.calibration import decide
from ndsb.networks.building import Network

ODD_NAMES = ["other<Biota", "=1+1", "Cératium", "a,b", '"><b>bold</b>', "{{ 7 * 7 }}", "&amp;", "long_" * 30]
CLASSES = ODD_NAMES + [f"taxon_{number}" for number in range(113)]
SIDE = 12


def dataset_of(labels, classes, channels=1):
    def pixels(indices):
        return np.random.default_rng(indices[0]).integers(256, size=(1, channels, SIDE, SIDE), dtype=np.uint8)

    sizes = np.full((len(labels), 2), SIDE)
    return SimpleNamespace(
        ids=[f"{classes[label]}/{row}.png" for row, label in enumerate(labels)],
        classes=classes,
        labels=np.array(labels),
        sizes=sizes,
        pixels=pixels,
        picture=lambda index: np.full((300, 150, 3), (200, 0, 0), np.uint8),
        times=[None] * len(labels),
        samples=[f"<b>{row % 3}" for row in range(len(labels))],
        batch=lambda indices: (pixels(indices), sizes[indices]),
    )


def scored_of(labels, probabilities, classes, thresholds=0.4, novelty=0.0, channels=1):
    decided = decide(probabilities, np.broadcast_to(thresholds, len(classes)), novelty)
    images = np.arange(len(labels))
    return Scored(dataset_of(labels, classes, channels), images, probabilities, decided, novelty + 0.0 * images, images)


def random_scored(classes, size, channels=1):
    rng = np.random.default_rng(0)
    labels = rng.integers(len(classes), size=size)
    answers = np.where(rng.random(size) < 0.6, labels, (labels + rng.integers(4, size=size)) % len(classes))
    sureness = rng.uniform(0.3, 1, (size, 1))
    probabilities = sureness * np.eye(len(classes))[answers] + (1 - sureness) / len(classes)
    return scored_of(labels, probabilities, classes, channels=channels)


def history_of(epochs):
    return [
        {"epoch": n, "train_loss": 2 / n, "validation_loss": 1 + 1 / n, "validation_accuracy": 0.7 - 0.5 / n}
        | ({"norm_<b>": n, "norm_out": 2.0, "clipped_<b>": 0.5, "clipped_out": 0.0} if n > epochs / 2 else {})
        for n in range(1, epochs + 1)
    ]


def with_convolution(rng, inputs, n_classes):
    channels = inputs.images.type.shape[1]
    maps = layers.ConvLayer(rng, pt.sqrt(inputs.images), (4, channels, 3, 3), "valid", name="<mine>").output
    normalised = layers.BatchNormLayer(maps, 4, name="norm", activation=layers.relu).output
    return layers.LogisticLayer(layers.global_pool(normalised), 4, n_classes).logits


def without_convolution(rng, inputs, n_classes):
    return layers.LogisticLayer(inputs.sizes, 2, n_classes).logits


def page_of(folder, scored, build=with_convolution, channels=1, epochs=5):
    network = Network(build, SIDE, len(scored.dataset.classes), channels=channels)
    metrics = {"accuracy": 0.7, "log_loss": 1.2, "macro_f1": 0.5, "epoch": epochs, "unknown_classes": {"<b>new": 3}}
    metrics |= {"n_classes": 3, "n_classes_scored": 2, "never_found": ["<b>rare"]}
    member = SimpleNamespace(model=SimpleNamespace(pixel_scale=255.0), network=network)
    ensemble = SimpleNamespace(members=[member], thresholds=np.full(network.n_classes, 0.4))
    write_report(folder / "report.html", scored, metrics, ensemble, [], check_counts(scored, None), history_of(epochs))
    return (folder / "report.html").read_text("utf-8")


def pictured(page, section):
    return re.findall(r'alt="(\w+/\d+)\.png"', page.partition(f'id="{section}"')[2].partition("</section>")[0])


def test_the_figures_of_five_images_are_those_worked_out_on_paper(tmp_path):
    of_a = np.array([0.85, 0.05, 0.35, 0.15, 0.25])
    scored = scored_of(
        [0, 0, 0, 1, 1], np.transpose([of_a, 1 - of_a]), ["a", "b"], [0.5, 0.7], np.array([0, 0, 0, 0, 2])
    )
    assert np.array(class_scores(scored.labels, scored.likeliest, 2)[:4]).tolist() == [[3, 2], [1, 4], [1, 2], [0, 0]]
    assert np.array(class_scores(scored.labels, scored.decided, 2)[:4]).tolist() == [[3, 2], [1, 2], [1, 1], [1, 1]]
    page = page_of(tmp_path, scored)
    assert (pictured(page, "suspects"), pictured(page, "mistakes")) == (["a/1"], ["a/2"])
    assert f"off by {100 * (0.3 + 0.95 + 0.65 + 0.25) / 5:.1f} percentage points" in page


def test_the_page_keeps_few_pictures(tmp_path):
    page = page_of(tmp_path, random_scored(CLASSES[8:28], 2000))
    assert len({*pictured(page, "suspects"), *pictured(page, "mistakes")}) == 2 * PICTURES_SHOWN


def test_pictures_are_the_originals_unless_those_have_gone(tmp_path):
    def first_picture():
        encoded = re.search(r'<img src="data:image/\w+;base64,(.*?)"', page_of(tmp_path, scored))[1]
        return Image.open(io.BytesIO(base64.b64decode(encoded)))

    def gone(_):
        raise UnreadableImage("It has moved.")

    scored = random_scored(["a", "b"], 100)
    assert first_picture().size == (100, 200) and first_picture().getpixel((9, 9)) == pytest.approx((200, 0, 0), abs=3)
    scored.dataset.picture = gone
    assert first_picture().size == (SIDE, SIDE)


def test_classes_that_are_taken_for_each_other_share_a_small_matrix():
    pairs = Counter({(n, n): 20 for n in range(120)} | {(n, n + 60): 5 for n in range(60)} | {(120, 0): 1})
    groups = confused_groups(pairs)
    assert sorted(index for group in groups for index in group) == list(range(121))
    assert max(map(len, groups)) <= LARGEST_GROUP and len(groups) <= 9
    assert all(n + 60 in group for group in groups for n in group if n < 60)


def test_the_matrices_hold_every_image_once(tmp_path):
    section = page_of(tmp_path, random_scored(CLASSES, 1000)).partition('class="matrices"')[2]
    assert sum(map(int, re.findall(r">(\d+)</td>", section))) == 1000


def test_an_id_that_is_a_whole_path_loses_its_place(tmp_path):
    scored = random_scored(["a", "b"], 100)
    scored.dataset.ids = [f"/home/someone/{image}" for image in scored.dataset.ids]
    page = page_of(tmp_path, scored)
    assert "someone" not in page and re.search(r'alt="a/\d+\.png"', page)


def test_feature_maps_are_the_convolution_after_its_batch_norm():
    network = Network(with_convolution, SIDE, 3)
    image = np.random.default_rng(0).random((1, 1, SIDE, SIDE), np.float32)
    [view] = convolution_views(network, image, np.zeros((1, 2), np.float32))
    expected = [convolve2d(np.sqrt(image[0, 0]), weights[0], "valid").clip(0) for weights in view.filters]
    assert view.name == "<mine>"
    np.testing.assert_allclose(view.maps, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("build", "channels", "epochs", "n_filters"),
    [(with_convolution, 3, 1, 4), (without_convolution, 1, 5000, 0)],
)
def test_any_network_and_length_of_run_makes_a_small_page(tmp_path, build, channels, epochs, n_filters):
    page = page_of(tmp_path, random_scored(CLASSES[:3], 100, channels=channels), build, channels, epochs)
    assert page.count('class="filter"') == n_filters
    assert ("has none of ndsb's convolutions" in page) == (n_filters == 0)
    assert len(page) < 200_000 and not re.search(r"\b(nan|inf)\b[,%<]", page)


@needs_chromium
def test_chromium_shows_121_classes_with_their_names_as_text(tmp_path):
    page_of(tmp_path, random_scored(CLASSES, 1000))
    seen = seen_in(
        tmp_path / "report.html",
        classes='all("#classes tbody th").map(cell => cell.innerText.trim())',
        rows='all(".matrix th.text").map(cell => cell.innerText)',
        curves='all("polyline").map(line => line.getTotalLength())',
    )
    assert seen["classes"] == CLASSES and sorted(seen["rows"]) == sorted(CLASSES)
    assert seen["links"] == seen["sections"] and len(seen["sections"]) == 8
    assert len(seen["pictures"]) > 121 and min(seen["pictures"]) > 0
    assert len(seen["curves"]) == 20 and min(seen["curves"]) > 0
    assert (seen["foreign"], seen["cut_off"], seen["overflow"]) == (0, 0, [False, False])

"""From labels to a series: times, places, periods, ranks and sizes."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from instrument_files import NEW_BIN, flat, write_bin, write_flowcam_run, write_image
from PIL import Image
from tiny_run import probabilities, tiny_run

from ndsb import evaluate
from ndsb.inference.ensemble import load_ensemble
from ndsb.inference.ranks import at_rank
from ndsb.model.calibration import Calibration
from ndsb.predict import main
from ndsb.prediction import job, measuring

TAXONOMY = 'label,group,carbon\n=1+1,big,diatom\nCératium,small,protist\n"a,b",Big,diatom\nkrill,small,protist\n'
DISC = np.where(np.hypot(*np.mgrid[-8:9, -8:9]) < 5, 40, 200).astype(np.uint8)


@pytest.fixture
def tiny(tmp_path_factory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("taxa.csv").write_text(TAXONOMY, encoding="utf-8")
    return tiny_run(tmp_path_factory.getbasetemp())


@pytest.fixture
def predict(tiny):
    def predict(*arguments, status=0):
        assert main([*arguments, f"--model={tiny.run}", "--out=out.csv", "--counts=counts.csv"]) == status
        return (rows_of("out.csv"), rows_of("counts.csv")) if status < 2 else None

    return predict


@pytest.fixture
def pictures(tiny):
    return [np.asarray(Image.open(path)) for path in sorted(tiny.data.glob("*/000[01].png"))]


def rows_of(name):
    with Path(name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def total(rows, column, sample):
    return sum(float(row[column]) for row in rows if row["sample"] == sample)


def write_samples(sizes, pictures, table):
    for name, size in sizes.items():
        for number in range(size):
            write_image(Path(f"in/{name}/{name}{number}.png"), pictures[number % len(pictures)])
    Path("samples.csv").write_text(table, encoding="utf-8")
    return "in", "--samples=samples.csv"


def forbid_the_network(monkeypatch):
    monkeypatch.setattr(job.PageClassifier, "__call__", lambda *_: pytest.fail("a second pass"))


def test_a_period_has_all_the_organisms_over_all_the_water_of_its_samples_that_have_a_volume(predict, pictures):
    table = "sample,volume_l,subsampling,date,lat,lon\na,1,2,2024-12-30 08:00,-54.5,3\nb,3,10,2025-01-02,-54.5,3\n"
    table += "c,,,2025-01-05 23:59,-54.5,3\nd,2,,2025-01-06,10,10\ne,2,,,,\n"
    inputs = write_samples({"a": 3, "b": 2, "c": 4, "d": 1, "e": 1}, pictures, table)
    labels, counts = predict(*inputs, "--sample-by=week")
    assert [row["sample"] for row in labels] == ["2025-W01"] * 9 + ["2025-W02", "e"]
    assert [labels[0][key] for key in ("time", "latitude", "longitude")] == ["2024-12-30T08:00:00Z", "-54.5", "3.0"]
    assert total(counts, "count", "2025-W01") == 9
    assert total(counts, "per_l", "2025-W01") == pytest.approx((3 * 2 + 2 * 10) / 4, rel=1e-5)
    first = counts[0]
    assert (first["millilitres"], first["subsampling"], first["latitude"]) == ("4000", "", "-54.5")
    assert "2 of its 3 samples" in first["note"] and "not pooled" in counts[-1]["note"]
    assert {row["latitude"] for row in predict(*inputs, "--sample-by=month")[1] if row["sample"] == "2025-01"} == {""}


def test_images_without_a_volume_are_pooled_by_their_own_times_and_a_table_may_give_the_periods_volumes(predict):
    for number, seconds in enumerate([1530403199, 1530403200, 1530403300]):
        write_image(Path(f"in/SPC-EAWAG-0P5X-{seconds}000000-3725350526242-00{number}-055-1224-2176-84-64.png"), DISC)
    Path("samples.csv").write_text("sample,volume_ml\n2018-07-01,4\n")
    labels, counts = predict("in", "--sample-by=day", "--samples=samples.csv")
    assert [row["sample"] for row in labels] == ["2018-06-30", "2018-07-01", "2018-07-01"]
    assert total(counts, "per_ml", "2018-07-01") == 0.5 and counts[0]["per_ml"] == ""


def test_an_empty_bin_adds_its_water(predict, pictures):
    write_bin(Path("bins"), NEW_BIN, [(1, 0, 0, pictures[0])])
    write_bin(Path("bins"), NEW_BIN[:13] + "559" + NEW_BIN[16:], [])
    _, counts = predict("bins", "--sample-by=hour")
    assert {row["millilitres"] for row in counts} == {"8"} and total(counts, "per_ml", counts[0]["sample"]) == 1 / 8


@pytest.mark.parametrize(("size", "has_volume"), [(20, True), (10, False)])
def test_a_sample_that_lost_many_images_has_no_concentration(predict, pictures, size, has_volume):
    inputs = write_samples({"a": size}, pictures, "sample,volume_ml\na,1")
    Path("in/a/broken.png").write_text("no picture")
    first, *_ = predict(*inputs, status=1)[1]
    assert bool(first["per_ml"]) == has_volume and "not counted: 1" in first["note"]


def test_a_bin_that_was_unfinished_is_measured_again_once_it_has_grown(predict, pictures):
    images = [(number, 0, 0, picture) for number, picture in enumerate(pictures)]
    roi = write_bin(Path("bins"), NEW_BIN, images).with_suffix(".roi")
    whole = roi.read_bytes()
    roi.write_bytes(whole[:-5])
    labels, counts = predict("bins", "--measure", status=1)
    assert len(labels) == 5 and counts[0]["per_ml"] == ""
    roi.write_bytes(whole)
    labels, counts = predict("bins", "--measure")
    assert len(labels) == 6 and counts[0]["millilitres"] == "4" and all(row["area_px2"] for row in labels)


def test_a_rank_sums_the_saved_probabilities_and_maps_a_persons_labels(tiny, predict, pictures, monkeypatch):
    inputs = write_samples({"a": 6}, pictures, "sample,volume_ml\na,1")
    predict(*inputs)
    assert main(["in", "--format=kaggle", "--out=fine.csv", f"--model={tiny.run}"]) == 0
    fine = np.array(list(probabilities(Path("fine.csv")).values()))
    forbid_the_network(monkeypatch)
    Path("mine.csv").write_text("image,label\na/a0.png,krill\na/a1.png,big\na/a2.png,Cératium\n", encoding="utf-8")
    labels, counts = predict(*inputs, "--classes=taxa.csv", "--rank=Group", "--labels=mine.csv")
    summed = np.c_[fine[:, 0] + fine[:, 2], fine[:, 1]]
    np.testing.assert_allclose([float(row["probability"]) for row in labels], summed.max(axis=1), rtol=1e-6)
    assert [row["best_guess"] for row in labels] == [["big", "small"][best] for best in summed.argmax(axis=1)]
    assert [row["label"] for row in labels[:3]] == ["small", "big", "small"]
    assert [row["class"] for row in counts] == ["big", "small", "unclassified"]


def test_a_ranks_calibration_and_thresholds_come_from_the_sums(tiny):
    fine = load_ensemble([tiny.run])
    held_out = np.array([[0.4, 0.3, 0.3], [0.3, 0.3, 0.4], [0.1, 0.8, 0.1], [0.3, 0.4, 0.3]])
    fine.calibration = Calibration(np.array([2, 0, 1, 0]), held_out, None, np.zeros(3), np.array([0.5, 0.3, 0.2]))
    ranked, _ = at_rank(fine, Path("taxa.csv"), "group")
    assert ranked.calibration.labels.tolist() == [0, 0, 1, 0] and ranked.thresholds.tolist() == [0.5, 0.5]
    np.testing.assert_allclose(ranked.calibration.priors, [0.7, 0.3])


def test_evaluate_scores_the_sums(tiny):
    for options in ["--out=fine"], ["--out=wide", "--classes=taxa.csv", "--rank=group"]:
        assert evaluate.main([str(tiny.data), f"--model={tiny.run}", *options]) == 0
    fine = np.array(list(probabilities(Path("fine/validation.csv")).values()))
    is_small = np.array([row["label"] == "Cératium" for row in rows_of("fine/validation.csv")])
    expected = -np.log(np.where(is_small, fine[:, 1], 1 - fine[:, 1])).mean()
    assert json.loads(Path("wide/metrics.json").read_bytes())["log_loss"] == pytest.approx(expected, abs=1e-5)
    trained = [[int(row["n_train"]) for row in rows_of(f"{name}/class_scores.csv")] for name in ("fine", "wide")]
    assert trained[1] == [trained[0][0] + trained[0][2], trained[0][1]]


def test_sizes_need_no_second_pass_and_never_mix_units(predict, monkeypatch, capsys):
    write_flowcam_run(Path("in/run"), "run", [DISC, flat(200, 9, 9)])
    write_bin(Path("in"), NEW_BIN, [(1, 0, 0, DISC)])
    predict("in")
    forbid_the_network(monkeypatch)
    labels, counts = predict("in", "--measure", "--classes=taxa.csv")
    of_bin, of_run, blank = sorted(labels, key=lambda row: row["image"])
    assert float(of_bin["area_px2"]) == pytest.approx(np.sum(DISC == 40), rel=0.1)
    assert float(of_run["biovolume_um3"]) == pytest.approx(float(of_bin["biovolume_px3"]) * 0.5544**3, rel=1e-4)
    assert of_bin["area_um2"] == of_run["area_px2"] == blank["area_um2"] == counts[0]["biovolume_um3"] == ""
    assert total(counts, "biovolume_um3", "run") == pytest.approx(float(of_run["biovolume_um3"]), rel=1e-4)

    predict("in", "--measure", "--pixel-size=2", status=2)
    assert "state a pixel size of 0.5544" in capsys.readouterr().err
    monkeypatch.setattr(measuring, "_measure_page", lambda *_: pytest.fail("measured twice"))
    Path("samples.csv").write_text(f"sample,pixel_size\n{NEW_BIN},2\n")
    labels, _ = predict("in", "--measure", "--samples=samples.csv")
    scaled = min(labels, key=lambda row: row["image"])
    assert "area_px2" not in scaled and float(scaled["area_um2"]) == 4 * float(of_bin["area_px2"])


def test_other_processes_measure_alike(predict, pictures, monkeypatch):
    inputs = write_samples({"a": 3, "b": 2}, pictures, "sample,pixel_size\na,1\nb,2")
    here = predict(*inputs, "--measure")
    for file in Path(".ndsb").rglob("*.measures"):
        file.unlink()
    monkeypatch.setattr(measuring, "FEWEST_IMAGES_FOR_PROCESSES", 1)
    monkeypatch.setattr(measuring, "save_array", lambda *_: pytest.fail("measured here"))
    assert predict(*inputs, "--measure") == here


def test_features_are_what_the_last_layer_is_given(tiny, pictures):
    write_samples({"a": 2, "b": 1}, pictures, "")
    for name in "kaggle", "features":
        assert main(["in", f"--model={tiny.run}", "--views=1", f"--format={name}", f"--out={name}.csv"]) == 0
    features, weights = np.array(list(probabilities(Path("features.csv"), 6).values())), tiny.model.weights
    odds = np.exp((features @ weights["out_W"] + weights["out_b"]) / tiny.model.temperature)
    found = list(probabilities(Path("kaggle.csv")).values())
    np.testing.assert_allclose(odds / odds.sum(axis=1, keepdims=True), found, atol=1e-5)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--sample-by=day", "state none"),
        ("--rank=genus", "--classes FILE"),
        ("--pixel-size=2", "Add --measure"),
        ("--report=page.csv", "ends in .html"),
        ("--format=dwca", "ends in .zip"),
    ],
)
def test_mistakes_are_refused_before_any_work(predict, option, message, monkeypatch, capsys):
    write_image(Path("in/a.png"), DISC)
    forbid_the_network(monkeypatch)
    predict("in", option, status=2)
    assert message in capsys.readouterr().err

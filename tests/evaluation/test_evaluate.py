import json
import shutil

import numpy as np
import pytest
from PIL import Image
from tiny_run import CLASSES, COLUMNS, assert_same, probabilities, read_table, variant

from ndsb import predict
from ndsb.datasets import Preprocessing, fingerprint
from ndsb.evaluate import main
from ndsb.model.calibration import Calibration, FeatureStatistics
from ndsb.support.run_files import SCORE_FILES
from ndsb.support.tables import writing_table


@pytest.fixture
def data(tiny, tmp_path):
    return shutil.copytree(tiny.data, tmp_path / "data")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "scores"


@pytest.fixture
def evaluate(tiny, out):
    def evaluate(*more, models=(tiny.run,), out=out):
        return main([*map(str, more), f"--out={out}", *(f"--model={model}" for model in models)])

    return evaluate


@pytest.fixture
def held_out(tiny):
    return [image.removeprefix("'") for image in probabilities(tiny.run / "validation.csv")]


def metrics_in(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_a_runs_own_data_gives_its_own_validation(tiny, evaluate, out, capsys):
    assert evaluate(tiny.data) == 0
    assert (out / "validation.csv").read_bytes() == (tiny.run / "validation.csv").read_bytes()
    metrics = metrics_in(out)
    assert (metrics["n_validation"], metrics["n_learnt"]) == (9, 27)
    assert metrics["log_loss"] == pytest.approx(tiny.metrics["log_loss"])
    assert "a model learnt from them: 27." in capsys.readouterr().out


def test_learnt_images_are_known_under_new_names_and_as_jpeg(evaluate, data, held_out, out, capsys):
    for image in held_out:
        (data / image).unlink()
    for path in list(data.rglob("*.png")):
        with Image.open(path) as picture:
            picture.save(path.with_name(f"new_{path.stem}.jpg"), quality=90)
        path.unlink()
    assert evaluate(data) == 2
    assert "No image is left to score: a model learnt from 27 of these 27." in capsys.readouterr().err
    assert not out.exists()


def test_an_ensemble_is_scored_as_it_predicts_on_what_no_model_learnt(tiny, evaluate, held_out, tmp_path, out):
    learnt = fingerprint(np.asarray(Image.open(tiny.data / held_out[-1])))
    changes = {"classes": CLASSES[::-1], "preprocessing": Preprocessing(16, "stretch")}
    other = variant(tiny, tmp_path / "m.h5", fingerprints=learnt[None], **changes)
    assert evaluate(tiny.data, "--views=2", models=[tiny.run, other]) == 0
    metrics, found = metrics_in(out), probabilities(out / "validation.csv")
    assert (metrics["n_learnt"], metrics["views"]) == (28, [2, 2])
    assert [image.removeprefix("'") for image in found] == held_out[:-1]
    options = [f"--model={tiny.run}", f"--model={other}", "--views=2", "--format=kaggle"]
    assert predict.main([str(tiny.data), *options, f"--out={tmp_path / 'p.csv'}"]) == 0
    assert_same(probabilities(tmp_path / "p.csv"), found)


def test_classes_are_matched_by_name_and_unknown_ones_left_out(tiny, evaluate, data, out, capsys):
    (data / "=1+1").rename(data / "zoea")
    assert evaluate(data) == 0
    header, rows = read_table(out / "validation.csv")
    assert header == ["image", "label", *COLUMNS]
    assert [row[1] for row in rows] == ["Cératium"] * 3 + ["a,b"] * 3
    table, labels = np.array([row[2:] for row in rows], float), [1, 1, 1, 2, 2, 2]
    metrics = metrics_in(out)
    assert metrics["log_loss"] == pytest.approx(-np.log(table[range(6), labels]).mean())
    assert metrics["accuracy"] == pytest.approx(np.mean(table.argmax(axis=1) == labels))
    assert (metrics["unknown_classes"], metrics["n_learnt"]) == ({"zoea": 12}, 18)
    assert "does not know their class: 12, in zoea." in capsys.readouterr().out


def test_data_with_no_known_class_is_a_mistake(tiny, evaluate, tmp_path, capsys):
    assert evaluate(tiny.data, models=[variant(tiny, tmp_path / "m.h5", classes=["x", "y", "z"])]) == 2
    assert "knows none of these classes: =1+1, Cératium, a,b" in capsys.readouterr().err


def test_a_list_chooses_the_images_but_cannot_bring_back_learnt_ones(tiny, evaluate, held_out, tmp_path, out):
    everything = [path.relative_to(tiny.data).as_posix() for path in tiny.data.rglob("*.png")]
    for listed, counts in [(held_out[-2:], (2, 0)), (everything, (9, 27))]:
        (tmp_path / "list.txt").write_text("\n".join(listed), "utf-8")
        assert evaluate(tiny.data, f"--validation-list={tmp_path / 'list.txt'}") == 0
        assert (metrics_in(out)["n_validation"], metrics_in(out)["n_learnt"]) == counts


def test_an_unreadable_file_is_named_and_the_rest_scored(evaluate, data, held_out, out):
    (data / held_out[0]).write_bytes(b"")
    assert evaluate(data) == 1
    metrics = metrics_in(out)
    assert (metrics["n_validation"], metrics["skipped"]) == (8, 1)
    assert list(metrics["skipped_images"]) == held_out[:1]


def test_a_runs_own_scores_are_not_overwritten(tiny, evaluate, tmp_path, capsys):
    run = shutil.copytree(tiny.run, tmp_path / "run")
    assert evaluate(tiny.data, out=run) == 2
    assert "holds a run" in capsys.readouterr().err
    assert metrics_in(run) == tiny.metrics


def test_the_report_is_the_same_each_time_and_names_no_place(tiny, evaluate, tmp_path, out):
    assert evaluate(tiny.data) == evaluate(tiny.data, out=tmp_path / "again") == 0
    page = (out / "report.html").read_text("utf-8")
    assert page == (tmp_path / "again" / "report.html").read_text("utf-8")
    assert f"<dd>{tiny.metrics['log_loss']:.3f}</dd>" in page and "a model learnt from them: 27." in page
    assert all(name in page for name in CLASSES) and str(tmp_path.parent) not in page


def calibrated_on(tiny, images, share, path):
    fingerprints = np.array([fingerprint(np.asarray(Image.open(tiny.data / image))) for image in images])
    even = np.full((len(images), 3), 1 / 3)
    calibration = Calibration(np.zeros(len(images), int), even, fingerprints, even[0], even[0])
    return variant(tiny, path, calibration=calibration, training=tiny.model.training | {"calibration": share})


@pytest.mark.parametrize(
    ("share", "counts", "said"),
    [(0.1, [7, 2, 0], "was calibrated on them: 2."), (0, [9, 0, 2], "were chosen, which flatters it: 2.")],
)
def test_calibration_images_are_left_out_unless_they_are_the_runs_validation(
    tiny, evaluate, held_out, tmp_path, out, capsys, share, counts, said
):
    assert evaluate(tiny.data, models=[tiny.run, calibrated_on(tiny, held_out[:2], share, tmp_path / "m.h5")]) == 0
    assert [metrics_in(out)[key] for key in ("n_validation", "n_calibrated", "n_chosen_on")] == counts
    assert said in capsys.readouterr().out


def test_only_learnt_and_calibration_images_leave_nothing_to_score(tiny, evaluate, held_out, tmp_path, capsys):
    assert evaluate(tiny.data, models=[calibrated_on(tiny, held_out, 0.1, tmp_path / "m.h5")]) == 2
    assert "learnt from 27 of these 36 and was calibrated on 9." in capsys.readouterr().err


def test_labels_are_merged_and_dropped_as_in_training(tiny, evaluate, data, tmp_path, out, capsys):
    (data / "=1+1").rename(data / "zoea")
    (data / "a,b").rename(data / "bubbles")
    (tmp_path / "list.txt").write_text("\n".join(f"{p.parent.name}/{p.name}" for p in data.rglob("*.png")), "utf-8")
    model = variant(tiny, tmp_path / "m.h5", merges={"zoea": "Cératium", "bubbles": ""})
    assert evaluate(data, f"--validation-list={tmp_path / 'list.txt'}", models=[model]) == 0
    assert [row[1] for row in read_table(out / "validation.csv")[1]] == ["Cératium"] * 6
    assert (metrics_in(out)["n_dropped"], metrics_in(out)["unknown_classes"]) == (12, {})
    assert "training dropped their class: 12." in capsys.readouterr().out


@pytest.mark.parametrize(("distance", "n_novel"), [(0, 0), (2, 9)])
def test_images_that_do_not_suit_the_model_get_the_fine_tuning_command(
    tiny, evaluate, tmp_path, out, capsys, distance, n_novel
):
    statistics = FeatureStatistics(np.zeros((6, 6), np.float32), np.full((1, 6), distance, np.float32))
    assert evaluate(tiny.data, models=[variant(tiny, tmp_path / "m.h5", statistics=statistics)]) == 0
    assert metrics_in(out)["n_novel"] == n_novel
    assert (f"--init {tmp_path.as_posix()}/m.h5" in capsys.readouterr().err) == (n_novel > 0)
    assert ("needs fine-tuning" in (out / "report.html").read_text("utf-8")) == (n_novel > 0)


def test_a_class_of_one_image_is_scored_without_remark(evaluate, data, held_out, out, capsys):
    kept = data / held_out[0]
    for path in set(kept.parent.iterdir()) - {kept}:
        path.unlink()
    assert evaluate(data) == 0
    assert metrics_in(out)["n_validation"] == 7
    assert "only one image" not in capsys.readouterr().err


def test_the_headline_names_classes_that_were_never_found(tiny, evaluate, tmp_path, out, capsys):
    weights = {name: np.zeros_like(value) for name, value in tiny.model.weights.items()}
    assert evaluate(tiny.data, models=[variant(tiny, tmp_path / "m.h5", weights=weights, class_sizes=[5, 6, 7])]) == 0
    said = capsys.readouterr().out
    assert "accuracy 33.3% and macro F1 0.167" in said and "never found: 2 of 3 (Cératium, a,b)." in said
    assert metrics_in(out)["macro_f1"] == pytest.approx(1 / 6)
    assert [row[1] for row in read_table(out / "class_scores.csv")[1]] == ["5", "6", "7"]


def test_the_checked_counts_are_those_of_predict(tiny, evaluate, data, tmp_path, out):
    (data / "a,b").rename(data / "zoea")
    images = sorted(data.rglob("*.png"))
    with writing_table(tmp_path / "t.csv", ["image", "label", "sample"]) as write_row:
        for number, path in enumerate(images):
            write_row([path.relative_to(tmp_path).as_posix(), path.parent.name, f"s{number % 2}"])
    labels = np.arange(60) % 3
    held = np.float32(0.1 + 0.7 * np.eye(3)[(labels + (np.arange(60) < 9)) % 3])
    none = tiny.model.fingerprints[:0]
    calibration = Calibration(labels, held, none, np.full(3, 0.4), np.full(3, 1 / 3))
    model = variant(tiny, tmp_path / "m.h5", fingerprints=none, calibration=calibration)
    assert evaluate(tmp_path / "t.csv", models=[model]) == 0
    options = [f"--model={model}", f"--out={tmp_path / 'p.csv'}", f"--counts={tmp_path / 'c.csv'}"]
    assert predict.main([str(tmp_path / "t.csv"), *options]) == 0
    checked, counted = read_table(out / "count_check.csv")[1], read_table(tmp_path / "c.csv")[1]
    assert [row[:3] for row in checked] == [[*row[:2], "0" if row[1] == "a,b" else "6"] for row in counted]
    assert [list(map(float, row[3:])) for row in checked] == [list(map(float, row[2:6])) for row in counted]


def test_a_persons_labels_win_and_a_models_are_never_scored(tiny, evaluate, held_out, tmp_path, out, capsys):
    flat = tmp_path / "flat"
    flat.mkdir()
    for number, image in enumerate(held_out[:3]):
        shutil.copy(tiny.data / image, flat / f"{number}.png")
    table = "image,label,model_label\n0.png,Cératium,Cératium\n1.png,Cératium,Cératium\n2.png,{},Cératium\n"
    (tmp_path / "labels.csv").write_text(table.format("Cératium"), "utf-8")
    assert evaluate(flat, f"--labels={tmp_path / 'labels.csv'}") == 2
    assert "Only a model has labelled" in capsys.readouterr().err
    (tmp_path / "labels.csv").write_text(table.format('"a,b"'), "utf-8")
    assert evaluate(flat, f"--labels={tmp_path / 'labels.csv'}") == 0
    assert [row[:2] for row in read_table(out / "validation.csv")[1]] == [["2.png", "a,b"]]
    assert "only a model labelled them: 2." in capsys.readouterr().out


def test_folders_that_choose_a_split_cannot_bring_back_learnt_images(evaluate, data, held_out, tmp_path, out):
    for number, path in enumerate(sorted(data.rglob("*.png"))):
        place = tmp_path / "split" / ("train", "val", "test")[number % 3] / path.parent.name
        place.mkdir(parents=True, exist_ok=True)
        path.rename(place / path.name)
    assert evaluate(tmp_path / "split") == 0
    assert (metrics_in(out)["n_validation"], metrics_in(out)["n_learnt"]) == (9, 27)


@pytest.mark.parametrize("name", SCORE_FILES)
def test_a_persons_file_is_left_alone_and_nothing_is_written(tiny, evaluate, out, capsys, name):
    out.mkdir()
    (out / name).write_text("mine")
    assert evaluate(tiny.data) == 2
    assert "left alone" in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in out.iterdir()] == [(name, "mine")]


def test_our_scores_are_replaced_unless_they_are_read_or_edited(evaluate, data, capsys):
    assert evaluate(data, out=data) == 0
    first = metrics_in(data)
    assert evaluate(data, out=data) == 0 and metrics_in(data) == first
    assert evaluate(data / "validation.csv", out=data) == 2
    assert "This command reads" in capsys.readouterr().err
    with (data / "class_scores.csv").open("a") as file:
        file.write("a remark")
    assert evaluate(data, out=data) == 2
    assert "has been changed" in capsys.readouterr().err

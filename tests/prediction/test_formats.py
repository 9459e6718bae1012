"""What a lab gets from `predict`: honest labels, its own tools' formats, and counts."""

import csv
import shutil
from collections import Counter
from datetime import datetime
from pathlib import Path

import h5py
import numpy as np
import pytest
from instrument_files import NEW_BIN, OLD_BIN, flat, write_bin, write_ecotaxa
from PIL import Image
from tiny_run import CLASSES, COLUMNS, probabilities, read_table, variant

from ndsb.datasets import UnreadableImage, listing
from ndsb.datasets.sources import ifcb
from ndsb.inference.ensemble import Ensemble, load_ensemble
from ndsb.model.calibration import FeatureStatistics
from ndsb.predict import main
from ndsb.prediction import job, pages, results
from ndsb.prediction.given_labels import given_labels

EMPTY_BIN = "D20200102T000000_IFCB001"


@pytest.fixture(autouse=True)
def in_small_pages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(listing, "RECORDS_IN_A_PAGE", 5)
    monkeypatch.setattr(pages, "IMAGES_IN_A_PAGE", 4)


@pytest.fixture
def model(tiny, tmp_path, monkeypatch):
    """It gives every image the class `sure`, with probability 0.6, which is too little if `doubted`."""

    def model(sure=1, doubted=False, **changes):
        monkeypatch.setattr(Ensemble, "thresholds", np.full(3, 0.7 if doubted else 0.5))
        weights = {"out_W": np.zeros((6, 3), "float32"), "out_b": np.log(np.eye(3, dtype="float32")[sure] * 2 + 1)}
        usual = {"weights": tiny.model.weights | weights, "temperature": 1.0, "statistics": None}
        return f"--model={variant(tiny, tmp_path / 'm.h5', **usual | changes)}"

    return model


@pytest.fixture
def bins(tiny, tmp_path):
    pictures = [np.asarray(Image.open(path)) for path in sorted(tiny.data.glob("*/000[01].png"))]
    write_bin(tmp_path / "bins", NEW_BIN, [(n, 0, 0, picture) for n, picture in enumerate([flat(0, 0, 0), *pictures])])
    write_bin(tmp_path / "bins", OLD_BIN, [(1, 0, 0, pictures[0])])
    return str(write_bin(tmp_path / "bins", EMPTY_BIN, []).parent)


def rows_of(path, **dialect):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file, **dialect))


def doubts(path):
    return {(row["label"], row["model_label"], row["best_guess"], row["reason"]) for row in rows_of(path)}


def test_a_blank_image_is_called_so(model, tmp_path):
    Image.fromarray(flat(200, 30, 30)).save("1.png")
    assert main(["1.png", model(), "--out=out.csv"]) == 0
    assert doubts(tmp_path / "out.csv") == {("unclassified", "unclassified", "Cératium", "blank")}


def test_a_doubtful_image_is_unclassified(tiny, model, tmp_path, capsys):
    assert main([str(tiny.data), model(doubted=True), "--out=out.csv"]) == 0
    assert doubts(tmp_path / "out.csv") == {("unclassified", "unclassified", "Cératium", "doubtful")}
    said = capsys.readouterr()
    assert "Unclassified: 36" in said.out and "suit" not in said.err


def test_an_input_unlike_anything_learnt_gets_the_fine_tuning_command(tiny, model, tmp_path, capsys):
    far = FeatureStatistics(np.eye(6, dtype="float32"), np.full((1, 6), 99, "float32"))
    assert main([str(tiny.data), model(statistics=far), "--out=out.csv"]) == 0
    assert doubts(tmp_path / "out.csv") == {("unclassified", "unclassified", "Cératium", "novel")}
    assert f"ndsb train LABELLED --recipe fast --init {tmp_path.as_posix()}/m.h5 --minutes 5" in capsys.readouterr().err


@pytest.mark.parametrize(("usual", "warns"), [([0.4] * 3, True), ([0.4, 0.6, 0.4], False), (None, False)])
def test_an_input_that_is_mostly_further_off_than_its_class_usually_is_does_not_suit(tiny, model, capsys, usual, warns):
    more = {"usual": np.float32(usual)} if usual else {}
    changed = model(
        statistics=FeatureStatistics(np.zeros((6, 6), "float32"), np.eye(1, 6, dtype="float32") / 2, **more)
    )
    assert main([str(tiny.data), changed, "--out=out.csv"]) == 0
    assert (f"do not suit the model: {tiny.data}" in capsys.readouterr().err) == warns


def test_one_sample_that_does_not_suit_is_marked_though_its_input_suits(model, bins, tmp_path, monkeypatch):
    monkeypatch.setattr(results, "suits_model", lambda _, likeliest, *rest: len(likeliest) != 1)
    assert main([bins, model(), "--out=out.csv", "--counts=counts.csv"]) == 0
    assert {row["sample"] for row in rows_of(tmp_path / "counts.csv") if "not suit" in row["note"]} == {OLD_BIN}


def test_each_bin_gets_a_class_file_with_its_own_scores(tiny, bins, tmp_path):
    for options in ["--format=ifcb", "--out=out"], ["--format=kaggle", "--out=scores.csv"], ["--out=labels.csv"]:
        assert main([bins, f"--model={tiny.run}", *options]) == 0
    scores, labels = probabilities(tmp_path / "scores.csv"), read_table(tmp_path / "labels.csv")[1]
    in_ascii = dict(zip([*COLUMNS, "unclassified"], [b"=1+1", rb"C\xe9ratium", b"a,b", b"unclassified"], strict=True))
    for name, numbers in {NEW_BIN: [2, 3, 4, 5, 6, 7], OLD_BIN: [1], EMPTY_BIN: []}.items():
        with h5py.File(tmp_path / f"out/{name}_class.h5") as file:
            expected = np.reshape([scores[f"{name}_{number:05}"] for number in numbers], (-1, 3))
            np.testing.assert_allclose(file["output_scores"][:], expected, rtol=1e-6)
            assert file["roi_numbers"][:].tolist() == numbers
            assert file["output_classes"][:].tolist() == expected.argmax(axis=1).tolist()
            assert list(file["class_name"]) == [in_ascii[row[2]] for row in labels if row[1] == name]
            assert list(file["class_labels"]) == list(in_ascii.values())[:3]
            assert list(file["class_labels_utf8"].asstr()) == CLASSES
            about = dict(file["metadata"].attrs)
            assert datetime.fromisoformat(about.pop("timestamp")).tzinfo
            assert about == {"bin_id": name, "version": "v3", "model_id": file["classifier_name"].asstr()[0]}


def test_a_grown_folder_costs_only_its_new_images_and_gives_a_fresh_runs_tables(tiny, bins, tmp_path, monkeypatch):
    seen, roi = [], tmp_path / "bins" / f"{OLD_BIN}.roi"

    def prepare(classifier, read, prepare=job.PageClassifier._prepare):
        seen.append(read)
        return prepare(classifier, read)

    def run(folder, name, *more, status=0):
        seen.clear()
        options = [f"--format={name}", f"--out={folder}/{name}", f"--counts={folder}/counts.csv", *more]
        assert main([bins, f"--model={tiny.run}", *options]) == status
        return len(seen)

    def class_files():
        return {path.name.removesuffix("_class.h5"): path.stat().st_ino for path in tmp_path.glob("nightly/ifcb/*.h5")}

    def rewritten(before):
        return {name for name, _ in class_files().items() - before.items()}

    monkeypatch.setattr(job.PageClassifier, "_prepare", prepare)
    pixels = roi.read_bytes()
    roi.write_bytes(pixels[:9])
    assert run("nightly", "ifcb", status=1) == 6 + 1  # The short bin is tried too.
    before, earlier = class_files(), "D20190101T000000_IFCB001"
    roi.write_bytes(pixels)
    write_bin(tmp_path / "bins", earlier, [(n, 0, 0, np.eye(9, dtype=np.uint8) * 99 * n) for n in (1, 2)])
    assert run("nightly", "ifcb") == 3 and rewritten(before) == {OLD_BIN, earlier}
    assert (run("nightly", "kaggle"), run("fresh", "kaggle")) == (0, 9)
    for name in "kaggle", "counts.csv":
        assert (tmp_path / "nightly" / name).read_bytes() == (tmp_path / "fresh" / name).read_bytes()

    before = class_files()
    (tmp_path / "mine.csv").write_text(f"image,label\n{NEW_BIN}_00002,unclassified")
    (tmp_path / "samples.csv").write_text(f"sample,volume_ml\n{OLD_BIN},2")
    assert run("nightly", "ifcb", "--labels=mine.csv", "--samples=samples.csv") == 0 and rewritten(before) == {NEW_BIN}


def test_a_bin_is_opened_again_only_once_one_of_its_files_has_changed(tiny, bins, tmp_path, monkeypatch):
    def volumes_after_a_run():
        assert main([bins, f"--model={tiny.run}", "--format=ifcb", "--out=out", "--counts=counts.csv"]) == 0
        return {row["sample"]: row["millilitres"] for row in rows_of(tmp_path / "counts.csv")}

    def rows(adc, rows=ifcb._rows):
        opened.add(Path(adc.location).stem)
        return rows(adc)

    before, opened = volumes_after_a_run(), set()
    monkeypatch.setattr(ifcb, "_rows", rows)
    (tmp_path / "bins" / f"{NEW_BIN}.hdr").write_text("runTime: 720\r\ninhibitTime: 240\r\n")
    assert volumes_after_a_run() == before | {NEW_BIN: "2"} and opened - {EMPTY_BIN, OLD_BIN} == {NEW_BIN}
    opened.clear()
    assert volumes_after_a_run() == before | {NEW_BIN: "2"} and NEW_BIN not in opened


def test_a_bin_that_changes_after_it_was_listed_keeps_its_rows(bins, tmp_path):
    listed = listing.list_images([Path(bins)], labelled=False)
    ids = [record.id for record in listed]
    write_bin(tmp_path / "bins", NEW_BIN, [(n, 0, 0, flat(9)) for n in range(3)])
    assert [record.id for record in listed] == ids
    with pytest.raises(UnreadableImage, match="has changed"):
        list(listed)[5].read()


def test_another_classifiers_file_is_refused_before_any_work(tiny, bins, tmp_path, monkeypatch, capsys):
    monkeypatch.delattr(Ensemble, "answer")
    (theirs := tmp_path / "bins" / f"{EMPTY_BIN}_class.h5").write_text("theirs")
    assert main([bins, f"--model={tiny.run}", "--format=ifcb", "--out=bins"]) == 2
    assert theirs.name in capsys.readouterr().err and theirs.read_text() == "theirs"


def test_a_persons_labels_replace_the_models_in_every_format_and_reach_the_counts(model, bins, tmp_path, monkeypatch):
    first, second, third, fourth = ids = [f"{NEW_BIN}_{number:05}" for number in range(2, 6)]
    rows = f'{first},"A,B",\n{second},krill,\n{third},old name,spot_check\n{fourth},unclassified,'
    (tmp_path / "mine.csv").write_text(f"image,label,source\n{rows}")
    seen, fixed = {}, [bins, model(merges={"old name": "Cératium"}), "--labels=mine.csv"]

    def count_samples(samples, *more, count=results.count_samples):
        seen.update({sample.name: sample for sample in samples})
        return count(samples, *more)

    monkeypatch.setattr(results, "count_samples", count_samples)
    for name in "kaggle", "ifcb", "ecotaxa", "labels":
        assert main([*fixed, f"--format={name}", f"--out={name}", "--counts=counts.csv"]) == 0

    expected = ["a,b", "krill", "Cératium", "unclassified", "Cératium", "Cératium"]
    labels = [row for row in rows_of(tmp_path / "labels") if row["sample"] == NEW_BIN]
    assert [row["label"] for row in labels] == expected and {row["model_label"] for row in labels} == {"Cératium"}
    assert [row["source"] for row in labels] == ["table", "table", "spot_check", "table", "model", "model"]
    scores = [[0, 0, 1, 0], [0, 0, 0, 1], [0, 1, 0, 0], [0.2, 0.6, 0.2, 0]]
    np.testing.assert_allclose([probabilities(tmp_path / "kaggle", 4)[id_] for id_ in ids], scores, atol=1e-6)
    with h5py.File(tmp_path / f"ifcb/{NEW_BIN}_class.h5") as file:
        np.testing.assert_allclose(file["output_scores"][:4], scores, atol=1e-6)
        assert list(file["class_name"][:2]) == [b"a,b", b"krill"] == list(file["class_labels"][2:])
    assert [list(row.values())[1:3] for row in rows_of(tmp_path / "ecotaxa", delimiter="\t")[1:4]] == [
        ["validated", name] for name in expected[:3]
    ]
    counts = {row["class"]: int(row["count"]) for row in rows_of(tmp_path / "counts.csv") if row["sample"] == NEW_BIN}
    assert Counter(counts) == Counter(expected)
    assert seen[NEW_BIN].spot_checked.tolist() == [False, False, True, False, False, False]


def test_a_spot_check_of_a_learnt_image_is_only_a_label(tiny, tmp_path, capsys):
    ids = [record.id for record in listing.list_images([tiny.data], labelled=False)]
    with (tmp_path / "mine.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["image", "label", "source"], *([id_, "a,b", "spot_check"] for id_ in ids)])
    images = listing.list_images([tiny.data], labelled=False)
    given = given_labels(tmp_path / "mine.csv", images, load_ensemble([tiny.run]))
    held_out = {row[0].removeprefix("'") for row in read_table(tiny.run / "validation.csv")[1]}
    assert held_out <= {id_ for id_, is_check in zip(ids, given.spot_checked, strict=True) if is_check}
    assert (~given.spot_checked).sum() == len(tiny.model.fingerprints) and (given.labels == 2).all()
    assert f"{len(tiny.model.fingerprints)} of 36" in capsys.readouterr().err


def test_only_the_changed_rows_of_an_edited_result_are_a_persons(model, bins, tmp_path):
    assert main([bins, model(), "--out=out.csv"]) == 0
    (tmp_path / "mine.csv").write_bytes((tmp_path / "out.csv").read_bytes().replace("Cératium".encode(), b"krill", 1))
    assert main([bins, model(sure=2), "--out=out.csv", "--labels=mine.csv"]) == 0
    found = [(row["label"], row["source"]) for row in rows_of(tmp_path / "out.csv")]
    assert found == [("krill", "edited"), *[("a,b", "model")] * 6]


def test_a_class_file_has_all_that_smhis_has(tiny, real_data, tmp_path):
    name = "D20220522T003051_IFCB134_class.h5"
    assert main([str(real_data / "ifcb/smhi"), f"--model={tiny.run}", "--format=ifcb", "--out=out"]) == 1
    with h5py.File(tmp_path / "out" / name) as ours, h5py.File(real_data / "ifcb/smhi" / name) as theirs:
        assert list(ours["roi_numbers"]) == list(theirs["roi_numbers"])
        for key, data in theirs.items():
            assert (ours[key].ndim, ours[key].dtype.kind) == (data.ndim, data.dtype.kind)


@pytest.mark.parametrize(
    ("sure", "doubted", "label", "predicted", "blank"),
    [
        (1, False, "Cératium", ["predicted", "Cératium", "77"], ["predicted", "Cératium", "77"]),
        (0, False, "'=1+1", ["predicted", "'=1+1", ""], ["predicted", "'=1+1", ""]),
        (1, True, "unclassified", ["predicted", "krill", "5"], None),
    ],
)
def test_ecotaxa_gets_no_row_that_undoes_a_decision(tiny, model, tmp_path, sure, doubted, label, predicted, blank):
    shutil.copy(tiny.data / "a,b/0000.png", "1.png")
    rows = [
        [status, "1.png", "s", status, "krill", "5"] for status in ("validated", "dubious", "discarded", "predicted")
    ]
    table = write_ecotaxa(tmp_path / "ecotaxa_in.tsv", [*rows, ["-7", "1.png", "s", "", "", ""]])
    chosen = model(sure, doubted, category_ids={"Cératium": "77"})
    assert main([str(table), chosen, "--format=ecotaxa", "--out=ecotaxa_out.tsv"]) == 0
    assert (tmp_path / "ecotaxa_out.tsv").read_bytes().startswith(b"\xef\xbb\xbfobject_id\tobject_annotation_status\t")
    assert [list(row.values()) for row in rows_of(tmp_path / "ecotaxa_out.tsv", delimiter="\t")] == [
        ["[t]"] * 6 + ["[f]"],
        ["predicted", *predicted, label, "s", "0.600000"],
        *([["-7", *blank, label, "s", "0.600000"]] if blank else []),
    ]


def test_image_files_go_to_ecotaxa_as_new_objects(tiny, model, tmp_path, capsys):
    assert main([str(tiny.data), model(doubted=True), "--format=ecotaxa", "--out=out.tsv"]) == 0
    last = rows_of(tmp_path / "out.tsv", delimiter="\t")[-1]
    assert (last["img_file_name"], last["sample_id"]) == ("a,b/0011.png", "a,b")
    assert list(last.values())[1:5] == ["predicted", "Cératium", "", "unclassified"]
    assert "Rename it, as ecotaxa_out.tsv" in capsys.readouterr().out


def test_counts_follow_the_labels_and_use_each_volume_that_is_known(tiny, bins, tmp_path):
    (tmp_path / "samples.csv").write_text(f"sample,volume_l,subsampling\n{OLD_BIN},0.002,8")
    options = [f"--model={tiny.run}", "--out=out.csv", "--counts=new/counts.csv", "--samples=samples.csv"]
    assert main([bins, str(tiny.data), *options]) == 0
    counts = rows_of(tmp_path / "new/counts.csv")
    labelled = Counter((row["sample"], row["label"]) for row in rows_of(tmp_path / "out.csv"))
    assert Counter({(row["sample"], row["class"]): int(row["count"]) for row in counts}) == labelled
    water = {NEW_BIN: ("4", "1"), EMPTY_BIN: ("4", "1"), OLD_BIN: ("2", "8")} | dict.fromkeys(COLUMNS, ("", "1"))
    assert {row["sample"]: (row["millilitres"], row["subsampling"]) for row in counts} == water


def test_a_sample_with_unreadable_images_says_so_and_gets_no_false_concentration(tiny, tmp_path):
    readable, images = {"lost": 0, "damaged": 3, "nearly_whole": 30, "whole": 3}, sorted(tiny.data.glob("*/*.png"))
    for name, count in readable.items():
        (folder := tmp_path / "cruise" / name).mkdir(parents=True)
        for number, image in enumerate(images[:count]):
            shutil.copy(image, folder / f"{number}.png")
        if name != "whole":
            (folder / "empty.png").touch()
    (tmp_path / "samples.csv").write_text("sample,volume_ml\n" + "".join(f"{name},2\n" for name in readable))
    assert main(["cruise", f"--model={tiny.run}", "--out=out.csv", "--counts=c.csv", "--samples=samples.csv"]) == 1
    found = {
        row["sample"]: (bool(row["per_ml"]), "not counted: 1" in row["note"]) for row in rows_of(tmp_path / "c.csv")
    }
    assert found == {
        "lost": (False, True),
        "damaged": (False, True),
        "nearly_whole": (True, True),
        "whole": (True, False),
    }


def test_scattered_samples_get_their_own_scores_also_after_a_stop(tiny, tmp_path, monkeypatch, capsys):
    images, seen = sorted(tiny.data.glob("*/*.png"))[::3], {}
    with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["image", "sample"], *zip(images, "abbabaaabbab", strict=True)])
    arguments = ["t.csv", f"--model={tiny.run}", "--format=kaggle", "--out=out.csv", "--counts=counts.csv"]

    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(results, "count_samples", interrupted)
    assert main(arguments) == 130 and not (tmp_path / "out.csv").exists()
    monkeypatch.setattr(job, "write_counts", lambda path, _: path.touch())
    monkeypatch.setattr(
        results, "count_samples", lambda samples, *_: seen.update({s.name: s.probabilities[:] for s in samples})
    )
    assert main(arguments) == 0 and "Resuming after 12 of 12" in capsys.readouterr().err
    scores = np.array(list(probabilities(tmp_path / "out.csv").values()))
    np.testing.assert_allclose(seen["b"], scores[[1, 2, 4, 8, 9, 11]], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--format=ifcb", "--out=out"], "is for IFCB bins"),
        (["--format=ifcb", "--out=samples.csv"], "is not a folder"),
        (["--out=out.csv", "--format=kaggle", "--samples=samples.csv"], "Add --counts"),
        (["--out=out.csv", "--counts=./out.csv"], "the same file"),
        (["--out=out.csv", "--counts=samples.csv", "--samples=samples.csv"], "Choose another --counts"),
        (["--out=out.csv", "--counts=counts.csv", "--samples=samples.csv"], "names none of these samples"),
        (["--out=labels.csv"], "no record of writing it"),
        (["--out=out.csv", "--labels=samples.csv"], "lacks the columns"),
    ],
)
def test_a_mistake_is_refused_before_any_work(tiny, tmp_path, capsys, options, message):
    shutil.copy(tiny.data / "a,b/0000.png", "1.png")
    (tmp_path / "labels.csv").write_text("image,label\n1.png,krill")
    (tmp_path / "samples.csv").write_text("sample,volume_ml\nelsewhere,5")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main([".", f"--model={tiny.run}", *options]) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

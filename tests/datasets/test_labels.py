import numpy as np
import pytest
from instrument_files import flat, write_bin
from PIL import Image

from ndsb.datasets import Preprocessing, Record, load_dataset
from ndsb.datasets.labels import Label, read_labels
from ndsb.datasets.selection import select_images
from ndsb.errors import UserError

PREDICTED = "image,sample,label,probability,model_label,source\n"


@pytest.fixture
def table(tmp_path):
    def write(text, name="labels.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def folder_of(root, ids):
    for seed, id_ in enumerate(ids.split()):
        (root / id_).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (9, 12), np.uint8)).save(root / id_)
    return root


def labels_of(*inputs, **options):
    return {record.id: record.label for record in select_images(inputs, **options).records}


def test_only_changed_rows_of_a_prediction_and_those_with_a_source_are_a_persons(table):
    rows = "1,s,a,.9,a,model\n2,s,b,.9,a,model\n3,s,a,.9,a,Spot check\n4,s,a,.2,unclassified,\n5,s,,.9,a,model\n"
    assert read_labels(table(PREDICTED + rows + "6,s,Unclassified,.9,a,model")) == {
        "1": Label("a", "model", False),
        "2": Label("b", "edited", True),
        "3": Label("a", "spot_check", True),
        "4": Label("a", "edited", True),
        "6": Label("unclassified", "edited", True),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,label\n1,a\n1,b", "line 3: 1 is a further up, and b here"),
        ("image,label\n,a", "line 2: it names no image"),
        ("image,sample,label,probability\n1,s,a,0.9", "nothing tells which rows a person gave"),
        ("picture,name\n1,a", "Give it the header image,label"),
    ],
)
def test_unclear_labels_are_refused(table, text, message):
    with pytest.raises(UserError, match=message):
        read_labels(table(text))


@pytest.mark.parametrize("samples", ["st1 st2 st3", "north south east", "st1 st2 a"])
def test_sample_folders_never_become_classes(tmp_path, table, samples):
    x, y, z = samples.split()
    cruise = folder_of(tmp_path / "cruise", f"{x}/1.png {x}/2.png {y}/3.png {y}/4.png {z}/5.png")
    selection = select_images([cruise], labels=table(f"image,label\n{x}/1.png,a\n{y}/3.png,b\n{y}/4.png,NA"))
    assert {(record.label, record.sample) for record in selection.records} == {("a", x), ("b", y)}
    assert "Images left out for having no label: 3." in selection.notes


@pytest.mark.parametrize("wrapper", ["", "sorted/"])
def test_fixes_win_over_class_folders_by_the_ids_of_predict_or_of_train(tmp_path, table, wrapper):
    folder_of(tmp_path / "data/sorted", "a/1.png a/2.png a/3.png b/4.png b/5.png c/6.png")
    rows = "".join(wrapper + row for row in ("a/1.png,B\n", "a/2.png,new\n", "b/4.png,unclassified\n", "b/5.png,\n"))
    expected = {"a/1.png": "b", "a/2.png": "new", "a/3.png": "a", "b/5.png": "b", "c/6.png": "c"}
    assert labels_of(tmp_path / "data", labels=table("image,label\n" + rows)) == expected


def test_class_folders_and_a_cruise_may_be_named_together(tmp_path, table):
    inputs = folder_of(tmp_path / "old", "a/1.png b/2.png"), folder_of(tmp_path / "new", "st1/3.png st2/4.png")
    labels = table("image,label\nst1/3.png,a")
    assert labels_of(*inputs, labels=labels) == {"a/1.png": "a", "b/2.png": "b", "st1/3.png": "a"}


def test_folders_that_may_be_classes_or_samples_are_refused(tmp_path, table):
    data = folder_of(tmp_path / "data", "north/1.png south/2.png a/3.png")
    with pytest.raises(UserError, match="not clear whether the folders"):
        select_images([data], labels=table("image,label\nnorth/1.png,b\nsouth/2.png,c\na/3.png,a"))


def test_a_models_label_is_marked_and_never_replaces_the_inputs_own(tmp_path, table):
    folder_of(tmp_path, "1.png 2.png 3.png")
    own = table("image,label\n1.png,a\n2.png,\n3.png,a", "own.csv")
    labels = table(PREDICTED + "1.png,,b,.9,b,model\n2.png,,b,.9,b,model\n3.png,,c,.9,b,model")
    dataset = load_dataset(select_images([own], labels=labels), Preprocessing(8))
    assert [dataset.classes[label] for label in dataset.labels] == ["a", "b", "c"]
    assert dataset.model_labelled == [False, True, False]


def test_ids_that_match_no_image_are_named(tmp_path, table):
    cruise = folder_of(tmp_path / "cruise", "st1/1.png st1/2.png")
    with pytest.raises(UserError, match=r"it has 1\.png where the data has ids such as st1/1\.png"):
        select_images([cruise], labels=table("image,label\n1.png,a"))
    notes = select_images([cruise], labels=table("image,label\nst1/1.png,a\nst9/1.png,a")).notes
    assert any("match no image" in note and "st9/1.png" in note for note in notes)


def test_classes_are_merged_after_the_labels_are_given(tmp_path, table):
    cruise = folder_of(tmp_path / "cruise", "st1/1.png st1/2.png")
    labels, merges = table("image,label\nst1/1.png,a\nst1/2.png,b"), table("label,new_label\na,x\nb,", "classes.csv")
    dataset = load_dataset(images := select_images([cruise], merges=merges, labels=labels), Preprocessing(8))
    assert (dataset.classes, dataset.dropped, images.merges) == (["x"], {"st1/2.png"}, {"a": "x", "b": ""})
    np.testing.assert_array_equal(dataset.picture(0), Image.open(cruise / "st1/1.png"))


def test_tables_that_lie_among_the_class_folders_do_not_replace_them(tmp_path, table):
    folder_of(tmp_path, "a/1.png a/2.png b/3.png")
    assert labels_of(tmp_path, labels=table("image,label\na/1.png,b")) == {
        "a/1.png": "b",
        "a/2.png": "a",
        "b/3.png": "b",
    }


def test_records_in_memory_touch_no_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NDSB_CACHE", str(tmp_path / "cache"))
    pictures = np.random.default_rng(0).integers(0, 256, (2, 9, 12), np.uint8)
    records = [Record(name, name, None, lambda colour=True, p=p: p, "") for name, p in zip("ab", pictures, strict=True)]
    dataset = load_dataset(records, Preprocessing(8))
    np.testing.assert_array_equal(dataset.pixels([1])[0], Preprocessing(8).apply(pictures[1])[0])
    assert dataset.classes == ["a", "b"] and not list(tmp_path.iterdir())


def test_a_label_for_a_bins_image_also_corrects_the_file_exported_from_it(tmp_path, table):
    name = "D20240503T101500_IFCB150"
    write_bin(tmp_path / "data", name, [(trigger, 0, 0, flat(trigger)) for trigger in (1, 2, 3)])
    folder_of(tmp_path / "data", f"a/{name}_00001.png b/{name}_00002.png")
    labels = table(f"image,label\n{name}_00001,b\n{name}_00003,a")
    expected = {f"a/{name}_00001.png": "b", f"b/{name}_00002.png": "b", f"{name}_00003": "a"}
    assert labels_of(tmp_path / "data", labels=labels) == expected


def test_a_persons_table_may_say_how_sure_they_were(table):
    assert read_labels(table("image,label,probability\n1,a,0.8")) == {"1": Label("a", "table", True)}

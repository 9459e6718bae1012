"""Which of the tables that lie among images have a say, and what they say."""

import shutil

import pytest
from instrument_files import NEW_BIN, flat, write_bin, write_image

from ndsb.datasets import list_images

OURS = "image,sample,label,probability,model_label,source\n"


def write_images(folder, *names):
    for level, name in enumerate(names):
        write_image(folder / name, flat(level))


def labels(path, **options):
    return [(r.id, r.label, r.model_labelled) for r in list_images([path], True, lambda _: None, **options)]


@pytest.mark.parametrize("missing", ["NA", "#N/A", "unclassified", "NaN", ""])
def test_what_stands_for_no_label_is_no_class(tmp_path, missing):
    write_images(tmp_path, "1.png", "2.png")
    (tmp_path / "t.csv").write_text(f'"","image","label"\n"1","1.png",{missing}\n"2","2.png","label"')
    assert labels(tmp_path) == [("2.png", "label", False)]


@pytest.mark.parametrize("column", ["pid", "SampleID", "sample id"])
def test_a_sample_has_several_names_and_a_missing_image_stays_in_it(tmp_path, column):
    write_images(tmp_path, "1.png")
    (tmp_path / "t.csv").write_text(f"image,{column}\n1.png,s \ngone.png,s")
    assert list_images([tmp_path], False, lambda _: None).sizes == {"s": 2}


def test_a_missing_image_stays_in_its_folders_sample_though_that_has_moved(tmp_path):
    write_images(tmp_path, "day/1.png")
    (tmp_path / "t.csv").write_text("image\nold/day/1.png\nold/day/2.png")
    assert list_images([tmp_path / "t.csv"], False).sizes == {"day": 2}


@pytest.mark.parametrize(
    "result",
    [
        "image,label,a,b\na/1.png,a,0.25,0.75",
        "image,label,image,label\na/1.png,label,0.25,0.75",
        "image,label,sample\na/1.png,0.25,0.75",
        "image,a,class\na/1.png,0.25,0.75",
        OURS + "a/1.png,a,b,0.9,b,model",
        "sample,class,count\na,b,1",
    ],
)
def test_our_results_neither_replace_class_folders_nor_hide_a_persons_table(tmp_path, result):
    write_images(tmp_path, "data/a/1.png", "data/b/1.png")
    for folder in tmp_path, tmp_path / "data":
        (folder / "result.csv").write_text(result)
    assert labels(tmp_path) == [("a/1.png", "a", False), ("b/1.png", "b", False)]
    (tmp_path / "data/mine.csv").write_text("image,label,weight\na/1.png,c,1")
    assert labels(tmp_path) == [("data/a/1.png", "c", False)]


@pytest.mark.parametrize("given", ["", "labels.csv"])
@pytest.mark.parametrize(("first", "second"), [("1.png", "2.png"), ("day1/1.png", "day2/1.png")])
def test_in_an_edited_copy_beside_the_folder_only_changed_rows_are_a_persons(tmp_path, given, first, second):
    write_images(tmp_path, f"cruise/{first}", f"cruise/{second}", f"older/{first}")
    (tmp_path / "labels.csv").write_text(f"{OURS}{first},s,a,0.9,a,model\n{second},s,b,0.9,a,model")
    assert labels(tmp_path / given) == [(f"cruise/{first}", "a", True), (f"cruise/{second}", "b", False)]


def test_an_edited_copy_finds_its_images_in_a_zip_beside_it(tmp_path):
    write_images(tmp_path / "cruise", "1.png", "2.png")
    shutil.make_archive(tmp_path / "lab/cruise", "zip", tmp_path / "cruise")
    (tmp_path / "lab/labels.csv").write_text(f"{OURS}1.png,s,a,0.9,a,model\n2.png,s,b,0.9,a,model")
    for given in "lab", "lab/labels.csv":
        assert labels(tmp_path / given) == [("1.png", "a", True), ("2.png", "b", False)]


def test_an_edited_copy_in_class_folders_changes_only_what_was_edited(tmp_path):
    write_images(tmp_path, "a/1.png", "b/1.png")
    (tmp_path / "labels.csv").write_text(f"{OURS}a/1.png,a,b,0.9,b,model\nb/1.png,b,a,0.9,b,model")
    assert labels(tmp_path) == [("a/1.png", "a", False), ("b/1.png", "a", False)]


def test_a_persons_table_wins_over_the_models_rows_and_can_be_ignored(tmp_path):
    write_images(tmp_path, "day/1.png", "day/2.png")
    (tmp_path / "edited.csv").write_text(f"{OURS}day/1.png,s,a,0.9,a,model\nday/2.png,s,b,0.9,a,model")
    (tmp_path / "mine.csv").write_text("image,label\nday/1.png,c")
    assert labels(tmp_path) == [("day/1.png", "c", False), ("day/2.png", "b", False)]
    assert labels(tmp_path, ignore=[tmp_path / "edited.csv"]) == [("day/1.png", "c", False)]


@pytest.mark.parametrize("text", ["image,sample,label,probability\n1.png,s,a,0.9", "file,probability,taxon\n1.png,1,a"])
def test_a_table_with_probabilities_gives_labels_if_it_is_named(tmp_path, text):
    write_images(tmp_path, "cruise/1.png")
    (tmp_path / "labels.csv").write_text(text)
    records = list_images([tmp_path / "labels.csv"], True, (notes := []).append)
    assert [(r.id, r.label, r.model_labelled) for r in records] == [("cruise/1.png", "a", False)]
    assert "taken as a person's" in notes[0]


@pytest.mark.parametrize("index", ["", "object_id,path\n7,images/8.png\n8,images/7.png"])
def test_morphoclusters_ids_are_found_by_its_index_or_by_name(tmp_path, index):
    write_images(tmp_path, "images/7.png", "images/8.png")
    (tmp_path / "index.csv").write_text(index)
    (tmp_path / "clusters.csv").write_text("object_id,label\n7,a")
    assert labels(tmp_path) == labels(tmp_path / "clusters.csv") == [(f"images/{8 if index else 7}.png", "a", False)]


@pytest.mark.parametrize(("given", "sample"), [("t.csv", ""), ("", "elsewhere")])
def test_a_part_of_a_bin_does_not_get_the_whole_bins_volume(tmp_path, given, sample):
    write_bin(tmp_path, NEW_BIN, [(1, 0, 0, flat(1)), (2, 0, 0, flat(2))])
    (tmp_path / "t.csv").write_text(f"image,sample\n{NEW_BIN}_1,{sample}")
    assert list_images([tmp_path / given], False, lambda _: None).samples[NEW_BIN].millilitres is None

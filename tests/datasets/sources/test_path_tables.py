"""The tables that describe data: of paths, EcoTaxa's, of samples and of classes."""

import shutil
from pathlib import Path

import pytest
from instrument_files import flat, write_ecotaxa
from PIL import Image

from ndsb.datasets import Preprocessing, UnreadableImage, list_images, load_dataset, select_images
from ndsb.errors import UserError


@pytest.fixture
def data(tmp_path):
    """The level of images/N.png is 50 N."""
    (tmp_path / "data/images").mkdir(parents=True)
    for number in 1, 2, 3:
        Image.fromarray(flat(50 * number)).save(tmp_path / f"data/images/{number}.png")
    return tmp_path / "data"


def write(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def read(path, labelled=True):
    notes = []
    return [(*record[:3], record.read()[0, 0] // 50) for record in list_images([path], labelled, notes.append)], notes


@pytest.mark.parametrize("given", ["table", "folder", "zip"])
@pytest.mark.parametrize("folder", ["images/", ".\\images\\", "io/images/", "C:\\lab\\images\\", "/gone/images/", ""])
def test_a_tables_images_are_found_though_their_folder_has_moved(data, given, folder):
    table = write(data / "labels.csv", f'Class;Image Path;Sample\n"a;b";{folder}2.png;s1\n=1+1;{folder}1.png;\n')
    path = {"table": table, "folder": data}.get(given) or Path(shutil.make_archive(data, "zip", data.parent, "data"))
    wrapper = "data/" * (given == "zip")
    records, notes = read(path)
    assert records == [(f"{wrapper}images/2.png", "a;b", "s1", 2), (f"{wrapper}images/1.png", "=1+1", None, 1)]
    assert given == "table" or notes[-1].endswith("images/3.png.")


def test_whole_paths_are_their_own_ids_and_no_image_is_predicted_twice(data):
    table = write(data / "labels.csv", f"path,label,sample\n{data}/images/3.png,a,s")
    assert read(table)[0] == [(f"{data.as_posix()}/images/3.png", "a", "s", 3)]
    assert [record[2:] for record in read(data, labelled=False)[0]] == [("s", 3), ("images", 1), ("images", 2)]


def test_a_missing_image_is_named_and_no_namesake_stands_in(data):
    _, missing = list_images([write(data / "t.csv", "image,label\nimages/1.png,a\nold/images/2.png,b")], True)
    with pytest.raises(UnreadableImage, match="not there"):
        missing.read()


def test_a_bare_name_that_fits_two_files_is_refused(data):
    shutil.copytree(data / "images", data / "more")
    with pytest.raises(UserError, match=r"could be any of images/1\.png, more/1\.png"):
        read(write(data / "t.csv", "image,label\n1.png,a"))


def test_repeated_rows_count_once_and_those_without_one_label_are_named(data):
    records, notes = read(write(data / "t.csv", "image,label\n1.png,a\n1.png,a\n2.png,\n3.png,a\n3.png,b"))
    assert records == [("images/1.png", "a", None, 1)]
    assert notes[0].endswith("no label: images/2.png.") and notes[1].endswith("two labels: images/3.png.")


@pytest.mark.parametrize("content", [b"image,sample,label,probability\nimages/1.png,s,a,1", b"d\xe9but,fin\n1,2"])
def test_our_own_results_and_other_tables_do_not_relabel_a_folder(data, content):
    (data / "labels.csv").write_bytes(content)
    assert [record[1] for record in read(data)[0]] == ["images"] * 3


@pytest.mark.parametrize(("encoding", "types"), [("utf-8-sig", True), ("latin-1", False)])
def test_ecotaxa_gives_each_validated_objects_first_image_and_its_category_id(data, encoding, types):
    rows = [
        ["007", "images/3.png", "s1", "validated", "Cératium", "11", "2,0"],
        ["007", "images/1.png", "s1", "validated", "Cératium", "11", "1"],
        ["b", "images/2.png", "s2", "Validated", "other<Biota", "22", ""],
        *([status, "images/3.png", "s2", status, "krill", "33", "0"] for status in ("predicted", "dubious")),
    ]
    write_ecotaxa(data / "Ecotaxa_export.tsv", rows, [" IMG_RANK"], encoding, types)
    records, [note] = read(data)
    assert records == [("007", "Cératium", "s1", 1), ("b", "other<Biota", "s2", 2)]
    assert note.endswith("not being validated: 2.") and len(read(data, labelled=False)[0]) == 4
    dataset = load_dataset([data], Preprocessing(4), False)
    assert (dataset.samples, dataset.category_ids) == (["s1", "s2"], {"Cératium": "11", "other<Biota": "22"})
    merged = load_dataset(select_images([data], merges={"Cératium": "x"}), Preprocessing(4), False)
    assert merged.category_ids == {"other<Biota": "22"}


def test_labels_that_differ_only_in_case_are_pointed_out(data):
    table = write(data / "t.csv", "image,label\n1.png,Krill\n2.png,krill")
    assert load_dataset([table], Preprocessing(4), False).notes[1].endswith("kept apart: Krill, krill.")


@pytest.mark.parametrize(
    ("name", "count"),
    [("ecotaxa/UVP6_example.zip", 15), ("ecotaxa/import_test.zip", 8), ("ecotaxa/export_with_images", 11)],
)
def test_real_ecotaxa_archives_can_be_predicted_but_hold_nothing_to_learn_from(real_data, name, count):
    assert len(read(real_data / name, labelled=False)[0]) == count
    with pytest.raises(UserError, match=f"None of the {count} objects"):
        read(real_data / name)


def test_an_export_without_images_says_so(real_data):
    with pytest.raises(UserError, match="with its images"):
        read(real_data / "ecotaxa/export_without_images", labelled=False)


def test_the_real_zip_of_tables_labels_all_its_images(real_data):
    assert len(read(real_data / "instruments/zooscan_table.zip")[0]) == 400

import contextlib
import io
import os
import shutil
import zipfile
from pathlib import Path

import pytest
from PIL import Image
from systems import IS_WINDOWS, symlink

from ndsb.datasets import UnreadableImage, read_records
from ndsb.datasets.files import trees
from ndsb.datasets.files.locations import MAX_FILE_BYTES
from ndsb.errors import UserError


def png(level):
    buffer = io.BytesIO()
    Image.new("L", (3, 2), level).save(buffer, "PNG")
    return buffer.getvalue()


def write_folder(folder, names):
    """Each file is a flat picture whose level is its position in `names`."""
    folder.mkdir(parents=True)
    for level, name in enumerate(names):
        if name.endswith("/"):
            (folder / name).mkdir(parents=True)
        else:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(png(level))
    return folder


@pytest.fixture(params=["folder", "zip"])
def make(request, tmp_path):
    def make(*names):
        if request.param == "zip":
            with zipfile.ZipFile(tmp_path / "data.zip", "w", zipfile.ZIP_DEFLATED) as archive:
                for level, name in enumerate(names):
                    archive.writestr(name, b"" if name.endswith("/") else png(level))
            return tmp_path / "data.zip"
        if IS_WINDOWS and any("<" in name or " /" in name for name in names):
            pytest.skip("Windows has no folders of such names")
        return write_folder(tmp_path / "data", names)

    return make


def read(*paths, labelled=True):
    notes = []
    return read_records(paths, labelled, notes.append), notes


def ids(records):
    return [record.id for record in records]


@pytest.mark.parametrize("wrapper", ["", "train/", "data/train/"])
def test_each_record_has_its_own_id_label_and_pixels(make, wrapper):
    records, notes = read(make(*(wrapper + name for name in ["b/1.jpg", "a/2.jpg", "a/10.jpg", "a/1.jpg"])))
    assert [(r.id, r.label, r.sample, r.read()[0, 0]) for r in records] == [
        ("a/1.jpg", "a", None, 3),
        ("a/10.jpg", "a", None, 2),
        ("a/2.jpg", "a", None, 1),
        ("b/1.jpg", "b", None, 0),
    ]
    assert notes == []


def test_a_lone_class_folder_is_not_taken_for_a_wrapper(make):
    assert ids(read(make("train/a/1.png"))[0]) == ["a/1.png"]


def test_junk_is_never_a_class_or_an_image(make):
    junk = ["__MACOSX/train/a/1.png", "train/.ipynb_checkpoints/1.png", ".DS_Store", "train/a/._1.png"]
    junk += ["train/a/.ipynb_checkpoints/1.png", "train/a/Thumbs.db", "train/a/~$1.png", "train/a/1.png.lock"]
    records, notes = read(make("train/a/1.png", "train/b/1.png", *junk))
    assert (ids(records), notes) == (["a/1.png", "b/1.png"], [])


def test_suffixes_count_in_any_case(make):
    names = ["a/1.JPG", "a/2.jpeg", "a/3.PNG", "a/4.tif", "a/5.bmp"]
    assert ids(read(make(*names))[0]) == names


def test_odd_class_names_survive(make):
    names = ["=1+1", "Cératium", "a,b", "other<Biota"]
    assert [record.label for record in read(make(*(f"{name}/1.png" for name in names)))[0]] == names


def test_accents_are_spelt_as_on_other_systems(make):
    assert ids(read(make("Ce\u0301ratium/1.png"))[0]) == ["C\u00e9ratium/1.png"]


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ("train/empty/", "Empty class folders in {}: empty."),
        ("train/loose.png", "Images in {} left out for lying outside the class folders: train/loose.png."),
        ("cover.png", "Images in {} left out for lying outside the class folders: cover.png."),
        ("train/a/2.heic", "Files in {} left out for having no image suffix: train/a/2.heic."),
    ],
)
def test_whatever_is_left_out_is_named(make, extra, expected):
    path = make("train/a/1.png", "train/z/1.png", extra)
    records, notes = read(path)
    assert (ids(records), notes) == (["a/1.png", "z/1.png"], [expected.format(path)])


def test_notes_are_warnings_unless_the_caller_takes_them(make):
    with pytest.warns(UserWarning, match="loose.png"):
        read_records([make("a/1.png", "loose.png")], labelled=True)


def test_subfolders_of_a_class_belong_to_it(make):
    records, [note] = read(make("a/2019/1.png", "b/1.png"))
    assert [(record.id, record.label) for record in records] == [("a/2019/1.png", "a"), ("b/1.png", "b")]
    assert note.endswith("subfolders included: a.")


def test_two_samples_that_hold_the_same_name_give_distinct_ids(make):
    records, _ = read(make("s1/1.jpg", "s2/1.jpg", "2.jpg"), labelled=False)
    assert [(record.id, record.label, record.sample) for record in records] == [
        ("2.jpg", None, "data"),
        ("s1/1.jpg", None, "s1"),
        ("s2/1.jpg", None, "s2"),
    ]


def test_kaggles_test_zip_and_folder_give_bare_file_names(tmp_path):
    folder = write_folder(tmp_path / "data", ["test/1.jpg", "test/2.jpg"])
    for path in folder / "test", Path(shutil.make_archive(folder, "zip", folder)):
        records, _ = read(path, labelled=False)
        assert [(record.id, record.sample) for record in records] == [("1.jpg", "test"), ("2.jpg", "test")]


@pytest.mark.parametrize("lone_file", ["", "1.jpg"])
def test_ids_shared_by_two_inputs_get_the_inputs_names(tmp_path, lone_file):
    inputs = [write_folder(tmp_path / year / "s", ["1.jpg"]) / lone_file for year in ("2019", "2020")]
    records, [note] = read(*inputs, labelled=False)
    assert [(r.id, r.sample) for r in records] == [("2019/s/1.jpg", "2019/s"), ("2020/s/1.jpg", "2020/s")]
    assert "several inputs hold 1.jpg" in note


def test_an_input_named_twice_is_read_once(make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = make("a/1.png")
    assert ids(read(path, Path(os.path.relpath(path)))[0]) == ["a/1.png"]


def test_two_zip_entries_with_one_id_are_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("a/1.png", png(0))
        (entry := zipfile.ZipInfo()).filename = "a\\1.png"  # On Windows, `ZipInfo(name)` would turn the slash.
        archive.writestr(entry, png(1))
    with pytest.raises(UserError, match=r"same id: a/1\.png"):
        read(tmp_path / "data.zip")


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    folder = write_folder(tmp_path / "data", ["a/1.png"])
    symlink(folder / "b", write_folder(tmp_path / "elsewhere", ["2.png"]))
    symlink(folder / "a" / "up", folder)
    assert ids(read(folder)[0]) == ["a/1.png", "b/2.png"]


def test_a_broken_link_is_an_unreadable_image(tmp_path):
    symlink(tmp_path / "1.png", "gone")
    [record], _ = read(tmp_path, labelled=False)
    with pytest.raises(UnreadableImage, match="No such file"):
        record.read()


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(UserError, match="nowhere does not exist"):
        read(tmp_path / "nowhere")


def test_an_input_without_images_says_what_it_holds(make):
    with pytest.raises(UserError, match=r"holds no images, only train\.tar"):
        read(make("train.tar"))


def test_labelled_data_needs_class_folders(make):
    with pytest.raises(UserError, match="has no class folders"):
        read(make("1.png"))


@pytest.fixture
def small_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("a/1.png", png(1))
        archive.writestr("a/2.png", png(2))
    return tmp_path / "data.zip"


def test_a_cut_zip_is_called_damaged(small_zip):
    small_zip.write_bytes(small_zip.read_bytes()[:-30])
    with pytest.raises(UserError, match=r"data\.zip is damaged"):
        read(small_zip)


def test_one_damaged_zip_entry_spares_the_others(small_zip):
    small_zip.write_bytes(small_zip.read_bytes().replace(b"IDAT", b"XXXX", 1))
    first, second = read(small_zip)[0]
    with pytest.raises(UnreadableImage, match="cannot be unpacked"):
        first.read()
    assert second.read()[0, 0] == 2


def test_an_oversized_file_or_entry_is_refused_unread(tmp_path):
    folder = write_folder(tmp_path / "data", ["a/1.png"])
    os.truncate(folder / "a/1.png", MAX_FILE_BYTES + 1)
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("a/2.png", png(1))
        archive.getinfo("a/2.png").file_size = MAX_FILE_BYTES + 1
    records, _ = read(folder, tmp_path / "data.zip")
    assert len(records) == 2
    for record in records:
        with pytest.raises(UnreadableImage, match="limit of 256 MiB"):
            record.read()


def test_folders_of_one_name_in_two_inputs_are_two_samples(tmp_path):
    inputs = [write_folder(tmp_path / year, [f"s/{year}.jpg"]) for year in ("2019", "2020")]
    assert [record.sample for record in read(*inputs, labelled=False)[0]] == ["2019/s", "2020/s"]


def test_a_png_that_is_named_after_a_bin_is_in_that_sample(make):
    [record], _ = read(make("a/D20220522T003051_IFCB134_00003.png"))
    assert (record.label, record.sample) == ("a", "D20220522T003051_IFCB134")


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
@pytest.mark.parametrize("form", ["plain", "zip64", "behind other bytes"])
def test_every_kind_of_zip_is_read(tmp_path, monkeypatch, method, form):
    if form == "zip64":
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    content = zipped({"b/é.png": png(2), "a/1.png": png(1)}, method)
    (tmp_path / "data.zip").write_bytes(b"stub" * (form == "behind other bytes") + content)
    assert [(r.id, r.read()[0, 0]) for r in read(tmp_path / "data.zip")[0]] == [("a/1.png", 1), ("b/é.png", 2)]


def test_no_entry_leads_out_of_its_zip(tmp_path):
    (tmp_path / "data.zip").write_bytes(zipped({"../../a/1.png": png(1), "/b/2.png": png(2)}))
    assert ids(read(tmp_path / "data.zip")[0]) == ["a/1.png", "b/2.png"]
    assert [path.name for path in tmp_path.iterdir()] == ["data.zip"]


def test_zips_inside_zips_are_read_up_to_the_limit(tmp_path):
    content = zipped({"a/1.png": png(7)})
    for _ in range(trees.MAX_NESTING - 1):
        content = zipped({"inner.zip": content})
    (tmp_path / "deep.zip").write_bytes(content)
    assert [(r.id, r.read()[0, 0]) for r in read(tmp_path / "deep.zip")[0]] == [("a/1.png", 7)]
    (tmp_path / "deeper.zip").write_bytes(zipped({"inner.zip": content}))
    with pytest.raises(UserError, match="limit of 3 zips inside each other"):
        read(tmp_path / "deeper.zip")


def test_a_zip_that_would_unpack_to_far_more_than_its_size_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        for number in range(5):
            archive.writestr(f"a/{number}.png", png(1))
            archive.getinfo(f"a/{number}.png").file_size = MAX_FILE_BYTES
    with pytest.raises(UserError, match="200 times its own size"):
        read(tmp_path / "data.zip")


def test_a_zip_of_too_many_files_is_refused(small_zip, monkeypatch):
    monkeypatch.setattr(trees, "MAX_ZIP_ENTRIES", 1)
    with pytest.raises(UserError, match="limit of 1 files"):
        read(small_zip)


def test_a_zip_with_any_byte_changed_is_read_rightly_or_refused(small_zip):
    whole, levels = small_zip.read_bytes(), set()
    for place in range(len(whole)):
        damaged = small_zip.with_name(f"{place}.zip")
        damaged.write_bytes(whole[:place] + b"\xff" + whole[place + 1 :])
        with contextlib.suppress(UserError):
            levels.update(record.read()[0, 0] for record in read(damaged)[0])
    assert levels == {1, 2}


@pytest.mark.parametrize("wrapper", ["", "data/"])
def test_split_folders_hold_the_classes_and_choose_the_split(make, wrapper):
    names = ["Train/a/1.png", "Train/b/1.png", "test_set/a/1.png", "val/b/1.png"]
    records, [note] = read(make(*(wrapper + name for name in [*names, "docs/figure.png"])))
    assert ids(records) == names and note.endswith("docs/figure.png.")
    assert [(r.label, r.split) for r in records] == [("a", "train"), ("b", "train"), ("a", "test"), ("b", "validation")]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["test/1.png", "train/a/1.png", "train/b/1.png"], ["a/1.png", "b/1.png"]),
        (["test/1.png", "train/1.png"], ["test/1.png", "train/1.png"]),
        (["shell/2019/1.png", "test/2019/1.png"], ["shell/2019/1.png", "test/2019/1.png"]),
    ],
)
def test_other_folders_of_such_names_choose_no_split(make, names, expected):
    assert [(r.id, r.label, r.split) for r in read(make(*names))[0]] == [(n, n.split("/")[0], None) for n in expected]


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("SPC-EAWAG-0P5X-1555333338616401-2238825064771-001289-061-512-266-108-76.png", 1555333338.616401),
        ("SPC2-1500000000-0000-002.png", 1.5e9),
        ("low_mag_cam-1500000000500000-11054092130728-110363-018-688-1406-28-24_rawcolor.png", 1.5e9 + 0.5),
        ("IFCB1_1970_002_000001_00003.png", 86401),
        ("D19700102T000001_IFCB001_00003.png", 86401),
        ("D19701302T000001_IFCB001_00003.png", None),
        ("object-1500000000-1.png", None),
    ],
)
def test_a_time_comes_only_from_an_instruments_name(tmp_path, name, time):
    assert [record.time for record in read(write_folder(tmp_path / "data", [f"a/{name}"]))[0]] == [time]


def test_only_twins_of_an_image_are_taken_for_masks(make):
    records, _ = read(make("a/1.png", "a/1_binary.png", "a/1_rawcolor.png", "a/2_rawcolor.png", "b/star_binary.png"))
    assert ids(records) == ["a/1.png", "a/2_rawcolor.png", "b/star_binary.png"]


def test_a_space_after_a_folders_name_is_no_part_of_its_sample(make):
    assert [record.sample for record in read(make("st 1 /1.png", "st 2/1.png"), labelled=False)[0]] == ["st 1", "st 2"]


def test_a_link_to_a_folder_that_is_read_anyway_is_named(tmp_path):
    folder = write_folder(tmp_path / "data", ["day/1.png"])
    symlink(folder / "current", "day")
    records, [note] = read(folder, labelled=False)
    assert ids(records) == ["day/1.png"] and note.endswith(": current.")


def test_folders_are_read_to_the_limit_of_depth(make, monkeypatch):
    path = make("a/b/c/1.png")
    monkeypatch.setattr(trees, "MAX_DEPTH", 3)
    assert len(read(path)[0]) == 1
    monkeypatch.setattr(trees, "MAX_DEPTH", 2)
    with pytest.raises(UserError, match="limit of 2 folders"):
        read(path)


@pytest.mark.parametrize("outer", ["data", "data.zip"])
def test_the_limit_on_unpacking_covers_all_inner_zips_together(tmp_path, outer):
    (tmp_path / "data").mkdir()
    for number in range(5):
        with zipfile.ZipFile(tmp_path / f"data/{number}.zip", "w") as archive:
            archive.writestr("a/1.png", png(1))
            archive.getinfo("a/1.png").file_size = MAX_FILE_BYTES
    shutil.make_archive(tmp_path / "data", "zip", tmp_path / "data")
    with pytest.raises(UserError, match="200 times its own size"):
        read(tmp_path / outer)

import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image
from systems import IS_WINDOWS, KILLED, not_on_windows

from ndsb.datasets import Preprocessing, cache, generate, load_dataset
from ndsb.datasets.records import Record
from ndsb.errors import UserError

SETTINGS = Preprocessing(32)
LOAD = """
import sys, pathlib
from ndsb.datasets import Preprocessing, load_dataset
from ndsb.errors import UserError
{setup}
try:
    print(load_dataset([pathlib.Path(sys.argv[1])], Preprocessing(32), progress=False).digest, end="")
except UserError as error:
    print(error)
"""


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NDSB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def data(tmp_path):
    return generate(tmp_path / "data", n_classes=2, per_class=3)


@pytest.fixture
def builds(monkeypatch):
    calls, build = [], cache._preprocess
    monkeypatch.setattr(cache, "_preprocess", lambda *arguments: calls.append(1) or build(*arguments))
    return calls


def load(path, settings=SETTINGS):
    return load_dataset([path], settings, progress=False)


def start_loading(path, setup=""):
    command = [sys.executable, "-c", LOAD.format(setup=setup), path]
    root = Path(__file__).parents[2]
    return subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def cached_files(cache_folder):
    return sorted(path.name for path in cache_folder.glob("datasets/*/*"))


def assert_holds(dataset, folder, settings=SETTINGS):
    assert dataset.ids == sorted(path.relative_to(folder).as_posix() for path in folder.glob("*/*.png"))
    pictures = [np.asarray(Image.open(folder / id_)) for id_ in dataset.ids]
    assert dataset.sizes.tolist() == [list(picture.shape) for picture in pictures]
    assert [dataset.classes[label] for label in dataset.labels] == [i.split("/")[0] for i in dataset.ids]
    np.testing.assert_array_equal(dataset.pixels(range(len(dataset))), [settings.apply(p).pixels for p in pictures])


def test_a_second_load_is_the_same_and_reads_no_image(data, builds):
    assert_holds(load(data), data)
    assert_holds(load(data), data)
    assert len(builds) == 1


def test_pixels_come_in_the_order_asked_for(data):
    dataset = load(data)
    order = np.array([5, 0, 5, 2, -1])
    np.testing.assert_array_equal(dataset.pixels(order), dataset.pixels(range(6))[order])
    assert dataset.pixels([]).shape == (0, 1, 32, 32)
    with pytest.raises(IndexError):
        dataset.pixels([6])


def test_hdf5_tools_can_read_the_cached_pixels(data, cache_folder):
    dataset = load(data)
    with h5py.File(next(cache_folder.rglob("*.h5"))) as file:
        np.testing.assert_array_equal(file["pixels"], dataset.pixels(range(6)))


@pytest.mark.parametrize(
    "change",
    [
        lambda file: file.unlink(),
        lambda file: shutil.copy(file, file.with_name("new.png")),
        lambda file: Image.new("L", (9, 9)).save(file),
        lambda file: file.rename(file.parents[1] / "spiny_star" / "moved.png"),
    ],
    ids=["removed", "added", "changed", "relabelled"],
)
def test_changed_data_replaces_all_its_stale_entries(data, cache_folder, change):
    before = load(data)
    old_pixels = before.pixels(range(6))
    load(data, Preprocessing(16))
    change(data / "arrow_worm/0000.png")
    after = load(data)
    assert_holds(after, data)
    assert after.digest != before.digest
    # Windows deletes no open file, so there the old pixels wait for a later change.
    assert cached_files(cache_folder) == ["index.h5", "pixels.u8"] + ["pixels.u8"] * IS_WINDOWS
    np.testing.assert_array_equal(before.pixels(range(6)), old_pixels)


@not_on_windows("time of the last change that a copy cannot set")
def test_a_change_that_keeps_size_and_mtime_is_noticed(data):
    file = data / "arrow_worm/flat.bmp"
    for level in 0, 255:
        Image.fromarray(np.pad(np.full((30, 30), level, np.uint8), 1, constant_values=255)).save(file)
        os.utime(file, (0, 0))
        assert load(data).pixels([3]).max() == 255 - level


def test_each_setting_has_its_own_entry(data, builds):
    for settings in [SETTINGS, Preprocessing(32, "stretch"), Preprocessing(16)] * 2:
        assert_holds(load(data, settings), data, settings)
    assert len(builds) == 3


def test_only_code_that_decides_the_contents_rebuilds(data, builds, tmp_path, monkeypatch):
    code = shutil.copytree(Path(cache.__file__).parent, tmp_path / "code", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(cache, "__file__", str(code / "cache.py"))
    load(data)
    for name, count in {
        "splits.py": 1,
        "images/foreground.py": 2,
        "sources/ifcb.py": 3,
        "copies/upright.py": 4,
    }.items():
        (code / name).write_text("edited")
        load(data)
        assert len(builds) == count


def test_records_in_memory_leave_nothing_on_disk(cache_folder):
    picture = np.eye(9, dtype=np.uint8) * 255
    dataset = load_dataset([Record("1", "a", None, lambda: picture, stamp="")], SETTINGS, progress=False)
    np.testing.assert_array_equal(dataset.pixels([0])[0], SETTINGS.apply(picture).pixels)
    assert not cache_folder.exists()


def test_the_entry_of_deleted_data_is_removed(data, tmp_path, cache_folder):
    load(data)
    load(data.rename(tmp_path / "moved"))
    assert cached_files(cache_folder) == ["index.h5", "pixels.u8"]


def overwrite_unseen(file):
    """As a failing disk does: the size and the time stay."""
    before, content = file.stat(), file.read_bytes()
    file.write_bytes(content[:2000] + b"x" * 9 + content[2009:])
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("name", ["index.h5", "pixels.u8"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.unlink(),
        lambda file: os.truncate(file, 100),
        overwrite_unseen,
    ],
    ids=["removed", "truncated", "overwritten"],
)
def test_a_damaged_cache_is_rebuilt(data, cache_folder, builds, name, damage):
    load(data)
    damage(next(cache_folder.rglob(name)))
    assert_holds(load(data), data)
    assert len(builds) == 2


def test_damage_that_a_rebuild_cannot_mend_is_named(data, cache_folder):
    cache_folder.mkdir()
    (cache_folder / "datasets").write_text("not a folder")
    with pytest.raises(UserError, match=r"image cache in .*datasets: .* Delete that folder"):
        load(data)


def test_a_killed_run_leaves_nothing_that_lasts(data, cache_folder):
    killed = start_loading(data, "import os; os.fsync = lambda _: os.kill(os.getpid(), 9)")
    killed.communicate()
    assert killed.returncode == KILLED
    assert_holds(load(data), data)
    assert cached_files(cache_folder) == ["index.h5", "pixels.u8"]


def test_runs_that_start_together_agree(data):
    results = [run.communicate() for run in [start_loading(data) for _ in range(3)]]
    assert results == [(load(data).digest, "")] * 3


@not_on_windows("limit on the size of a process's files")
@pytest.mark.parametrize("room", [1000, 6 * 32 * 32], ids=["in the pixels", "in the index"])
def test_a_full_disk_gives_one_clear_error(data, room):
    run = start_loading(data, f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))")
    message, errors = run.communicate()
    assert (run.returncode, errors) == (0, "")
    assert "Cannot write the image cache" in message and "NDSB_CACHE" in message
    assert_holds(load(data), data)


def test_the_digest_ignores_where_and_when_the_data_was_written(data, tmp_path):
    copy = generate(tmp_path / "copy" / "train", n_classes=2, per_class=3)
    archive = Path(shutil.make_archive(tmp_path / "copy", "zip", copy.parent))
    assert load(data).digest == load(copy).digest == load(archive).digest


def test_unreadable_images_are_named_on_a_cold_and_a_warm_cache(data):
    (data / "broken").mkdir()
    (data / "broken/1.jpg").write_text("text")
    (data / "arrow_worm/0.jpg").touch()
    for dataset in load(data), load(data):
        assert_holds(dataset, data)
        assert dataset.classes == ["arrow_worm", "spiny_star"]
        assert dataset.skipped == [
            ("arrow_worm/0.jpg", "the file is empty"),
            ("broken/1.jpg", "not an image, or its header is damaged"),
        ]
        assert dataset.notes == ["Classes left out for having no readable image: broken."]


def test_data_with_no_readable_image_is_refused(tmp_path):
    (tmp_path / "data/a").mkdir(parents=True)
    (tmp_path / "data/a/1.jpg").touch()
    with pytest.raises(UserError, match=r"None of the images can be read: a/1\.jpg \(the file is empty\)"):
        load(tmp_path / "data")


def test_duplicates_conflicts_and_classes_of_one_are_noted_briefly(data):
    for number in range(50):
        shutil.copy(data / "arrow_worm/0000.png", data / f"arrow_worm/copy{number}.png")
    (data / "twin").mkdir()
    shutil.copy(data / "spiny_star/0001.png", data / "twin/1.png")
    single, duplicates, conflicts = load(data).notes
    assert single.startswith("Classes with only one image") and single.endswith(": twin.")
    assert "arrow_worm/0000.png = arrow_worm/copy0.png" in duplicates and duplicates.endswith("and 45 more.")
    assert conflicts.startswith("Label conflicts") and conflicts.endswith("spiny_star/0001.png = twin/1.png.")

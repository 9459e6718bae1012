"""What differs on Windows and macOS. These pass everywhere, and `.ci/platforms` runs them where they can fail."""

import errno
import os
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from PIL import Image

from ndsb import cli
from ndsb.datasets import Preprocessing, generate, list_images, load_dataset
from ndsb.support import files
from ndsb.support.wording import quoted


def write_images(folder, *names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        Image.new("L", (9, 9)).save(folder / name)


def test_any_class_name_can_be_printed_to_a_pipe():
    code = "from ndsb import cli; cli.parser('', '', []); print('\\u6a48\\u811a\\u985e')"
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONIOENCODING": "cp1252"}, stdout=-1)
    assert done.stdout.decode().strip() == "橈脚類"


@pytest.mark.parametrize(
    ("path", "typed"),
    [("runs/001", "runs/001"), ("my runs/Sam's", '"my runs/Sam\'s"'), ("runs/$5", "'runs/$5'")],
)
def test_a_path_in_a_command_is_quoted_as_all_shells_read_it(path, typed):
    assert quoted(Path(path)) == typed and shlex.split(typed) == [path]


def test_a_file_that_is_open_for_a_moment_is_replaced(tmp_path):
    (path := tmp_path / "model.h5").write_bytes(b"old")
    (closing := threading.Timer(0.1, path.open("rb").close)).start()
    files.write_bytes(path, b"new")
    closing.join()
    assert path.read_bytes() == b"new"


def test_a_file_that_stays_held_is_named_and_kept(tmp_path, monkeypatch):
    def refuse(partial, _):
        raise PermissionError(errno.EACCES, "Access is denied", str(partial))

    (path := tmp_path / "labels.csv").write_bytes(b"old")
    path.chmod(0o444)
    monkeypatch.setattr(os, "replace", refuse)
    monkeypatch.setattr(files, "SECONDS_BETWEEN_TRIES", [0])
    with pytest.raises(PermissionError) as caught:
        files.write_bytes(path, b"new")
    assert (caught.value.filename, path.read_bytes(), list(tmp_path.iterdir())) == (str(path), b"old", [path])


def test_a_long_path_that_is_not_found_gets_its_likely_cause(tmp_path, capsys):
    assert cli.run(tmp_path.joinpath(*["folder" * 10] * 5).read_bytes) == 2
    assert "LongPathsEnabled" in capsys.readouterr().err


def test_changed_images_are_loaded_while_a_run_holds_the_old_ones(tmp_path):
    data = generate(tmp_path, 2, 3)
    old = load_dataset([data], Preprocessing(16), False)
    next(data.glob("*/*")).unlink()
    new = load_dataset([data], Preprocessing(16), False)
    assert (len(old.pixels(range(6))), len(new)) == (6, 5)


@pytest.mark.parametrize("spell", [Path.as_posix, str])
def test_a_table_may_give_whole_paths_inside_its_folder_and_outside(tmp_path, spell):
    write_images(tmp_path / "data" / "in", "1.png")
    write_images(tmp_path / "far", "2.png")
    rows = [f"{spell(tmp_path / name)},a" for name in ("data/in/1.png", "far/2.png")]
    (tmp_path / "data" / "labels.csv").write_text("\n".join(["path,label", *rows]))
    listing = list_images([tmp_path / "data"], labelled=False, note=print)
    assert [record.read().shape for record in listing] == [(9, 9)] * 2


def test_a_table_that_was_listed_can_be_replaced(tmp_path):
    write_images(tmp_path, "1.png")
    (table := tmp_path / "labels.csv").write_text("path,label\n1.png,a\n")
    assert len(list_images([tmp_path], labelled=True, note=print)) == 1
    files.write_bytes(table, b"new")
    assert table.read_bytes() == b"new"


def test_a_file_that_a_table_spells_in_another_case_is_one_image(tmp_path):
    write_images(tmp_path, "First.png", "second.png")
    if not (tmp_path / "FIRST.PNG").exists():
        pytest.skip("this disk tells letter cases apart")
    (tmp_path / "labels.csv").write_text("path,label,sample\nfirst.PNG,a,s\nsecond.png,b,s\n")
    assert [record.sample for record in list_images([tmp_path], labelled=False, note=print)] == ["s", "s"]


@pytest.mark.skipif(not Path.cwd().drive, reason="this system has no drives")
def test_inputs_on_two_drives_get_distinct_ids():
    from ndsb.datasets.listing import _prefixes

    assert list(_prefixes([Path("D:/day/1.png"), Path("E:/day/1.png")]).values()) == ["D:/day/", "E:/day/"]

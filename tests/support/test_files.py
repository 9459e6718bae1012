import errno

import pytest

from ndsb.support import files


@pytest.fixture
def target(tmp_path):
    path = tmp_path / "model.h5"
    path.write_bytes(b"old")
    return path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_new_file_is_written_with_nothing_left_beside_it(tmp_path):
    files.write_bytes(tmp_path / "new", b"content")
    assert contents(tmp_path) == {"new": b"content"}


def test_the_old_file_stays_until_the_new_one_is_whole(target):
    with files.replacing(target) as partial:
        partial.write_bytes(b"new")
        assert partial.parent == target.parent
        assert target.read_bytes() == b"old"
    assert contents(target.parent) == {"model.h5": b"new"}


@pytest.mark.parametrize("failure", [KeyboardInterrupt, RuntimeError, OSError])
def test_a_failed_write_keeps_the_old_file_and_leaves_no_other(target, failure):
    with pytest.raises(failure), files.replacing(target) as partial:
        partial.write_bytes(b"ne")
        raise failure
    assert contents(target.parent) == {"model.h5": b"old"}


def test_what_a_killed_writer_left_can_be_deleted(target):
    target.with_name(".other.7.partial").touch()
    with pytest.raises(FileNotFoundError), files.replacing(target) as outer, files.replacing(outer) as inner:
        outer.touch()
        inner.touch()
        files.delete_partials(target)
        left = set(contents(target.parent))
    assert left == {"model.h5", ".other.7.partial"}


def test_a_full_disk_is_reported_with_the_name_of_the_target(target):
    with pytest.raises(OSError) as caught, files.replacing(target):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert (caught.value.errno, caught.value.filename) == (errno.ENOSPC, str(target))


def test_an_error_about_another_file_keeps_that_name(target):
    missing = target.with_name("missing")
    with pytest.raises(FileNotFoundError) as caught, files.replacing(target):
        missing.read_bytes()
    assert caught.value.filename == str(missing)


def test_the_source_hash_depends_on_no_code_outside_its_places(tmp_path):
    (tmp_path / "kernels").mkdir()
    hashes = []
    for name in "kernels/a.py", "report.py", "kernels/b.py", "other.py":
        (tmp_path / name).write_text(name)
        hashes.append(files.source_hash(tmp_path / "kernels", tmp_path / "kernels/a.py"))
    assert hashes[0] == hashes[1] != hashes[2] == hashes[3]


def test_the_source_hash_changes_when_any_module_does(tmp_path):
    (tmp_path / "a.py").write_text("a = 1")
    (tmp_path / "b.py").write_text("b = 1")
    before = files.source_hash(tmp_path)
    (tmp_path / "b.py").write_text("b = 2")
    assert files.source_hash(tmp_path) != before

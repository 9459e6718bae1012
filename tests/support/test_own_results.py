import os
import shutil
from pathlib import Path

import pytest
from systems import not_on_windows, symlink

from ndsb.errors import UserError
from ndsb.support.own_results import check_replaceable, is_own_result, made_from, replacing_result


def write(path, text="image,label\n1,krill\n", kind="labels", **named):
    with replacing_result(path, kind, **named) as partial:
        partial.write_text(text)
    return path


@pytest.fixture
def result(tmp_path):
    return write(tmp_path / "results" / "labels.csv")


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_our_own_result_is_replaced_wherever_its_folder_goes(result, tmp_path, carry):
    carry(result.parent, tmp_path / "elsewhere")
    assert write(tmp_path / "elsewhere" / result.name, "new").read_text() == "new"


def test_an_empty_file_is_replaced(tmp_path):
    (tmp_path / "empty").touch()
    assert write(tmp_path / "empty", "new").read_text() == "new"


def test_one_changed_letter_is_noticed_even_under_the_old_time(result):
    status = result.stat()
    result.write_text(result.read_text().replace("krill", "krell"))
    os.utime(result, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(UserError, match="has been changed"):
        check_replaceable(result, "labels")


def test_another_kind_a_strangers_file_a_folder_and_what_is_read_are_refused(result, tmp_path):
    (theirs := result.with_name("mine.csv")).write_text("image,label\n")
    os.link(result, link := tmp_path / "link.csv")
    for path, kind, read, message in [
        (result, "counts", [], "another kind"),
        (theirs, "labels", [], "no record"),
        (result.parent, "labels", [], "not a file"),
        (link, "labels", [tmp_path / "absent", result], "reads"),
    ]:
        with pytest.raises(UserError, match=f"{message}.*--counts"):
            check_replaceable(path, kind, read, "--counts")


def test_the_log_behind_standard_output_is_refused_while_still_empty(tmp_path):
    with (tmp_path / "log").open("w") as log:
        saved = os.dup(1)
        os.dup2(log.fileno(), 1)
        try:
            with pytest.raises(UserError, match="not a file"):
                check_replaceable(tmp_path / "log", "labels")
        finally:
            os.dup2(saved, 1)
            os.close(saved)


def test_an_edit_made_during_the_work_is_kept(result):
    with pytest.raises(UserError, match="has been changed"), replacing_result(result, "labels") as partial:
        partial.write_text("new")
        result.write_text("edited")
    assert {path.name for path in result.parent.iterdir()} == {".ndsb", result.name}
    assert result.read_text() == "edited"


def test_a_crash_just_before_the_new_file_arrives_leaves_the_old_one_ours(result, monkeypatch):
    def replace(path, target, replace=Path.replace):
        if target == result:
            raise KeyboardInterrupt
        replace(path, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(KeyboardInterrupt):
        write(result, "longer and newer", made_from="b")
    assert is_own_result(result, "labels") and not made_from(result)


@not_on_windows("permission bits")
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_permissions_and_its_links(result, tmp_path, mode):
    result.chmod(mode)
    link = symlink(tmp_path / "link.csv", result)
    write(link, "new")
    assert (result.read_text(), result.stat().st_mode & 0o777, link.is_symlink()) == ("new", mode, True)


def test_a_file_tells_what_it_was_made_from_until_it_changes(result):
    write(result, made_from="a")
    os.utime(result, (0, 0))
    assert made_from(result) == "a"
    result.write_text("edited")
    assert not made_from(result)


def test_a_damaged_note_only_protects_its_file(result):
    next(result.parent.glob(".ndsb/*")).write_text("[cut")
    assert not is_own_result(result, "labels")

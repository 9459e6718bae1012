import errno
from pathlib import Path

import pytest

from ndsb.datasets.labels import Label, read_labels
from ndsb.errors import UserError
from ndsb.reviewing.table import opening_table

PILE = Label("Cératium", "pile", True)


@pytest.mark.parametrize(
    ("before", "encoding", "after"),
    [
        (
            'Cruise 7\nNotes;Image;Class\n"two\nlines";a;old\n\n1,5;b;\n=A1;c;kept',
            "utf-8",
            'Cruise 7\nNotes;Image;Class;source\n"two\nlines";a;Cératium;pile\n\n1,5;b;;\n'
            "=A1;c;kept;\n;d;Cératium;pile\n",
        ),
        (
            "image\tlabel\tWho saw it\r\nb\tméduse\t\r\na\told\tRenée et Zoé\r\na\told\r\n",
            "windows-1252",
            "\ufeffimage\tlabel\tWho saw it\tsource\r\na\tCératium\tRenée et Zoé\tpile\r\na\tCératium\t\tpile\r\n"
            "d\tCératium\t\tpile\r\n",
        ),
        (
            "image,label,probability,model_label,source\na,x,0.9,x,model\nc,x,0.8,x,model\n",
            "utf-8",
            "image,label,probability,model_label,source\na,Cératium,0.9,x,pile\nc,x,0.8,x,model\nd,Cératium,,,pile\n",
        ),
    ],
)
def test_a_persons_own_columns_and_other_rows_stay_as_they_are(tmp_path, before, encoding, after):
    (path := tmp_path / "labels.csv").write_bytes(before.encode(encoding))
    with opening_table(path) as table:
        assert table.labels == read_labels(path)
        table.write({"a": PILE, "b": None, "d": PILE})
        assert table.labels == read_labels(path)
    assert path.read_bytes().decode() == after


@pytest.mark.parametrize("name", ["=1+1", "'=1+1", "a,b", 'say "x"', "<img src=x>", "@home", "水蚤", "-1", "Total"])
def test_names_stay_text(review, name):
    (id_,) = ids = review.of_kind("copepod")[:1]
    review.label(ids, name)
    assert review.state()["classes"] == [[read_labels(review.labels)[id_].name, 1]] == [[name, 1]]
    assert not review.labels.read_text("utf-8").splitlines()[1].partition(",")[2].startswith(tuple("=+-@"))


@pytest.mark.parametrize("name", ["", "  ", "NA", "none", "a\0b", "x" * 201])
def test_a_name_that_would_not_read_back_is_refused(review, name):
    assert "name" in review.label(review.of_kind("copepod"), name)["error"]
    assert not review.labels.exists()


def test_an_edit_outside_is_taken_over_and_not_written_over(review):
    first, second, third = review.of_kind("copepod")[:3]
    review.label([first, second], "copepod")
    review.labels.write_text(f"image,label,source,note\n{first},nauplius,,mine\n{second},copepod,picked,\n")
    review.label([third], "copepod")
    assert f"{first},nauplius,,mine\n" in review.labels.read_text()
    review.act("undo")
    review.act("undo")
    assert {id_: label.name for id_, label in read_labels(review.labels).items()} == {first: "nauplius"}


def test_labels_that_a_stale_spreadsheet_saved_over_can_be_had_back(review):
    review.label(review.of_kind("copepod"), "copepod")
    stale = review.labels.read_bytes()
    review.label(review.of_kind("arrow_worm"), "worm")
    review.labels.write_bytes(stale)
    assert "without the labels of 12 images" in review.state()["notice"]["text"]
    review.act("undo")
    assert len(read_labels(review.labels)) == 24


def test_so_can_corrections_that_it_set_back_to_a_models_answer_or_an_earlier_label(review):
    first, second = review.of_kind("copepod")[:2]
    review.labels.write_bytes(stale := f"image,label,model_label\n{first},worm,worm\n{second},star,worm\n".encode())
    review.act("label", images={first: None, second: "star"}, name="copepod")
    review.labels.write_bytes(stale)
    assert "without the labels of 2 images" in review.state()["notice"]["text"]
    review.act("undo")
    assert read_labels(review.labels) == dict.fromkeys([first, second], Label("copepod", "picked", True))


def test_a_table_that_was_spoilt_outside_is_left_alone_until_it_is_mended(review):
    review.label(review.of_kind("copepod"), "copepod")
    whole = review.labels.read_bytes()
    review.labels.write_bytes(spoilt := whole + b"a,b,c,d\r\n")
    assert "line 14" in review.label(review.of_kind("arrow_worm"), "worm")["error"]
    assert review.labels.read_bytes() == spoilt
    review.labels.unlink()
    review.label(review.of_kind("arrow_worm"), "worm")
    assert len(read_labels(review.labels)) == 24


def test_what_a_full_disk_refuses_is_not_confirmed_or_counted(review, monkeypatch):
    review.label(review.of_kind("copepod"), "copepod")

    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", refuse)
    assert "not saved" in review.label(review.of_kind("arrow_worm"), "worm")["error"]
    assert review.state()["labelled"] == len(read_labels(review.labels)) == 12


def test_one_table_has_one_review_at_a_time(review):
    with pytest.raises(UserError, match="Another review"), opening_table(review.labels):
        pass


def test_a_file_that_is_no_table_of_labels_is_refused_and_unharmed(tmp_path):
    (path := tmp_path / "counts.csv").write_text("sample,count\nst1,5\n")
    with pytest.raises(UserError, match="image,label"), opening_table(path):
        pass
    assert path.read_text() == "sample,count\nst1,5\n"

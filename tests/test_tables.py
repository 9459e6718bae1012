import csv

import pytest

from ndsb.tables import writing_table


def written(path, *row):
    with writing_table(path, ["name"]) as write_row:
        write_row(*row)
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))[1]


@pytest.mark.parametrize("name", ["other<Biota", "Cératium", "a,b", 'a"b', "two\nlines", "'tis", "a=b"])
def test_a_harmless_name_is_read_back_unchanged(tmp_path, name):
    assert written(tmp_path / "t.csv", [name]) == [name]


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", "'=1"])
def test_a_name_like_a_formula_gains_one_apostrophe(tmp_path, name):
    assert written(tmp_path / "t.csv", [name]) == [f"'{name}"]


def test_a_header_is_guarded_too(tmp_path):
    with writing_table(tmp_path / "t.csv", ["image", "=1+1"]):
        pass
    assert (tmp_path / "t.csv").read_bytes() == b"image,'=1+1\r\n"


def test_numbers_stay_numbers_and_small_probabilities_keep_their_digits(tmp_path):
    assert written(tmp_path / "t.csv", [-1], [1 / 3, 1.23456789e-14]) == [
        "-1",
        "0.333333333",
        "1.23456789e-14",
    ]


def test_a_table_that_fails_midway_leaves_the_old_one(tmp_path):
    (tmp_path / "t.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), writing_table(tmp_path / "t.csv", ["name"]):
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"t.csv": "old"}

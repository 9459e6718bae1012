import csv
import io

import pytest

from ndsb.errors import UserError
from ndsb.support.tables import parse_number, reading_table, writing_table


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


def read(content):
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    with reading_table(stream, "t.csv", lambda columns: "volume_ml" in columns, "Add a header.") as table:
        return [(name, table.number(volume)) for name, volume in table.rows("name", "volume_ml")]


@pytest.mark.parametrize(
    "content",
    [
        "name,volume_ml\né,1.5\n=a,2",
        "\ufeffName;Volume (mL)\r\né;1,5\r\n'=a;2\r\n",
        "Name,volumeMl\né,1.5\n=a,2\nTotal,3.5",
        "net,name,Volume m L\ntotal,é,1.5\n,=a,2\nSum:,,3.5\nGrand Total,2,3.5",
        "sep=;\rname;volume_ml;\ré;1.5;\r;;\r=a;2\r",
        "Cruise 4, leg 2\n\n VOLUME ML \tnote\tname\n1.5\t\t e\u0301 \n\n2e0\tx\t=a\n",
        '"name", "volume_ml"\n"é", "1,5"\nname,volume_ml\n=a,2,\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(content):
    assert read(content) == [("é", 1.5), ("=a", 2)]


@pytest.mark.parametrize("cell", ["1,250.5", "1.250,5", "1\xa0250,5", "1'250.5"])
def test_thousands_may_be_set_off_where_that_is_clear(cell):
    assert read(f"name;volume_ml\na;{cell}") == [("a", 1250.5)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,1", "t.csv lacks the columns that are needed. Add a header."),
        (b"PK\x03\x04" + bytes(99), "not a text file"),
        ('name,volume_ml\na,"1,2.5"', "not a plain number"),
        ("name,volume_ml\n\na,1,5", "line 3: it has more cells than the header"),
        ('name,volume_ml\n"a,1\nb,2', "stray quote"),
        ('name,volume_ml\na,"1,250"', "line 2: 1,250 can be read in two ways"),
        ("name;volume_ml\na;1.250", "1.250 can be read in two ways"),
        ("name\tvolume_ml\na\t20.000\nb\t1.250,5", "20.000 can be read in two ways"),
        ("name\tvolume_ml\tdepth\na\t1.250\t0.5\nb\t980,5\t1.5", "1.250 can be read in two ways"),
        ("name,volume_ml\na,1.250\nb,1.250.000", "1.250 can be read in two ways"),
        ("name,volume_ml\na,5 ml", "'5 ml' is not a plain number"),
        ("name,volume_ml,Name\na,1,b", "two columns named name"),
    ],
)
def test_a_table_that_is_ambiguous_or_broken_is_refused_with_the_cause(content, message):
    with pytest.raises(UserError, match=message):
        read(content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le"])
def test_accents_survive_in_short_tables_and_in_the_last_row_of_long_ones(encoding):
    for name in ["Rade de Brest côtière", "é", "Œuf", "Großer Plöner See", "Tromsø", "Åland", "Ærø", "200 µm"]:
        assert read(f"name,volume_ml\n{name},1\n".encode(encoding)) == [(name, 1)]
    assert read(("name,volume_ml,note\n" + f"a,1,{'x' * 999}\n" * 300 + "Förde,2").encode(encoding))[-1] == ("Förde", 2)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("block", range(41, 50))
def test_the_first_accent_may_lie_anywhere_in_a_block(monkeypatch, encoding, block):
    monkeypatch.setattr("ndsb.support.tables.BLOCK_BYTES", block)
    assert read(("name,volume_ml\n" + "a,1\n" * 18 + "Förde,2\n" + "b,1\n" * 30).encode(encoding))[18] == ("Förde", 2)


def test_a_number_is_given_only_if_it_has_one_reading():
    numbers = {"1,250,000": 1250000, "1.250.000": 1250000, "1 250": 1250, "0,125": 0.125, "1.250": 1.25, "-.5E1": -5}
    assert {cell: parse_number(cell) for cell in numbers} == numbers
    assert {parse_number(cell) for cell in ["1,250", "", ".", "1,2,3", "1_0", "inf", "1e999", "12,50.5"]} == {None}


def test_a_class_cannot_pass_for_the_column_of_ids_or_labels(tmp_path):
    with writing_table(tmp_path / "t.csv", ["image", "label", "Image", "label", "other"]):
        pass
    assert (tmp_path / "t.csv").read_text() == "image,label,Image (class),label (class),other\n"

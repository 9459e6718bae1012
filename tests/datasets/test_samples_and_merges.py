import math

import pytest

from ndsb.datasets import Sample, read_merges, read_samples
from ndsb.errors import UserError


def write(path, text):
    path.write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize("column", ["pid", "sampleid", "SampleName"])
def test_a_sample_is_found_whatever_its_spaces_and_a_total_is_none(tmp_path, column):
    table = write(tmp_path / "s.csv", f"{column},volume_ml\nst 1,1\nST\xa02 ,2\nsum,4\nTotal,7")
    samples = read_samples(table, dict.fromkeys(["st 1 ", "st 2", "sum"], Sample()))
    assert {name: sample.millilitres for name, sample in samples.items()} == {"st 1 ": 1, "st 2": 2, "sum": 4}


def test_the_datas_own_subsampling_holds_beside_a_tables_volume(tmp_path):
    stated = {"a": Sample(None, 32), "b": Sample(None, math.nan, "unreadable"), "c": Sample(None, math.nan)}
    table = write(tmp_path / "s.csv", "sample,volume_ml,subsampling\na,5,\nb,5,\nb,5,\nc,5,2")
    assert read_samples(table, stated) == {"a": Sample(5, 32, ""), "b": stated["b"], "c": Sample(5, 2, "")}
    with pytest.raises(UserError, match="each size fraction of c has its own subsampling"):
        read_samples(table, stated, fractionated={"c"})


@pytest.mark.parametrize("factor", ["Subsampling factor", "Sub-sampling", "Sub sample"])
def test_a_samples_table_gives_millilitres_and_leaves_what_it_does_not_say(tmp_path, factor):
    table = write(tmp_path / "s.csv", f"Sample;Volume (m³);{factor}\n01;0,5;8\nbin;NA;2\nno\xa0data;;")
    samples = read_samples(table, {"bin": Sample(4, 1, "")})
    assert samples == {"01": Sample(5e5, 8, "", "m3"), "bin": Sample(4, 2, ""), "no data": Sample()}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample,volume_ml\na,0", "line 2: a volume of 0"),
        ("sample,subsampling\na,0.125", "write 8"),
        ("sample,volume_ml\na,1\na,2", "line 3: a has other values"),
        ("sample,volume_gallons,subsampling\na,1,1", "volume_gallons"),
        ("sample,volume,Unit\na,2,L", "column unit"),
        ("sample,volume_l,Split\na,2,8", "column split"),
        ("sample,volume_l,Fraction imaged\na,2,0.125", "column fraction_imaged"),
        ("sample,volume_ml\n,1", "names no sample"),
    ],
)
def test_a_doubtful_samples_table_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_samples(write(tmp_path / "s.csv", text))


@pytest.mark.parametrize(
    "text",
    [
        "label,new_label\na,c\nb,",
        "Class;Label\na;c\nb;",
        "new,n,old\nc,1,a\n,2,b",
        "n,NewLabel,OldLabel\n1,c,A\n2,NA,b\nTotal,,",
    ],
)
def test_a_table_merges_and_drops_classes(tmp_path, text):
    merges = read_merges(write(tmp_path / "m.csv", text), ["a", "b", "c"])
    assert merges == {"a": "c", "b": ""}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("old,new\nx,y", "none of the data's"),
        ("old,new\na,x\na,y", "both 'x' and 'y'"),
        ("old,p,q\na,x,y", "not clear"),
    ],
)
def test_a_doubtful_table_of_classes_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_merges(write(tmp_path / "m.csv", text), ["a"])


def test_the_real_taxonomy_merges_121_classes_into_58(real_data):
    classes = (real_data / "ndsb/submission_header.csv").read_text().strip().split(",")[1:]
    merges = read_merges(real_data / "ndsb/taxonomy.csv", classes)
    assert (set(merges), len(set(merges.values()))) == (set(classes), 58)

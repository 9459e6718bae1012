"""The taxonomy table, and the dates and places of --samples."""

from datetime import UTC, datetime

import pytest

from ndsb.datasets import Sample, read_samples
from ndsb.datasets.samples import Place
from ndsb.datasets.taxonomy import read_taxonomy
from ndsb.errors import UserError

TAXA = """Name;Kingdom;Phylum;Class;Genus;Species;AphiaID;living
chain;chromista;heterokontophyta;bacillariophyceae;;;148899,0;
oithona;animalia;arthropoda;copepoda;oithona;similis;urn:lsid:marinespecies.org:taxname:106656;
nauplius;animalia;Arthropoda;copepoda;;;1080;
legs;animalia;chordata;;;;1821;False
dirt;;;;;;NA;
"""
CLASSES = ["chain", "Oithona", "nauplius", "legs", "dirt", "unlisted"]


@pytest.fixture
def table(tmp_path):
    def table(text):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return tmp_path / "t.csv"

    return table


def test_a_class_that_has_no_name_at_a_rank_keeps_its_own(table):
    groups, taxa, unplaced = read_taxonomy(table(TAXA), CLASSES, "PHYLUM")
    assert list(groups.values()) == ["heterokontophyta", "arthropoda", "arthropoda", "chordata", "dirt", "unlisted"]
    assert unplaced == ["dirt", "unlisted"] and taxa["heterokontophyta"].carbon == "diatom"
    assert taxa["arthropoda"][:3] == ("Arthropoda", "phylum", None)
    assert read_taxonomy(table(TAXA), CLASSES, "class").taxa["copepoda"][:3] == ("Copepoda", "class", 1080)


def test_without_a_rank_or_new_labels_the_classes_are_only_described(table):
    groups, taxa, _ = read_taxonomy(table(TAXA), CLASSES)
    assert list(groups.values()) == CLASSES
    assert taxa["Oithona"][:3] == ("Oithona similis", "species", 106656) and taxa["chain"].worms_id == 148899
    assert taxa["legs"] == taxa["dirt"] == ("", "", None, {}, "")
    assert read_taxonomy(table("label,carbon\na,diatom\nb,diatom"), ["a", "b"]).groups == {"a": "a", "b": "b"}
    assert read_taxonomy(table("label,new_label\na,c\nb,"), ["a", "b"]).groups == {"a": "c", "b": "b"}
    assert read_taxonomy(table("label,new_label\na,c\nb,c"), ["c"]).groups == {"c": "c"}


def test_a_group_has_a_carbon_formula_only_if_all_its_classes_have_the_same(table):
    text = "label,group,carbon\na,x,diatom\nb,x,protist\nc,y,Protists"
    assert [taxon.carbon for taxon in read_taxonomy(table(text), [*"abc"], "group").taxa.values()] == ["", "protist"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label,genus\nb,x", "none of the model's classes"),
        ("label,family\na,x", "one of these: label, family"),
        ("label,genus\na,x\na,y", "a in both x and y"),
        ("label,genus,carbon\na,x,animal", "line 2: there is no carbon formula"),
        ("label,genus,aphia_id\na,x,12;13", "no WoRMS id"),
    ],
)
def test_mistakes_in_a_taxonomy_are_named(table, text, message):
    with pytest.raises(UserError, match=message):
        read_taxonomy(table(text), ["a"], "genus")


@pytest.mark.parametrize(
    "cells",
    [
        "2024-05-03T14:30:00Z,",
        "2024-05-03 16:30+02:00,",
        "2024/5/3,14:30",
        "2024-05-03,1430",
        "20240503,2:30 PM",
        "03.05.2024 14:30,\nb,13.05.2024,",
        "5/3/2024,14:30:00\nb,5/13/2024,",
        '"May 3, 2024",14:30',
        "2024-05-03 00:00:00,14:30",
        ",3-May-2024 14:30",
    ],
)
def test_a_date_is_read_however_it_is_written(table, cells):
    time = read_samples(table(f"sample,date,time\na,{cells}"))["a"].time
    assert time == datetime(2024, 5, 3, 14, 30, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("03/05/2024,,", "line 2: the date 03/05/2024 can be read in two ways. Write 2024-03-05 or 2024-05-03"),
        ("13/05/2024,,\nb,05/13/2024,,", "another order"),
        ("03/05/24,,", "full year"),
        ("45415,,", "full year"),
        (",54,", "only one of"),
        (",5430,3", "decimal degrees"),
    ],
)
def test_an_unclear_date_or_place_is_refused(table, cells, message):
    with pytest.raises(UserError, match=message):
        read_samples(table(f"sample,date,lat,lon\na,{cells}"))


def test_a_bare_date_and_a_depth_add_to_what_the_files_state(table):
    stated = {"a": Sample(time=86_400 + 5, place=Place(1, 2)), "b": Sample(time=5)}
    found = read_samples(table("sample;date;depth;lat;lon\na;1970-01-02;0-50;;\nb;1970-01-02;;-54,123;3.125"), stated)
    assert [(own.time, own.place) for own in found.values()] == [
        (86_405, Place(1, 2, 0, 50)),
        (86_400, Place(-54.123, 3.125)),
    ]

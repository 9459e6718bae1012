"""`--format dwca`, as an independent library reads it."""

import shutil
from collections import defaultdict
from types import SimpleNamespace
from zipfile import ZipFile

import pytest
from dwca.read import DwCAReader
from finished_jobs import DAY, NEW_YEAR_2020, finished_job, sample
from tiny_run import CLASSES as TINY_CLASSES
from tiny_run import read_table, tiny_run

from ndsb.datasets.samples import Place
from ndsb.datasets.taxonomy import Taxon
from ndsb.errors import UserError
from ndsb.predict import main
from ndsb.prediction.formats import dwca
from ndsb.prediction.formats.eml import read_description

CLASSES = ["copepods", 'Cératium, "long"', "detritus"]
TAXA = {
    "copepods": Taxon("Copepoda", "class", 1080, {"kingdom": "Animalia"}, ""),
    'Cératium, "long"': Taxon("Ceratium", "", None, {}, ""),
    "detritus": Taxon("", "", None, {}, ""),
    "unclassified": Taxon("Biota", "", 1, {}, ""),
}
KNOWN = {"millilitres": 2e6, "time": NEW_YEAR_2020 + 3661, "place": Place(-43.123456, 7.3, 0, 75)}
DESCRIPTION = """title = "Bay <1> & beyond"
abstract = "Weekly nets."
citation = "The lab (2020)."
License = "cc by 4.0"
organization = "The lab"
email = "data@example.org"
identified_by = "The lab"
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_archive(path):
    """Each table's rows by their terms' short names, with the id of the event that they hang from."""
    tables = defaultdict(list)
    with DwCAReader(str(path)) as reader:
        for event in reader:
            for row in event, *event.extensions:
                cells = {term.rpartition("/")[2]: cell for term, cell in row.data.items()}
                tables[row.rowtype.rpartition("/")[2]].append(cells | {"event": event.id})
        assert not any(reader.orphaned_extension_rows().values())
        eml = reader.metadata
    with ZipFile(path) as zipped:
        missing = zipped.read("missing.txt").decode() if "missing.txt" in zipped.namelist() else ""
    events, occurrences, facts = (tables[name] for name in ("Event", "Occurrence", "ExtendedMeasurementOrFact"))
    return SimpleNamespace(events=events, occurrences=occurrences, facts=facts, eml=eml, missing=missing)


@pytest.fixture
def archive_of(tmp_path):
    def write(*samples, description=None, classes=CLASSES, **options):
        if description:
            (tmp_path / "dataset.toml").write_text(description, encoding="utf-8-sig")
        writer = dwca.prepare(TAXA, description and tmp_path / "dataset.toml")
        writer(tmp_path / "obis.zip", finished_job(classes, samples, TAXA, **options))
        return read_archive(tmp_path / "obis.zip")

    return write


def measured(archive, occurrence_id):
    """By the code of each quantity, its value and the code of its unit."""
    return {
        fact["measurementTypeID"].split("/")[-2]: (float(fact["measurementValue"]), fact["measurementUnitID"][-5:-1])
        for fact in archive.facts
        if fact["occurrenceID"] == occurrence_id
    }


def test_a_complete_job_has_what_obis_asks_for_in_its_units(archive_of, capsys):
    net = sample("net 1", [30, 0], factor=4, **KNOWN)
    archive = archive_of(net, description=DESCRIPTION, classes=CLASSES[:1], diameter=lambda labels: 0 * labels + 1000)
    [event], [found] = archive.events, archive.occurrences
    assert list(event.values())[:6] == ["net 1", "2020-01-01T01:01:01Z", "-43.123456", "7.3", "0", "75"]
    assert list(found.values())[:10] == [
        *("net 1", "net 1:copepods:PredictedByMachine", "MachineObservation", "present"),
        *("Copepoda", "urn:lsid:marinespecies.org:taxname:1080", "class", "Animalia", "copepods", "PredictedByMachine"),
    ]
    # 30 x 4 animals of 1 mm3 each, in 2 m3.
    assert measured(archive, found["occurrenceID"]) == {
        "OCOUNT01": (30, ""),
        "SDBIOL01": (60, "UPMM"),
        "CVOLUKNB": (60, "CMCM"),
    }
    assert measured(archive, "") == {"VOLWBSMP": (2, "MCUB")}
    assert archive.facts[2]["measurementRemarks"] == "estimate, with a 95% interval of 56 to 64"
    assert archive.eml.findtext("dataset/title") == "Bay <1> & beyond"
    assert archive.eml.findtext("dataset/contact/organizationName") == "The lab"
    assert archive.eml.find(".//ulink").get("url").endswith("/by/4.0/legalcode")
    assert (archive.missing, capsys.readouterr().err) == ("", "")


def test_only_taxa_whose_interval_leaves_out_zero_occur(archive_of):
    archive = archive_of(sample("a", [3, 2, 50, 50]), sample("b", [2, 0, 50, 50]), sample("empty", [0, 0, 0, 0]))
    assert [row["occurrenceID"] for row in archive.occurrences] == ["a:copepods:PredictedByMachine"]
    assert len(archive.events) == 3
    assert "living taxon:\n    detritus\n    unclassified\n" in archive.missing
    assert 'zero in every sample:\n    Cératium, "long"\n' in archive.missing


def test_a_persons_labels_are_theirs_and_are_not_counted_twice(archive_of):
    net = sample("net", [30, 3, 0, 0], by_person=[10, 2, 0, 0], **KNOWN)
    archive = archive_of(net, description=DESCRIPTION, diameter=lambda labels: 0 * labels + 1000)
    found = {
        (row["scientificName"], row["identificationVerificationStatus"], row["identifiedBy"]): [
            value for value, _ in measured(archive, row["occurrenceID"]).values()
        ]
        for row in archive.occurrences
    }
    assert found == {
        ("Copepoda", "ValidatedByHuman", "The lab"): [10, 5, 5],
        ("Copepoda", "PredictedByMachine", ""): [20, 10, 10],
        ("Ceratium", "ValidatedByHuman", "The lab"): [2, 1, 1],
        ("Ceratium", "PredictedByMachine", ""): [1, 0.5, 0.5],
    }


def test_a_few_labels_never_pass_for_the_whole_taxon(archive_of):
    archive = archive_of(sample("net", [16, 2, 0, 0], margin=20, by_person=[1, 2, 0, 0], **KNOWN))
    facts = [fact for fact in archive.facts if "SDBIOL01" in fact["measurementTypeID"]]
    assert [(fact["measurementValue"], fact["measurementRemarks"]) for fact in facts] == [
        ("0.5", dwca.ONLY_A_PART),
        ("1", ""),
        ("7.5", "estimate, with a 95% interval of 0 to 17.5"),
    ]


@pytest.mark.parametrize(("by_person", "quantities"), [(1, ["OCOUNT01"]), (90, ["OCOUNT01", "SDBIOL01", "CVOLUKNB"])])
def test_an_unsuited_sample_has_concentrations_only_if_a_person_labelled_it_all(archive_of, by_person, quantities):
    odd = sample("odd", [90, 0, 0, 0], by_person=[by_person, 0, 0, 0], unsuited=True, **KNOWN)
    archive = archive_of(odd, diameter=lambda labels: 0 * labels + 1000)
    assert list(measured(archive, "odd:copepods:ValidatedByHuman")) == quantities


def test_what_is_missing_is_empty_and_named(archive_of, capsys):
    archive = archive_of(sample("bare", [0, 9, 0, 0]))
    assert set(archive.events[0].values()) == {"bare", ""} and archive.occurrences[0]["scientificNameID"] == ""
    assert [fact["measurementValue"] for fact in archive.facts] == ["9"]
    assert [part.tag for part in archive.eml.find("dataset")] == ["methods"]
    said = capsys.readouterr().err
    for word in "title", "contact", "licence", "date", "position", "volume", "WoRMS", "bare":
        assert word in said and word in archive.missing


@pytest.mark.parametrize("size_unit", ["px", "um"])
def test_a_sample_without_a_pixel_size_has_no_biovolume(tmp_path, size_unit):
    job = finished_job(CLASSES, [sample("net", [9, 0, 0, 0], **KNOWN)], TAXA, lambda k: k + 5, size_unit=size_unit)
    if size_unit == "um":  # Other samples have one.
        job.counts.samples[0] = job.counts.samples[0]._replace(biovolume=None, biovolume_per_ml=None)
    dwca.prepare(TAXA, None)(tmp_path / "obis.zip", job)
    archive = read_archive(tmp_path / "obis.zip")
    assert set(measured(archive, archive.occurrences[0]["occurrenceID"])) == {"OCOUNT01", "SDBIOL01"}
    assert "--pixel-size:\n    net\n" in archive.missing


def test_a_count_that_is_not_corrected_says_so(archive_of):
    [found] = archive_of(sample("a", [1, 0, 0, 0], margin=None)).occurrences
    assert "not corrected" in found["identificationRemarks"]


def test_a_sample_that_does_not_suit_the_model_has_only_a_persons_labels(archive_of):
    archive = archive_of(sample("odd", [90, 90, 0, 0], by_person=[1, 0, 0, 0], unsuited=True))
    assert [row["occurrenceID"] for row in archive.occurrences] == ["odd:copepods:ValidatedByHuman"]
    assert "train on them:\n    odd\n" in archive.missing and "includes zero" not in archive.missing


def test_dates_are_no_more_exact_than_is_known(archive_of):
    day, span = sample("day", [0] * 4, time=-DAY), sample("span", [0] * 4, time=0, end=DAY + 60)
    dates = [event["eventDate"] for event in archive_of(day, span).events]
    assert dates == ["1969-12-31", "1970-01-01T00:00:00Z/1970-01-02T00:01:00Z"]


def test_odd_names_stay_text_and_apart(archive_of):
    archive = archive_of(*(sample(name, [9, 9, 0, 0]) for name in ["=1+1", 'a,"b"', "two\nlines", "Küste"]))
    assert [event["eventID"] for event in archive.events] == ["'=1+1", 'a,"b"', "two%0Alines", "Küste"]
    assert len({row["occurrenceID"] for row in archive.occurrences}) == 8
    assert all(row["eventID"] == row["event"] for row in archive.occurrences)


@pytest.mark.parametrize("name", ["", "Detritus", "artifacts_edge", "Fecal pellet", "non-living", "unknown"])
def test_an_archive_needs_a_class_that_is_a_taxon(name):
    with pytest.raises(UserError, match="Give --classes"):
        dwca.prepare({"a": Taxon(name, "", None, {}, "")}, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("title = Bay", "not TOML"), ('tilte = "Bay"', "tilte"), ("title = 3", "in quotes"), ('licence = "GPL"', "CC0")],
)
def test_a_faulty_description_is_refused(tmp_path, text, cause):
    (tmp_path / "dataset.toml").write_text(text)
    with pytest.raises(UserError, match=cause):
        read_description(tmp_path / "dataset.toml")


def test_predict_writes_an_archive_and_a_report_and_replaces_only_its_own(tmp_path, tmp_path_factory, capsys):
    tiny = tiny_run(tmp_path_factory.getbasetemp())
    shutil.copytree(tiny.data / TINY_CLASSES[1], "cruise/net")
    tables = {
        "taxa.csv": "label,scientific_name,aphia_id\nCératium,Ceratium,109506\n",
        "samples.csv": "sample,volume_l,date,latitude,longitude\nnet,500,2020-05-17,47.35,8.68\n",
        "labels.csv": "image,label\n" + "".join(f"net/{number:04}.png,Cératium\n" for number in range(12)),
    }
    for name, text in tables.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    command = ["cruise", "--model", str(tiny.run), "--classes", "taxa.csv", "--samples", "samples.csv"]
    command += ["--labels", "labels.csv", "--counts", "counts.csv", "--report", "season.html"]
    command += ["--format", "dwca", "--out", "obis.zip"]
    main(command)
    archive, first = read_archive(tmp_path / "obis.zip"), (tmp_path / "obis.zip").read_bytes()
    assert list(archive.events[0].values())[:4] == ["net", "2020-05-17", "47.35", "8.68"]
    [found] = archive.occurrences
    assert measured(archive, found["occurrenceID"]) == {"OCOUNT01": (12, ""), "SDBIOL01": (24, "UPMM")}
    header, rows = read_table(tmp_path / "counts.csv")
    assert [row[header.index("per_ml")] for row in rows if "Cératium" in row] == ["2.4e-05"]
    assert "<strong>0.024</strong> per L" in (tmp_path / "season.html").read_text(encoding="utf-8")
    main(command)
    assert (tmp_path / "obis.zip").read_bytes() == first
    (tmp_path / "season.html").write_text("mine")
    assert main(command) == 2
    assert "has been changed" in capsys.readouterr().err and (tmp_path / "season.html").read_text() == "mine"

import math

import pytest
from instrument_files import flat, write_ecotaxa, write_image

from ndsb.datasets import list_images
from ndsb.datasets.records import Place


def listed(folder, rows, columns=(), labelled=False, notes=None):
    """Each row holds an id, a sample, and then the annotation's three cells and those of `columns`."""
    rows = [[id_, write_image(folder / f"{n}.png", flat(n)).name, *cells] for n, (id_, *cells) in enumerate(rows)]
    write_ecotaxa(folder / "ecotaxa_export.txt", rows, columns)
    return list_images([folder], labelled, ([] if notes is None else notes).append)


def scanned(folder, scans):
    rows = [[number, "net", "", "", "", *scan] for number, scan in enumerate(scans)]
    return listed(folder, rows, ["sample_tot_vol", "acq_id", "acq_sub_part"])


@pytest.mark.parametrize(
    ("scans", "factors", "cubic_metres"),
    [
        ([("2,5", "d1", "8"), ("2.50", "d2", "8.0")], [8, 8], 2.5),
        ([("100", "d1", "4"), ("100", "d2", "64"), ("100", "d2", "64")], [4, 64, 64], 100),
        ([("1,250.5", "d1", "1,024")], [1024], 1250.5),
        ([("1.250,5", "d1", "1.024")], [1024], 1250.5),
        ([("1 250", "d1", "1/8")], [8], 1250),
        ([("1,250", "d1", "8")], [8], None),
        ([("99999", "d1", "32")], [32], None),
        ([("", "d1", "4"), ("", "d2", "64")], [4, 64], None),
        ([("10", "d1", "8"), ("20", "d2", "8")], [8, 8], None),
    ],
)
def test_each_object_counts_as_often_as_its_fraction_says(tmp_path, scans, factors, cubic_metres):
    listing = scanned(tmp_path, scans)
    sample = listing.samples["net"]
    assert (listing.weights * sample.subsampling).tolist() == factors
    assert sample.millilitres == (cubic_metres and cubic_metres * 1e6) and bool(sample.reason) == (not cubic_metres)


@pytest.mark.parametrize("parts", [["0.125"], ["half"], ["8", ""]])
def test_a_doubtful_fraction_leaves_the_subsampling_unknown(tmp_path, parts):
    sample = scanned(tmp_path, [("10", f"d{n}", part) for n, part in enumerate(parts)]).samples["net"]
    assert sample.millilitres is None and math.isnan(sample.subsampling) and "acq_sub_part" in sample.reason


def test_ids_that_repeat_between_samples_or_scans_are_told_apart(tmp_path):
    rows = [("o", "a", "d1"), ("o", "b", "d1"), ("o", "b", "d2"), ("p", "b", "d2")]
    listing = listed(tmp_path, [[id_, sample, "", "", "", scan] for id_, sample, scan in rows], ["acq_id"])
    assert [record.id for record in listing] == ["a/o", "b/d1/o", "b/d2/o", "p"]
    assert [record.annotation.object_id for record in listing] == ["o", "o", "o", "p"]


def test_only_a_validated_category_is_a_label_and_its_id_may_stand_for_it(tmp_path):
    annotations = [("validated", "", "7"), ("validated", "krill", "8"), ("validated", "", "8"), ("X", "krill", "8")]
    rows = [[n, "s ", *cells] for n, cells in enumerate([*annotations, ("validated", "NA", "NA")])]
    listing = listed(tmp_path, rows, labelled=True, notes=(notes := []))
    assert [(record.label, record.sample) for record in listing] == [("7", "s"), ("krill", "s"), ("krill", "s")]
    assert notes[0].endswith("prediction: X.") and notes[1].endswith("not being validated: 2.")


@pytest.mark.parametrize(
    ("date", "time", "seconds"),
    [
        *(("19700102", time, 86400 + 15600) for time in ["042000", "42000", "420", "4:20", "04:20:00", "42000.0"]),
        ("1970-01-02", "", 86400),
        ("", "042000", None),
        ("02/01/1970", "042000", None),
    ],
)
def test_the_time_is_read_as_spreadsheets_leave_it(tmp_path, date, time, seconds):
    [record] = listed(tmp_path, [["o", "s", "", "", "", date, time]], ["object_date", "object_time"])
    assert record.time == seconds


@pytest.mark.parametrize(
    ("cells", "place", "pixel_size"),
    [
        (
            {"object_lat": "-43°30 0", "object_lon": "7,125", "object_depth_max": "0"},
            Place(-43.5, 7.125, None, 0),
            None,
        ),
        ({"object_lat": "99999", "process_particle_pixel_size_mm": "0.0106"}, None, 10.6),
        ({"process_particle_pixel_size_µm": "24"}, None, 24),
        ({"process_pixel": "0.75"}, None, 0.75),
        ({"process_pixel": "0.088"}, None, None),
        ({"acq_instrument": "uvp6", "acq_pixel": "73", "process_scale": "2"}, None, 36.5),
        ({"acq_instrument": "uvp5", "acq_pixel": "0.3", "process_pixel": "0.3"}, None, None),
    ],
)
def test_place_and_pixel_size_are_taken_only_where_their_unit_is_clear(tmp_path, cells, place, pixel_size):
    [record] = listed(tmp_path, [["o", "s", "", "", "", *cells.values()]], cells)
    assert (record.place, record.pixel_size) == (place, pixel_size)


def test_our_own_table_hides_no_later_image_but_an_export_with_our_column_is_read(tmp_path):
    for name in "day1/1.png", "day2/1.png":
        write_image(tmp_path / name, flat(1))
    for id_, expected in [("day1/1.png", ["day1/1.png", "day2/1.png"]), ("o1", ["o1"])]:
        write_ecotaxa(
            tmp_path / "ecotaxa.tsv", [[id_, "day1/1.png", "day1", "predicted", "a", "", "a"]], ["object_ndsb_label"]
        )
        assert [record.id for record in list_images([tmp_path], False, lambda _: None)] == expected


def test_morphoclusters_labels_join_the_validated_ones(tmp_path):
    (tmp_path / "clusters.csv").write_text("object_id,label\n2,salp\n0,salp")
    rows = [[id_, "s", status, "krill", ""] for id_, status in [(2, "validated"), (1, "validated"), (0, ""), (3, "")]]
    found = [(record.id, record.label, record.read()[0, 0]) for record in listed(tmp_path, rows, labelled=True)]
    assert found == [("2", "salp", 0), ("0", "salp", 2), ("1", "krill", 1)]


def test_pyopias_folders_are_classes_and_not_samples(tmp_path):
    ids = [f"D19700101T000001.500000-PN{number}" for number in range(2)]
    for id_, label in zip(ids, ["oil", "copepod"], strict=True):
        write_image(tmp_path / f"bundle/{label}/{id_}.png", flat(1))
    (tmp_path / "bundle/particle_statistics.csv").write_text("export_name,probability_oil\n")
    folders = list_images([tmp_path], True, lambda _: None)
    assert [(record.label, record.time) for record in folders] == [("copepod", 1.5), ("oil", 1.5)]
    write_ecotaxa(tmp_path / "bundle/ecotaxa_particle_statistics.tsv", [[id_, f"{id_}.png"] for id_ in ids])
    assert [(r.id, r.label) for r in list_images([tmp_path], True, lambda _: None)] == [
        (ids[0], "oil"),
        (ids[1], "copepod"),
    ]
    assert list_images([tmp_path], False).sizes == {"bundle": 2}


@pytest.mark.parametrize("samples", ["net x y", "x x x", "x x y"])
def test_objects_that_a_table_moves_to_other_samples_keep_their_subsampling(tmp_path, samples):
    rows = [f"{number}.png,{sample}" for number, sample in enumerate(samples.split())]
    (tmp_path / "samples.csv").write_text("\n".join(["image,sample", *rows]))
    listing = scanned(tmp_path, [("10", "d1", "4"), ("10", "d1", "4"), ("10", "d2", "64")])
    factors = listing.weights * [listing.samples[record.sample].subsampling for record in listing]
    assert factors.tolist() == [4, 4, 64]
    assert not any(sample.millilitres for sample in listing.samples.values())


def test_our_table_with_a_persons_labels_does_not_hide_later_images(tmp_path):
    for name in "day1/1.png", "day2/1.png":
        write_image(tmp_path / name, flat(1))
    row = ["day1/1.png", "day1/1.png", "day1", "validated", "krill", "", "krill"]
    write_ecotaxa(tmp_path / "ecotaxa_ours.tsv", [row], ["object_ndsb_label"])
    assert list_images([tmp_path], False).sizes == {"day1": 1, "day2": 1}
    assert [record.label for record in list_images([tmp_path], True, lambda _: None)] == ["krill"]

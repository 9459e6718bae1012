import shutil

import numpy as np
import pytest
from instrument_files import flat, write_flowcam_run

from ndsb.datasets import Sample, UnreadableImage, list_images
from ndsb.errors import UserError

PICTURES = [flat(10), flat(20, 5, 3), flat(30, 2, 9)]


def listed(*paths, labelled=False):
    return list_images(paths, labelled, lambda _: None)


@pytest.mark.parametrize("given", ["folder", "list", "zip"])
def test_particles_are_cut_out_with_their_time_pixel_size_and_volume(tmp_path, given):
    path = write_flowcam_run(tmp_path / "run", "rün 1", PICTURES, millilitres="0,25")
    path = {"folder": path.parent, "list": path}.get(given) or tmp_path / shutil.make_archive(
        path.parent, "zip", path.parent
    )
    listing = listed(path)
    np.testing.assert_equal([record.read() for record in listing], PICTURES)
    assert [(r.id, r.time, r.pixel_size) for r in listing][2] == ("rün 1_00003", 1577836803.5, 0.5544)
    assert listing.samples == {"rün 1": Sample(0.25, reason="")}


def test_runs_of_one_name_stay_apart(tmp_path):
    for day in "ab":
        write_flowcam_run(tmp_path / day, "run", PICTURES)
    assert listed(tmp_path).sizes == listed(tmp_path / "a", tmp_path / "b").sizes == {"a/run": 3, "b/run": 3}


def test_a_saved_selection_does_not_count_again(tmp_path):
    shutil.copy(write_flowcam_run(tmp_path, "run", PICTURES), tmp_path / "diatoms.lst")
    assert listed(tmp_path).sizes == {"run": 3}


@pytest.mark.parametrize(
    ("file", "change", "reason"),
    [
        ("run.lst", lambda text: "".join(text.splitlines(True)[:-1]), "2 of the 3 particles"),
        ("run_run_summary.txt", lambda text: text.replace("Imaged", "Lost"), "Fluid Volume Imaged"),
        ("run.ctx", lambda _: "UseDilutionCalculation=1\nSampleDilution=0.5", "dilution of 0.5"),
    ],
)
def test_a_run_whose_volume_is_in_doubt_has_none(tmp_path, file, change, reason):
    write_flowcam_run(tmp_path, "run", PICTURES)
    (tmp_path / file).touch()
    (tmp_path / file).write_text(change((tmp_path / file).read_text()))
    sample = listed(tmp_path).samples["run"]
    assert sample.millilitres is None and reason in sample.reason


def test_damage_costs_only_the_particles_that_it_touches(tmp_path):
    path = write_flowcam_run(tmp_path, "run", [*PICTURES, flat(40)], per_collage=1)
    (tmp_path / "run_000001.tif").unlink()
    path.write_text(path.read_text().replace("\n2|0|", "\n2|39|")[:-40])
    first, second, third, fourth = listed(tmp_path)
    for record, reason in [(first, "not there"), (second, "outside"), (fourth, "damaged")]:
        with pytest.raises(UnreadableImage, match=reason):
            record.read()
    assert third.read()[0, 0] == 30 and listed(tmp_path).sizes == {"run": 4}


def test_collages_without_their_list_are_no_organisms(tmp_path):
    write_flowcam_run(tmp_path, "run", PICTURES).unlink()
    [record] = listed(tmp_path)
    with pytest.raises(UnreadableImage, match=r"no \.lst"):
        record.read()


def test_a_run_is_learnt_from_through_a_table_of_its_ids(tmp_path):
    write_flowcam_run(tmp_path / "run", "run", PICTURES)
    with pytest.raises(UserError, match="hold no labels"):
        listed(tmp_path, labelled=True)
    (tmp_path / "labels.csv").write_text("image,label\nrun_00003,a")
    for path in tmp_path, tmp_path / "labels.csv":
        assert [(r.label, r.sample, r.read()[0, 0]) for r in listed(path, labelled=True)] == [("a", "run", 30)]
    assert listed(tmp_path / "labels.csv").samples["run"].millilitres is None  # A third of the run is not all of it.


def test_the_real_run_has_the_count_and_volume_of_its_summary(real_data):
    listing = listed(real_data / "instruments/flowcam_run.zip")
    assert [sample.millilitres for sample in listing.samples.values()] == [0.1418]
    pictures = [record.read() for record in listing]
    assert (len(pictures), pictures[0].shape) == (1000, (28, 34, 3))
    assert all(picture.any(axis=2).all() for picture in pictures)  # The gaps in a collage are black.

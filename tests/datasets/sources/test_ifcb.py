import shutil
from pathlib import Path

import numpy as np
import pytest
from instrument_files import NEW_BIN, OLD_BIN, flat, write_bin, write_image
from PIL import Image

from ndsb.datasets import UnreadableImage, list_images
from ndsb.errors import UserError

OTHER_BIN = "D20200102T000000_IFCB001"
THREE = [(1, 0, 0, flat(10)), (2, 0, 0, flat(0, 0, 0)), (3, 5, 5, flat(30)), (4, 9, 9, flat(40))]


def read(*paths, labelled=False):
    """The pictures, the reasons for what was skipped, and the samples."""
    listing, pictures, skipped = list_images(paths, labelled, note=lambda _: None), {}, {}
    for record in listing:
        try:
            pictures[record.id] = record.read()
        except UnreadableImage as error:
            skipped[record.id] = str(error)
    return pictures, skipped, listing.samples


@pytest.mark.parametrize("name", [NEW_BIN, OLD_BIN])
@pytest.mark.parametrize("given", ["folder", "zip", "its files"])
def test_an_empty_row_uses_up_its_number_and_x_may_be_zero(tmp_path, name, given):
    folder = write_bin(tmp_path / "bins", name, THREE).parent
    paths = {"folder": [folder], "zip": [Path(shutil.make_archive(folder, "zip", folder))]}
    pictures, skipped, samples = read(*paths.get(given, folder.iterdir()))
    expected = {f"{name}_00001": flat(10), f"{name}_00003": flat(30), f"{name}_00004": flat(40)}
    np.testing.assert_equal(pictures, expected)
    assert (skipped, list(samples)) == ({}, [name])


def test_an_old_pair_is_stitched_and_its_gaps_get_the_mean_of_their_shores(tmp_path):
    first, second = flat(100, 4, 4), flat(200, 4, 4)
    first[1, 1] = second[2, 2] = 0
    pictures, _, _ = read(write_bin(tmp_path, OLD_BIN, [(1, 7, 7, first), (1, 8, 8, second)]))
    expected = flat(150, 5, 5)
    expected[:4, :4] = first
    expected[1:, 1:] = second
    np.testing.assert_equal(pictures, {f"{OLD_BIN}_00001": expected})


@pytest.mark.parametrize(("name", "trigger", "x"), [(NEW_BIN, 1, 1), (OLD_BIN, 2, 1), (OLD_BIN, 1, 4)])
def test_new_schema_rois_other_triggers_and_slight_overlaps_are_not_stitched(tmp_path, name, trigger, x):
    assert len(read(write_bin(tmp_path, name, [(1, 0, 0, flat(1)), (trigger, x, 0, flat(2))]))[0]) == 2


@pytest.mark.parametrize(
    ("suffix", "kept", "reason", "left"),
    [
        (".roi", None, "no .roi", 0),
        (".adc", None, "no .adc", 0),
        (".roi", 50, "lacks 1 of", 2),
        (".adc", 9, "damaged", 0),
    ],
)
def test_a_broken_bin_is_named_and_has_no_volume_and_the_rest_is_done(tmp_path, suffix, kept, reason, left):
    write_bin(tmp_path, OTHER_BIN, THREE)
    part = write_bin(tmp_path, NEW_BIN, THREE).with_suffix(suffix)
    part.write_bytes(part.read_bytes()[:kept]) if kept else part.unlink()
    pictures, skipped, samples = read(tmp_path)
    assert len(pictures) == 3 + left and list(skipped) == [NEW_BIN] and reason in skipped[NEW_BIN]
    assert [name for name, sample in samples.items() if sample.millilitres] == [OTHER_BIN]


@pytest.mark.parametrize(
    ("times", "last_times", "expected"),
    [((1200, 240), (0, 0), 4), ((1200, 240), (1100, 239), 4), ((600, 0), (1200, 0), 5), ((7000, 0), (240, 0), 1)],
)
def test_the_volume_is_the_headers_unless_the_last_trigger_contradicts_it(tmp_path, times, last_times, expected):
    assert read(write_bin(tmp_path, NEW_BIN, THREE, times, last_times))[2][NEW_BIN].millilitres == expected


@pytest.mark.parametrize("times", [(0, 0), (10, 20), (1200, -5), (1e9, 0), ("nan", 1), ("soon", 1)])
def test_impossible_times_leave_the_images_and_give_a_reason_for_no_volume(tmp_path, times):
    pictures, _, samples = read(write_bin(tmp_path, NEW_BIN, THREE, times))
    assert len(pictures) == 3 and samples[NEW_BIN].millilitres is None and "impossible" in samples[NEW_BIN].reason


def test_bins_are_learnt_from_through_a_table_of_their_ids(tmp_path):
    write_bin(tmp_path / "2020", NEW_BIN, THREE)
    with pytest.raises(UserError, match="hold no labels"):
        read(tmp_path, labelled=True)
    (tmp_path / "labels.csv").write_text(f"image,label\n{NEW_BIN}_3,a\n{NEW_BIN}_00001.png,b")
    found = [(r.id, r.label, r.sample, r.read()[0, 0]) for r in list_images([tmp_path / "labels.csv"], True)]
    assert found == [(f"{NEW_BIN}_00001", "b", NEW_BIN, 10), (f"{NEW_BIN}_00003", "a", NEW_BIN, 30)]
    assert len(read(tmp_path)[0]) == 3


def test_one_bin_in_two_inputs_is_refused(tmp_path):
    with pytest.raises(UserError, match="same id"):
        read(*(write_bin(tmp_path / place, NEW_BIN, THREE) for place in "ab"))


@pytest.mark.parametrize("name", [NEW_BIN, OLD_BIN])
def test_a_fuzzed_bin_gives_pictures_or_reasons_and_spares_its_neighbour(tmp_path, name):
    rng, outcomes = np.random.default_rng(0), set()
    odd_cells = [b"", b"-1", b"0", b"nan", b"inf", b"1e30", b"4000000000", b"2.5", b"\n", b"\xff\0", b'"', b"#"]
    write_bin(tmp_path, OTHER_BIN, THREE[:1])
    for _ in range(120):
        adc = write_bin(tmp_path, name, [*THREE, (4, 10, 10, flat(50))], last_times=(1190, 230))
        part = adc.with_suffix(rng.choice([".adc", ".adc", ".hdr", ".roi"]))
        cells = part.read_bytes().split(b",")
        for place in rng.integers(len(cells), size=rng.integers(1, 6)):
            cells[place] = odd_cells[rng.integers(len(odd_cells))]
        part.write_bytes(b",".join(cells)[: rng.choice([10**6, 10**6, rng.integers(200)])])
        pictures, skipped, samples = read(tmp_path)
        assert f"{OTHER_BIN}_00001" in pictures and (skipped or name in samples)
        assert all(p.dtype == np.uint8 and p.ndim == 2 and p.size for p in pictures.values())
        assert all(sample.reason or 0 < sample.millilitres <= 30 for sample in samples.values())
        outcomes.add(bool(skipped))
    assert outcomes == {True, False}


def test_whois_bins_give_the_images_that_pyifcb_finds(real_data):
    pictures, skipped, samples = read(real_data / "ifcb/whoi")
    old = "IFCB5_2012_028_081515"
    assert [int(id_[-5:]) for id_ in pictures if id_.startswith(old)] == [1, 2, 3, 5, 6]
    assert (pictures[f"{old}_00003"].shape, len(pictures), list(skipped)) == ((86, 263), 5 + 19, [f"partial/{old}"])
    assert len(samples) == 4 and samples["D20130526T095207_IFCB013"].millilitres == pytest.approx(5.0808, abs=1e-4)


def test_smhis_roi_is_its_exported_png_and_counts_once(real_data):
    pictures, skipped, _ = read(real_data / "ifcb/smhi")
    id_ = "D20220522T003051_IFCB134_00003"
    assert (len(pictures), len(skipped)) == (2, 2)
    exported, roi = Image.open(real_data / f"ifcb/smhi/{id_}.png").convert("L"), pictures[id_]
    # The export stretched the contrast.
    np.testing.assert_allclose((roi - roi.min()) / np.ptp(roi) * 255, exported, atol=1)


@pytest.mark.parametrize(
    ("fix", "place"), [("Dec/31/2019 23:59:00.00", (58.25, -11.5)), ("Jul/17/2019 16:17:39.00", None)]
)
def test_a_bin_has_its_start_and_a_fresh_gps_fix(tmp_path, fix, place):
    with write_bin(tmp_path, NEW_BIN, THREE[:1]).with_suffix(".hdr").open("a") as header:
        header.write(f"gpsTimeFromFix: {fix} UTC\r\ngpsLatitude: 58.25\r\ngpsLongitude: -11.5\r\n")
    [record] = list_images([tmp_path], False)
    assert (record.time, record.place and record.place[:2]) == (1577836800, place)


def test_beads_are_counted_only_when_their_own_folder_is_named(tmp_path):
    write_bin(tmp_path / "beads", NEW_BIN, THREE)
    write_bin(tmp_path / "2020", OTHER_BIN, THREE)
    assert (list(read(tmp_path)[2]), list(read(tmp_path / "beads")[2])) == ([OTHER_BIN], [NEW_BIN])


@pytest.mark.parametrize("beads", ["Beads", "2020/beads/run"])
def test_beads_are_left_out_of_a_folder_of_zips(tmp_path, beads):
    for name, archive in (NEW_BIN, beads), (OTHER_BIN, "2020/run"):
        shutil.make_archive(tmp_path / "zips" / archive, "zip", write_bin(tmp_path / name, name, THREE).parent)
    assert list(read(tmp_path / "zips")[2]) == [OTHER_BIN]


def test_images_that_were_exported_from_beads_are_left_out_too(tmp_path):
    write_bin(tmp_path / "2020", OTHER_BIN, THREE)
    write_image(tmp_path / f"beads/png/{NEW_BIN}_00001.png", flat(1))
    assert list(read(tmp_path)[2]) == [OTHER_BIN]

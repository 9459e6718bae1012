import io

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist

from ndsb.datasets import copy_groups, fingerprint, generate, matches, read_records
from ndsb.datasets.copies.upright import RADIUS
from ndsb.datasets.images.decoding import decode
from ndsb.datasets.images.fingerprints import parts_of


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = generate(tmp_path_factory.mktemp("generated"), per_class=6)
    return [record.read() for record in read_records([folder], labelled=True)]


def fingerprints(pictures):
    return np.array([fingerprint(picture) for picture in pictures])


def saved_again(picture, quality, mode="L"):
    buffer = io.BytesIO()
    Image.fromarray(picture).convert(mode).save(buffer, "JPEG", quality=quality)
    return decode(buffer.getvalue())


def near(rng, count, spread):
    """Fingerprints of one size, scattered in a few of their bytes."""
    rows = np.full((count, 66), 100, np.uint8)
    rows[:, [5, 20, 50]] = rng.integers(0, spread, (count, 3))
    return rows


def test_the_fingerprint_that_model_files_store_never_changes():
    rows, columns = np.indices((300, 260))
    picture = ((rows * rows // 97 + columns * rows // 131) % 256).astype(np.uint8)
    assert fingerprint(picture[:45, :70])[:66].tobytes().hex() == (
        "002d00460c75757575767676777778797a787a7b7d7e807c7e8082848780838689"
        "8c8f868a8d9194988284838284787a7a7b7c797a7b7b7c80818180828789888688"
    )
    assert fingerprint(picture)[:66].tobytes().hex() == (
        "012c01046f4e52565a5e626b7884919c979f94887f7b897a8d8d8988868786878a"
        "8d818c84878f82885e6460656f6579867c6d887971798897a1908089908a99a5a4"
    )


@pytest.mark.parametrize(("quality", "mode"), [(50, "L"), (75, "RGB"), (95, "L")])
def test_a_picture_saved_again_as_jpeg_joins_its_original_and_no_other(pictures, quality, mode):
    originals = fingerprints(pictures)
    copies = fingerprints(saved_again(picture, quality, mode) for picture in pictures)
    assert matches(copies, originals[:30]).tolist() == [True] * 30 + [False] * 30
    assert copy_groups(np.concatenate([originals, copies])).tolist() == list(range(60)) * 2


def test_small_objects_in_frames_of_one_size_are_told_apart(pictures):
    frames = np.full((10, 250, 250), 255, np.uint8)
    frames[:, 90:114, 90:114] = [Image.fromarray(picture).resize((24, 24)) for picture in pictures[::6]]
    assert copy_groups(fingerprints(frames)).tolist() == list(range(10))


def test_a_large_grainy_picture_matches_its_jpeg():
    picture = np.random.default_rng(0).normal(200, 5, (1500, 2000)).astype(np.uint8)
    picture[700:760, 900:1000] = 40
    assert matches(fingerprints([saved_again(picture, 50)]), fingerprints([picture])).all()


def test_blank_pictures_differ_by_size_and_brightness():
    blanks = [np.full(shape, level, np.uint8) for shape, level in [((1, 1), 0), ((1, 2), 0), ((1, 1), 99)]]
    assert copy_groups(fingerprints(blanks * 2)).tolist() == [0, 1, 2] * 2


def turned(picture, angle, fill):
    return np.asarray(
        Image.fromarray(picture).convert("L").rotate(angle, Image.Resampling.BILINEAR, expand=True, fillcolor=fill)
    )


def resized(picture, factor):
    return np.asarray(Image.fromarray(picture).resize([round(factor * side) for side in picture.shape[1::-1]]))


COPYING = {
    "mirrored": lambda picture: picture[:, ::-1],
    "quarter turn": np.rot90,
    "enlarged": lambda picture: resized(picture, 1.7),
    "shrunk": lambda picture: resized(picture, 0.75),
    "turned": lambda picture: turned(picture, 33, fill=255),
    "turned on black": lambda picture: turned(picture, 33, fill=0),
    "all at once": lambda picture: turned(resized(picture, 2.5)[::-1], 200, fill=255),
}


@pytest.mark.parametrize("way", COPYING)
def test_reshaped_copies_are_recognised_and_other_pictures_are_not(pictures, way):
    copies = fingerprints(saved_again(COPYING[way](picture), 90) for picture in pictures)
    found = matches(copies, fingerprints(pictures[::2]))
    assert found[::2].mean() >= (0.7 if way == "turned on black" else 0.9) and found[1::2].sum() <= 1


def test_the_outline_that_model_files_store_never_changes():
    rows, columns = np.indices((150, 200))
    picture = np.where((rows - 70) ** 2 + (columns - rows // 2 - 60) ** 2 < 2000, rows + columns // 3, 250)
    [parts] = parts_of(fingerprint(picture.astype(np.uint8), time=1.5e9)[None])
    np.testing.assert_allclose(parts["measures"], [3338, 2857, 13745, 5154, 288, 40, 58, 430, 120, 980], atol=1)
    shape = bytes.fromhex(
        "e80019f61c0001fff6040000f000ff010000dc0fff010000fb00ff010000"
        "00001bf5000000000001080003fd00000000000024f101fe00000000ff00"
    )
    np.testing.assert_allclose(parts["shape"], np.frombuffer(shape, np.int8), atol=1)
    assert parts["time"] == 150_000_000_000


@pytest.mark.parametrize(("later", "expected"), [(1, True), (3600, False), (0, False)])
def test_an_organism_that_has_moved_is_a_copy_only_in_the_next_seconds(pictures, later, expected):
    def bent(picture):
        shifts = np.rint(len(picture) / 16 * np.sin(np.linspace(0, 2 * np.pi, len(picture)))).astype(int)
        return np.array([np.roll(row, shift) for row, shift in zip(picture, shifts, strict=True)])

    known = np.array([fingerprint(picture, 1e9 + 100 * n) for n, picture in enumerate(pictures)])
    frames = np.array(
        [fingerprint(bent(picture), 1e9 + 100 * n + later + 50 * (later > 1)) for n, picture in enumerate(pictures)]
    )
    assert (matches(frames, known).mean() > 0.6) == expected


def test_look_alikes_do_not_chain():
    """Each picture is all but the same as the next, and the first is nothing like the last."""
    rows, columns = np.indices((48, 48))
    start, end = np.random.default_rng(0).uniform(8, 40, (2, 6, 2))
    spots = [start + step * (end - start) for step in np.linspace(0, 1, 400)]
    ink = [sum(np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / 12) for y, x in places) for places in spots]
    series = fingerprints((255 - 80 * picture).clip(0).astype(np.uint8) for picture in ink)
    series[:, :66] = 0
    assert matches(series[1::2], series[::2]).all() and np.bincount(copy_groups(series)).max() < 200


def test_pictures_too_small_for_an_outline_are_told_apart_by_their_pixels():
    spots = np.uint8(255) * np.eye(64, dtype=np.uint8).reshape(64, 8, 8)[[9, 14, 49, 54]]
    assert len(set(copy_groups(fingerprints(spots)))) == 4


def test_no_fingerprints_are_no_trouble(pictures):
    some = fingerprints(pictures[:2])
    assert matches(some, some[:0]).tolist() == [False, False]
    assert matches(some[:0], some).shape == copy_groups(some[:0]).shape == (0,)


def test_matches_agrees_with_comparing_every_pair():
    rng = np.random.default_rng(0)
    rows, known = near(rng, 1000, 40).reshape(2, 500, 66)
    rows[:, 4:] += rng.integers(0, 3, (500, 62), np.uint8)
    known[:, 4:] += rng.integers(0, 3, (500, 62), np.uint8)
    np.testing.assert_array_equal(matches(rows, known), cdist(rows, known).min(axis=1) <= RADIUS)


def test_every_two_copies_share_a_group_even_at_the_edge_of_a_crowd():
    rng = np.random.default_rng(0)
    rows = np.concatenate([near(rng, 600, 20), near(rng, 600, 120)])
    groups = copy_groups(rows)
    first, second = np.nonzero(cdist(rows, rows) <= RADIUS)
    np.testing.assert_array_equal(groups[first], groups[second])
    assert len(set(groups)) > 100


def test_real_images_survive_jpeg_and_are_told_apart(real_data):
    pictures = [record.read() for record in read_records([real_data / "ndsb/train.zip"], labelled=True)[::50]]
    originals, copies = fingerprints(pictures), fingerprints(saved_again(picture, 60) for picture in pictures)
    groups = copy_groups(np.concatenate([originals, copies]))
    assert (groups[:607] == groups[607:]).all() and len(set(groups)) >= 604
    for way in ("mirrored", "enlarged", "turned"):
        found = matches(fingerprints(saved_again(COPYING[way](p), 75) for p in pictures), originals[::2])
        assert found[::2].mean() > 0.92 and found[1::2].mean() < 0.01

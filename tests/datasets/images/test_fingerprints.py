import io

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist

from ndsb.datasets import copy_groups, fingerprint, generate, matches, read_records
from ndsb.datasets.images.decoding import decode
from ndsb.datasets.images.fingerprints import RADIUS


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
    assert fingerprint(picture[:45, :70]).tobytes().hex() == (
        "002d00460c75757575767676777778797a787a7b7d7e807c7e8082848780838689"
        "8c8f868a8d9194988284838284787a7a7b7c797a7b7b7c80818180828789888688"
    )
    assert fingerprint(picture).tobytes().hex() == (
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
    copies = fingerprints(saved_again(picture, 60) for picture in pictures)
    assert copy_groups(np.concatenate([fingerprints(pictures), copies])).tolist() == list(range(607)) * 2

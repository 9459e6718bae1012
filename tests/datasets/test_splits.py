import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from ndsb.datasets import Preprocessing, generate, load_dataset, read_records, split, split_by_list, split_note
from ndsb.datasets.splits import hold_out
from ndsb.errors import UserError


class Labels(SimpleNamespace):
    """What a split needs of a Dataset, without the images."""

    def __init__(self, labels, groups=None, ids=None, samples=(), times=(), splits=(), model_labelled=()):
        groups = range(len(labels)) if groups is None else groups
        ids = ids or [f"{label}/{row}.png" for row, label in enumerate(labels)]
        super().__init__(labels=np.array(labels), groups=np.array(groups), ids=ids, skipped=[("0/bad.png", "")])
        self.samples, self.dropped = list(samples), set()
        self.times, self.splits, self.model_labelled = list(times), list(splits), list(model_labelled)

    def __len__(self):
        return len(self.ids)


def test_each_class_gives_its_share_and_each_image_goes_to_one_side():
    dataset = Labels(np.repeat([0, 1, 2], [40, 8, 100]))
    training, validation = split(dataset, 0.25, seed=0)
    assert np.bincount(dataset.labels[validation]).tolist() == [10, 2, 25]
    assert sorted([*training, *validation]) == list(range(148))


def test_the_seed_decides_the_split():
    first, again, other = (split(Labels([0, 1] * 50), 0.25, seed)[1].tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_many_small_classes_still_give_the_fraction():
    assert len(split(Labels(np.repeat(range(50), 2)), 0.2, seed=0)[1]) == 20


@pytest.mark.parametrize("seed", range(20))
def test_copies_stay_together_and_every_class_keeps_a_training_image(seed):
    rng = np.random.default_rng(seed)
    dataset = Labels([*rng.integers(0, 12, 80), 12], rng.integers(0, 60, 81))
    training, validation = split(dataset, rng.uniform(0.3, 0.99), seed)
    assert not set(dataset.groups[training]) & set(dataset.groups[validation])
    assert set(dataset.labels[training]) == set(dataset.labels)


@pytest.mark.parametrize("seed", range(5))
def test_samples_and_their_copies_stay_on_one_side(seed):
    rng, groups = np.random.default_rng(seed), np.arange(400)
    groups[[50, 399]] = 0, 100
    dataset = Labels([*rng.integers(0, 9, 399), 9], groups, samples=[f"s{row // 20}" for row in range(400)])
    training, validation = split(dataset, 0.25, seed)
    assert not {*training // 20} & {*validation // 20} and not {*groups[training]} & {*groups[validation]}
    assert len(validation) in (100, 120) and len(set(dataset.labels[training])) == 10
    assert split_note(dataset, training, validation).startswith("Split by sample")


def test_a_picture_that_is_in_every_sample_stays_behind_for_training():
    groups = np.where(np.arange(200) % 25, np.arange(200), 0)
    dataset = Labels([0, 1] * 100, groups, samples=[f"s{row // 25}" for row in range(200)])
    validation = split(dataset, 0.25, seed=0)[1]
    assert (len(validation), len({*validation // 25})) == (48, 2) and 0 not in groups[validation]


@pytest.mark.parametrize("samples", [["one"] * 40, ["of class 0", "of class 1"] * 20])
def test_with_too_few_samples_each_class_gives_its_share_and_the_user_is_told(samples):
    dataset = Labels([0, 1] * 20, samples=samples)
    training, validation = split(dataset, 0.25, seed=0)
    assert validation.tolist() == split(Labels([0, 1] * 20), 0.25, seed=0)[1].tolist()
    assert "both sides" in split_note(dataset, training, validation)


@pytest.mark.parametrize("days", [3, 40])
def test_with_times_and_no_samples_whole_days_are_held_out(days):
    day = np.arange(1200) * days // 1200
    dataset = Labels([0, 1] * 600, times=86_400 * day + np.arange(1200) * 60)
    training, validation = split(dataset, 0.1, seed=0)
    assert not {*day[training]} & {*day[validation]} and len({*day[validation]}) == -(-days // 10)
    assert split_note(dataset, training, validation).startswith("Split by day")


def test_one_day_is_split_by_the_hour_and_the_user_is_told():
    dataset = Labels([0, 1] * 200, times=np.arange(400) * 90.0)
    training, validation = split(dataset, 0.2, seed=0)
    assert not {*training // 40} & {*validation // 40}
    assert split_note(dataset, training, validation).startswith("Days with images on both sides")


def test_copies_that_have_lost_their_times_go_with_the_day_of_their_original():
    dataset = Labels([0, 1] * 200, [*range(200)] * 2, times=[86_400 * (row // 20) for row in range(200)] + [None] * 200)
    validation = split(dataset, 0.2, seed=0)[1]
    assert len(validation) == 80 and len({*validation % 200 // 20}) == 2


def test_a_class_is_not_held_out_with_the_one_day_on_which_it_bloomed():
    dataset = Labels([2] * 19 + [0, 1] * 90 + [2], times=86_400 * (np.arange(200) // 20))
    assert all(0 not in split(dataset, 0.3, seed)[1] for seed in range(10))


def test_several_small_samples_are_preferred_when_asked_for():
    dataset = Labels([0, 1] * 500, samples=[f"s{row // 100 if row < 800 else row // 10}" for row in range(1000)])
    for seed in range(5):
        held_out = hold_out(dataset, np.arange(1000), 0.1, seed, pieces=6)
        assert len({dataset.samples[row] for row in held_out}) == 10


def test_frames_without_times_mostly_stay_together_by_their_numbers():
    numbers = sorted(range(2000), key=str)
    dataset, organisms = Labels([0] * 2000, ids=[f"{number}.png" for number in numbers]), np.array(numbers) // 4
    training, validation = split(dataset, 0.25, seed=0)
    assert np.isin(organisms[validation], organisms[training]).mean() < 0.2


@pytest.mark.parametrize(("folders", "scored"), [(["validation", "test"], [4, 5]), (["test", "test"], [4, 5, 6, 7])])
def test_the_folders_split_is_kept_and_copies_of_what_they_hold_out_are_not_learnt(folders, scored):
    dataset = Labels([0, 1] * 4, [0, 1, 2, 3, 2, 5, 6, 3], splits=["train"] * 4 + np.repeat(folders, 2).tolist())
    training, validation = split(dataset, 0.25, seed=0)
    assert (training.tolist(), validation.tolist()) == ([0, 1], scored)
    assert "folders" in split_note(dataset, training, validation)


@pytest.mark.parametrize("times", [(), 86_400 * (np.arange(400) // 20)])
def test_model_labelled_images_are_learnt_from_and_never_held_out(times):
    dataset = Labels([0, 1] * 200, times=times, model_labelled=np.arange(400) % 4 > 1)
    training, validation = split(dataset, 0.25, seed=0)
    assert len(validation) == 50 and (validation % 4 < 2).all()
    assert len(training) == (300 if len(times) else 350)


def test_a_picture_saved_again_into_another_class_stays_with_its_original(tmp_path):
    data = generate(tmp_path, n_classes=2, per_class=8)
    for file in sorted(data.glob("arrow_worm/*.png")):
        Image.open(file).save(data / "spiny_star" / f"{file.stem}.jpg")
    shutil.copy(data / "spiny_star/0000.png", data / "spiny_star/twin.png")
    dataset = load_dataset([data], Preprocessing(8), progress=False)
    held_out = {dataset.ids[row] for row in split(dataset, 0.5, seed=0)[1]}
    originals = {id_[-8:-4] for id_ in held_out if id_.startswith("arrow_worm")}
    assert originals and originals == {id_[-8:-4] for id_ in held_out if id_.endswith(".jpg")}
    assert ("spiny_star/0000.png" in held_out) == ("spiny_star/twin.png" in held_out)


@pytest.mark.parametrize(
    ("fraction", "seed", "message"),
    [
        (0, 0, "between"),
        (25, 0, "between"),
        (np.nan, 0, "between"),
        (0.5, -1, "seed"),
        (0.01, 0, "leaves none"),
    ],
)
def test_an_impossible_split_is_refused(fraction, seed, message):
    with pytest.raises(UserError, match=message):
        split(Labels([0, 0, 1, 1]), fraction, seed)


def test_a_list_from_windows_is_read_and_copies_of_its_images_are_not_trained_on(tmp_path):
    (tmp_path / "list").write_bytes(b"\xef\xbb\xbf1\\3.png\r\n\r\n0/0.png \r\n0/0.png\r\n0/bad.png")
    training, validation = split_by_list(Labels([0, 0, 1, 1, 1], [0, 1, 2, 3, 0]), str(tmp_path / "list"))
    assert (training.tolist(), validation.tolist()) == ([1, 2], [0, 3])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read"),
        (b"\n", "names no readable image"),
        (b"0/0.png\n1/1.png", "leaves no image for training"),
        (b"0/0.png\n7.png", r"not in the data: 7\.png.*such as 0/0\.png"),
        ("0/0.png".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_bad_list_is_refused(tmp_path, content, message):
    if content:
        (tmp_path / "list").write_bytes(content)
    with pytest.raises(UserError, match=message):
        split_by_list(Labels([0, 1]), str(tmp_path / "list"))


def test_the_real_set_splits_as_in_the_post_and_by_the_winners_list(real_data):
    records = read_records([real_data / "ndsb/train.zip"], labelled=True)
    classes, labels = np.unique([record.label for record in records], return_inverse=True)
    dataset = Labels(labels, ids=[record.id for record in records])
    assert len(classes) == 121
    assert list(map(len, split(dataset, 0.25, seed=0))) == [22_752, 7_584]
    assert list(map(len, split_by_list(dataset, "winners"))) == [27_299, 3_037]

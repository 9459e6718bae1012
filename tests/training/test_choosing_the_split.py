"""A run's three sets of images, after earlier models, and in its checkpoint."""

import dataclasses

import numpy as np
import pytest
from PIL import Image

from ndsb.datasets import Preprocessing, generate, load_dataset, matches
from ndsb.errors import UserError
from ndsb.model import Model, load_model, stored
from ndsb.model.calibration import Calibration
from ndsb.recipes import make_recipe
from ndsb.training.checkpoints import Checkpoint, Progress, read_checkpoint
from ndsb.training.split import choose_split

WAY = Preprocessing(8)
RECIPE = make_recipe("vgg10", validation=0.2, calibration=0.2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("drawn"), n_classes=4, per_class=30)


@pytest.fixture(scope="module")
def dataset(folder):
    return load_dataset([folder], WAY, progress=False)


def model_of(dataset, split):
    learnt, validated, calibrated = (dataset.fingerprints[rows] for rows in split[:3])
    return Model(
        [], WAY, 1.0, dataset.classes, {}, learnt, validated, RECIPE.model_dump(include={"validation", "calibration"}),
        calibration=Calibration(*[np.zeros(1)] * 2, calibrated, *[np.zeros(1)] * 2),
    )  # fmt: skip


def test_reshaped_copies_under_other_names_stay_in_the_set_of_their_original(folder, tmp_path):
    original_of = {}
    names = iter(np.random.default_rng(0).permutation(1000))
    for file in sorted(folder.glob("*/*.png")):
        picture = Image.open(file)
        (tmp_path / file.parent.name).mkdir(exist_ok=True)
        mirrored, enlarged = picture.transpose(0), picture.resize([2 * side for side in picture.size])
        for copy in (picture, mirrored, enlarged, picture.rotate(50, expand=True, fillcolor=255)):
            original_of[name := f"{file.parent.name}/{next(names)}.jpg"] = file
            copy.save(tmp_path / name, quality=90)
    dataset = load_dataset([tmp_path], WAY, progress=False)
    sets = [{original_of[dataset.ids[row]] for row in rows} for rows in choose_split(RECIPE, dataset)[:3]]
    assert sum(map(len, sets)) == 120 and min(map(len, sets)) > 15


def test_copies_that_the_groups_lack_do_not_cross_the_split(dataset):
    doubled = dataclasses.replace(dataset, fingerprints=dataset.fingerprints[np.arange(120) // 2 * 2])
    training, validation, calibration, _ = choose_split(RECIPE, doubled)
    assert len(validation) == 24 and not {*training // 2} & {*validation // 2, *calibration // 2}


def test_model_labelled_images_are_only_trained_on(dataset):
    split = choose_split(RECIPE, dataclasses.replace(dataset, model_labelled=[False, True] * 60))
    assert len(split.validation) == 12 and len(split.calibration) and {*range(1, 120, 2)} <= {*split.training}


@pytest.mark.parametrize("names_its_validation", [True, False])
def test_what_an_earlier_model_held_out_stays_held_out_and_a_new_class_gives_its_share(dataset, names_its_validation):
    first = choose_split(RECIPE, dataclasses.replace(dataset, model_labelled=list(dataset.labels == 3)))
    earlier = model_of(dataset, first._replace(training=first.training[first.training < 90]))
    if not names_its_validation:
        earlier = dataclasses.replace(earlier, validation_fingerprints=dataset.fingerprints[:0])
    second = choose_split(RECIPE.model_copy(update={"seed": 5}), dataset, [earlier])
    for before, after, new in [(first.validation, second.validation, 6), (first.calibration, second.calibration, 5)]:
        assert after[after < 90].tolist() == before.tolist() and np.sum(after >= 90) == new


def test_a_checkpoint_gives_back_its_split_and_model_for_the_same_images_only(dataset, tmp_path):
    split = choose_split(RECIPE, dataset)
    Checkpoint(Progress({"images": dataset.digest}), {}, {}, model_of(dataset, split), split).save(tmp_path)
    checkpoint = read_checkpoint(tmp_path)
    np.testing.assert_equal(checkpoint.split_of(RECIPE.model_copy(update={"seed": 5}), dataset), split)
    np.testing.assert_equal(checkpoint.model.fingerprints, dataset.fingerprints[split.training])
    with pytest.raises(UserError, match="other images"):
        checkpoint.split_of(RECIPE, dataclasses.replace(dataset, digest="another"))


def test_a_model_of_very_many_images_keeps_only_their_outlines_and_still_knows_them(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "MOST_WHOLE_FINGERPRINTS", 10)
    split = choose_split(RECIPE, dataset)
    model_of(dataset, split).save(tmp_path / "model.h5")
    learnt = load_model(tmp_path).fingerprints
    assert not learnt[:, :66].any()
    assert np.flatnonzero(matches(dataset.fingerprints, learnt)).tolist() == split.training.tolist()

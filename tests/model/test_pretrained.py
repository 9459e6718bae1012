"""The model that ships with the package."""

import json

import pytest

from ndsb import evaluate, export, predict
from ndsb.datasets.competition import KAGGLE_CLASSES
from ndsb.model import PRETRAINED, load_model


def test_it_is_small_and_calibrated_and_exports(tmp_path):
    model = load_model("pretrained")
    assert PRETRAINED.stat().st_size < 10e6 and set(model.classes) == set(KAGGLE_CLASSES)
    assert model.calibration.probabilities.shape == (1500, 121) and model.statistics
    assert export.main(["pretrained", f"--out={tmp_path / 'plankton.onnx'}"]) == 0


def test_it_has_learnt_none_of_the_winners_images_and_scores_as_its_card_says(real_data, tmp_path):
    assert evaluate.main([str(real_data / "ndsb/train.zip"), "--validation-list=winners", f"--out={tmp_path}"]) == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert (metrics["n_validation"], metrics["unsuited"]) == (3037, False)
    assert metrics["log_loss"] == pytest.approx(0.610, abs=0.002)


def test_it_says_that_other_instruments_do_not_suit_it(real_data, tmp_path, capsys):
    sets = [str(real_data / "instruments" / f"{name}.zip") for name in ("zoolake", "zooscan", "flowcam")]
    assert predict.main([*sets, f"--out={tmp_path / 'labels.csv'}"]) == 0
    warning = capsys.readouterr().err.partition("do not suit the model")[2]
    assert all(name in warning for name in sets)

"""Files that an earlier release wrote, which must open for ever. Never write them again; add a folder."""

import csv
import dataclasses
import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ndsb import evaluate, train
from ndsb.datasets import Preprocessing, load_dataset
from ndsb.errors import UserError
from ndsb.recipes import make_recipe
from ndsb.training.checkpoints import read_checkpoint

STORED = Path(__file__).parents[1] / "stored"


def draw(folder, first):
    """Bars and boxes from plain arithmetic, which no library's new version can change."""
    for number in range(first, first + 12):
        for name, height in (("bar", 3), ("box", 14)):
            picture = np.full((18 + number, 24), 255, np.uint8)
            picture[2 : 2 + height, 3 : 9 + number % 12] = 7 * number
            (folder / name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(picture).save(folder / name / f"{number}.png")
    return str(folder)


def draw_season(folder, first):
    """As `draw`, with a Scripps camera's times in the names, and a mirror image of every third picture."""
    for number in range(first, first + 30):
        for kind, (name, height) in enumerate((("bar", 3), ("box", 14))):
            picture = np.full((18 + number, 24), 255, np.uint8)
            picture[2 : 2 + height, 3 : 9 + number % 12] = 5 * number
            (folder / name).mkdir(parents=True, exist_ok=True)
            for mirrored, pixels in enumerate([picture, picture[:, ::-1]][: 1 + (number % 3 == 0)]):
                seconds = 1_530_000_000 + 20_000 * number + 5_000 * kind + 600 * mirrored
                file = f"SPC-TEST-0P5X-{seconds}000000-1-{number:06}-1-0-0-24-24.png"
                Image.fromarray(pixels).save(folder / name / file)
    return str(folder)


@pytest.mark.parametrize("version", ["1", "1-calibrated"])
def test_a_stored_model_predicts_and_a_stored_checkpoint_resumes_as_they_did(version, tmp_path):
    run = shutil.copytree(STORED / version, tmp_path / "run")
    expected = json.loads((run / "expected.json").read_text())

    assert evaluate.main([draw(tmp_path / "new", 6), "--model", str(run), "--out", str(tmp_path / "scores")]) == 0
    scores = json.loads((tmp_path / "scores" / "metrics.json").read_text())
    assert scores["n_learnt"] == expected["n_learnt"] > 0
    assert scores["log_loss"] == pytest.approx(expected["stored_log_loss"], abs=1e-4)

    assert train.main([draw(tmp_path / "images", 0), "--resume", "--out", str(run)]) == 0
    resumed = json.loads((run / "metrics.json").read_text())
    assert resumed["log_loss"] == pytest.approx(expected["resumed_log_loss"], abs=1e-3)


@pytest.mark.parametrize("name", ["0.3.1-ended", "0.3.1-halfway", "0.3.1-fine-tuning", "2-ended", "2-halfway"])
def test_a_stored_model_knows_what_it_learnt_and_scores_as_it_did(name, tmp_path):
    expected = json.loads((STORED / name / "expected.json").read_text())
    assert (
        evaluate.main([draw_season(tmp_path / "new", 20), "--model", str(STORED / name), "--out", str(tmp_path)]) == 0
    )
    scores = json.loads((tmp_path / "metrics.json").read_text())
    assert scores["n_learnt"] == expected["n_learnt"]
    assert scores["log_loss"] == pytest.approx(expected["stored_log_loss"], abs=1e-4)


@pytest.mark.parametrize(
    "name", ["0.3.1-first-epoch", "0.3.1-halfway", "0.3.1-ended", "0.3.1-fine-tuning", "2-halfway"]
)
def test_a_stored_run_resumes_on_the_split_that_it_began_with(name, tmp_path):
    run = shutil.copytree(STORED / name, tmp_path / "run")
    expected = json.loads((run / "expected.json").read_text())
    first, start = (20, ["--init", str(STORED / "0.3.1-ended")]) if name.endswith("tuning") else (0, [])
    assert train.main([draw_season(tmp_path / "images", first), *start, "--resume", "--out", str(run)]) == 0
    with (run / "validation.csv").open(newline="") as file:
        assert [row["image"] for row in csv.DictReader(file)] == expected["validation"]
    resumed = json.loads((run / "metrics.json").read_text())
    assert resumed["n_train"] == expected["n_train"]
    assert resumed["log_loss"] == pytest.approx(expected["resumed_log_loss"], abs=1e-3)


def test_a_run_of_release_0_3_1_resumes_on_images_in_which_samples_are_now_found_but_not_on_others(tmp_path):
    run = STORED / "0.3.1-halfway"
    began = tomllib.loads((run / "recipe.toml").read_text())
    recipe = make_recipe("vgg10", **{key: began[key] for key in ("validation", "calibration", "seed")})
    dataset = load_dataset([Path(draw_season(tmp_path, 0))], Preprocessing(8), progress=False)
    dataset = dataclasses.replace(dataset, samples=[f"s{row % 9}" for row in range(len(dataset))], digest="another")
    validation = read_checkpoint(run).split_of(recipe, dataset).validation
    assert [dataset.ids[row] for row in validation] == json.loads((run / "expected.json").read_text())["validation"]
    with pytest.raises(UserError, match="other images"):
        read_checkpoint(run).split_of(recipe, dataclasses.replace(dataset, labels=dataset.labels * 0))

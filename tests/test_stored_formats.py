"""Files that an earlier release wrote, which must open for ever. Never write them again; add a folder."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ndsb import evaluate, train

STORED = Path(__file__).parent / "stored"


def draw(folder, first):
    """Bars and boxes from plain arithmetic, which no library's new version can change."""
    for number in range(first, first + 12):
        for name, height in (("bar", 3), ("box", 14)):
            picture = np.full((18 + number, 24), 255, np.uint8)
            picture[2 : 2 + height, 3 : 9 + number % 12] = 7 * number
            (folder / name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(picture).save(folder / name / f"{number}.png")
    return str(folder)


@pytest.mark.parametrize("version", sorted(path.name for path in STORED.iterdir()))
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

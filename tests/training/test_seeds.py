"""`train --seeds`, on one machine."""

import json

import numpy as np
import pytest
from tiny_run import LAYERS, probabilities, tiny_run
from tomli_w import dumps

from ndsb import predict, train


@pytest.fixture(scope="module")
def ensemble(tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("seeds"), tiny_run(tmp_path_factory.getbasetemp()).data
    (folder / "tiny.toml").write_text(dumps({"side": 16, "epochs": 1, "validation": 0.25, "layers": LAYERS}))
    command = [str(data), f"--recipe={folder / 'tiny.toml'}", f"--out={folder / 'run'}", "--seed=3", "--seeds=2"]
    assert train.main(command) == 0
    return data, folder / "run", command


def test_members_share_one_split_and_their_folder_predicts_their_mean(ensemble, tmp_path):
    data, run, _ = ensemble
    first, second, both = (probabilities(place / "validation.csv") for place in (run / "seed-3", run / "seed-4", run))
    assert first.keys() == second.keys() == both.keys()
    assert json.loads((run / "metrics.json").read_text())["n_validation"] == len(both) == 9
    assert predict.main([str(data), f"--model={run}", "--format=kaggle", f"--out={tmp_path / 'out.csv'}"]) == 0
    predicted = probabilities(tmp_path / "out.csv")
    for image in both:
        assert not np.allclose(first[image], second[image])
        np.testing.assert_allclose([both[image], predicted[image]], [(first[image] + second[image]) / 2] * 2, atol=1e-5)


def test_an_ensemble_is_only_written_to_again_with_resume(ensemble, capsys):
    _, run, command = ensemble
    before = (run / "validation.csv").read_bytes()
    assert train.main(command) == 2
    assert "already holds runs" in capsys.readouterr().err
    assert train.main([*command, "--resume", "--epochs=2"]) == 2
    assert "started with epochs = 1" in capsys.readouterr().err
    assert train.main([*command, "--resume"]) == 0
    assert (run / "validation.csv").read_bytes() == before


@pytest.mark.parametrize("options", [["--seeds=0"], ["--scheduler=tcp://127.0.0.1:1"], ["--seeds=2"]])
def test_seeds_need_a_count_and_data(options, capsys):
    assert train.main(options) == 2
    assert "--seeds" in capsys.readouterr().err


def test_an_ensemble_with_a_validation_list_resumes(ensemble, tmp_path):
    _, run, command = ensemble
    listed = [image.lstrip("'") for image in probabilities(run / "validation.csv")]
    (tmp_path / "list.txt").write_text("\n".join(listed), "utf-8")
    command = [*command, "--seeds=1", f"--validation-list={tmp_path / 'list.txt'}", f"--out={tmp_path / 'run'}"]
    assert train.main(command) == train.main([*command, "--resume"]) == 0


def test_a_member_with_another_split_cannot_join(ensemble, capsys):
    _, run, command = ensemble
    assert train.main([*command, "--resume", "--seed=7", "--seeds=1"]) == 2
    assert "split_seed = 3" in capsys.readouterr().err and not (run / "seed-7").exists()


def test_an_interrupted_ensemble_says_how_to_go_on_and_is_no_model_yet(ensemble, tmp_path, monkeypatch, capsys):
    data, run, command = ensemble

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("ndsb.training.run._finish", interrupt)
    assert train.main([*command, f"--out={tmp_path / 'run'}"]) == 130
    assert capsys.readouterr().err.endswith(f"same command with --resume --out {tmp_path.as_posix()}/run\n")
    assert predict.main([str(data), f"--model={tmp_path / 'run'}", f"--out={tmp_path / 'out.csv'}"]) == 2
    assert "unfinished" in capsys.readouterr().err
    assert train.main([str(data), f"--init={run}", f"--out={tmp_path / 'next'}"]) == 2
    assert "Name a member" in capsys.readouterr().err

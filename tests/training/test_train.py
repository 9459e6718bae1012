"""`python -m ndsb.train`, mostly on a tiny network: compiling a graph is what takes the time."""

import csv
import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from ndsb.datasets import Preprocessing, generate, load_dataset, matches
from ndsb.model import load_model, storage
from ndsb.train import main
from ndsb.training import loop
from ndsb.training.checkpoints import read_checkpoint

TINY = ["--set", "side=20", "nkerns=[4,6]", "filters=[3,4]", "hidden=12", "batch_size=8", "rotation=30.0"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("images"), n_classes=3, per_class=21)


def command(data, out, *more):
    return [str(data), "--out", str(out), "--epochs", "4", *more, *TINY]


@pytest.fixture(scope="module")
def unbroken(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    assert main(command(data, out)) == 0
    return out


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def assert_same_result(run, other):
    assert (run / "validation.csv").read_bytes() == (other / "validation.csv").read_bytes()
    assert [row | {"seconds": 0} for row in rows(run / "history.csv")] == [
        row | {"seconds": 0} for row in rows(other / "history.csv")
    ]
    np.testing.assert_equal(load_model(run).weights, load_model(other).weights)


def test_the_metrics_follow_from_validation_csv_which_holds_the_best_epoch(unbroken):
    metrics, table = json.loads((unbroken / "metrics.json").read_text()), rows(unbroken / "validation.csv")
    classes = list(table[0])[2:]
    history = [float(row["validation_loss"]) for row in rows(unbroken / "history.csv")]
    assert (metrics["n_train"], metrics["n_validation"], metrics["n_classes"], len(table)) == (47, 16, 3, 16)
    assert metrics["log_loss"] == pytest.approx(np.mean([-np.log(float(row[row["label"]])) for row in table]))
    assert metrics["accuracy"] == np.mean([max(classes, key=lambda c: float(row[c])) == row["label"] for row in table])
    assert metrics["log_loss"] == pytest.approx(min(history)) and min(history) < metrics["mean_view_loss"]
    assert len(history) == 4 and metrics["skipped"] == 0


def test_the_history_has_each_layers_norm_and_share_of_clipped_steps(data, tmp_path):
    assert main([str(data), "--out", str(tmp_path), *TINY, "steps=1"]) == 0
    (row,), state = rows(tmp_path / "history.csv"), read_checkpoint(tmp_path).state
    layers = ["layer0", "layer1", "layer_h0", "layer_logistic"]
    assert list(row)[7:] == [f"{what}_{layer}" for what in ("norm", "clipped") for layer in layers]
    for layer in layers:
        assert float(row[f"norm_{layer}"]) == pytest.approx(np.linalg.norm(state[f"{layer}_W"]))
        assert float(row[f"clipped_{layer}"]) == np.mean(abs(state[f"{layer}_W.delta"]) == np.float32(0.0004))
    assert 0 < float(row["clipped_layer_logistic"]) < 1


def test_a_run_ends_with_its_report(unbroken):
    loss = json.loads((unbroken / "metrics.json").read_text())["log_loss"]
    assert f"{loss:.3f}" in (unbroken / "report.html").read_text(encoding="utf-8")


def test_a_table_merges_and_drops_classes_and_the_model_keeps_it(tmp_path):
    data = generate(tmp_path / "images", n_classes=4, per_class=8)
    first, second, third, fourth = sorted(folder.name for folder in data.iterdir())
    (tmp_path / "classes.csv").write_text(f"label;new_label\n{first};both\n{second};both\n{third};\n")
    assert main(command(data, tmp_path / "run", f"--classes={tmp_path / 'classes.csv'}")) == 0
    model = load_model(tmp_path / "run")
    assert model.classes == sorted(["both", fourth]) and len(model.fingerprints) == 18
    assert model.merges == {first: "both", second: "both", third: ""} and "classes" not in model.training


def test_the_model_knows_the_images_that_it_learnt_from_and_no_others(data, unbroken):
    dataset = load_dataset([data], Preprocessing(20), progress=False)
    learnt = matches(dataset.fingerprints, load_model(unbroken).fingerprints)
    assert set(np.array(dataset.ids)[~learnt]) == {row["image"] for row in rows(unbroken / "validation.csv")}


def test_the_stored_recipe_repeats_the_run(unbroken, tmp_path):
    assert tomllib.loads((unbroken / "recipe.toml").read_text())["nkerns"] == [4, 6]
    assert main(["--recipe", str(unbroken / "recipe.toml"), "--out", str(tmp_path)]) == 0
    assert_same_result(tmp_path, unbroken)


def test_every_backend_gives_the_same_losses(data, unbroken, backend, tmp_path):
    assert main(command(data, tmp_path, "--backend", backend)) == 0
    ours, theirs = (
        [float(row["validation_loss"]) for row in rows(run / "history.csv")] for run in (tmp_path, unbroken)
    )
    assert ours == pytest.approx(theirs, abs=1e-3)


def on_call(monkeypatch, owner, name, number, action):
    """Do `action` just before that call of `owner.name`."""
    original, calls = getattr(owner, name), []

    def wrapped(*args, **options):
        calls.append(None)
        if len(calls) == number:
            action(*args)
        return original(*args, **options)

    monkeypatch.setattr(owner, name, wrapped)


@pytest.mark.parametrize("step", [1, 4, 8, 16, 26])
def test_after_ctrl_c_the_run_resumes_to_the_same_result(data, unbroken, step, tmp_path, monkeypatch, capsys):
    on_call(monkeypatch, loop.Loop, "_train_on", step, lambda *_: signal.raise_signal(signal.SIGINT))
    assert main(command(data, tmp_path)) == 130
    assert f"--resume --out {tmp_path.as_posix()}" in capsys.readouterr().err
    assert main(["--resume", "--out", str(tmp_path)]) == 0
    assert_same_result(tmp_path, unbroken)


def test_a_history_that_a_spreadsheet_holds_does_not_end_the_run(data, unbroken, tmp_path, monkeypatch, capsys):
    def replace(partial, target, replace=os.replace):
        if Path(target).name == "history.csv" and Path(target).exists():
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(partial, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace)
        patch.setattr("ndsb.support.files.SECONDS_BETWEEN_TRIES", [0])
        assert main(command(data, tmp_path)) == 0
    assert "history.csv is out of date" in capsys.readouterr().err and len(rows(tmp_path / "history.csv")) == 1
    assert main(["--resume", "--out", str(tmp_path)]) == 0
    assert_same_result(tmp_path, unbroken)


@pytest.mark.parametrize("write", range(1, 6))
def test_a_full_disk_at_any_write_is_named_and_the_run_resumes(data, unbroken, write, tmp_path, monkeypatch, capsys):
    def fill(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    on_call(monkeypatch, os, "fsync", write, fill)
    assert main(command(data, tmp_path)) == 2
    assert "Free some space" in capsys.readouterr().err
    assert main(command(data, tmp_path, "--resume")) == 0
    assert_same_result(tmp_path, unbroken)


def test_after_kill_9_the_same_command_resumes_the_numbered_run(data, unbroken, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = [str(data), "--epochs", "4", *TINY]
    with subprocess.Popen([sys.executable, "-m", "ndsb.train", *options], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not Path("runs/001/checkpoint.h5").exists():
            time.sleep(0.001)
        process.kill()
    assert main(["--resume", *options]) == 0
    assert_same_result(Path("runs/001"), unbroken)
    assert main(options) == 0
    assert sorted(os.listdir("runs")) == ["001", "002"]


def refused(arguments, capsys):
    assert main([str(argument) for argument in arguments]) == 2
    return capsys.readouterr().err


def test_another_run_is_never_overwritten(data, unbroken, tmp_path, capsys):
    before = contents(unbroken)
    assert "already holds a run" in refused(command(data, unbroken), capsys)
    assert "was started with seed = 0" in refused(command(data, unbroken, "--resume", "--seed", "1"), capsys)
    other = generate(tmp_path / "other", n_classes=3, per_class=21, seed=1)
    assert "other images" in refused(command(other, unbroken, "--resume"), capsys)
    with FileLock(unbroken / ".lock"):
        assert "Another run is writing" in refused(command(data, unbroken, "--resume"), capsys)
    assert "not empty" in refused(command(data, other, "--resume"), capsys)
    assert contents(unbroken) | {".lock": 0} == before | {".lock": 0}


@pytest.mark.parametrize("others", [[], ["history.csv", "model.h5", "report.html"], ["checkpoint.h5"]])
@pytest.mark.parametrize("options", [[], ["--resume"], ["--seeds=2"], ["--seeds=2", "--resume"]])
def test_a_persons_own_recipe_makes_no_run(data, others, options, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ["recipe.toml", *others]:
        Path(name).write_text('network = "lenet"  # mine')
    before = contents(tmp_path)
    message = refused([data, "--recipe=recipe.toml", "--out=.", *options], capsys)
    assert "holds no run" in message and "--resume" not in message and contents(tmp_path) == before


def test_nor_does_a_copy_of_a_runs_recipe_among_a_persons_files(unbroken, tmp_path, capsys):
    shutil.copy(unbroken / "recipe.toml", tmp_path)
    (tmp_path / "report.html").write_text("mine")
    assert "no run to resume" in refused(["--resume", "--out", tmp_path], capsys)
    assert (tmp_path / "report.html").read_text() == "mine"


@pytest.mark.parametrize("damage", ["cut", "empty", "gone", 0.02, 0.3, 0.9])
def test_a_damaged_checkpoint_is_refused_and_nothing_is_lost(unbroken, damage, tmp_path, capsys):
    run = shutil.copytree(unbroken, tmp_path / "run")
    whole = (run / "checkpoint.h5").read_bytes()
    if damage == "gone":
        (run / "checkpoint.h5").unlink()
    elif isinstance(damage, str):
        (run / "checkpoint.h5").write_bytes(whole[: len(whole) // 2 * (damage == "cut")])
    else:
        at = int(len(whole) * damage)
        (run / "checkpoint.h5").write_bytes(whole[:at] + b"\x55" * 3000 + whole[at + 3000 :])
    before = contents(run)
    assert "checkpoint.h5" in refused(["--resume", "--out", run], capsys)
    assert contents(run) == before


def test_a_later_format_asks_for_an_upgrade(unbroken, monkeypatch):
    monkeypatch.setattr(storage, "FORMAT_VERSION", 0)
    with pytest.raises(ValueError, match="Upgrade ndsb"):
        load_model(unbroken)


def test_a_diverging_run_stops_and_keeps_its_best_model(data, unbroken, tmp_path, monkeypatch, capsys):
    def ruin(run, *_):
        run.network.params[0].set_value(run.network.params[0].get_value() * np.nan)

    on_call(monkeypatch, loop.Loop, "_train_on", 10, ruin)
    assert "diverged in epoch 2" in refused(command(data, tmp_path), capsys)
    first = float(rows(unbroken / "history.csv")[0]["validation_loss"])
    assert json.loads((tmp_path / "metrics.json").read_text())["log_loss"] == pytest.approx(first)
    assert all(np.isfinite(value).all() for value in load_model(tmp_path).weights.values())


def test_a_huge_rate_is_called_divergence_although_the_loss_stays_finite(data, tmp_path, capsys):
    assert "diverged" in refused([*command(data, tmp_path), "learning_rate=1e4", "clip=100"], capsys)


def test_unreadable_images_are_named_and_skipped(data, unbroken, tmp_path, capsys):
    copy = shutil.copytree(data, tmp_path / "images")
    (next(copy.iterdir()) / "broken.jpg").write_bytes(b"not a picture")
    assert main(command(copy, tmp_path / "run")) == 1
    assert "broken.jpg" in capsys.readouterr().err
    assert json.loads((tmp_path / "run" / "metrics.json").read_text())["skipped"] == 1
    assert_same_result(tmp_path / "run", unbroken)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "batchsize=3"], "Did you mean batch_size?"),
        (["--set", "batch_size=0"], "batch_size cannot be 0"),
        (["--set", "rho=nan"], "rho cannot be nan"),
        (["--set", "dropout"], "KEY=VALUE"),
        (["--set", "nkerns=1,2"], "one number for each of the 4 filters"),
        (["--set", "side=20"], "too small"),
        (["--set", "activation=swish"], "activation cannot be 'swish'"),
        (["--set", "optimizer=adamw", "clip=0.1"], "clip has no effect with optimizer=adamw"),
        (["--epochs", "0"], "epochs cannot be 0"),
        (["--validation", "1"], "validation cannot be 1"),
        (["--recipe", "alexnet"], "There is no recipe 'alexnet'"),
        (["--recipe", "missing.toml"], "missing.toml"),
        (["--recipe", "missing.py"], "missing.py"),
    ],
)
def test_a_bad_setting_is_named_and_leaves_no_folder(data, options, message, tmp_path, capsys):
    assert message in refused([data, "--out", tmp_path / "run", *options], capsys)
    assert not (tmp_path / "run").exists()


def test_a_missing_path_no_images_one_class_and_no_run_are_named(tmp_path, capsys):
    out = ["--out", tmp_path / "run"]
    (tmp_path / "empty").mkdir()
    assert "nowhere" in refused([tmp_path / "nowhere", *out], capsys)
    assert "image" in refused([tmp_path / "empty", *out], capsys)
    assert "only one class" in refused([generate(tmp_path / "one", n_classes=1, per_class=4), *out], capsys)
    assert "no run to resume" in refused(["--resume", *out], capsys)
    assert not (tmp_path / "run").exists()


def test_the_demo_says_that_it_is_generated_and_ten_classes_of_forty_get_below_2_in_12_epochs(tmp_path, capsys):
    assert main(["--epochs", "12", "--out", str(tmp_path)]) == 0
    output, metrics = capsys.readouterr(), json.loads((tmp_path / "metrics.json").read_text())
    assert "generated" in output.err and "generated" in output.out and "1.16" not in output.out
    assert (metrics["n_train"], metrics["n_validation"], metrics["n_classes"]) == (300, 100, 10)
    assert metrics["log_loss"] < 2.0


def test_minutes_become_a_number_of_steps_with_which_the_run_resumes_and_repeats(data, tmp_path, monkeypatch):
    monkeypatch.setattr(loop.Loop, "_steps_within", lambda _, seconds: round(seconds))
    options = [str(data), "--out", str(tmp_path / "run"), "--minutes", "0.25", *TINY]
    on_call(monkeypatch, loop.Loop, "_train_on", 9, lambda *_: signal.raise_signal(signal.SIGINT))
    assert main(options) == 130
    monkeypatch.undo()
    assert main(["--resume", *options]) == 0
    assert tomllib.loads((tmp_path / "run" / "recipe.toml").read_text())["steps"] == 15
    assert len(rows(tmp_path / "run" / "history.csv")) == 3
    assert main(["--recipe", str(tmp_path / "run" / "recipe.toml"), "--out", str(tmp_path / "again")]) == 0
    assert_same_result(tmp_path / "again", tmp_path / "run")


def test_even_a_tiny_budget_gives_a_step(data, tmp_path):
    assert main([str(data), "--out", str(tmp_path), "--minutes", "1e-9", *TINY]) == 0
    assert tomllib.loads((tmp_path / "recipe.toml").read_text())["steps"] == 1


STANDING_STILL = ["--epochs", "1", "--set", "learning_rate=1e-30"]


def test_init_takes_the_network_and_weights_and_never_scores_what_it_learnt(data, unbroken, tmp_path):
    assert main([str(data), "--out", str(tmp_path), "--init", str(unbroken), "--seed", "5", *STANDING_STILL]) == 0
    earlier, later = load_model(unbroken), load_model(tmp_path)
    scored, unseen = ({row["image"] for row in rows(run / "validation.csv")} for run in (tmp_path, unbroken))
    assert scored == unseen
    assert (later.layers, later.preprocessing) == (earlier.layers, earlier.preprocessing)
    assert matches(earlier.fingerprints, later.fingerprints).all()
    for name, value in earlier.weights.items():
        np.testing.assert_allclose(later.weights[name], value, atol=1e-20)


@pytest.mark.parametrize(
    ("settings", "copied"),
    [([], {"layer0_W", "layer1_W", "layer_h0_W"}), ([*TINY, "init_layers=conv", "nkerns=[4,5]"], {"layer0_W"})],
)
def test_init_on_other_classes_copies_only_what_fits(unbroken, settings, copied, tmp_path):
    other = generate(tmp_path / "other", n_classes=3, per_class=8, seed=3)
    next(other.iterdir()).rename(other / "renamed")
    assert main([str(other), "--out", str(tmp_path / "run"), "--init", str(unbroken), *STANDING_STILL, *settings]) == 0
    earlier, later = load_model(unbroken).weights, load_model(tmp_path / "run").weights
    assert {name for name in earlier if name.endswith("W") and np.array_equal(earlier[name], later[name])} == copied


def test_the_fast_recipe_learns_and_leaves_the_epoch_to_the_schedule(data, tmp_path):
    small = ["--set", "stages=[[8],[8,16]]", "hidden=16", "side=32", "batch_size=16"]
    assert main([str(data), "--recipe", "fast", "--epochs", "30", "--out", str(tmp_path), *small]) == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["log_loss"] < 0.6 and metrics["epoch"] == 30 and not metrics["epoch_chosen_on_validation"]


def test_resume_takes_the_numbered_run_of_the_same_data_and_follows_data_that_moved(
    data, unbroken, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(data, "mine")
    on_call(monkeypatch, loop.Loop, "_train_on", 9, lambda *_: signal.raise_signal(signal.SIGINT))
    assert main(["mine", "--epochs", "4", *TINY]) == 130
    assert main([str(generate(tmp_path / "other", n_classes=3, per_class=8)), "--epochs", "4", *TINY]) == 0
    assert main(["mine", "--resume", "--epochs", "4", *TINY]) == 0
    assert_same_result(Path("runs/001"), unbroken)
    Path("mine").rename("moved")
    assert main(["moved", "--resume", "--out", "runs/001"]) == 0
    assert main(["--resume", "--out", "runs/001"]) == 0


def test_any_layer_name_survives_in_the_model(data, tmp_path):
    (tmp_path / "r.toml").write_text('side = 8\n[[layers]]\nname = "a/b %2F é"\ntype = "logistic"', encoding="utf-8")
    assert main([str(data), "--recipe", str(tmp_path / "r.toml"), "--out", str(tmp_path / "run"), "--epochs", "1"]) == 0
    assert set(load_model(tmp_path / "run").weights) == {"a/b %2F é_W", "a/b %2F é_b"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("r.toml", 'batch_size = 7\nlayers = [{type = "cyclic_pool"}, {type = "logistic"}]', "is not four views"),
        ("r.py", "def build(rng, inputs, n_classes):\n    return oops", "r.py, line 2: NameError"),
        ("r.py", "def half():\n    return 1 / 0\nbuild = lambda *_: half()", "line 2: ZeroDivisionError"),
        ("r.py", "schedule = 'cosine'", "a dict `settings`"),
        ("r.py", "def build(:", "SyntaxError"),
        (
            "r.py",
            "from ndsb.layers import LogisticLayer\n"
            "build = lambda rng, inputs, n: LogisticLayer(inputs.images.flatten(2), 16, n).logits",
            "n_in=16",
        ),
    ],
)
def test_a_broken_network_is_explained_and_leaves_its_folder_free(data, name, text, message, tmp_path, capsys):
    (tmp_path / name).write_text(text)
    assert message in refused([data, "--recipe", tmp_path / name, "--out", tmp_path / "run"], capsys)
    assert not (tmp_path / "run" / "recipe.toml").exists()


def test_a_path_that_is_not_unicode_is_refused_at_once(capsys):
    assert "Unicode" in refused(["caf\udce9"], capsys).title()

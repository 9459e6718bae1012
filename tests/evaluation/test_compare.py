import json

import numpy as np
import pytest
from scipy import stats
from systems import IS_WINDOWS
from tiny_run import tiny_run

from ndsb.compare import main
from ndsb.evaluation.comparison import paired_difference
from ndsb.support.tables import writing_table


def stored_run(folder, of_label, images=None, classes=("label", "=b"), **settings):
    folder.mkdir(parents=True)
    with writing_table(folder / "validation.csv", ["image", "label", *classes]) as write_row:
        for image, probability in zip(images or "pqrs", of_label, strict=False):
            write_row([image, classes[0]], [probability, 1 - probability])
    (folder / "metrics.json").write_text(json.dumps({"n_validation": len(of_label)}))
    (folder / "recipe.toml").write_text("".join(f"{k} = {v!r}\n" for k, v in ({"network": "fast"} | settings).items()))
    (folder / "history.csv").write_text("epoch,train_loss,validation_loss,validation_accuracy\n1,2,3,0.5\n2,1,2,0.6\n")
    return str(folder)


def row_of(text, start):
    return [" ".join(line.removeprefix(start).split()) for line in text.splitlines() if line.startswith(start)]


def test_two_runs_are_paired_on_the_images_that_they_share(tmp_path, capsys):
    one = stored_run(tmp_path / "one", [0.9, 0.8, 0.4, 0.1], batch_size=32)
    other = stored_run(tmp_path / "other", [0.3, 0.6, 0.9, 0.95], "xrqp", batch_size=64)
    assert main([one, other]) == 0
    said = capsys.readouterr().out
    test = stats.ttest_rel(-np.log([0.95, 0.9, 0.6]), -np.log([0.9, 0.8, 0.4]))
    low, high = test.confidence_interval()
    assert row_of(said, one) == [f"4 {-np.log([0.9, 0.8, 0.4, 0.1]).mean():.3f} 50.0% 0.667"]
    assert row_of(said, other)[1].startswith(f"3 {(low + high) / 2:+.3f} ({low:+.3f} to {high:+.3f}) +33.3")
    assert said.partition("Settings that differ\n")[2].splitlines()[1].split() == ["batch_size", "32", "64"]
    assert "different images" in said and "luck of the seed" in said


def test_seeds_give_a_spread_and_a_page_with_all_their_curves(tmp_path, capsys):
    markup = "&copy" if IS_WINDOWS else "<b>"  # Windows has no folder with < in its name.
    for name, probabilities in {markup: [0.6, 0.61, 0.62], "wide": [0.9, 0.91, 0.92]}.items():
        for seed, probability in enumerate(probabilities):
            stored_run(tmp_path / name / f"seed-{seed}", [probability] * 4, seed=seed, data=[str(tmp_path / name)])
    command = [str(tmp_path / markup), str(tmp_path / "wide"), f"--out={tmp_path / 'c.html'}"]
    assert main(command) == main(command) == 0
    losses, said = -np.log([0.9, 0.91, 0.92]), capsys.readouterr().out
    scores, difference = row_of(said, command[1])[:2]
    assert scores.startswith(f"4 {losses.mean():.3f} +/- {losses.std(ddof=1):.3f}") and difference.endswith("better")
    page = (tmp_path / "c.html").read_text("utf-8")
    assert page.count("<polyline") == 18 and markup not in page and str(tmp_path) not in page


def test_the_interval_covers_equal_recipes_whose_seeds_differ():
    rng = np.random.default_rng(0)
    runs = rng.exponential(size=(400, 1, 1, 50)) + rng.normal(0, 0.3, (400, 2, 3, 50))
    runs += rng.normal(0, 0.2, (400, 2, 3, 1))
    mean, reach = np.transpose([paired_difference(*pair) for pair in runs])
    assert 0.93 <= np.mean(np.abs(mean) <= reach) <= 0.99


@pytest.mark.parametrize(
    ("changes", "said"), [({"images": "wxyz"}, "shares too few"), ({"classes": ("label", "c")}, "other classes")]
)
def test_runs_of_other_images_or_classes_get_no_difference(tmp_path, capsys, changes, said):
    assert main([stored_run(tmp_path / "a", [0.9] * 4), stored_run(tmp_path / "b", [0.6] * 4, **changes)]) == 0
    out = capsys.readouterr().out
    assert said in out and "worse" not in out


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a/metrics.json", None, "has no scores yet"),
        ("a/validation.csv", "image,label,a,b\np,a,1,0\n", "has 1 images, and metrics.json 4"),
        ("a/validation.csv", "image;label;a;b\np;a;1;0\n", "not as ndsb wrote them"),
        ("a/history.csv", "epoch;train_loss\n1;2\n", "not as ndsb wrote them"),
        ("mine.html", "my notes", "left alone"),
    ],
)
def test_a_mistake_gets_one_message_and_loses_nothing(tmp_path, capsys, name, content, said):
    run, path = stored_run(tmp_path / "a", [0.9] * 4), tmp_path / name
    path.write_text(content) if content else path.unlink()
    assert main([run, run, f"--out={tmp_path / 'mine.html'}"]) == 2
    assert said in capsys.readouterr().err and (not content or path.read_text() == content)


def test_a_real_run_has_the_scores_of_its_metrics(tmp_path_factory, capsys):
    tiny = tiny_run(tmp_path_factory.getbasetemp())
    assert main([str(tiny.run)] * 2) == 0
    expected = "9 {log_loss:.3f} {accuracy:.1%} {macro_f1:.3f}".format(**tiny.metrics)
    assert row_of(capsys.readouterr().out, str(tiny.run))[0] == expected

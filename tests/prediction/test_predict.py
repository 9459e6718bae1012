import itertools
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from systems import KILLED, symlink
from tiny_run import CLASSES, COLUMNS, assert_same, probabilities, read_table, variant

from ndsb import augment
from ndsb.datasets import Preprocessing
from ndsb.datasets.competition import KAGGLE_CLASSES
from ndsb.datasets.files import locations
from ndsb.inference import predictor
from ndsb.inference.ensemble import Ensemble
from ndsb.inference.predictor import Predictor, makes_quarter_turns
from ndsb.inference.views import upright_view_transforms, view_transforms
from ndsb.networks.building import Network
from ndsb.predict import main
from ndsb.prediction import classifying, formats, job, pages, saved_answers
from ndsb.support.own_results import replacing_result

SIZES_ONLY = """
import pathlib
from ndsb.layers import LogisticLayer

pathlib.Path(__file__).with_suffix(".ran").touch()

def build(rng, inputs, n_classes):
    return LogisticLayer(inputs.sizes, 2, n_classes, name="out").logits
"""
KILLED_IN_THE_THIRD_PAGE = """
import itertools, os, sys
from ndsb import predict
from ndsb.prediction import job, pages, saved_answers

def add(*arguments, add=saved_answers.SavedAnswers.add, calls=itertools.count()):
    if next(calls) == 2:
        os.replace = lambda *_: os.kill(os.getpid(), 9)
    add(*arguments)

pages.IMAGES_IN_A_PAGE, saved_answers.SavedAnswers.add, job._CODE_DIGEST = 5, add, ""
predict.main(sys.argv[1:])
"""


@pytest.fixture
def images(tiny, tmp_path):
    return shutil.copytree(tiny.data, tmp_path / "images")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "results" / "out.csv"


@pytest.fixture
def arguments(tiny, out):
    def arguments(*more, models=(tiny.run,), out=out):
        return [*map(str, more), f"--out={out}", *(f"--model={model}" for model in models)]

    return arguments


@pytest.fixture
def predict(arguments):
    return lambda *more, **named: main(arguments(*more, **named))


@pytest.fixture
def scores(predict, out):
    def scores(*more, **named):
        out.unlink(missing_ok=True)
        assert predict(*more, "--format=kaggle", **named) == 0
        return probabilities(out)

    return scores


@pytest.fixture
def interrupt(monkeypatch, predict):
    """Stop a job after two pages of five."""
    monkeypatch.setattr(pages, "IMAGES_IN_A_PAGE", 5)

    def interrupt(*more, **named):
        calls, answer = itertools.count(), Ensemble.answer

        def stopping(*arguments):
            if next(calls) == 2:
                raise KeyboardInterrupt
            return answer(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(Ensemble, "answer", stopping)
            assert predict(*more, **named) == 130

    return interrupt


@pytest.mark.parametrize("batch_size", [1, 5, 256])
def test_an_image_gets_its_validation_probabilities_in_any_batch(tiny, scores, monkeypatch, batch_size):
    monkeypatch.setattr(predictor, "MOST_IN_A_BATCH", batch_size)
    assert_same(scores(tiny.data), probabilities(tiny.run / "validation.csv"))


def test_labels_give_the_folder_and_the_likeliest_class_as_text(tiny, predict, scores, tmp_path, out):
    expected = scores(tiny.data)
    assert read_table(out)[0] == ["image", *COLUMNS]
    out.unlink()
    assert predict(tiny.data, models=[variant(tiny, tmp_path / "m.h5", calibration=None, statistics=None)]) == 0
    header, rows = read_table(out)
    assert header == ["image", "sample", "label", "probability", "model_label", "best_guess", "reason", "source"]
    assert len(rows) == 36
    assert [[*row[:3], float(row[3])] for row in rows] == [
        [image, image.split("/")[0], COLUMNS[p.argmax()], p.max()] for image, p in expected.items()
    ]
    assert all(row[4:] == [row[2], row[2], "", "model"] for row in rows)
    assert {path.name for path in out.parent.iterdir()} == {out.name, ".ndsb"}


def test_the_competitions_classes_get_a_submissions_columns(real_data):
    header = (real_data / "ndsb" / "submission_header.csv").read_text().strip().split(",")
    assert formats.kaggle_columns(sorted(header[1:])) == header[1:]


def test_a_submissions_probabilities_move_with_their_columns(tiny, predict, tmp_path, out):
    classes, shares = sorted(KAGGLE_CLASSES), np.arange(1, 122) / (121 * 61)
    weights = {"out_W": np.zeros((6, 121), "float32"), "out_b": np.log(shares, dtype="float32")}
    model = variant(
        tiny,
        tmp_path / "m.h5",
        classes=classes,
        weights=tiny.model.weights | weights,
        calibration=None,
        temperature=1.0,
    )
    (tmp_path / "test").mkdir()
    shutil.copy(tiny.data / "a,b" / "0000.png", tmp_path / "test" / "1.png")
    archive = shutil.make_archive(tmp_path / "test", "zip", tmp_path, "test")
    assert predict(archive, "--format=kaggle", models=[model]) == 0
    header, [row] = read_table(out)
    assert (header, row[0]) == (["image", *KAGGLE_CLASSES], "1.png")
    found = dict(zip(header[1:], map(float, row[1:]), strict=True))
    assert [found[name] for name in classes] == pytest.approx(shares, rel=1e-5)


def test_an_ensemble_is_the_mean_of_its_models_by_class_name(tiny, scores, tmp_path):
    classes, preprocessing = [*CLASSES[1:], CLASSES[0]], Preprocessing(16, "stretch")
    other = variant(tiny, tmp_path / "m.h5", classes=classes, preprocessing=preprocessing)
    first, second = scores(tiny.data), scores(tiny.data, models=[other])
    expected = {image: (first[image] + np.roll(second[image], 1)) / 2 for image in first}
    assert_same(scores(tiny.data, models=[tiny.run, other]), expected)


def test_models_of_other_classes_make_no_ensemble(tiny, predict, tmp_path, capsys):
    other = variant(tiny, tmp_path / "m.h5", classes=[*CLASSES[:2], "krill"])
    assert predict(tiny.data, models=[tiny.run, other]) == 2
    assert "knows a,b, krill" in capsys.readouterr().err


def test_the_first_eight_views_are_the_quarter_turns_and_then_their_mirror_images():
    image = np.random.default_rng(0).integers(256, size=(6, 6), dtype=np.uint8)
    expected = [np.rot90(side, -turns) for side in (image, image[:, ::-1]) for turns in range(4)]
    np.testing.assert_allclose(augment.warp(np.stack([image] * 8), view_transforms(8), 6, 1), expected, atol=1e-3)


def test_an_aligned_images_views_keep_it_upright_and_all_differ():
    image, views = np.random.default_rng(0).integers(256, size=(6, 6), dtype=np.uint8), upright_view_transforms(256)
    expected = [image, image[:, ::-1], image[::-1, ::-1], image[::-1]]
    np.testing.assert_allclose(augment.warp(np.stack([image] * 4), views[:4], 6, 1), expected, atol=1e-3)
    assert len(np.unique(views.round(5), axis=0)) == 256 and abs(views[:, 0, 1]).max() < 0.2


def test_later_views_halve_the_angles_between_the_earlier_ones():
    angles = np.repeat([0, 45, 22.5, 67.5, 11.25], 2)
    expected = augment.transforms(rotation=angles, flip=[False, True] * 5)
    np.testing.assert_allclose(view_transforms(10, quarter_turns=False), expected)
    np.testing.assert_allclose(view_transforms(40)[::4], expected)


def test_two_views_of_a_network_that_makes_quarter_turns_are_all_eight():
    hidden = [{"name": "h", "type": "hidden", "units": 4}, {"name": "out", "type": "logistic"}]
    plain, cyclic = Network(hidden, 4, 3), Network([{"type": "cyclic_slice"}, *hidden], 4, 3)
    assert (makes_quarter_turns(plain), makes_quarter_turns(cyclic)) == (False, True)
    batch = np.random.default_rng(0).integers(256, size=(2, 1, 4, 4), dtype=np.uint8), np.full((2, 2), 64)
    np.testing.assert_allclose(
        Predictor(cyclic, 255, views=2, fit="pad").views(*batch),
        Predictor(plain, 255, views=8, fit="pad").views(*batch),
        atol=1e-5,
    )


def test_the_default_views_are_those_of_the_models_validation(tiny, scores, tmp_path):
    picture = Image.open(tiny.data / "a,b" / "0000.png").resize((16, 16))
    (turned := tmp_path / "turned").mkdir()
    for turns in range(4):
        picture.rotate(90 * turns).save(turned / f"{turns}.png")
    each = scores(turned)
    assert np.ptp(list(each.values()), axis=0).max() > 1e-3
    expected = dict.fromkeys(each, np.mean(list(each.values()), axis=0))
    model = variant(tiny, tmp_path / "m.h5", training={"views": 4})
    assert_same(scores(turned, "--views=4"), expected)
    assert_same(scores(turned, models=[model]), expected)
    assert_same(scores(turned, "--views=1", models=[model]), each)


@pytest.mark.parametrize("views", ["0", "-1", "257", "many"])
def test_an_impossible_number_of_views_is_a_mistake(capsys, views):
    with pytest.raises(SystemExit, match="2"):
        main(["images", "--model=run", "--out=out.csv", f"--views={views}"])
    assert "from 1 to 256" in capsys.readouterr().err


def test_a_network_built_in_python_runs_only_when_its_file_is_named(tiny, predict, scores, tmp_path, capsys):
    (recipe := tmp_path / "mine.py").write_text(SIZES_ONLY)
    weights = {"out_W": np.zeros((2, 3), "float32"), "out_b": np.log([0.2, 0.3, 0.5], dtype="float32")}
    model = variant(tiny, tmp_path / "m.h5", layers=[], weights=weights, statistics=None, temperature=1.0)
    assert predict(tiny.data, models=[model]) == 2
    assert "--recipe FILE.py" in capsys.readouterr().err
    assert predict(tiny.data, f"--recipe={recipe}") == 2
    assert not recipe.with_suffix(".ran").exists()
    expected = {image: (p + np.array([0.2, 0.3, 0.5])) / 2 for image, p in scores(tiny.data).items()}
    assert_same(scores(tiny.data, f"--recipe={recipe}", models=[tiny.run, model]), expected)


def test_unreadable_files_are_named_and_counted_and_get_no_row(images, predict, scores, out, capsys):
    expected = scores(images)
    for name, kept in [("a,b/0001.png", 0), ("a,b/0002.png", 100)]:
        (images / name).write_bytes((images / name).read_bytes()[:kept])
        del expected[name]
    assert predict(images, "--format=kaggle") == 1
    assert list(probabilities(out)) == list(expected)
    assert_same(probabilities(out), expected)
    said = capsys.readouterr()
    assert "Skipped a,b/0001.png" in said.err and "Skipped a,b/0002.png" in said.err
    assert "Unreadable files skipped: 2." in said.out


def test_with_no_readable_image_the_earlier_result_is_kept(predict, tmp_path, out, capsys):
    (tmp_path / "1.jpg").touch()
    with replacing_result(out, "labels") as partial:
        partial.write_text("earlier")
    assert predict(tmp_path / "1.jpg") == 2
    assert "None of the 1 files" in capsys.readouterr().err and out.read_text() == "earlier"


def test_a_killed_job_goes_on_to_the_bytes_of_a_clean_one(images, arguments, predict, out, monkeypatch, capsys):
    monkeypatch.setattr(pages, "IMAGES_IN_A_PAGE", 5)
    monkeypatch.setattr(job, "_CODE_DIGEST", "")
    (images / "=1+1" / "0001.png").write_bytes(b"")
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_THE_THIRD_PAGE, *arguments(images)])
    assert (killed.returncode, out.exists()) == (KILLED, False)
    assert predict(images) == 1
    assert "Resuming after 10 of 36 images." in (said := capsys.readouterr().err) and "Skipped =1+1/0001.png" in said
    assert predict(images, out=out.parent / "clean" / "out.csv") == 1
    assert out.read_bytes() == (out.parent / "clean" / "out.csv").read_bytes()


@pytest.mark.parametrize(
    ("change", "kept"), [("nothing", 10), ("format", 10), ("image", 5), ("answers", 5), ("model", 0), ("views", 0)]
)
def test_a_job_resumes_with_what_has_not_changed(tiny, images, interrupt, predict, tmp_path, out, capsys, change, kept):
    model = variant(tiny, tmp_path / "m.h5")
    interrupt(images, models=[model])
    if change == "model":
        variant(tiny, model, weights=tiny.model.weights | {"out_b": np.float32([1, 0, 0])})
    elif change == "image":
        shutil.copy(images / "a,b" / "0000.png", images / "=1+1" / "0000.png")
    elif change == "answers":
        page = next(out.parent.glob(".ndsb/answers/pages/*"))
        page.write_bytes(page.read_bytes()[:-4] + b"lost")
    options = {"views": ["--views=2"], "format": ["--format=kaggle"]}.get(change, [])
    assert predict(images, *options, models=[model]) == 0
    assert re.findall(r"Resuming after (\d+)", capsys.readouterr().err) == ([str(kept)] if kept else [])
    assert predict(images, *options, models=[model], out=tmp_path / "clean.csv") == 0
    assert out.read_bytes() == (tmp_path / "clean.csv").read_bytes()


def test_an_image_that_was_out_of_reach_is_tried_again(tiny, predict, out, monkeypatch):
    def size_of(path, size_of=locations.size_of):
        return size_of(path.replace("a,b/0003", "not mounted"))

    with monkeypatch.context() as patch:
        patch.setattr(locations, "size_of", size_of)
        assert predict(tiny.data) == 1
    assert predict(tiny.data) == 0 and len(read_table(out)[1]) == 36


def test_only_the_answers_behind_results_that_are_still_there_are_kept(images, predict, out):
    def pages_after(folder, name):
        assert predict(images / folder, out=out.with_name(name)) == 0
        return len(list(out.parent.glob(".ndsb/answers/pages/*")))

    assert [pages_after("a,b", "one.csv"), pages_after("=1+1", "two.csv")] == [1, 2]
    (images / "a,b" / "0000.png").unlink()
    assert pages_after("a,b", "one.csv") == 2
    out.with_name("two.csv").unlink()
    assert pages_after("a,b", "one.csv") == 1


def test_two_threads_give_the_bytes_of_one(tiny, predict, out, monkeypatch):
    monkeypatch.setattr(classifying, "FEWEST_IMAGES_FOR_TWO_THREADS", 1)
    monkeypatch.setattr(pages, "IMAGES_IN_A_PAGE", 2)
    for cores in 1, 2:
        numba = SimpleNamespace(**vars(classifying.numba) | {"get_num_threads": lambda cores=cores: cores})
        monkeypatch.setattr(classifying, "numba", numba)
        assert predict(tiny.data, "--format=kaggle", out=out / f"{cores}/out.csv") == 0
    assert (out / "1/out.csv").read_bytes() == (out / "2/out.csv").read_bytes()


def test_a_second_job_cannot_write_to_the_same_place(tiny, predict, out, capsys):
    with saved_answers.saving_answers(out, [], 0):
        assert predict(tiny.data) == 2
    assert "Another job is writing" in capsys.readouterr().err
    assert not out.exists()


@pytest.mark.parametrize(
    "place",
    [
        "images",
        "images/a,b/0000.png",
        "model",
        "link.csv",
        "run/model.h5",
        "run/validation.csv",
        "thesis.docx",
        "empty.roi",
    ],
)
def test_no_input_model_or_runs_file_is_overwritten(tiny, images, predict, tmp_path, capsys, place):
    shutil.copytree(tiny.run, tmp_path / "run")
    model = variant(tiny, tmp_path / "model")
    if place == "link.csv":
        symlink(tmp_path / place, tmp_path / "run" / "model.h5")
    (tmp_path / "thesis.docx").write_text("Chapter 1")
    (tmp_path / "empty.roi").touch()
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    assert predict(images, models=[model], out=tmp_path / place) == 2
    assert "--out" in capsys.readouterr().err
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_results_that_a_person_edited_before_or_during_the_work_are_kept(tiny, predict, out, monkeypatch, capsys):
    counts = out.with_name("counts.csv")
    assert predict(tiny.data, f"--counts={counts}") == 0
    assert predict(tiny.data, f"--counts={out}", out=counts) == 2
    assert predict(tiny.data, f"--labels={out}") == 2
    earlier, edited = counts.stat().st_ino, out.read_bytes().replace(b",model", b",Model", 1)

    def write_while_a_person_edits(path, results):
        formats.write_labels(path, results)
        out.write_bytes(edited)

    monkeypatch.setitem(formats.PLAIN_WRITERS, "labels", write_while_a_person_edits)
    for _ in "during", "before":
        assert predict(tiny.data, f"--counts={counts}") == 2
        assert "has been changed since" in capsys.readouterr().err
        assert (out.read_bytes(), counts.stat().st_ino) == (edited, earlier)

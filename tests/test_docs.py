"""The manual's commands and code run on generated data, its links lead somewhere, and its tables follow the code."""

import importlib
import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from instrument_files import NEW_BIN, write_bin, write_ecotaxa
from PIL import Image
from tiny_run import LAYERS
from uncompiled import run_uncompiled

from ndsb import layers, predict, train
from ndsb.__main__ import main
from ndsb.datasets import generate
from ndsb.networks.catalogue import CATALOGUE
from ndsb.recipes import make_recipe, read_settings
from ndsb.training import train as train_recipe

ROOT = Path(__file__).parents[1]
PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]}
# These need a server, a person or hours of training. Tests of their own run the first three.
ONLY_PARSED = {"download", "--scheduler", "review", "runs/upright", "OPTIONS", "--help"}
RUN_BY_OTHER_TESTS = {"cluster", "estimator", "onnx"}


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL)


def commands(page):
    """Each one's words, from `train` or the like on."""
    lines = re.findall(r"(?m)^(?:    )?ndsb (\w+ .*)", PAGES[page].read_text("utf-8").replace("\\\n", ""))
    return [shlex.split(line, comments=True) for line in lines if re.search(r" -|/|\bdata\b", line)]


def shortened(words):
    """The same command, with a training of one step."""
    if words[0] != "train" or "--resume" in words:
        return words
    line = re.sub(r" --(minutes|epochs) \S+", "", shlex.join(words)).replace("list winners", "list held_out.txt")
    return [*shlex.split(re.sub(r"--seeds \d+", "--seeds 2", line)), "--set", "steps=1", "views=1"]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A folder with every file that the manual's commands name."""
    folder = tmp_path_factory.mktemp("manual")
    labelled = generate(folder / "labelled", n_classes=2, per_class=8)
    classes, images = sorted(path.name for path in labelled.iterdir()), sorted(labelled.glob("*/*"))
    for name in ("my_images", "classes", "DATA", "data/noaa"):
        shutil.copytree(labelled, folder / name)
    for name in ("train", "test"):
        shutil.make_archive(folder / name, "zip", labelled)
    (folder / "held_out.txt").write_text("\n".join(f"{image.parent.name}/{image.name}" for image in images[::4]))

    rows = ["image,label,source"]
    for number, image in enumerate(sorted(generate(folder / "other", n_classes=2, per_class=8, seed=1).glob("*/*"))):
        (sample := folder / "cruise" / f"station {number % 4}").mkdir(parents=True, exist_ok=True)
        shutil.copy(image, sample / f"{number}.png")
        rows.append(f"{sample.name}/{number}.png,{image.parent.name},spot_check")
    samples = ["sample,volume_ml,date,lat,lon", *(f"station {n},10,2024-05-1{n},54.2,7.9" for n in range(4))]
    taxa = ["label,phylum,aphia_id", f"{classes[0]},Chaetognatha,2081", f"{classes[1]},Arthropoda,1065"]
    tables = {"person checked": rows, "samples volumes": samples, "taxa taxonomy": taxa}
    for names, lines in (tables | {"merged": ["label,new_label", f"{classes[0]},worm"]}).items():
        for name in names.split():
            (folder / f"{name}.csv").write_text("\n".join(lines))

    write_bin(folder / "bins", NEW_BIN, [(1, 0, 0, np.asarray(Image.open(images[0])))])
    shutil.copytree(labelled / classes[0], folder / "export")
    write_ecotaxa(folder / "export" / "ecotaxa_export.tsv", [["o1", "0001.png", "haul", "", "", ""]])
    shutil.make_archive(folder / "export", "zip", folder / "export")
    (folder / "mine.toml").write_text(examples("recipes", "toml")[0])
    (folder / "mine.py").write_text("\n".join(examples("recipes", "python")))

    settings = {"side": 16, "epochs": 1, "validation_list": str(folder / "held_out.txt"), "calibration": 0.3}
    train_recipe(
        make_recipe("layers", layers=LAYERS, data=[str(labelled)], **settings), folder / "runs/001", quiet=True
    )
    for name in ("002", "large"):
        shutil.copytree(folder / "runs/001", folder / "runs" / name)
    return folder


@pytest.fixture
def among_the_inputs(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "inputs"))
    run_uncompiled(monkeypatch)


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_a_pages_commands_run_in_their_order(page, among_the_inputs, monkeypatch):
    monkeypatch.setattr("ndsb.training.loop.SETTLING_STEPS", 0)
    if any("labels.csv" in words and words[words.index("labels.csv") - 1] == "--labels" for words in commands(page)):
        shutil.copy("person.csv", "labels.csv")
    for words in commands(page):
        if not ONLY_PARSED & set(words):
            assert main(shortened(words)) == 0, words
            assert "--out" not in words or Path(words[words.index("--out") + 1]).exists()
        elif not {"OPTIONS", "--help"} & set(words):
            assert importlib.import_module(f"ndsb.{words[0]}").make_parser().parse_args(words[1:])


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page, "python") and page not in RUN_BY_OTHER_TESTS]
)
def test_a_pages_python_runs(page, among_the_inputs, capsys):
    exec("\n".join(examples(page, "python")), names := {})
    match page:
        case "layers":
            assert names["loss"] == pytest.approx(np.log(10))
        case "data":
            assert names["pixels"].shape == (12, 1, 120, 120)
        case "pictures":
            assert names["pixels"].shape == (1, 64, 64)
        case "training":
            assert float(capsys.readouterr().out) == log_loss_of("runs/mine")
        case _:
            assert names.keys() - {"__builtins__"}


def log_loss_of(run):
    return json.loads(Path(run, "metrics.json").read_text())["log_loss"]


def test_the_recipes_in_toml_and_python_learn_and_code_runs_only_when_it_is_named(among_the_inputs, capsys):
    data = str(generate(Path("more"), n_classes=3))
    Path("mine.py").write_text(examples("recipes", "python")[0])
    for recipe, run in (("mine.toml", "listed"), ("mine.py", "run")):
        assert train.main([data, "--recipe", recipe, "--out", run, "--epochs", "10"]) == 0
        assert log_loss_of(run) < np.log(3)
    assert train.main(["--resume", "--out", "run"]) == 2
    assert "--recipe FILE.py" in capsys.readouterr().err
    assert train.main(["--resume", "--out", "run", "--recipe", "mine.py"]) == 0
    assert train.main(["--recipe", "mine.py", "--recipe", "run/recipe.toml", "--out", "again"]) == 0
    assert Path("again/validation.csv").read_bytes() == Path("run/validation.csv").read_bytes()
    assert predict.main([data, "--model", "run", "--recipe", "mine.py", "--out", "labels.csv"]) == 0


def test_the_recipes_of_the_ensemble_are_valid():
    files = sorted((ROOT / "benchmarks/ensemble").glob("*.toml"))
    assert len({make_recipe(**read_settings(str(file))).seed for file in files}) == len(files) > 1


def test_the_tables_of_options_and_settings_are_what_the_code_gives():
    for page, write in runpy.run_path(str(ROOT / "docs/make_tables.py"))["PAGES"].items():
        assert (ROOT / "docs/reference" / page).read_text("utf-8") == write(), "Run python docs/make_tables.py"


@pytest.mark.parametrize(("page", "names"), [("recipes", CATALOGUE), ("layers", layers.__all__)])
def test_every_layer_is_in_the_manual(page, names):
    assert [name for name in names if f"`{name}" not in PAGES[page].read_text("utf-8")] == []


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in [*PAGES.values(), ROOT / "CHANGELOG.md", ROOT / "data/README.md"]:
        for place, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / place if place else page
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor and target.exists() else []
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {place}#{anchor}")
    assert broken == []

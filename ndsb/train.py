"""`python -m ndsb.train`"""

import argparse
import sys
from functools import partial
from pathlib import Path
from typing import Any

from ndsb import cli
from ndsb.errors import UserError

DEMO_EPOCHS = 12


def make_parser() -> argparse.ArgumentParser:
    parser = cli.parser(
        "train",
        "Train a classifier on labelled images.",
        [
            "python -m ndsb.train                         # a demo on generated images",
            "python -m ndsb.train data/kaggle             # the first post's recipe",
            "python -m ndsb.train my_images --recipe fast --init pretrained --minutes 5",
            "python -m ndsb.train train.zip --epochs 5 --set nkerns=[8,16,32,64] --out runs/small",
            "python -m ndsb.train --resume --out runs/small",
        ],
    )
    add = parser.add_argument
    add(
        "data", nargs="*", metavar="DATA", help="class folders, a zip, a table of paths and labels, or EcoTaxa archives"
    )
    add("--classes", metavar="FILE", help="a table of labels to rename, merge or drop")
    add(
        "--recipe",
        action="append",
        default=[],
        help="lenet (the default), vgg10, fast, cyclic, resnet18, FILE.toml or FILE.py; may be repeated",
    )
    add("--out", type=Path, metavar="RUN", help="the run folder (default: a new numbered one in runs/)")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--epochs", type=int, metavar="N", help="fit the whole schedule into N epochs")
    length.add_argument("--minutes", type=float, metavar="M", help="fit the whole schedule into M minutes of training")
    add(
        "--seed",
        type=int,
        metavar="N",
        help="decides the split, the first weights and the batches (default: 0)",
    )
    held_out = parser.add_mutually_exclusive_group()
    held_out.add_argument("--validation", type=float, metavar="FRACTION", help="hold out this much of each class")
    held_out.add_argument(
        "--validation-list", metavar="FILE", help="hold out these image ids, one a line, or `winners`"
    )
    add("--backend", choices=["auto", "c", "numba", "jax"], help="auto takes a GPU if JAX sees one")
    add(
        "--init", metavar="MODEL", help="start from the network and weights of a run folder, a model.h5 or `pretrained`"
    )
    add("--resume", action="store_true", help="go on with RUN, or with the newest run that has these options")
    add("--seeds", type=int, metavar="N", help="train an ensemble of N runs on one split, in RUN/seed-0 and so on")
    add("--scheduler", metavar="ADDRESS", help="train those runs side by side on this Dask scheduler's workers")
    add(
        "--set",
        action="extend",
        nargs="+",
        default=[],
        metavar="KEY=VALUE",
        help="change settings of the recipe",
    )
    return parser


def main(argv: list[str] | None = None) -> int:
    options = make_parser().parse_args(argv)
    return cli.run(
        lambda: _train(options) if options.seeds is None and not options.scheduler else _train_seeds(options)
    )


def _train(options: argparse.Namespace) -> int:
    from ndsb.recipes import make_recipe
    from ndsb.training import train
    from ndsb.training.folder import find_run

    settings, (build, defaults) = _asked_for(options), _python_recipe(options.recipe)
    out, stored = find_run(options.out, settings) if options.resume else (options.out, None)
    if stored:
        same_network = settings.get("network", stored.network) == stored.network
        defaults = stored.model_dump() if same_network else {}
    elif not (defaults | settings).get("data"):
        if options.resume:
            raise UserError(
                f"There is no run to resume in {out or 'runs/'}. Check --out, or leave out --resume. "
                "An ensemble resumes by its whole command, with DATA and --seeds."
            )
        defaults = {"epochs": DEMO_EPOCHS} | defaults
    recipe = make_recipe(**defaults | settings)
    result = train(recipe, out, build=build, resume=options.resume)
    print(_summary(result.metrics, result.folder, recipe.network))
    return 1 if result.metrics["skipped"] else 0


def _train_seeds(options: argparse.Namespace) -> int:
    from ndsb.recipes import make_recipe
    from ndsb.training.seeds import train_seeds

    if options.seeds is None or options.seeds < 1:
        raise UserError("Say how many runs to train with --seeds N, where N is 1 or more.")
    recipe = make_recipe(**_python_recipe(options.recipe)[1] | _asked_for(options))
    code = _python_file(options.recipe)
    run_all = None
    if options.scheduler:
        from ndsb.cluster import train_on_cluster

        run_all = partial(train_on_cluster, options.scheduler)
    folder, metrics = train_seeds(recipe, options.seeds, options.out, code, options.resume, run_all)
    print(
        f"The ensemble has log loss {metrics['log_loss']:.3f} and accuracy {metrics['accuracy']:.1%} "
        f"on {metrics['n_validation']:,} validation images. Use it with --model {folder}."
    )
    return 1 if metrics["skipped"] else 0


def _python_file(sources: list[str]) -> Path | None:
    return next((Path(source).resolve() for source in reversed(sources) if source.lower().endswith(".py")), None)


def _python_recipe(sources: list[str]) -> tuple[Any, dict[str, Any]]:
    """The network and default settings of the last Python file among the recipes."""
    from ndsb.networks.building import read_python

    return read_python(file) if (file := _python_file(sources)) else (None, {})


def _asked_for(options: argparse.Namespace) -> dict[str, Any]:
    """The settings that the command line names."""
    from ndsb.recipes.reading import parse_assignments, read_settings

    settings: dict[str, Any] = {}
    for source in options.recipe:
        settings |= {"network": "python"} if source.lower().endswith(".py") else read_settings(source)
    settings |= parse_assignments(options.set)
    if options.minutes is not None and options.minutes <= 0:
        raise UserError(f"--minutes must be above 0, not {options.minutes:g}.")
    # A length on the command line replaces whatever length the recipe has.
    if options.epochs is not None:
        settings |= {"minutes": 0.0, "steps": 0}
    elif options.minutes not in (None, settings.get("minutes")):
        settings.pop("steps", None)
    for key in ("epochs", "minutes", "seed", "validation", "validation_list", "backend"):
        if (value := getattr(options, key)) is not None:
            settings[key] = value
    if options.validation is not None:
        settings["validation_list"] = ""
    # Whole paths, so that the run resumes and repeats from any folder.
    if options.validation_list not in (None, "winners"):
        settings["validation_list"] = str(Path(options.validation_list).resolve())
    if options.classes:
        settings["classes"] = str(Path(options.classes).resolve())
    if options.init:
        settings["init"] = _whole_path(options.init)
    for key in ("teachers", "unlabelled"):
        if isinstance(places := settings.get(key), str | list):
            settings[key] = [_whole_path(place) for place in ([places] if isinstance(places, str) else places)]
    if options.data:
        settings["data"] = [str(Path(path).resolve()) for path in options.data]
    return settings


def _whole_path(name: Any) -> Any:
    return str(Path(name).resolve()) if isinstance(name, str) and name != "pretrained" else name


def _summary(metrics: dict[str, Any], folder: Path, network: str) -> str:
    from ndsb.recipes.lenet import POSTED_LOG_LOSS
    from ndsb.support.run_files import REPORT

    images = f"{metrics['n_validation']:,} {'generated ' * metrics['generated_images']}validation images"
    lines = [f"Log loss {metrics['log_loss']:.3f} and accuracy {metrics['accuracy']:.1%} on {images}."]
    if round(metrics["mean_view_loss"], 3) != round(metrics["log_loss"], 3):
        lines.append(
            "That averages several turned views of each image. "
            f"The mean of the views' own losses is {metrics['mean_view_loss']:.3f}."
        )
    if metrics["epoch_chosen_on_validation"]:
        lines.append(f"The same images chose the epoch ({metrics['epoch']}), which flatters the score a little.")
    if network == "lenet":
        classes = metrics["n_classes"]
        lines.append(
            f"The first post scored {POSTED_LOG_LOSS} on Kaggle's 121 classes. This run has {classes} classes."
        )
    if metrics["skipped"]:
        lines.append(f"Unreadable files skipped: {metrics['skipped']:,}. They are named in metrics.json.")
    return "\n".join([*lines, f"The model and its scores are in {folder}. Open {folder / REPORT} to see them."])


if __name__ == "__main__":
    sys.exit(main())

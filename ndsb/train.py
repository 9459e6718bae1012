"""`python -m ndsb.train`"""

import argparse
import sys
from functools import partial
from pathlib import Path
from typing import Any

from ndsb import cli
from ndsb.errors import UserError

# The options that are settings of the same names.
SETTINGS = (
    "data",
    "labels",
    "classes",
    "epochs",
    "minutes",
    "seed",
    "validation",
    "validation_list",
    "backend",
    "init",
)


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
    add("--labels", metavar="FILE", help="a table of image and label, by a person, which wins over DATA's own labels")
    add("--classes", metavar="FILE", help="a table of labels to rename, merge or drop")
    add(
        "--recipe",
        action="append",
        default=[],
        help="lenet (the default), vgg10, fast, cyclic, resnet18, FILE.toml or FILE.py; of several, later ones win",
    )
    add("--out", type=Path, metavar="RUN", help="a new or empty folder (default: the next of runs/001, runs/002...)")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--epochs", type=int, metavar="N", help="fit the whole schedule into N epochs")
    length.add_argument(
        "--minutes",
        type=float,
        metavar="M",
        help="fit the whole schedule into about M minutes of training",
    )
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
        help="change settings of the recipe; values are TOML or plain text; put DATA before this",
    )
    return parser


def main(argv: list[str] | None = None) -> int:
    options = make_parser().parse_args(argv)
    return cli.run(lambda: _train(options))


def _train(options: argparse.Namespace) -> int:
    from ndsb.evaluation.summary import summary
    from ndsb.recipes.reading import given, parse_assignments, read_source

    if options.minutes is not None and options.minutes <= 0:
        raise UserError(f"--minutes must be above 0, not {options.minutes:g}.")
    named = {key: value for key in SETTINGS if (value := getattr(options, key)) not in (None, [])}
    sources = [*map(read_source, options.recipe), given("the command", parse_assignments(options.set) | named)]
    metrics, closing = (_one_run if options.seeds is None and not options.scheduler else _ensemble)(options, sources)
    print(summary(metrics), *closing, sep="\n")
    return 1 if metrics["skipped"] else 0


def _one_run(options: argparse.Namespace, sources: list[Any]) -> tuple[dict[str, Any], list[str]]:
    from ndsb.datasets.competition import KAGGLE_CLASSES
    from ndsb.recipes.lenet import POSTED_LOG_LOSS
    from ndsb.support.run_files import REPORT
    from ndsb.training import train
    from ndsb.training.folder import WHAT_A_RUN_HAS, newest_run, stored_settings

    out = options.out or (newest_run(sources) if options.resume else None)
    if options.resume and not (out and stored_settings(out)) and not any(s.settings.get("data") for s in sources):
        raise UserError(
            f"There is no run to resume in {out or 'runs/'}. {WHAT_A_RUN_HAS} Check --out, or leave out --resume. "
            "An ensemble resumes by its whole command, with DATA and --seeds."
        )
    run = train(sources, out, resume=options.resume)
    closing = [f"The model and its scores are in {run.folder}. Open {run.folder / REPORT} to see them."]
    if run.model.training["network"] == "lenet" and set(run.model.classes) == set(KAGGLE_CLASSES):
        closing.insert(0, f"The first post scored {POSTED_LOG_LOSS} on these classes.")
    return run.metrics, closing


def _ensemble(options: argparse.Namespace, sources: list[Any]) -> tuple[dict[str, Any], list[str]]:
    from ndsb.training.seeds import train_seeds

    if options.seeds is None or options.seeds < 1:
        raise UserError("Say how many runs to train with --seeds N, where N is 1 or more.")
    run_all = None
    if options.scheduler:
        from ndsb.cluster import train_on_cluster

        run_all = partial(train_on_cluster, options.scheduler)
    folder, metrics = train_seeds(sources, options.seeds, options.out, options.resume, run_all)
    return metrics, [f"That is the ensemble's score. Use it with --model {folder}."]


if __name__ == "__main__":
    sys.exit(main())

"""`python -m ndsb.evaluate`"""

import argparse
import json
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ndsb import cli
from ndsb.errors import UserError
from ndsb.support.model_options import add_model_options, add_rank_options
from ndsb.support.own_results import check_folder, check_replaceable, replacing_result
from ndsb.support.run_files import CHECKPOINT, METRICS, MODEL, RECIPE, REPORT, SCORE_FILES

KIND = "scores"


def make_parser() -> argparse.ArgumentParser:
    parser = cli.parser(
        "evaluate",
        "Score a trained model on labelled images. Images that it learnt from or was calibrated on are left out.",
        [
            "python -m ndsb.evaluate labelled/ --model runs/001 --out scores",
            "python -m ndsb.evaluate samples/ --labels checked.csv --model runs/001 --out scores",
            "python -m ndsb.evaluate labelled/ --model runs/001 --classes taxa.csv --rank phylum --out scores",
            "python -m ndsb.evaluate train.zip --validation-list winners --model runs/001 --out scores",
            "python -m ndsb.evaluate labelled/ --model runs/001 --model runs/002 --views 8 --out scores",
        ],
    )
    add = parser.add_argument
    add(
        "data",
        nargs="+",
        type=Path,
        metavar="DATA",
        help="class folders, a zip, a table of paths and labels, or EcoTaxa archives",
    )
    add(
        "--out",
        required=True,
        type=Path,
        metavar="DIR",
        help="the folder for report.html, metrics.json and the tables of scores",
    )
    add(
        "--labels",
        type=Path,
        metavar="FILE",
        help="a person's labels, in columns image and label; they win over DATA's",
    )
    add("--validation-list", metavar="FILE", help="score only these image ids, one a line, or `winners`")
    add_rank_options(parser)
    add_model_options(parser)
    return parser


def main(argv: list[str] | None = None) -> int:
    options = make_parser().parse_args(argv)
    options.model = options.model or [Path("pretrained")]
    return cli.run(lambda: _evaluate(options))


def _evaluate(options: argparse.Namespace) -> int:
    from ndsb.evaluation.job import write_evaluation
    from ndsb.evaluation.summary import summary
    from ndsb.inference.ensemble import load_ensemble
    from ndsb.inference.ranks import at_rank
    from ndsb.inference.suitability import unsuited_warning

    _check_out(options)
    ensemble = load_ensemble(options.model, options.recipe, options.views, options.backend)
    ensemble, _ = at_rank(ensemble, options.classes, options.rank)
    metrics = write_evaluation(
        options.out,
        options.data,
        options.validation_list,
        ensemble,
        options.labels,
        _facts_of_run(options.model),
        partial(replacing_result, kind=KIND),
    )
    print(summary(metrics))
    print(f"The scores are in {options.out}. Open {options.out / REPORT} to see them.")
    if metrics["unsuited"]:
        print(unsuited_warning(options.data, options.model[0]), file=sys.stderr)
    return 1 if metrics["skipped"] else 0


def _check_out(options: argparse.Namespace) -> None:
    from ndsb.model import members_of

    out = options.out
    check_folder(out)
    if any((run / name).exists() for run in members_of(out.resolve()) for name in (RECIPE, MODEL, CHECKPOINT)):
        raise UserError(
            f"{out} holds a run, whose own scores would be lost. Choose another --out, such as {out / 'evaluation'}."
        )
    read = [*options.data, *(Path(name) for name in (options.labels, options.classes, options.validation_list) if name)]
    for name in SCORE_FILES:
        check_replaceable(out / name, KIND, read)


def _facts_of_run(models: list[Path]) -> dict[str, Any]:
    """The number of training images, if one run folder is named. An older model does not hold it."""
    with suppress(OSError, ValueError, KeyError):
        [run] = models
        return {"n_train": json.loads((run / METRICS).read_bytes())["n_train"]}
    return {}


if __name__ == "__main__":
    sys.exit(main())

"""`python -m ndsb.evaluate`"""

import argparse
import sys
from pathlib import Path

from ndsb import cli
from ndsb.support.model_options import add_model_options


def make_parser() -> argparse.ArgumentParser:
    parser = cli.parser(
        "evaluate",
        "Score a trained model on labelled images. Images that it learnt from or was calibrated on are left out.",
        [
            "python -m ndsb.evaluate labelled/ --model runs/001 --out scores",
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
        help="the folder for validation.csv, metrics.json and report.html",
    )
    add("--validation-list", metavar="FILE", help="score only these image ids, one a line, or `winners`")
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
    from ndsb.inference.suitability import unsuited_warning
    from ndsb.prediction.overwriting import check_scores_place
    from ndsb.support.run_files import REPORT

    listed = [Path(options.validation_list)] if options.validation_list else []
    check_scores_place(options.out, [*options.model, *listed])
    ensemble = load_ensemble(options.model, options.recipe, options.views, options.backend)
    metrics = write_evaluation(options.out, options.data, options.validation_list, ensemble)
    print(summary(metrics))
    print(f"The scores are in {options.out}. Open {options.out / REPORT} to see them.")
    if metrics["unsuited"]:
        print(unsuited_warning(options.data, options.model[0]), file=sys.stderr)
    return 1 if metrics["skipped"] else 0


if __name__ == "__main__":
    sys.exit(main())

"""`python -m ndsb.predict`"""

import argparse
import sys
from pathlib import Path

from ndsb import cli
from ndsb.model_options import add_model_options


def make_parser() -> argparse.ArgumentParser:
    parser = cli.parser(
        "predict",
        "Label images with a trained model. If it is stopped, the same command goes on from there.",
        [
            "python -m ndsb.predict cruise/ --model runs/001 --out labels.csv",
            "python -m ndsb.predict test.zip --model runs/001 --format kaggle --out submission.csv",
            "python -m ndsb.predict cruise/ --model runs/001 --model runs/002 --views 8 --out labels.csv",
        ],
    )
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="a folder of images, a zip of them, or an image")
    add("--out", required=True, type=Path, metavar="PATH", help="the CSV file to write")
    add(
        "--format",
        choices=["labels", "kaggle"],
        default="labels",
        help="labels (the default): the likeliest class; kaggle: a probability for each class",
    )
    add_model_options(parser)
    return parser


def main(argv: list[str] | None = None) -> int:
    options = make_parser().parse_args(argv)
    options.model = options.model or [Path("pretrained")]
    return cli.run(lambda: _predict(options))


def _predict(options: argparse.Namespace) -> int:
    from ndsb.ensemble import load_ensemble
    from ndsb.outputs.places import check_table_place
    from ndsb.outputs.predictions import write_predictions

    check_table_place(options.out, [*options.inputs, *options.model, *options.recipe])
    ensemble = load_ensemble(options.model, options.recipe, options.views, options.backend)
    labelled, skipped = write_predictions(options.out, options.format, options.inputs, ensemble)
    print(f"Images labelled: {labelled:,}. They are in {options.out}.")
    if skipped:
        print(f"Unreadable files skipped: {skipped:,}. They have no row.")
    return 1 if skipped else 0


if __name__ == "__main__":
    sys.exit(main())

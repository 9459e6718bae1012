"""`python -m ndsb.review`"""

import argparse
import sys
from pathlib import Path

from ndsb import cli


def make_parser() -> argparse.ArgumentParser:
    parser = cli.parser(
        "review",
        "Label images in your browser, a screenful at a time. Each decision is saved at once; Ctrl-C ends it.",
        [
            "python -m ndsb.review cruise/ --labels labels.csv",
            "python -m ndsb.review cruise/ --labels labels.csv --model runs/001",
        ],
    )
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="anything that `predict` reads; it is never changed")
    add(
        "--labels",
        required=True,
        type=Path,
        metavar="FILE",
        help="the table of image and label to start or to go on with, for `train --labels` and `predict --labels`",
    )
    add(
        "--model",
        type=Path,
        help="a run folder, a model.h5 or `pretrained` (the default): it tells which images are alike, "
        "and its predictions can be checked",
    )
    add("--recipe", type=Path, metavar="FILE.py", help="the code of a network that was built in Python; it is run")
    add("--port", type=_port, default=0, metavar="N", help="listen on this port of 127.0.0.1 (default: a free one)")
    add("--no-browser", action="store_true", help="only print the address")
    return parser


def main(argv: list[str] | None = None) -> int:
    options = make_parser().parse_args(argv)
    return cli.run(lambda: _review(options))


def _review(options: argparse.Namespace) -> int:
    from ndsb.reviewing.job import Job
    from ndsb.reviewing.server import serve

    serve(Job(options.inputs, options.labels, options.model, options.recipe), options.port, not options.no_browser)
    return 0


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**16:
        raise argparse.ArgumentTypeError(f"choose a whole number from 0 to 65535, not {text!r}")
    return int(text)


if __name__ == "__main__":
    sys.exit(main())

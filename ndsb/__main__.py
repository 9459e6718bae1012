"""`ndsb NAME ...`, which is `python -m ndsb.NAME ...` by a shorter name."""

import argparse
import importlib
import sys

from ndsb import __version__, cli

COMMANDS = {
    "train": "train a classifier on labelled images",
    "predict": "label images with a trained model",
    "evaluate": "score a trained model on labelled images",
    "review": "label images in your browser, a screenful at a time",
    "compare": "set the scores, settings and curves of runs side by side",
    "export": "write a trained model as an ONNX file",
    "download": "fetch the National Data Science Bowl's labelled images",
}


def main(argv: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    listing = "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items())
    parser = cli.parser(
        "",
        f"Classify plankton images.\n\ncommands:\n{listing}",
        ["ndsb train", "ndsb train --help", "ndsb download data"],
    )
    parser.usage = "%(prog)s [--help | --version | COMMAND ...]"
    parser.add_argument("command", nargs="?", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"ndsb {__version__}")

    # All that follows the name belongs to the command, `--help` too.
    command = parser.parse_args(arguments[:1]).command
    if command is None:
        parser.error(f"name a command: {', '.join(COMMANDS)}")
    status: int = importlib.import_module(f"ndsb.{command}").main(arguments[1:])
    return status


if __name__ == "__main__":
    sys.exit(main())

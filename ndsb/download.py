"""`python -m ndsb.download DIR`: fetch the labelled images of the National Data Science Bowl."""

import argparse
import sys
from pathlib import Path

from ndsb import cli
from ndsb.support.wording import quoted

DESCRIPTION = """\
Fetch the National Data Science Bowl's labelled images into DIR/SOURCE, one folder a class.

  noaa    60,736 images: Kaggle's training and scored test images together. Needs no account.
  kaggle  the 30,336 training images. Needs an account that has accepted the competition's
          rules, and Kaggle's client: pip install "ndsb-plankton[kaggle]"

DIR/SOURCE appears only once it is whole, and is never overwritten."""

EXAMPLES = [
    "python -m ndsb.download data",
    "python -m ndsb.download data --source kaggle",
    "python -m ndsb.download data --url https://mirror.example/127422.2.3.tar.gz",
]

NOTES = """\
NOAA's set contains Kaggle's images under other names: do not train on one and score on the other.
Please credit: Cowen, Sponaugle, Robinson, Luo and Guigand (2015), PlanktonSet 1.0,
NOAA NCEI accession 0127422, doi:10.7289/v5d21vjd."""


def make_parser() -> argparse.ArgumentParser:
    parser = cli.parser("download", DESCRIPTION, EXAMPLES)
    parser.add_argument("folder", type=Path, metavar="DIR", help="where the images go; made if missing")
    parser.add_argument("--source", choices=["noaa", "kaggle"], default="noaa", help="default: %(default)s")
    parser.add_argument("--url", help="another http(s) address of NOAA's .tar.gz, such as a mirror")
    return parser


def main(argv: list[str] | None = None) -> int:
    options = (parser := make_parser()).parse_args(argv)
    if options.url is not None and options.source != "noaa":
        parser.error("--url names a copy of NOAA's archive, so it cannot go with --source kaggle")
    return cli.run(lambda: _download(options))


def _download(options: argparse.Namespace) -> int:
    from ndsb.downloading import kaggle, noaa, staging

    source = kaggle.source() if options.source == "kaggle" else noaa.source(options.url)
    target = options.folder.expanduser() / options.source
    if staging.is_whole(target):
        print(f"{target} is already downloaded; nothing was changed.")
    else:
        count = staging.download(source, target)
        print(f"Downloaded {count:,} images to {target}.")
        if count != source.published_images:
            print(f"warning: the published set has {source.published_images:,} images.", file=sys.stderr)
    print(f"{NOTES}\n\nTo train on them:\n  python -m ndsb.train {quoted(target)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())

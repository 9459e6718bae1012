"""`python -m ndsb.compare`"""

import argparse
import sys
from pathlib import Path

from ndsb import cli
from ndsb.errors import UserError
from ndsb.support.own_results import check_replaceable, replacing_result

KIND = "comparison"


def make_parser() -> argparse.ArgumentParser:
    parser = cli.parser(
        "compare",
        "Set runs side by side: their scores, how far each differs from the first, and the settings that differ.",
        [
            "python -m ndsb.compare runs/001 runs/002",
            "python -m ndsb.compare runs/plain runs/dropout runs/wider --out comparison.html",
        ],
    )
    add = parser.add_argument
    add("runs", nargs="+", type=Path, metavar="RUN", help="two or more folders of train, train --seeds or evaluate")
    add("--out", type=Path, metavar="FILE.html", help="also write a page, with the learning curves on one plot")
    return parser


def main(argv: list[str] | None = None) -> int:
    options = make_parser().parse_args(argv)
    return cli.run(lambda: _compare(options.runs, options.out))


def _compare(folders: list[Path], out: Path | None) -> int:
    if len(folders) < 2:
        raise UserError("Name two or more runs, as in: ndsb compare runs/001 runs/002")
    if out:
        if out.suffix.lower() not in (".html", ".htm"):
            raise UserError(f"The result is a web page, so name a file such as comparison.html for --out, not {out}.")
        check_replaceable(out, KIND)

    from ndsb.evaluation.comparison import as_text, compare, write_comparison
    from ndsb.evaluation.stored_runs import read_variant

    variants = [read_variant(folder) for folder in folders]
    print(as_text(compare(variants)))
    if out:
        with replacing_result(out, KIND) as path:
            write_comparison(path, variants)
        print(f"\nOpen {out} to see the curves.")
    return 0


if __name__ == "__main__":
    sys.exit(main())

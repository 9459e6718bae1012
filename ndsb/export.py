"""`python -m ndsb.export`"""

import argparse
import sys
from pathlib import Path

from ndsb import cli
from ndsb.errors import UserError
from ndsb.support import extras
from ndsb.support.own_results import check_replaceable, replacing_result

KIND = "onnx"


def make_parser() -> argparse.ArgumentParser:
    parser = cli.parser(
        "export",
        "Write a trained model as an ONNX file, which predicts without ndsb. docs/reference/onnx.md shows how.",
        [
            "python -m ndsb.export runs/001 --out plankton.onnx",
            "python -m ndsb.export pretrained --out plankton.onnx",
            "python -m ndsb.export runs/mine --recipe mine.py --out mine.onnx",
        ],
    )
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a run folder, a model.h5 or `pretrained`")
    add("--out", required=True, type=Path, metavar="FILE.onnx", help="the file to write")
    add("--recipe", type=Path, metavar="FILE.py", help="the code of a network that was built in Python; it is run")
    return parser


def main(argv: list[str] | None = None) -> int:
    options = make_parser().parse_args(argv)
    return cli.run(lambda: _export(options.model, [options.recipe] if options.recipe else [], options.out))


def _export(source: Path, recipes: list[Path], out: Path) -> int:
    extras.require("onnx", extra="onnx")
    from ndsb.exporting import as_onnx
    from ndsb.inference.ensemble import load_ensemble

    if out.suffix.lower() != ".onnx":
        raise UserError(f"{out} does not end in .onnx. Choose another --out, such as plankton.onnx.")
    check_replaceable(out, KIND, read=[source, *recipes])
    member, *others = load_ensemble([source], recipes).members
    if others:
        raise UserError(f"{source} holds an ensemble. Export each of its seed-N folders, and average the answers.")
    content = as_onnx(member.model, member.network).SerializeToString()
    with replacing_result(out, KIND) as partial:
        partial.write_bytes(content)
    print(f"Wrote {out}: {len(member.model.classes):,} classes, {len(content) / 1e6:.1f} MB.")
    return 0


if __name__ == "__main__":
    sys.exit(main())

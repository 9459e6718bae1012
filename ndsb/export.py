"""`python -m ndsb.export`"""

import argparse
import sys
from pathlib import Path

from ndsb import cli
from ndsb.errors import UserError
from ndsb.support import extras
from ndsb.support.files import write_bytes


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

    _check_place(out)
    member, *others = load_ensemble([source], recipes).members
    if others:
        raise UserError(f"{source} holds an ensemble. Export each of its seed-N folders, and average the answers.")
    content = as_onnx(member.model, member.network).SerializeToString()
    out.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(out, content)
    print(f"Wrote {out}: {len(member.model.classes):,} classes, {len(content) / 1e6:.1f} MB.")
    return 0


def _check_place(out: Path) -> None:
    """The suffix keeps it off images, recipes and a run's files. Only a model can have any name."""
    import h5py

    advice = "Name another file for --out, such as plankton.onnx."
    if out.suffix.lower() != ".onnx" or (out.exists() and not out.is_file()):
        raise UserError(f"The result is a file whose name ends in .onnx, and {out} is not one. {advice}")
    if h5py.is_hdf5(out):
        raise UserError(f"{out} holds a model, not an earlier export. {advice}")


if __name__ == "__main__":
    sys.exit(main())

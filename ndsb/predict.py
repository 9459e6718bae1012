"""`python -m ndsb.predict`"""

import argparse
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ndsb import cli
from ndsb.errors import UserError
from ndsb.support.model_options import add_model_options, add_rank_options

if TYPE_CHECKING:
    from ndsb.prediction.job import Summary


def make_parser() -> argparse.ArgumentParser:
    parser = cli.parser(
        "predict",
        "Label images with a trained model. If it is stopped, the same command goes on from there.",
        [
            "python -m ndsb.predict cruise/ --model runs/001 --out labels.csv",
            "python -m ndsb.predict cruise/ --model runs/001 --out labels.csv --counts counts.csv --samples hauls.csv",
            "python -m ndsb.predict bins/ --out labels.csv --counts days.csv --sample-by day --measure",
            "python -m ndsb.predict cruise/ --out labels.csv --classes taxa.csv --rank phylum --report cruise.html",
            "python -m ndsb.predict bins/ --model runs/001 --format ifcb --out classified/",
            "python -m ndsb.predict export.zip --model runs/001 --format ecotaxa --out ecotaxa_predicted.tsv",
            "python -m ndsb.predict test.zip --model runs/001 --model runs/002 --format kaggle --out submission.csv",
        ],
    )
    add = parser.add_argument
    add(
        "inputs",
        nargs="+",
        type=Path,
        metavar="INPUT",
        help="a folder or zip of images or IFCB bins, an EcoTaxa archive, a CSV table of paths, a bin or an image",
    )
    add(
        "--out",
        required=True,
        type=Path,
        metavar="PATH",
        help="the table to write; for ifcb, the folder; for dwca, the zip. "
        "Only an unedited result of the same format is replaced",
    )
    add(
        "--format",
        choices=["labels", "kaggle", "ifcb", "ecotaxa", "features", "dwca"],
        default="labels",
        help="labels (the default): a class or `unclassified`; kaggle: a probability for each class; "
        "ifcb: a <bin>_class.h5 for each bin; ecotaxa: a table to import; "
        "features: what the last layer is given; dwca: a Darwin Core archive for OBIS",
    )
    add("--counts", type=Path, metavar="FILE", help="also write each sample's counts and concentrations")
    add("--report", type=Path, metavar="FILE.html", help="also write a page with each class over time, and its sizes")
    add(
        "--samples",
        type=Path,
        metavar="FILE",
        help="a table of sample and any of volume_ml, subsampling, date, latitude, longitude, depth and pixel_size",
    )
    add("--sample-by", choices=["hour", "day", "week", "month"], help="pool by period (UTC), adding up the volumes")
    add("--measure", action="store_true", help="add sizes to the labels, and biovolume and carbon to the counts")
    add(
        "--pixel-size",
        type=_pixel_size,
        metavar="MICROMETRES",
        help="for --measure: the width of one pixel (default: as the files state it, or else sizes are in pixels)",
    )
    add_rank_options(parser)
    add("--dataset", type=Path, metavar="FILE.toml", help="for dwca: the data set's title, contact and licence")
    add(
        "--labels",
        type=Path,
        metavar="FILE",
        help="a person's labels, which replace the model's: a table of image and label, or an edited copy of a result; "
        "rows whose source is spot_check also correct the counts",
    )
    add_model_options(parser)
    add("--scheduler", metavar="ADDRESS", help="spread the images over the workers of this Dask scheduler")
    return parser


def _pixel_size(text: str) -> float:
    with suppress(ValueError):
        if 0.001 <= (size := float(text.replace(",", "."))) <= 10_000:
            return size
    raise argparse.ArgumentTypeError(f"give micrometres from 0.001 to 10000, as in 0.29, not {text!r}")


def main(argv: list[str] | None = None) -> int:
    options = make_parser().parse_args(argv)
    options.model = options.model or [Path("pretrained")]
    return cli.run(lambda: _predict(options))


def _predict(options: argparse.Namespace) -> int:
    from ndsb.inference.ensemble import load_ensemble
    from ndsb.prediction.job import Job, check_outputs, write_predictions

    _check_options(options)
    job = Job(**{name: getattr(options, name) for name in Job._fields})
    check_outputs(job, [*options.model, *options.recipe])
    ensemble = load_ensemble(options.model, options.recipe, options.views, options.backend)
    if options.scheduler:
        from ndsb.cluster import classify_on_cluster

        summary = write_predictions(job, ensemble, partial(classify_on_cluster, options.scheduler))
    else:
        summary = write_predictions(job, ensemble)
    _report(summary, options)
    return 1 if summary.skipped else 0


def _check_options(options: argparse.Namespace) -> None:
    """Refuse one that would have no effect."""
    if options.pixel_size and not options.measure:
        raise UserError("--pixel-size is the scale for --measure. Add --measure, or leave it out.")
    if options.dataset and options.format != "dwca":
        raise UserError("--dataset describes a Darwin Core archive. Add --format dwca, or leave it out.")
    if not (options.counts or options.report or options.format in ("labels", "dwca")):
        for name in filter(vars(options).get, ("samples", "sample_by", "measure")):
            raise UserError(
                f"--format {options.format} holds nothing of --{name.replace('_', '-')}. "
                "Add --counts FILE, or leave it out."
            )
    if options.format == "features" and options.labels and not (options.counts or options.report):
        raise UserError("--format features holds no labels. Add --counts FILE, or leave --labels out.")


def _report(summary: "Summary", options: argparse.Namespace) -> None:
    from ndsb.inference.suitability import unsuited_warning

    print(f"Images labelled: {summary.classified:,}. They are in {options.out}.")
    if options.labels:
        print(f"Labels that a person gave in {options.labels}: {summary.by_person:,}.")
    if summary.unclassified and options.format not in ("kaggle", "features"):
        print(f"Unclassified: {summary.unclassified:,}, which are doubtful, blank or unlike anything that was learnt.")
    if options.counts:
        print(f"The counts are in {options.counts}.")
    if options.report:
        print(f"Open {options.report} to see the report.")
    if "px" in summary.size_units:
        some = "Some sizes" if "um" in summary.size_units else "Sizes"
        print(f"{some} are in pixels. For micrometres, give --pixel-size, or a column pixel_size in --samples.")
    if summary.skipped:
        print(f"Unreadable files skipped: {summary.skipped:,}. They have no row.")
    if options.format == "ecotaxa" and not options.out.match("ecotaxa*.tsv"):
        print(f"EcoTaxa imports only tables named ecotaxa*.tsv. Rename it, as ecotaxa_{options.out.stem}.tsv.")
    if options.format == "ecotaxa":
        print('To update objects, tick "Allow update of classification data". That overwrites any later decision.')
    if summary.unsuited:
        print(unsuited_warning(summary.unsuited, options.model[0]), file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())

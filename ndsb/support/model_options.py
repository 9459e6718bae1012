"""The options with which `predict` and `evaluate` name their models. Nothing heavy may be imported here."""

import argparse
from pathlib import Path

MOST_VIEWS = 256


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--model",
        action="append",
        type=Path,
        help="a run folder, a model.h5 or `pretrained` (the default); repeat it for an ensemble",
    )
    add(
        "--views",
        type=_view_count,
        metavar="N",
        help="average N turned and mirrored views of each image (default: as in the model's validation)",
    )
    add(
        "--recipe",
        action="append",
        default=[],
        type=Path,
        metavar="FILE.py",
        help="the code of a network that was built in Python; it is run",
    )
    add(
        "--backend",
        choices=["auto", "c", "numba", "jax"],
        default="auto",
        help="auto takes a GPU if JAX sees one",
    )


def add_rank_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--classes",
        type=Path,
        metavar="FILE",
        help="a taxonomy table: a row for each of the model's classes, with its groups, WoRMS id and carbon formula",
    )
    add("--rank", metavar="COLUMN", help="give the results at this column of --classes (default: its new labels)")


def _view_count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MOST_VIEWS:
        raise argparse.ArgumentTypeError(f"choose a whole number from 1 to {MOST_VIEWS}, not {text!r}")
    return int(text)

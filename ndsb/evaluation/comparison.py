"""Runs side by side: their scores, their paired differences from the first, and their settings."""

import json
import textwrap
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from ndsb.evaluation.report import charts
from ndsb.evaluation.report.rendering import without_place, write_page
from ndsb.evaluation.stored_runs import StoredRun, Variant

COVERAGE = 0.95
WIDEST_CELL = 48


class Section(NamedTuple):
    title: str
    rows: list[list[str]]  # The first is the header.
    notes: list[str]


def compare(variants: Sequence[Variant]) -> list[Section]:
    return [_scores(variants), _differences(variants), _settings(variants)]


def paired_difference(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """For two (seeds, images) of one score: the mean of second less first, and half the width of its interval.

    The draw of the images and each side's seeds add their variances, with Welch's degrees of freedom.
    """
    by_image = second.mean(axis=0) - first.mean(axis=0)
    draws = [values for values in (by_image, first.mean(axis=1), second.mean(axis=1)) if len(values) > 1]
    variances = np.array([values.var(ddof=1) / len(values) for values in draws])
    if not variances.any():
        return float(by_image.mean()), 0.0
    freedom = variances.sum() ** 2 / np.sum(variances**2 / [len(values) - 1 for values in draws])
    return float(by_image.mean()), float(stdtrit(freedom, (1 + COVERAGE) / 2) * np.sqrt(variances.sum()))


def as_text(sections: Sequence[Section]) -> str:
    blocks = []
    for title, rows, notes in sections:
        folded = [line for row in rows for line in zip_longest(row[:1], *map(_fold, row[1:]), fillvalue="")]
        widths = [max(map(len, column)) for column in zip(*folded, strict=True)]
        lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in folded] if len(rows) > 1 else []
        blocks.append("\n".join([title, *lines, *notes]))
    return "\n\n".join(blocks)


def _fold(cell: str) -> list[str]:
    return textwrap.wrap(cell, WIDEST_CELL, break_long_words=False, break_on_hyphens=False)


def write_comparison(path: Path, variants: Sequence[Variant]) -> None:
    names = [without_place(variant.name) for variant in variants]
    variants = [
        Variant(name if names.count(name) == 1 else f"{name} ({number})", list(map(_anonymous, runs)), ensemble)
        for number, (name, (_, runs, ensemble)) in enumerate(zip(names, variants, strict=True), 1)
    ]
    histories = [(variant.name, run.history) for variant in variants for run in variant.runs if run.history]
    columns = {
        "validation_loss": "validation log loss",
        "train_loss": "training loss",
        "validation_accuracy": "validation accuracy",
    }
    curves = [
        charts.curves(title, [(*named, key) for named in histories], are_shares=key == "validation_accuracy")
        for key, title in columns.items()
        if histories
    ]
    write_page(path, "comparison.html", sections=compare(variants), curves=curves)


def _scores(variants: Sequence[Variant]) -> Section:
    rows = [["run", "images", "log loss", "accuracy", "macro F1"]]
    for name, runs, ensemble in variants:
        rows.append(_score_row(name, runs))
        if len(runs) > 1:
            rows += [_score_row(f"  {run.name}", [run]) for run in runs]
            rows += [_score_row("  as an ensemble", [ensemble])] if ensemble else []
    notes = []
    if any(len(variant.runs) > 1 for variant in variants):
        notes.append("A folder of seeds has their mean +/- their standard deviation.")
    if any(variant.runs[0].rows.keys() != variants[0].runs[0].rows.keys() for variant in variants):
        notes.append("These scores are of different images, so go by the differences below.")
    if chosen := [name for name, runs, _ in variants if any(run.epoch_chosen_on_validation for run in runs)]:
        notes.append(f"The scored images also chose the epoch, which flatters a little: {', '.join(chosen)}.")
    return Section("Scores", rows, notes)


def _score_row(name: str, runs: Sequence[StoredRun]) -> list[str]:
    scores = np.transpose([(*run.by_image.mean(axis=0), run.macro_f1) for run in runs])
    cells = (
        f"{values.mean():{form}}" + (f" +/- {values.std(ddof=1):{form}}" if len(runs) > 1 else "")
        for values, form in zip(scores, (".3f", ".1%", ".3f"), strict=True)
    )
    return [name, f"{len(runs[0].rows):,}", *cells]


def _differences(variants: Sequence[Variant]) -> Section:
    first, *others = variants
    rows, notes = [["run", "shared images", "log loss", "accuracy in points", "by log loss"]], []
    for other in others:
        runs = first.runs + other.runs
        shared = [image for image in runs[0].rows if all(image in run.rows for run in runs)]
        if any(run.classes != runs[0].classes for run in runs):
            notes.append(f"{other.name} has other classes, so its scores measure another task.")
        elif len(shared) < 2:
            notes.append(
                f"{other.name} shares too few scored images. Train both with one --validation-list or split_seed, "
                "or `ndsb evaluate` both on the same images and compare those folders."
            )
        else:
            scores = np.array([run.by_image[[run.rows[image] for image in shared]] for run in runs])
            loss, right = (paired_difference(*np.split(scores[..., n], [len(first.runs)])) for n in (0, 1))
            verdict = "no clear difference" if abs(loss[0]) <= loss[1] else "better" if loss[0] < 0 else "worse"
            cells = _interval(*loss, "+.3f"), _interval(100 * right[0], 100 * right[1], "+.1f")
            rows.append([other.name, f"{len(shared):,}", *cells, verdict])
    if len(rows) > 1 and (single := [variant.name for variant in variants if len(variant.runs) == 1]):
        notes.append(
            f"The intervals leave out the luck of the seed in {', '.join(single)}. Train with --seeds 3 to include it."
        )
    return Section(f"Difference from {first.name}, with its {COVERAGE:.0%} interval", rows, notes)


def _interval(mean: float, reach: float, form: str) -> str:
    return f"{mean:{form}} ({mean - reach:{form}} to {mean + reach:{form}})"


def _settings(variants: Sequence[Variant]) -> Section:
    known = [variant for variant in variants if variant.runs[0].settings]
    rows = [["setting", *(variant.name for variant in known)]]
    for key in dict.fromkeys(key for variant in known for run in variant.runs for key in run.settings):
        cells = [", ".join(dict.fromkeys(_shown(run.settings.get(key)) for run in variant.runs)) for variant in known]
        if len(set(cells)) > 1:
            rows.append([key, *cells])
    notes = [f"{variant.name} has no recipe.toml." for variant in variants if not variant.runs[0].settings]
    if sum(variant.runs[0].settings["network"] == "python" for variant in known) > 1:
        notes.append("The code of Python recipes is not compared.")
    return Section("Settings that differ", rows, notes or ["None."] * (len(rows) == 1))


def _shown(value: Any) -> str:
    return "-" if value is None else json.dumps(value, ensure_ascii=False)


def _anonymous(run: StoredRun) -> StoredRun:
    return run._replace(settings={key: _without_places(value) for key, value in run.settings.items()})


def _without_places(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_without_places, value))
    return without_place(value) if isinstance(value, str) else value

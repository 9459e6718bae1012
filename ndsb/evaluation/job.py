"""Scoring an ensemble on those labelled images that are a fair test of it."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ndsb.datasets import Dataset, listed_images, load_dataset, matches
from ndsb.datasets.selection import select_images
from ndsb.datasets.splits import occasions
from ndsb.errors import UserError
from ndsb.evaluation.scoring import Replace, write_scores
from ndsb.evaluation.stored_runs import read_run
from ndsb.inference.ensemble import Ensemble
from ndsb.inference.ranks import other_names
from ndsb.model import member_folders
from ndsb.support.files import replacing
from ndsb.support.progress import say
from ndsb.support.tables import as_text, from_text
from ndsb.support.wording import name_some

UNKNOWN, DROPPED = -1, -2


def score_seeds(folder: Path, data: Sequence[Path], ensemble: Ensemble, labels: Path | None) -> dict[str, Any]:
    """On its members' own validation images, so that any which the input keeps for a test stay unseen."""
    first = read_run(member_folders(folder)[0])
    return write_evaluation(folder, data, {image for image, _ in first.rows}, ensemble, labels)


def write_evaluation(
    folder: Path,
    data: Sequence[Path],
    listed: str | set[str] | None,
    ensemble: Ensemble,
    labels: Path | None = None,
    facts: Mapping[str, Any] | None = None,
    replace: Replace = replacing,
) -> dict[str, Any]:
    """Choose the images, and `write_scores`. `listed` is a validation list or its ids; `labels` is a person's table."""
    selection = select_images(data, labels=labels)
    datasets = ensemble.load(lambda way: load_dataset(selection, way))
    dataset = datasets[ensemble.preprocessings[0]]
    for remark in dataset.remarks(for_training=False):
        say(remark)
    if isinstance(listed, set):
        asked = np.flatnonzero([from_text(as_text(image)) in listed for image in dataset.ids])
    else:
        asked = np.arange(len(dataset)) if listed is None else listed_images(dataset, listed)
    datasets[ensemble.preprocessings[0]] = relabelled = _relabelled(dataset, ensemble)

    by_person = asked[~np.array(dataset.model_labelled)[asked]]
    if not len(by_person):
        raise UserError(
            "Only a model has labelled these images, so a score would mean nothing. Name a table of a person's labels "
            "with --labels: `ndsb review` makes one."
        )
    positions = relabelled.labels[by_person]
    known, strangers = by_person[positions >= 0], by_person[positions < 0]
    strange = name_some([dataset.classes[label] for label in np.unique(dataset.labels[strangers])])
    if not len(known):
        raise UserError(
            f"The model knows none of these classes: {strange}. Give them the model's names "
            f"({name_some(ensemble.classes)}), or teach it yours with `ndsb train DATA --recipe fast --init MODEL`."
        )
    unlearnt = known[~ensemble.has_learnt(dataset.fingerprints[known])]
    scored = unlearnt[~_calibrated_on(ensemble, dataset.fingerprints[unlearnt], held_apart=True)]
    if not len(scored):
        calibrated = f" and was calibrated on {len(unlearnt):,}" if len(unlearnt) else ""
        others = f", and the rest are in classes that it does not know: {strange}" if strange else ""
        raise UserError(
            f"No image is left to score: a model learnt from {len(known) - len(unlearnt):,} of these {len(by_person):,}"
            f"{calibrated}{others}. Name images that no model was trained on."
        )
    # In a sample that was partly learnt, the other classes' images would all remain, and swamp the check of the counts.
    samples = occasions(dataset)
    strangers = strangers[~np.isin(samples[strangers], samples[np.setdiff1d(known, scored)])]

    facts = {
        **(facts or {}),
        "n_model_labelled": len(asked) - len(by_person),
        "n_learnt": len(known) - len(unlearnt),
        "n_calibrated": len(unlearnt) - len(scored),
        "n_chosen_on": int(_calibrated_on(ensemble, dataset.fingerprints[scored], held_apart=False).sum()),
        "n_dropped": int(np.sum(positions == DROPPED)),
        "unknown_classes": Counter(dataset.classes[label] for label in dataset.labels[by_person[positions == UNKNOWN]]),
    }
    return write_scores(folder, ensemble, datasets, np.append(scored, strangers), facts, replace=replace)


def _calibrated_on(ensemble: Ensemble, fingerprints: np.ndarray, held_apart: bool) -> np.ndarray:
    found = np.zeros(len(fingerprints), bool)
    for model in (member.model for member in ensemble.members):
        if model.calibration and model.was_calibrated_apart == held_apart:
            found |= matches(fingerprints, model.calibration.fingerprints)
    return found


def _relabelled(dataset: Dataset, ensemble: Ensemble) -> Dataset:
    """The same images, with labels that are positions in the ensemble's classes, UNKNOWN or DROPPED."""
    merges = other_names(ensemble)
    position_of = {name: position for position, name in enumerate(ensemble.classes)} | {"": DROPPED}
    positions = np.array([position_of.get(merges.get(name, name), UNKNOWN) for name in dataset.classes], np.int32)
    return dataclasses.replace(dataset, classes=ensemble.classes, labels=positions[dataset.labels])

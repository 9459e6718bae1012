"""Scoring an ensemble on those labelled images that are a fair test of it."""

import dataclasses
from collections import ChainMap, Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ndsb.datasets import Dataset, Preprocessing, listed_images, load_dataset, matches
from ndsb.errors import UserError
from ndsb.evaluation.report import Tally, write_report
from ndsb.evaluation.scoring import write_metrics, write_validation
from ndsb.inference.ensemble import Ensemble
from ndsb.inference.suitability import is_unsuited
from ndsb.model.calibration import UNCLASSIFIED
from ndsb.support.progress import say
from ndsb.support.run_files import METRICS, VALIDATION
from ndsb.support.wording import name_some

UNKNOWN, DROPPED = -1, -2


def write_evaluation(
    folder: Path, data: Sequence[Path], validation_list: str | None, ensemble: Ensemble
) -> dict[str, Any]:
    """Write validation.csv, metrics.json and report.html, and return the metrics."""
    datasets = _load(data, ensemble)
    dataset = datasets[ensemble.preprocessings[0]]
    asked = np.arange(len(dataset)) if validation_list is None else listed_images(dataset, validation_list)

    relabelled = _relabelled(dataset, ensemble)
    labels = relabelled.labels[asked]
    unknown = Counter(dataset.classes[label] for label in dataset.labels[asked[labels == UNKNOWN]])
    known = asked[labels >= 0]
    strange = name_some([dataset.classes[label] for label in np.unique(dataset.labels[asked[labels < 0]])])
    if len(known) == 0:
        raise UserError(
            f"The model knows none of these classes: {strange}. Give them the model's names "
            f"({name_some(ensemble.classes)}), or teach it yours with `ndsb train DATA --recipe fast --init MODEL`."
        )
    unlearnt = known[~ensemble.has_learnt(dataset.fingerprints[known])]
    scored = unlearnt[~_calibrated_on(ensemble, dataset.fingerprints[unlearnt], held_apart=True)]
    if len(scored) == 0:
        calibrated = f" and was calibrated on {len(unlearnt):,}" if len(unlearnt) else ""
        others = f", and the rest are in classes that it does not know: {strange}" if strange else ""
        raise UserError(
            f"No image is left to score: a model learnt from {len(known) - len(unlearnt):,} of these {len(asked):,}"
            f"{calibrated}{others}. Name images that no model was trained on."
        )

    folder.mkdir(parents=True, exist_ok=True)
    tally, verdicts = Tally(relabelled, ensemble.thresholds), []

    def batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for batch, answers in ensemble.batches(datasets, scored):
            decided = tally.add(batch, answers.probabilities, answers.novelty)
            verdicts.append((decided, answers.probabilities.argmax(axis=1), answers.novelty))
            # The members take the place of the views.
            yield batch, answers.each

    scores = write_validation(folder / VALIDATION, relabelled, batches())
    decided, likeliest, novelty = map(np.concatenate, zip(*verdicts, strict=True))
    metrics = {
        "log_loss": scores["log_loss"],
        "accuracy": scores["accuracy"],
        "mean_model_loss": scores["mean_view_loss"],
        "views": [member.views for member in ensemble.members],
        "n_validation": len(scored),
        "n_classes": len(ensemble.classes),
        "n_learnt": len(known) - len(unlearnt),
        "n_calibrated": len(unlearnt) - len(scored),
        "n_chosen_on": int(_calibrated_on(ensemble, dataset.fingerprints[scored], held_apart=False).sum()),
        "n_novel": tally.n_novel,
        "n_unclassified": int(np.sum(decided == UNCLASSIFIED)),
        "unsuited": is_unsuited(ensemble, decided, likeliest, novelty),
        "n_dropped": int(np.sum(labels == DROPPED)),
        "unknown_classes": dict(unknown),
        "skipped": len(dataset.skipped),
        "skipped_images": dict(dataset.skipped),
    }
    write_metrics(folder / METRICS, metrics)
    write_report(folder, tally, metrics, ensemble.members[0].model, ensemble.members[0].network)
    return metrics


def _calibrated_on(ensemble: Ensemble, fingerprints: np.ndarray, held_apart: bool) -> np.ndarray:
    """Most recipes hold images apart to calibrate on. The posts' two choose on their validation images instead."""
    found = np.zeros(len(fingerprints), bool)
    for model in (member.model for member in ensemble.members):
        if model.calibration and bool(model.training.get("calibration")) == held_apart:
            found |= matches(fingerprints, model.calibration.fingerprints)
    return found


def _load(data: Sequence[Path], ensemble: Ensemble) -> dict[Preprocessing, Dataset]:
    datasets = ensemble.load(lambda way: load_dataset(data, way))
    for remark in datasets[ensemble.preprocessings[0]].remarks(for_training=False):
        say(remark)
    return datasets


def _relabelled(dataset: Dataset, ensemble: Ensemble) -> Dataset:
    """The same images, with labels that are positions in the ensemble's classes, UNKNOWN or DROPPED."""
    merges = ChainMap(*(member.model.merges for member in ensemble.members))
    position_of = {name: position for position, name in enumerate(ensemble.classes)} | {"": DROPPED}
    positions = np.array([position_of.get(merges.get(name, name), UNKNOWN) for name in dataset.classes], np.int32)
    return dataclasses.replace(dataset, classes=ensemble.classes, labels=positions[dataset.labels])

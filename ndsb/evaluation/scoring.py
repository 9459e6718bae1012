"""Scoring labelled images and writing the result: the one path of `train`, `--seeds` and `evaluate`."""

import copy
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ndsb.datasets import Dataset, Preprocessing
from ndsb.evaluation.report.charts import History
from ndsb.evaluation.report.page import write_report
from ndsb.evaluation.scored import Scored, answer_all
from ndsb.inference.ensemble import Ensemble, Member
from ndsb.inference.predictor import Batches, Predictor
from ndsb.inference.suitability import suits_model
from ndsb.metrics import accuracy, log_loss
from ndsb.model import Model
from ndsb.model.calibration import UNCLASSIFIED, is_novel
from ndsb.networks.building import Network
from ndsb.support.files import write_bytes
from ndsb.support.run_files import METRICS, REPORT, VALIDATION
from ndsb.support.tables import writing_table


def score(dataset: Dataset, batches: Batches) -> dict[str, float]:
    """An epoch's `log_loss` and `accuracy` of the views' mean probability, and the mean of the views' own losses."""
    sums, count = np.zeros(3), 0
    for batch, views in batches:
        labels, mean = dataset.labels[batch], views.mean(axis=0)
        view_loss = np.mean([log_loss(view, labels) for view in views])
        sums += len(batch) * np.array([log_loss(mean, labels), accuracy(mean, labels), view_loss])
        count += len(batch)
    return dict(zip(("log_loss", "accuracy", "mean_view_loss"), (sums / count).tolist(), strict=True))


def score_run(
    folder: Path,
    model: Model,
    network: Network,
    predictor: Predictor,
    dataset: Dataset,
    images: np.ndarray,
    facts: Mapping[str, Any],
    history: History,
) -> dict[str, Any]:
    """`write_scores` for a run that has just ended, whose `network` and compiled `predictor` have its weights."""
    tempered = copy.copy(predictor)
    tempered.temperature = model.temperature
    ensemble = Ensemble([Member(model, network, model.views, b"")])
    ensemble.predictors = [tempered]
    return write_scores(folder, ensemble, {model.preprocessing: dataset}, images, facts, history)


def write_scores(
    folder: Path,
    ensemble: Ensemble,
    datasets: Mapping[Preprocessing, Dataset],
    images: np.ndarray,
    facts: Mapping[str, Any],
    history: History = (),
) -> dict[str, Any]:
    """Score these images, write the files, and return the metrics, which end with the caller's own `facts`."""
    scored, own_losses = answer_all(ensemble, datasets, images, show_bar=not history)
    dataset = scored.dataset
    metrics = {
        "log_loss": log_loss(scored.probabilities, scored.labels),
        "accuracy": accuracy(scored.probabilities, scored.labels),
        **own_losses,
        "views": [member.views for member in ensemble.members],
        "n_validation": len(images),
        "n_classes": len(dataset.classes),
        "n_novel": int(np.sum(is_novel(scored.novelty))),
        "n_unclassified": int(np.sum(scored.decided == UNCLASSIFIED)),
        "unsuited": not suits_model(ensemble, scored.likeliest, scored.of_likeliest, scored.novelty),
        **facts,
        "skipped": len(dataset.skipped),
        "skipped_images": dict(dataset.skipped),
    }
    folder.mkdir(parents=True, exist_ok=True)
    _write_validation(folder / VALIDATION, scored)
    write_bytes(folder / METRICS, (json.dumps(metrics, indent=2) + "\n").encode())
    write_report(folder / REPORT, scored, metrics, ensemble, history)
    return metrics


def _write_validation(path: Path, scored: Scored) -> None:
    ids, classes = scored.dataset.ids, scored.dataset.classes
    with writing_table(path, ["image", "label", *classes]) as write_row:
        for image, label, probabilities in zip(scored.images, scored.labels, scored.probabilities, strict=True):
            write_row([ids[image], classes[label]], probabilities.tolist())


# Until training/run.py calls score_run.
def write_validation(*_: Any) -> dict[str, Any]:
    return {}


write_metrics = write_validation

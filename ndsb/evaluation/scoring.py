"""Scoring labelled images and writing the result: the one path of `train`, `--seeds` and `evaluate`."""

import copy
import json
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from ndsb.datasets import Dataset, Preprocessing
from ndsb.evaluation.class_table import training_sizes, write_class_scores
from ndsb.evaluation.count_check import CountCheck, check_counts, write_count_check
from ndsb.evaluation.report.charts import History
from ndsb.evaluation.report.page import write_report
from ndsb.evaluation.scored import Scored, answer_all
from ndsb.inference.ensemble import Ensemble, Member
from ndsb.inference.predictor import Batches, Predictor
from ndsb.inference.ranks import RankedEnsemble
from ndsb.inference.suitability import suits_model
from ndsb.metrics import accuracy, log_loss
from ndsb.model import Model
from ndsb.model.calibration import UNCLASSIFIED, is_novel
from ndsb.networks.building import Network
from ndsb.support.files import replacing
from ndsb.support.run_files import CLASS_SCORES, COUNT_CHECK, METRICS, REPORT, VALIDATION
from ndsb.support.tables import writing_table

# Yields a path to write to, which then takes the place of the one given.
Replace = Callable[[Path], AbstractContextManager[Path]]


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
    replace: Replace = replacing,
) -> dict[str, Any]:
    """Score these images, write the files, and return the metrics, which include the caller's own `facts`.

    An image with a negative label is of no class that the model knows. It takes part only in the check of the counts.
    """
    dataset = datasets[ensemble.preprocessings[0]]
    known = dataset.labels[images] >= 0
    answered = answer_all(ensemble, datasets, np.append(images[known], images[~known]), show_bar=not history)
    scored, check = answered.first(known.sum()), check_counts(answered, ensemble.calibration)
    metrics = _metrics(scored, check, ensemble) | {
        **facts,
        "skipped": len(dataset.skipped),
        "skipped_images": dict(dataset.skipped),
    }
    sizes = training_sizes([member.model for member in ensemble.members], facts.get("n_train"))
    if sizes and isinstance(ensemble, RankedEnsemble):
        sizes = ensemble.summed(np.array(sizes)).tolist()
    folder.mkdir(parents=True, exist_ok=True)
    with replace(folder / VALIDATION) as path:
        _write_validation(path, scored)
    with replace(folder / CLASS_SCORES) as path:
        write_class_scores(path, scored, ensemble.thresholds.tolist(), sizes)
    with replace(folder / COUNT_CHECK) as path:
        write_count_check(path, check)
    with replace(folder / METRICS) as path:
        path.write_text(json.dumps(metrics, indent=2) + "\n")
    with replace(folder / REPORT) as path:
        write_report(path, scored, metrics, ensemble, sizes, check, history)
    return metrics


def _metrics(scored: Scored, check: CountCheck, ensemble: Ensemble) -> dict[str, Any]:
    by_class = scored.by_likeliest
    mean_view_loss, mean_model_loss = scored.own_losses.mean(axis=0).tolist()
    return {
        "log_loss": log_loss(scored.probabilities, scored.labels),
        "accuracy": accuracy(scored.probabilities, scored.labels),
        "macro_f1": by_class.macro_f1,
        "never_found": [ensemble.classes[index] for index in np.flatnonzero(by_class.recall == 0)],
        "count_error": check.error(check.best),
        "n_samples": len(check.samples),
        "mean_view_loss": mean_view_loss,
        "mean_model_loss": mean_model_loss,
        "views": [member.views for member in ensemble.members],
        "n_validation": len(scored.images),
        "n_classes": len(ensemble.classes),
        "n_classes_scored": int(np.sum(by_class.labelled > 0)),
        "n_novel": int(np.sum(is_novel(scored.novelty))),
        "n_unclassified": int(np.sum(scored.decided == UNCLASSIFIED)),
        "unsuited": not suits_model(ensemble, scored.likeliest, scored.of_likeliest, scored.novelty),
    }


def _write_validation(path: Path, scored: Scored) -> None:
    ids, classes = scored.dataset.ids, scored.dataset.classes
    with writing_table(path, ["image", "label", *classes]) as write_row:
        for image, label, probabilities in zip(scored.images, scored.labels, scored.probabilities, strict=True):
            write_row([ids[image], classes[label]], probabilities.tolist())

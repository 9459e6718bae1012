"""`report.html`: one self-contained page on how well a model does."""

from typing import Any


# Until training/run.py calls score_run.
class Tally:
    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def batches(self, _: Any, predictor: Any, images: Any) -> None:
        self.predictor, self.images = predictor, images


def write_report(folder: Any, tally: Any, metrics: Any, model: Any, network: Any, history: Any) -> None:
    from ndsb.evaluation.scoring import score_run

    metrics.update(score_run(folder, model, network, tally.predictor, tally.dataset, tally.images, metrics, history))

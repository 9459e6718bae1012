"""An ensemble that answers in groups of its classes."""

import dataclasses
import hashlib
import json
from collections import ChainMap
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import numpy as np

from ndsb.datasets import Preprocessing
from ndsb.datasets.taxonomy import Taxon, read_taxonomy
from ndsb.errors import UserError
from ndsb.inference.ensemble import Answers, Ensemble
from ndsb.model.calibration import Calibration, fit_thresholds
from ndsb.support.progress import say
from ndsb.support.wording import name_some


class RankedEnsemble(Ensemble):
    """The probabilities are summed first, those of the calibration images too. All else follows from the sums."""

    def __init__(self, fine: Ensemble, groups: Mapping[str, str]) -> None:
        super().__init__(fine.members, fine.backend)
        self.fine, self.groups = fine, groups
        names, self._group_of = np.unique([groups[name] for name in fine.classes], return_inverse=True)
        self.classes = names.tolist()
        self._order, self._sizes = np.argsort(self._group_of, kind="stable"), np.bincount(self._group_of)

    def summed(self, values: np.ndarray) -> np.ndarray:
        """From a value for each of the model's classes, along the last axis, to one for each group."""
        return np.add.reduceat(values.take(self._order, axis=-1), self._sizes.cumsum() - self._sizes, axis=-1)

    @cached_property
    def calibration(self) -> Calibration | None:
        if not (fine := self.fine.calibration):
            return None
        labels, probabilities = self._group_of[fine.labels], self.summed(fine.probabilities)
        thresholds, priors = fit_thresholds(probabilities, labels), self.summed(fine.priors)
        return dataclasses.replace(
            fine, labels=labels, probabilities=probabilities, thresholds=thresholds, priors=priors
        )

    @cached_property
    def thresholds(self) -> np.ndarray:
        return self.calibration.thresholds if self.calibration else self.summed(self.fine.thresholds) / self._sizes

    @cached_property
    def usual_novelty(self) -> np.ndarray:
        return self.summed(self.fine.usual_novelty) / self._sizes

    @property
    def batch_size(self) -> int:
        return self.fine.batch_size

    def answer(self, batches: Mapping[Preprocessing, tuple[np.ndarray, np.ndarray]]) -> Answers:
        answers = self.fine.answer(batches)
        return answers._replace(each=self.summed(answers.each), views=self.summed(answers.views))

    def digest(self) -> str:
        return hashlib.sha256(json.dumps([self.fine.digest(), self._group_of.tolist()]).encode()).hexdigest()


def at_rank(ensemble: Ensemble, table: Path | None, rank: str | None) -> tuple[Ensemble, dict[str, Taxon]]:
    """The ensemble as `--classes` and `--rank` have it answer, and what the table says of its classes."""
    if table is None:
        if rank:
            raise UserError("--rank names a column of a taxonomy table. Name the table with --classes FILE.")
        return ensemble, {}
    groups, taxa, unplaced = read_taxonomy(table, ensemble.classes, rank)
    if unplaced:
        lack = rank or "row or new label"
        say(f"Classes that have no {lack} in {table}, and keep their names: {name_some(unplaced)}.")
    is_grouped = any(name != group for name, group in groups.items())
    return RankedEnsemble(ensemble, groups) if is_grouped else ensemble, taxa


def other_names(ensemble: Ensemble) -> dict[str, str]:
    """The class that a person's label stands for, where training merged it or a rank groups it. "" was dropped."""
    merges = ChainMap(*(member.model.merges for member in ensemble.members))
    groups = ensemble.groups if isinstance(ensemble, RankedEnsemble) else {}
    return {**groups, **{name: groups.get(merged, merged) for name, merged in merges.items()}}

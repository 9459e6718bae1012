"""Which images a person is shown next, for each job."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from ndsb.inference.ensemble import Ensemble
from ndsb.model.calibration import is_novel
from ndsb.reviewing import piles
from ndsb.reviewing.labelling import NO_CLASS, NO_LABEL, Labelling
from ndsb.reviewing.piles import SCREENFUL
from ndsb.reviewing.space import Space, highest
from ndsb.reviewing.suggestions import Suggestions

DOUBTFUL = 0.5  # the probability that a suggestion is right
ACTIONS_FOR_A_SCREEN = 2  # what it costs to look one over
CLASSES_COMPARED = 3
SUSPECT = 2.0  # the logarithm of the odds against a label


class Wish(BaseModel):
    job: Literal["piles", "split", "more", "check", "mend", "labelled", "spot"]
    name: str | None = None  # a class
    like: list[str] = Field([], max_length=10 * SCREENFUL)  # the images to split, or to find more of
    order: Literal["doubtful", "sure"] = "doubtful"
    by: Literal["labels", "model"] = "labels"
    skip: list[str] = Field([], max_length=SCREENFUL)  # for as long as the server runs
    again: bool = False  # Bring back the skipped ones.


@dataclass
class Screen:
    rows: np.ndarray
    name: str | None = None  # the class that is proposed for them all, or that they have
    left: int = 0  # how many there are of this kind, these included
    kind: str = ""
    notes: Sequence[str] = ()  # a caption for each
    flags: Sequence[str] = ()  # "novel", "doubtful" or ""
    parts: list["Screen"] = field(default_factory=list)  # those that are to follow


class Screens:
    def __init__(self, labelling: Labelling, space: Space, suggestions: Suggestions, model: Ensemble) -> None:
        self._labelling, self._space, self._suggestions, self._model = labelling, space, suggestions, model
        self._skipped: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(space.points), bool))

    def choose(self, wish: Wish) -> Screen:
        skipped = self._skipped_in(wish)
        self._counts = dict(zip(self._labelling.names, self._labelling.counts().tolist(), strict=True))
        if wish.again:
            skipped[:] = False
        skipped[self._labelling.rows(wish.skip)] = True
        return getattr(self, f"_{wish.job}")(wish, self._space.is_ready & ~skipped)

    def n_skipped(self, wish: Wish) -> int:
        return int(self._skipped_in(wish).sum())

    def waiting(self) -> dict[str, dict[str, int]]:
        """How many images without a label each class is suggested for, by the labels and by the model."""
        is_free = self._space.is_ready & self._is_unlabelled
        found = {}
        for by in ("labels", "model"):
            names, likeliest, *_ = self._answers(by)
            counts = np.bincount(likeliest[is_free] + 1)[1:]
            found[by] = {names[place]: int(counts[place]) for place in np.flatnonzero(counts).tolist()}
        return found

    def next_drawn(self) -> np.ndarray:
        """The one image that the spot check may be asked about: with no choice, there is no bias."""
        draw = self._labelling.catalogue.draw
        return draw[np.flatnonzero(~(self._labelling.is_spot_checked | self._space.is_unreadable)[draw])[:1]]

    def _skipped_in(self, wish: Wish) -> np.ndarray:
        return self._skipped[wish.by if wish.job == "check" else wish.job]

    @property
    def _is_unlabelled(self) -> np.ndarray:
        return self._labelling.classes == NO_LABEL

    def _piles(self, _: Wish, is_open: np.ndarray) -> Screen:
        is_free = is_open & self._is_unlabelled
        free, seen = np.flatnonzero(is_free), np.flatnonzero(self._space.is_ready & ~is_free)
        # What surely belongs to a class with many labels is quicker to check than to sort.
        counts = np.append(self._labelling.counts(), 0)
        interest = 1 - self._suggestions.probability * (counts / (counts + SCREENFUL))[self._suggestions.likeliest]
        return self._pile(piles.tightest_pile(self._space.points, free, seen, interest), len(free))

    def _split(self, wish: Wish, _: np.ndarray) -> Screen:
        rows = self._labelling.rows(wish.like[:SCREENFUL])
        if len(rows := rows[self._is_unlabelled[rows]]) < 2:
            return self._pile(rows, len(rows))
        first, *rest = (self._pile(part, len(rows)) for part in piles.split(self._space.points, rows))
        first.parts = rest
        return first

    def _pile(self, rows: np.ndarray, left: int) -> Screen:
        return Screen(rows, self._agreed_name(rows), left)

    def _agreed_name(self, rows: np.ndarray) -> str | None:
        suggestions = self._suggestions
        suggestions.renew(rows)
        sure = rows[(suggestions.probability[rows] > DOUBTFUL) & ~is_novel(suggestions.novelty[rows])]
        votes = np.bincount(suggestions.likeliest[sure] + 1, minlength=2)[1:]
        return self._labelling.names[votes.argmax()] if votes.max() > len(rows) / 2 else None

    def _more(self, wish: Wish, is_open: np.ndarray) -> Screen:
        examples, is_free = self._labelling.rows(wish.like), is_open & self._is_unlabelled
        if wish.name in self._labelling.names:
            position = self._labelling.position(wish.name)
            is_free &= ~self._suggestions.are_ruled_out(position)
            if not len(examples):
                examples = np.flatnonzero(self._labelling.classes == position)
                examples = examples[:: len(examples) // SCREENFUL + 1]
        if not len(examples := examples[self._space.is_ready[examples]]):
            return Screen(examples, wish.name)
        rows = piles.most_like(self._space.points, np.flatnonzero(is_free), examples)
        return Screen(rows, wish.name, int(is_free.sum()))

    def _answers(self, by: str) -> tuple[Sequence[str], np.ndarray, np.ndarray, np.ndarray]:
        if by == "model":
            facts = self._space.facts
            return self._model.classes, facts["likeliest"], facts["probability"], facts["novelty"]
        own = self._suggestions
        return self._labelling.names, own.likeliest, own.probability, own.novelty

    def _check(self, wish: Wish, is_open: np.ndarray) -> Screen:
        names, likeliest, probability, novelty = self._answers(wish.by)
        free = np.flatnonzero(is_open & self._is_unlabelled & (likeliest != NO_LABEL))
        if not len(free) or (wish.name is not None and wish.name not in names):
            return Screen(free[:0], wish.name)
        screens = []
        for position in [names.index(wish.name)] if wish.name else self._most_needed(wish, free):
            rows = free[likeliest[free] == position]
            left, rows = len(rows), self._in_order(wish, rows, 4 * SCREENFUL)
            if wish.by == "labels":
                self._suggestions.weigh(rows, position)
            rows = self._in_order(wish, rows[likeliest[rows] == position], SCREENFUL)
            rates = _labels_an_action(probability[rows])
            rows = rows[: rates.argmax() + 1 if len(rows) and wish.order == "sure" else SCREENFUL // 2]
            least = self._model.thresholds[position] if wish.by == "model" else DOUBTFUL
            flags = np.where(is_novel(novelty[rows]), "novel", np.where(probability[rows] < least, "doubtful", ""))
            worth = rates.max(initial=0) * self._need(names[position])
            screens.append((worth, Screen(rows, names[position], left, flags=flags.tolist())))
        screen = max(screens, key=lambda pair: pair[0])[1]
        return self._check(wish, is_open) if screen.left and not len(screen.rows) else screen

    def _in_order(self, wish: Wish, rows: np.ndarray, count: int) -> np.ndarray:
        *_, probability, novelty = self._answers(wish.by)
        sureness = probability[rows] - is_novel(novelty[rows])
        return rows[highest(sureness if wish.order == "sure" else -sureness, count)]

    def _most_needed(self, wish: Wish, free: np.ndarray) -> list[int]:
        """The classes that a screen would add most to, for the labels that they have."""
        names, likeliest, probability, _ = self._answers(wish.by)
        free = free[likeliest[free].astype(np.min_scalar_type(len(names))).argsort(kind="stable")]
        positions, starts = np.unique(likeliest[free], return_index=True)
        surest = (own[highest(own, SCREENFUL)] for own in np.split(probability[free], starts[1:]))
        worth = [_labels_an_action(own).max() * self._need(names[p]) for p, own in zip(positions, surest, strict=True)]
        return positions[highest(np.array(worth), CLASSES_COMPARED)].tolist()

    def _need(self, name: str) -> float:
        return (self._counts.get(name, 0) + 10) ** -0.5

    def _mend(self, wish: Wish, is_open: np.ndarray) -> Screen:
        labelling, suggestions = self._labelling, self._suggestions
        is_settled = labelling.is_mended | labelling.is_spot_checked
        if wish.name is None and (conflicts := self._conflicts(is_open, is_settled)):
            return conflicts
        rows = np.flatnonzero(is_open & ~is_settled & (labelling.classes > NO_CLASS) & (suggestions.doubt > SUSPECT))
        if not len(rows):
            return Screen(rows, wish.name)
        name = wish.name or labelling.names[labelling.classes[rows[suggestions.doubt[rows].argmax()]]]
        own = rows[labelling.classes[rows] == (labelling.position(name) if name in labelling.names else NO_LABEL)]
        left, own = len(own if wish.name else rows), own[highest(suggestions.doubt[own], SCREENFUL // 2)]
        suggestions.renew(own)
        if not len(own := own[suggestions.doubt[own] > SUSPECT]) and left:
            return self._mend(wish, is_open)
        # Those that look like the same class stand together.
        guesses = suggestions.likeliest[own].tolist()
        own = own[np.argsort([guesses.index(guess) for guess in guesses], kind="stable")]
        return Screen(own, name, left, "suspects", [f"{labelling.names[p]}?" for p in suggestions.likeliest[own]])

    def _conflicts(self, is_open: np.ndarray, is_settled: np.ndarray) -> Screen | None:
        """The same picture under several labels."""
        classes, checksums = self._labelling.classes, self._space.facts["checksum"]
        rows = np.flatnonzero(is_open & (classes > NO_CLASS))
        rows = rows[checksums[rows].argsort()]
        differs = (checksums[rows[1:]] == checksums[rows[:-1]]) & (classes[rows[1:]] != classes[rows[:-1]])
        rows = rows[np.isin(checksums[rows], checksums[rows[1:][differs]])]
        rows = rows[np.isin(checksums[rows], checksums[rows[~is_settled[rows]]])]
        if not (left := len(rows)):
            return None
        rows = rows[checksums[rows] == checksums[rows[0]]]
        rows = rows[is_settled[rows].argsort(kind="stable")][:SCREENFUL]
        return Screen(rows, None, left, "conflict", [self._labelling.names[position] for position in classes[rows]])

    def _labelled(self, wish: Wish, is_open: np.ndarray) -> Screen:
        """The least typical first."""
        names, points = self._labelling.names, self._space.points
        rows = np.flatnonzero(
            is_open & (self._labelling.classes == (names.index(wish.name) if wish.name in names else -2))
        )
        likeness = (points @ points[rows[:: len(rows) // 1000 + 1]].sum(axis=0))[rows]
        return Screen(rows[highest(-likeness, SCREENFUL)], wish.name, len(rows))

    def _spot(self, *_: object) -> Screen:
        return Screen(self.next_drawn(), left=int((~self._labelling.is_spot_checked).sum()))


def _labels_an_action(probabilities: np.ndarray) -> np.ndarray:
    """For a screen that ends at each of these images, if every stray takes a click."""
    return probabilities.cumsum() / (ACTIONS_FOR_A_SCREEN + (1 - probabilities).cumsum())

"""A person's decisions: which image has which class, and how to take a decision back."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ndsb.datasets.labels import SPOT_CHECK, TABLE, UNCLASSIFIED_NAME, Label, label_of
from ndsb.errors import UserError
from ndsb.reviewing.catalogue import Catalogue
from ndsb.reviewing.table import Changes, LabelTable, read_class_list, write_class_list
from ndsb.support.tables import as_text, from_text

NO_LABEL, NO_CLASS = -1, 0  # The second is a person's answer: "unclassified".
MENDED, FOLDER = "mended", "folder"  # sources
LONGEST_NAME, MOST_UNDONE = 200, 200


class Outdated(UserError):
    """The screen that a decision was made on no longer holds."""


class Decision(NamedTuple):
    number: int
    text: str
    before: Changes
    after: Changes
    added_before: list[str]


class Labelling:
    """`classes` has each image's position in `names`, or NO_LABEL. A name keeps its position, used or not."""

    def __init__(self, table: LabelTable, catalogue: Catalogue) -> None:
        self.table, self.added = table, read_class_list(table.path)
        self.names, self._positions = [UNCLASSIFIED_NAME], {UNCLASSIFIED_NAME: NO_CLASS}
        self.history: list[Decision] = []
        self.version = 0
        self.use(catalogue)

    def use(self, catalogue: Catalogue) -> None:
        self.catalogue, self.row_of = catalogue, dict(zip(catalogue.ids, range(len(catalogue)), strict=True))
        self._stated = np.array([self.position(name) if name else NO_LABEL for name in catalogue.stated], np.int32)
        self.classes = self._stated.copy()
        self.is_spot_checked, self.is_mended = np.zeros((2, len(catalogue)), bool)
        self._follow(self.table.labels)

    def position(self, name: str) -> int:
        if (position := self._positions.setdefault(name, len(self.names))) == len(self.names):
            self.names.append(name)
        return position

    def name_of(self, row: int) -> str | None:
        return None if self.classes[row] == NO_LABEL else self.names[self.classes[row]]

    def counts(self) -> np.ndarray:
        return np.bincount(self.classes + 1, minlength=len(self.names) + 1)[1:]

    def in_use(self) -> list[str]:
        return list(dict.fromkeys([*(self.names[place] for place in np.flatnonzero(self.counts())), *self.added]))

    def rows(self, ids: Iterable[str]) -> np.ndarray:
        try:
            return np.array([self.row_of[id_] for id_ in ids], np.intp)
        except KeyError as error:
            raise UserError(f"{error.args[0]} is not among the images. Load the page again.") from None

    def label(self, shown: Mapping[str, str | None], name: str | None, source: str) -> str:
        """`shown` has the label with which the person saw each image. Without a `name`, those labels are removed."""
        name = None if name is None else self.spelt(name)
        return self._decide_on(dict.fromkeys(self.still_as_shown(shown), name), source, f"as {name}" if name else "")

    def keep(self, shown: Mapping[str, str | None]) -> str:
        return self._decide_on({row: self.name_of(row) for row in self.still_as_shown(shown)}, MENDED, "as before")

    def still_as_shown(self, shown: Mapping[str, str | None]) -> list[int]:
        """The rows that no other tab or program has labelled meanwhile."""
        rows = self.rows(shown).tolist()
        return [row for row, name in zip(rows, shown.values(), strict=True) if self.name_of(row) == name]

    def add_class(self, name: str) -> str:
        if (name := self.spelt(name)) in self.in_use():
            raise UserError(f"There is a class {name} already.")
        return self._decide(f"Added {name}", {}, [*self.added, name])

    def rename(self, old: str, new: str) -> str:
        """To the name of another class, this merges the two."""
        if old not in self.in_use():
            raise UserError(f"There is no class {old} any more.")
        new = self.spelt(new, ignoring=old)
        text = f"Merged {old} into {new}" if new != old and new in self.in_use() else f"Renamed {old} to {new}"
        changes = {self.catalogue.ids[row]: Label(new, TABLE, True) for row in self._stated_as(old)}
        given = ((id_, label) for id_, label in self.table.labels.items() if label.name == old and label.by_person)
        changes |= {id_: Label(new, label.source, True) for id_, label in given}
        return self._decide(text, changes, list(dict.fromkeys(new if name == old else name for name in self.added)))

    def remove_class(self, name: str) -> str:
        if self.counts()[self.position(name)] if name in self._positions else False:
            raise UserError(f"{name} has images. Merge it into another class.")
        return self._decide(f"Removed {name}", {}, [other for other in self.added if other != name])

    def take_folders(self) -> str:
        """The folders' names go into the table, so that `train` need not guess what the folders are."""
        folders, ids = self.catalogue.folders, self.catalogue.ids
        labels = {name: Label(self.spelt(name), FOLDER, True) for name in set(folders) if name and label_of(name)}
        rows = np.flatnonzero(self.classes == NO_LABEL).tolist()
        changes = {ids[row]: label for row in rows if (label := labels.get(folders[row] or ""))}
        return self._decide(f"Labelled {_images(len(changes))} by their folders", changes)

    def undo(self) -> Decision:
        """An image that has been given another label since, outside, keeps that."""
        if not self.history:
            raise UserError("There is nothing to undo.")
        last = self.history[-1]
        changes = {id_: label for id_, label in last.before.items() if self.table.labels.get(id_) == last.after[id_]}
        self._write(changes, last.added_before)
        return self.history.pop()

    def follow_outside_edit(self) -> str | None:
        """A spreadsheet that was opened long ago saves the table without the latest labels. So that can be undone."""
        if (before := self.table.reload_if_edited()) is None:
            return None
        after = self.table.labels
        changed = {id_: after.get(id_) for id_ in before.keys() | after.keys() if before.get(id_) != after.get(id_)}
        self._follow(changed)
        text = f"Another program saved {self.table.path.name}"
        ours = {id_: own for id_ in changed if (own := before.get(id_)) and own.by_person}
        if lost := {id_: own for id_, own in ours.items() if self._is_step_back(id_, changed[id_])}:
            text = f"{text} without the labels of {_images(len(lost))}"
            self.history.append(Decision(self.version, text, lost, {id_: changed[id_] for id_ in lost}, self.added))
            return f"{text}. Undo brings them back."
        return f"{text}, and its changes are taken over." if changed else None

    def spelt(self, typed: str, ignoring: str = "") -> str:
        """As the table will read it back, and in the letter case of a class that is there."""
        name = from_text(as_text(" ".join(typed.split())))
        if typed in self._positions and typed != ignoring and typed in self.in_use():
            return typed
        if len(name) > LONGEST_NAME or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
            raise UserError(f"A name has at most {LONGEST_NAME} plain characters.")
        if not (label := label_of(name)):
            raise UserError(f"In a table, “{name}” means that there is no label. Choose another name.")
        same = (own for own in self.in_use() if own.casefold() == label.name.casefold() and own != ignoring)
        return next(same, label.name)

    def _is_step_back(self, id_: str, label: Label | None) -> bool:
        """To no label, to a model's, or to one that a decision has replaced."""
        return not (label and label.by_person) or any(own.before.get(id_) == label for own in self.history)

    def _stated_as(self, name: str) -> np.ndarray:
        return np.flatnonzero((self.classes == self.position(name)) & (self._stated == self.classes))

    def _decide_on(self, names: Mapping[int, str | None], source: str, how: str) -> str:
        changes: dict[str, Label | None] = {}
        for row, name in names.items():
            # A drawn image stays drawn, or the draw would favour those on which nobody had second thoughts.
            is_drawn = self.is_spot_checked[row]
            name = name or (UNCLASSIFIED_NAME if is_drawn or self._stated[row] != NO_LABEL else None)
            changes[self.catalogue.ids[row]] = Label(name, SPOT_CHECK if is_drawn else source, True) if name else None
        text = f"Labelled {_images(len(changes))} {how}" if how else f"Removed the label of {_images(len(changes))}"
        if not changes:
            raise Outdated("These images were labelled elsewhere meanwhile, and are left as they are.")
        return self._decide(text, changes)

    def _decide(self, text: str, changes: Changes, added: Sequence[str] | None = None) -> str:
        before, added_before = {id_: self.table.labels.get(id_) for id_ in changes}, self.added
        self._write(changes, self.added if added is None else list(added))
        self.history = [*self.history[1 - MOST_UNDONE :], Decision(self.version, text, before, changes, added_before)]
        return text

    def _write(self, changes: Changes, added: list[str]) -> None:
        if changes:
            self.table.write(changes)
        self._follow(changes)
        if added != self.added:
            write_class_list(self.table.path, added)
            self.added = added

    def _follow(self, changes: Changes) -> None:
        rows = np.array([self.row_of.get(id_, -1) for id_ in changes], np.intp)
        kinds = {label: place for place, label in enumerate(dict.fromkeys(changes.values()))}
        kind_of = np.array([kinds[label] for label in changes.values()], np.intp)[rows >= 0]
        rows, given = rows[rows >= 0], [label if label and label.by_person else None for label in kinds]
        classes = np.array([self.position(label.name) if label else NO_LABEL for label in given], np.int32)[kind_of]
        sources = np.array([label.source if label else "" for label in given], object)
        self.classes[rows] = np.where(classes == NO_LABEL, self._stated[rows], classes)
        self.is_spot_checked[rows], self.is_mended[rows] = (
            (sources == SPOT_CHECK)[kind_of],
            (sources == MENDED)[kind_of],
        )
        self.version += 1


def _images(count: int) -> str:
    return f"{count:,} image{'s' * (count != 1)}"

"""Plain image files in folders, which are classes or samples."""

import re
from collections.abc import Iterable, Iterator
from sys import intern

from ndsb.datasets.records import Record
from ndsb.datasets.sources.source import Contents
from ndsb.errors import UserError

SPLIT_OF_FOLDER = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "dev", "eval", "evaluation"], "validation"),
    **dict.fromkeys(["test", "testing", "holdout"], "test"),
}

Folder = tuple[str, ...]


def class_records(contents: Contents, names: list[str]) -> Iterator[Record]:
    folders = {tuple(folder.split("/")) if folder else () for folder in {name.rpartition("/")[0] for name in names}}
    root = _class_root(folders)
    # The folders that hold class folders, and their splits.
    shelves: dict[Folder, str | None] = {**_splits(folders, root)} or {root: None}
    if len(shelves) == 1:  # as in Kaggle's download, whose `test` has no classes
        shelves = {(root := next(iter(shelves))): None}
    depth = len(next(iter(shelves)))
    in_classes = {folder for folder in folders if folder[:depth] in shelves and len(folder) > depth}
    if not in_classes:
        raise UserError(
            f"{contents.tree.title} has no class folders. Put each class's images in a folder of its own, "
            "and name the folder or zip that holds those folders. Or give labels with --labels."
        )
    of_the_zip = SPLIT_OF_FOLDER.get(_plain(contents.route[:-1].rpartition("/")[2]))
    kinds = {"/".join(folder): (folder[depth], shelves[folder[:depth]] or of_the_zip) for folder in in_classes}
    loose = [name for name in names if name.rpartition("/")[0] not in kinds]
    all_folders = (tuple(folder.split("/")) for folder in contents.tree.folders if folder)
    classes = {folder[depth] for folder in all_folders if len(folder) == depth + 1 and folder[:depth] in shelves}
    contents.leave_out(loose, "for lying outside the class folders", "Images")
    contents.note("Empty class folders in {}", sorted(classes - {label for label, _ in kinds.values()}))
    nested = sorted({folder[depth] for folder in in_classes if len(folder) > depth + 1})
    contents.note("Folders in {} taken as one class each, subfolders included", nested)
    start = "".join(f"{part}/" for part in root)
    for name in contents.left(names):
        label, split = kinds[name.rpartition("/")[0]]
        record = contents.file_record(name, start, label)
        yield record._replace(split=split) if split else record


def unlabelled_records(contents: Contents, names: Iterable[str], root: str = "") -> Iterator[Record]:
    """With ids below `root`."""
    twice, unlisted = [], []
    for name in names:
        if contents.archives and contents.archive_of(name) is not None:
            unlisted.append(name)
        elif is_counted_elsewhere(contents, name):
            twice.append(name)
        else:
            yield contents.file_record(name, root)
    contents.leave_out(unlisted, "for lying beside an EcoTaxa table that does not list them", "Images")
    contents.leave_out(twice, "for being counted from their bin, or from another copy")


def is_counted_elsewhere(contents: Contents, name: str) -> bool:
    """For a file that was exported from an instrument's own. Ask once for each."""
    named, reading = contents.read_name(name), contents.reading
    if not (named.id and named.sample):
        return False
    if named.sample in reading.raw_samples:
        return True
    exported = reading.exported.setdefault(named.sample, set())
    is_copy = (number := named.id.removeprefix(named.sample)) in exported
    exported.add(intern(number))
    return is_copy


def _class_root(folders: set[Folder]) -> Folder:
    """See through wrappers: a lone folder, such as `train/`, whose subfolders hold images."""
    root: Folder = ()
    while True:
        below = [folder[len(root) :] for folder in folders if len(folder) > len(root)]
        if len({folder[0] for folder in below}) != 1 or max(map(len, below)) == 1:
            return root
        root = (*root, below[0][0])


def _splits(folders: set[Folder], root: Folder) -> dict[Folder, str]:
    """Folders such as `train` and `test`, with classes inside. A lone one may be a class of that name."""
    depth = len(root) + 1
    split_of = {
        folder[:depth]: split
        for folder in folders
        if len(folder) >= depth and (split := SPLIT_OF_FOLDER.get(_plain(folder[depth - 1])))
    }
    with_classes = {folder[:depth] for folder in folders if len(folder) > depth}
    return {shelf: split for shelf, split in split_of.items() if shelf in with_classes and len(split_of) > 1}


def _plain(name: str) -> str:
    return re.sub(r"[ _-]?(set|data|images|split)$", "", name.lower())

"""The reader interface, and the reader of image files in folders and zips."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ndsb.datasets.pictures import FORMAT_OF_SUFFIX, Picture
from ndsb.datasets.trees import File, Parts, Tree, is_zip, printable, read_tree
from ndsb.datasets.wording import name_some
from ndsb.errors import UserError

SUFFIXES = tuple(FORMAT_OF_SUFFIX)


@dataclass(frozen=True, slots=True)
class Record:
    """One image, not yet read. `read` raises UnreadableImage; `stamp` changes when the image may have."""

    id: str
    label: str | None
    sample: str | None
    read: Callable[[], Picture] = field(compare=False, repr=False)
    stamp: str


def read_records(paths: Sequence[Path], labelled: bool, note: Callable[[str], None] = warnings.warn) -> list[Record]:
    """List the images of each path in turn, sorted by name. `note` is told of whatever is left out."""
    if not paths:
        raise UserError("No data was given. Name a folder or a zip of images.")
    inputs = {path.resolve(): path for path in paths}
    listings = {real: _read_input(path, labelled, note) for real, path in inputs.items()}
    records = [record for listing in listings.values() for record in listing]
    if len(inputs) > 1 and (shared := _repeated_ids(records)):
        note(f"Ids start with their input's name, because several inputs hold {name_some(shared)}.")
        records = _prefixed_by_input(listings)
    if repeated := _repeated_ids(records):
        raise UserError(f"Several images have the same id: {name_some(repeated)}. Rename or remove them.")
    return records


def _read_input(path: Path, labelled: bool, note: Callable[[str], None]) -> list[Record]:
    tree = read_tree(path)
    images = [file for file in tree.files if _is_image(file)]
    others = ["/".join(file.parts) for file in tree.files if not _is_image(file)]
    if not images:
        found = f", only {name_some(others)}" if others else ""
        raise UserError(f"{path} holds no images{found}. Name a folder or a zip of {' '.join(SUFFIXES)} files.")
    if others:
        note(f"Files in {path} left out for having no image suffix: {name_some(others)}.")
    return _labelled_records(path, tree, images, note) if labelled else _unlabelled_records(path, images)


def _labelled_records(path: Path, tree: Tree, images: list[File], note: Callable[[str], None]) -> list[Record]:
    root = _class_root(images)
    depth = len(root)
    in_classes = [image for image in images if len(image.parts) > depth + 1]
    if not in_classes:
        raise UserError(
            f"{path} has no class folders. Put each class's images in a folder of its own, "
            "and name the folder or zip that holds those folders."
        )
    if loose := ["/".join(image.parts) for image in images if len(image.parts) <= depth + 1]:
        note(f"Images in {path} left out for lying outside the class folders: {name_some(loose)}.")
    class_folders = {folder[-1] for folder in tree.folders if folder and folder[:-1] == root}
    if empty := class_folders - {image.parts[depth] for image in in_classes}:
        note(f"Empty class folders in {path}: {name_some(sorted(empty))}.")
    if nested := {image.parts[depth] for image in in_classes if len(image.parts) > depth + 2}:
        note(f"Folders in {path} taken as one class each, subfolders included: {name_some(sorted(nested))}.")
    return [_record(image, depth, label=image.parts[depth]) for image in in_classes]


def _class_root(images: list[File]) -> Parts:
    """See through wrappers: a lone folder, such as `train`, whose subfolders hold images."""
    folders = {image.parts[:-1] for image in images}
    root: Parts = ()
    while True:
        below = [folder[len(root) :] for folder in folders if len(folder) > len(root)]
        if len({folder[0] for folder in below}) != 1 or max(map(len, below)) == 1:
            return root
        root = (*root, below[0][0])


def _unlabelled_records(path: Path, images: list[File]) -> list[Record]:
    # A zip of one folder, such as Kaggle's `test`, stands for that folder.
    wrapped = is_zip(path) and all(image.parts[:-1][:1] == images[0].parts[:1] for image in images)
    if wrapped:
        depth, top = 1, images[0].parts[0]
    else:
        folder = path if path.is_dir() else path.with_suffix("") if is_zip(path) else path.parent
        depth, top = 0, printable(folder.resolve().name)
    return [_record(image, depth, sample="/".join(image.parts[depth:-1]) or top) for image in images]


def _record(image: File, depth: int, label: str | None = None, sample: str | None = None) -> Record:
    return Record("/".join(image.parts[depth:]), label, sample, image.read_picture, image.stamp)


def _is_image(file: File) -> bool:
    return file.parts[-1].lower().endswith(SUFFIXES)


def _repeated_ids(records: list[Record]) -> list[str]:
    return [id_ for id_, count in Counter(record.id for record in records).items() if count > 1]


def _prefixed_by_input(listings: dict[Path, list[Record]]) -> list[Record]:
    common = os.path.commonpath([path.parent for path in listings])
    records = []
    for path, listing in listings.items():
        container = path if path.is_dir() or is_zip(path) else path.parent
        prefix = "".join(f"{printable(part)}/" for part in container.relative_to(common).parts)
        for record in listing:
            # Two inputs' folders of one name are two samples.
            sample = record.sample and (prefix + record.id).rpartition("/")[0]
            records.append(replace(record, id=prefix + record.id, sample=sample or record.sample))
    return records

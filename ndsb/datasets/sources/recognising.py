"""Telling from an input's contents which reader it needs."""

import posixpath
from collections.abc import Iterator
from pathlib import Path

from ndsb.datasets.files.locations import disk_file
from ndsb.datasets.files.trees import FolderTree, Tree, ZipTree, is_zip
from ndsb.datasets.images.decoding import UnreadableImage
from ndsb.datasets.records import SUFFIXES, Reading, Record, is_image
from ndsb.datasets.sources import ecotaxa
from ndsb.datasets.sources.folders import class_records, unlabelled_records
from ndsb.datasets.sources.ifcb import bin_stem
from ndsb.datasets.sources.path_tables import TABLE_SUFFIXES, describes_images, read_rows, table_records
from ndsb.errors import UserError
from ndsb.support.wording import name_some


def input_records(path: Path, reading: Reading) -> Iterator[Record]:
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the spelling and the working folder.")
    try:
        if path.is_dir():
            yield from _tree_records(FolderTree(path), reading)
        elif is_zip(path):
            yield from _tree_records(ZipTree(disk_file(str(path.resolve())), str(path)), reading)
        else:
            yield from _file_records(path, reading)
    except UnreadableImage as error:
        raise UserError(f"A table in {path} is unreadable: {error}. Download or copy it again.") from error


def _file_records(path: Path, reading: Reading) -> Iterator[Record]:
    tree = FolderTree(path.parent)
    name = tree.spell(path.name)
    if is_image(name) or bin_stem(name):
        return (class_records if reading.labelled else unlabelled_records)(tree, [name], reading)
    if not name.lower().endswith((*TABLE_SUFFIXES, ".txt")):
        raise _no_images(str(path), [name])
    if ecotaxa.is_ecotaxa_name(name) or ecotaxa.lists_images(tree, name):
        return ecotaxa.ecotaxa_records(tree, [name], reading)
    return table_records(tree, read_rows(tree, [name], reading), reading)


def _tree_records(tree: Tree, reading: Reading) -> Iterator[Record]:
    images: list[str] = []  # and the files of bins
    others: list[str] = []
    for name in tree.names:
        (images if is_image(name) or bin_stem(name) else others).append(name)
    zips = [name for name in others if name.lower().endswith(".zip")]
    exports = [name for name in others if ecotaxa.is_ecotaxa_name(name)]

    if usable := [name for name in exports if ecotaxa.lists_images(tree, name)]:
        _note_left_out(tree, sorted({*exports, *zips} - {*usable}), "not being tables of its images", reading)
        yield from ecotaxa.ecotaxa_records(tree, usable, reading)
    elif tables := _label_tables(tree, others, reading):
        yield from _described_records(tree, tables, images, reading)
    elif images:
        _note_left_out(tree, others, "having no image suffix", reading)
        if reading.labelled:
            yield from class_records(tree, images, reading)
        else:
            yield from unlabelled_records(tree, images, reading, _unwrap(tree, images))
    elif zips:
        yield from _inner_records(tree, zips, reading)
    elif exports:
        raise UserError(f"{tree.title} holds no images. {ecotaxa.ADVICE}")
    else:
        raise _no_images(tree.title, others)


def _label_tables(tree: Tree, others: list[str], reading: Reading) -> list[str]:
    """Only those at the top: deeper ones may be about a few of the images, or be a run's results."""
    if not (tables := [name for name in others if name.lower().endswith(TABLE_SUFFIXES)]):
        return []
    top = posixpath.commonpath([posixpath.dirname(name) for name in (tree.names[0], tree.names[-1])])
    return [n for n in tables if posixpath.dirname(n) == top and describes_images(tree, n, reading.labelled)]


def _described_records(tree: Tree, tables: list[str], images: list[str], reading: Reading) -> Iterator[Record]:
    rows = read_rows(tree, tables, reading)
    # A table may give whole paths to the files that the tree knows by shorter names.
    listed = set(map(tree.own_name, rows))
    reading.notes.append(f"{tree.title} is described by {name_some(tables)}.")
    yield from table_records(tree, rows, reading)
    if reading.labelled:
        unlisted = [name for name in images if name not in listed and is_image(name)]
        _note_left_out(tree, unlisted, "having no label in a table", reading)
    else:
        yield from unlabelled_records(tree, images, reading, done=listed)


def _inner_records(tree: Tree, zips: list[str], reading: Reading) -> Iterator[Record]:
    outer = reading.prefix
    for name in zips:
        reading.prefix = f"{outer}{name}/" if len(zips) > 1 else outer
        yield from _tree_records(ZipTree(tree.file(name), tree.title_of(name)), reading)
    reading.prefix = outer


def _unwrap(tree: Tree, images: list[str]) -> str:
    """A zip of one folder, such as Kaggle's `test`, stands for that folder. Returns what its names start with."""
    folder = images[0].partition("/")[0]
    if not isinstance(tree, ZipTree) or not all(name.startswith(f"{folder}/") for name in (images[0], images[-1])):
        return ""
    tree.top = folder
    return f"{folder}/"


def _note_left_out(tree: Tree, names: list[str], reason: str, reading: Reading) -> None:
    if names:
        reading.notes.append(f"Files in {tree.title} left out for {reason}: {name_some(names)}.")


def _no_images(title: str, names: list[str]) -> UserError:
    found = f", only {name_some(names)}" if names else ""
    return UserError(
        f"{title} holds no images{found}. Name a folder or a zip of {' '.join(SUFFIXES)} files or of IFCB bins, "
        "an EcoTaxa archive, or a CSV table of paths."
    )

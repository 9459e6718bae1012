"""Sharing out an input's files among the sources, so that each image is listed once or named."""

import pkgutil
from collections import Counter
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path

from ndsb.datasets import sources
from ndsb.datasets.files.locations import disk_file
from ndsb.datasets.files.trees import FolderTree, Tree, ZipTree, is_zip
from ndsb.datasets.images.decoding import UnreadableImage
from ndsb.datasets.records import SUFFIXES, Block, Reading, Record, expanded, is_image
from ndsb.datasets.sources import ecotaxa, ifcb
from ndsb.datasets.sources.folders import class_records, unlabelled_records
from ndsb.datasets.sources.path_tables import TABLE_SUFFIXES, Description, tables_at_the_top
from ndsb.datasets.sources.source import Contents, Source
from ndsb.errors import UserError
from ndsb.support.wording import name_some


@cache
def all_sources() -> list[Source]:
    modules = [import_module(f"{__package__}.{file.name}") for file in pkgutil.iter_modules(sources.__path__)]
    return sorted((module.SOURCE for module in modules if hasattr(module, "SOURCE")), key=lambda s: not s.goes_first)


def input_records(path: Path, reading: Reading) -> Iterator[Record | Block]:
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


def _file_records(path: Path, reading: Reading) -> Iterator[Record | Block]:
    tree = FolderTree(path.parent)
    name = tree.spell(path.name)
    contents = Contents(tree, reading, all_sources(), alone=name)
    if contents.indexes or is_image(name):
        yield from _own_records(contents)
    elif name.lower().endswith((*TABLE_SUFFIXES, ".txt")):
        around = Contents(tree, reading, all_sources())
        description = Description(around, [name], only_listed=True)
        # The table's folder may be huge, so it is looked through only if need be.
        yield from description.records(expanded(_listed_records(around) if description.seeks_ids() else ()), alone=True)
    else:
        raise _no_images(str(path), [name])


def _tree_records(tree: Tree, reading: Reading, route: str = "") -> Iterator[Record | Block]:
    contents = Contents(tree, reading, all_sources(), route=route)
    if tables := tables_at_the_top(contents):
        description = Description(contents, tables, only_listed=reading.labelled)
        contents.note("{} is described by", tables)
        yield from description.records(expanded(_listed_records(contents)))
        _note_strays(contents)
        if reading.labelled:
            contents.leave_out(contents.left(contents.images), "for having no label in a table")
        else:
            yield from unlabelled_records(contents, contents.left(contents.images))
    elif contents.indexes or contents.images:
        _note_strays(contents)
        yield from _own_records(contents)
    elif _zips(contents):
        yield from _inner_records(contents)
    elif any(map(ecotaxa.is_ecotaxa_name, contents.others)):
        raise UserError(f"{tree.title} holds no images. {ecotaxa.ADVICE}")
    elif not any(map(ifcb.bin_stem, contents.others)):  # Bins that were set aside have been named.
        raise _no_images(tree.title, contents.others)
    contents.note("Links in {} left out for leading to a folder that is read anyway", tree.second_ways)


def _own_records(contents: Contents) -> Iterator[Record | Block]:
    """Where no table of labels has a say."""
    if not contents.reading.labelled:
        yield from _listed_records(contents)
        yield from unlabelled_records(contents, contents.left(contents.images), contents.wrapper(contents.extremes))
        return
    without_labels = [index for source, index in contents.indexes if not source.has_labels]
    if with_labels := [(source, index) for source, index in contents.indexes if source.has_labels]:
        records = (record for source, index in with_labels for record in source.records(contents, index))
        yield from _labelled_only(contents, expanded(records))
        contents.leave_out(contents.left(contents.images), "for having no label in a table")
    elif images := contents.left(contents.images):
        yield from class_records(contents, images)
    elif without_labels:
        raise UserError(
            f"The bins or runs in {contents.tree.title} hold no labels. Give them with --labels, in a table with the "
            "columns image (ids such as <bin>_00003) and label, or name class folders of their image files."
        )
    contents.note("Bins or runs in {} left out for having no labels", without_labels)


def _labelled_only(contents: Contents, records: Iterator[Record]) -> Iterator[Record]:
    have_labels: Counter[bool] = Counter()
    for record in records:
        have_labels[bool(record.label)] += 1
        if record.label:
            yield record
    if count := have_labels[False]:
        contents.reading.not_validated += count
        contents.reading.notes.append(f"Objects in {contents.tree.title} left out for not being validated: {count:,}.")


def _listed_records(contents: Contents) -> Iterator[Record | Block]:
    """The images that are more than plain files: those that instruments' files list, or else those in zips."""
    for source, index in contents.indexes:
        yield from source.records(contents, index)
    if _zips(contents):
        # A table beside zips speaks of their images as `predict` does.
        reading = contents.reading
        labelled, reading.labelled = reading.labelled, False
        yield from _inner_records(contents)
        reading.labelled = labelled


def _zips(contents: Contents) -> list[str]:
    """Beside images, a zip may well hold the same ones."""
    if contents.indexes or contents.images:
        return []
    return [name for name in contents.others if name.lower().endswith(".zip")]


def _inner_records(contents: Contents) -> Iterator[Record | Block]:
    tree, reading, zips = contents.tree, contents.reading, _zips(contents)
    outer = reading.prefix
    for name in zips:
        reading.prefix = f"{outer}{name}/" if len(zips) > 1 else outer
        inner = ZipTree(tree.file(name), tree.title_of(name), tree.unpacking)
        yield from _tree_records(inner, reading, f"{contents.route}{name[:-4]}/" if len(zips) > 1 else contents.route)
    reading.prefix = outer


def _note_strays(contents: Contents) -> None:
    if not _zips(contents):
        strays = contents.left(contents.others)
        zips = [name for name in strays if name.lower().endswith(".zip")]
        contents.leave_out(zips, "for lying beside images, which they may repeat (name them as inputs if not)", "Zips")
        contents.leave_out(contents.left(strays), "for having no image suffix")


def _no_images(title: str, names: list[str]) -> UserError:
    found = f", only {name_some(names)}" if names else ""
    return UserError(
        f"{title} holds no images{found}. Name a folder or a zip of {' '.join(SUFFIXES)} files, IFCB bins or "
        "FlowCam runs, an EcoTaxa archive, or a CSV table of paths."
    )

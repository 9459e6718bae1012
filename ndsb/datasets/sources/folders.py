"""The reader of image files and bins that lie in folders, which are classes or samples."""

import posixpath
from collections.abc import Container, Iterator

from ndsb.datasets.files.trees import Tree
from ndsb.datasets.records import Reading, Record, image_record
from ndsb.datasets.sources.ifcb import bin_and_number, bin_records, bin_stem, image_id
from ndsb.errors import UserError
from ndsb.support.wording import name_some


def sample_of(tree: Tree, id_: str, reading: Reading) -> str | None:
    found = bin_and_number(id_)
    return found[0] if found else reading.folder_sample(tree, id_)


def class_records(tree: Tree, names: list[str], reading: Reading) -> Iterator[Record]:
    bins = list(dict.fromkeys(filter(None, map(bin_stem, names))))
    if not (names := [name for name in names if not bin_stem(name)]):
        raise UserError(
            f"The IFCB bins in {tree.title} hold no labels. Put a CSV table beside them, with the columns "
            "image (ids such as <bin>_00003) and label, or name class folders of their PNG files."
        )
    root = _class_root(names)
    in_classes: list[str] = []
    loose: list[str] = []
    for name in names:
        (in_classes if name.startswith(root) and "/" in name[len(root) :] else loose).append(name)
    if not in_classes:
        raise UserError(
            f"{tree.title} has no class folders. Put each class's images in a folder of its own, "
            "and name the folder or zip that holds those folders. Or add a CSV table with the columns image and label."
        )
    below = {tuple(posixpath.dirname(name[len(root) :]).split("/")) for name in in_classes}
    class_folders = {folder[len(root) :] for folder in tree.folders if folder.startswith(root)}
    empty = {folder for folder in class_folders if folder and "/" not in folder} - {parts[0] for parts in below}
    for text, cases in [
        ("Bins in {} left out for having no labels", bins),
        ("Images in {} left out for lying outside the class folders", loose),
        ("Empty class folders in {}", sorted(empty)),
        ("Folders in {} taken as one class each, subfolders included", sorted({p[0] for p in below if len(p) > 1})),
    ]:
        if cases:
            reading.notes.append(f"{text.format(tree.title)}: {name_some(cases)}.")
    for name in in_classes:
        id_ = reading.prefix + name[len(root) :]
        yield image_record(tree.file(name), id_, name[len(root) :].partition("/")[0], sample_of(tree, id_, reading))


def unlabelled_records(
    tree: Tree, names: list[str], reading: Reading, root: str = "", done: Container[str] = ()
) -> Iterator[Record]:
    """The bins' images, then the files, with ids below `root`. Those in `done` are passed over."""
    stems = dict.fromkeys(filter(None, map(bin_stem, names)))
    exported = {image_id(*found) for found in map(bin_and_number, names) if found} if stems else set()
    in_bins, twice = set(), []
    for stem in stems:
        for record in bin_records(tree, stem, reading):
            if record.id in exported:
                in_bins.add(record.id)
            if record.id not in done:
                yield record
    for name in names:
        if name in done or bin_stem(name):
            continue
        if in_bins and (found := bin_and_number(name)) and image_id(*found) in in_bins:
            twice.append(name)
            continue
        id_ = reading.prefix + name[len(root) :]
        yield image_record(tree.file(name), id_, None, sample_of(tree, id_, reading))
    if twice:
        reading.notes.append(f"Files in {tree.title} left out because their bin holds them too: {name_some(twice)}.")


def _class_root(names: list[str]) -> str:
    """See through wrappers: a lone folder, such as `train/`, whose subfolders hold images."""
    folders = {tuple(name.split("/")[:-1]) for name in names}
    root: tuple[str, ...] = ()
    while True:
        below = [folder[len(root) :] for folder in folders if len(folder) > len(root)]
        if len({folder[0] for folder in below}) != 1 or max(map(len, below)) == 1:
            return "".join(f"{part}/" for part in root)
        root = (*root, below[0][0])

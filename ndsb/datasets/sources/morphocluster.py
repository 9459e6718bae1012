"""MorphoCluster's labels name objects, and the `index.csv` of its archive says which file each one is."""

import posixpath
from contextlib import suppress

from ndsb.datasets.files.trees import beside
from ndsb.datasets.sources.source import Contents
from ndsb.support.tables import MissingColumns

INDEX, COLUMNS = "index.csv", ("object_id", "path")


def files_of_objects(contents: Contents) -> dict[str, list[str]]:
    """By the index, and for objects that none lists, by the file's name without its suffix."""
    tree, by_stem, indexed = contents.tree, dict[str, list[str]](), dict[str, list[str]]()
    for file, names in contents.images_named.items():
        by_stem.setdefault(file.rpartition(".")[0], []).extend(names)
    for name in (name for name in contents.others if posixpath.basename(name) == INDEX):
        with suppress(MissingColumns), tree.table(name, lambda found: all(c in found for c in COLUMNS), "") as table:
            contents.reading.tables.append(tree.file(name).location)
            for id_, path in table.rows(*COLUMNS):
                indexed.setdefault(id_, []).append(beside(name, path))
    return by_stem | indexed

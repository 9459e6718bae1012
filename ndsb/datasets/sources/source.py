"""What an instrument's file must provide, and what it is given to work on."""

import posixpath
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ndsb.datasets.files.trees import Tree, ZipTree
from ndsb.datasets.records import Block, Reading, Record, image_record, is_image
from ndsb.support.wording import name_some


class Named(NamedTuple):
    """What an image file's name states."""

    time: float | None = None
    sample: str | None = None
    id: str | None = None  # that of the same image in the instrument's own files
    folder: str | None = None  # the one that stands for its sample, if its own does not


NOTHING = Named()


class Source:
    """An instrument or format. Any file in this folder that defines `SOURCE`, one of these, is used."""

    has_labels = False
    goes_first = False  # It refines another source, which would take its files.

    def recognise(self, contents: "Contents") -> list[str]:
        """Take the files that are this source's, and return those of them that list images."""
        return []

    def records(self, contents: "Contents", index: str) -> Iterator[Record | Block]:
        """The images that `index` lists, with time, place and pixel size. Volumes go to `contents.reading.samples`."""
        raise NotImplementedError

    def read_name(self, name: str) -> Named | None:
        """For an image file that is named as this instrument names them."""
        return None


class Contents:
    """The files of one folder or zip. Each is taken once, and the images that no source takes are plain files."""

    def __init__(
        self, tree: Tree, reading: Reading, sources: Sequence[Source], alone: str | None = None, route: str = ""
    ) -> None:
        self.tree, self.reading, self.sources = tree, reading, sources
        self.alone = alone  # the file that was named, if the folder was not
        self.route = route  # from the input to an inner zip, which counts as a folder: `2024/may/`
        self.taken: dict[str, int | None] = {}  # with a hash of the row that lists it, if one does
        self.archives: set[str] = set()  # the folders whose own tables list their images, at any depth
        self.listed: Collection[str] = ()  # the files and ids in tables of labels
        self.file_of: dict[str, str] = {}  # for the ids of those files that a source has listed too
        self.only_listed = False

    @cached_property
    def images(self) -> list[str]:
        return [name for name in self._names if is_image(name)]

    @cached_property
    def others(self) -> list[str]:
        return [name for name in self._names if not is_image(name) and not self.reading.ignores(self.tree, name)]

    @cached_property
    def indexes(self) -> list[tuple[Source, str]]:
        """The files that list images. Asking for them lets each source take its own."""
        return [(source, index) for source in self.sources for index in source.recognise(self)]

    @cached_property
    def images_named(self) -> dict[str, list[str]]:
        """By the last part of their names."""
        names: dict[str, list[str]] = {}
        for name in self.images:
            names.setdefault(posixpath.basename(name), []).append(name)
        return names

    def wrapper(self, names: Sequence[str]) -> str:
        """A zip of one folder, such as Kaggle's `test`, stands for that folder. This is what all `names` start with."""
        folder = names[0].partition("/")[0] + "/" if names and isinstance(self.tree, ZipTree) else ""
        return folder if all(name.startswith(folder) for name in names) else ""

    @property
    def extremes(self) -> list[str]:
        """A few names whose common folder is that of all the images."""
        return [index for _, index in self.indexes] + self.images[:1] + self.images[-1:]

    def archive_of(self, name: str) -> str | None:
        while self.archives and name:
            if (name := name.rpartition("/")[0]) in self.archives:
                return name
        return None

    def short_name(self, index: str) -> str:
        """Without its suffix, and without its folders unless another index has that name."""
        file = posixpath.basename(index)
        return (file if self._index_names[file] == 1 else index).rpartition(".")[0]

    def wants(self, sample: str) -> bool:
        """Whether images with the ids `<sample>_<number>` are worth listing."""
        return not self.only_listed or sample in self._listed_samples

    def left(self, names: list[str]) -> list[str]:
        return [name for name in names if name not in self.taken] if self.taken else names

    def take(self, names: Collection[str]) -> None:
        self.taken.update(dict.fromkeys(names))

    def leave_out(self, names: list[str], reason: str, what: str = "Files") -> None:
        self.take(names)
        self.note(f"{what} in {{}} left out {reason}", names)

    def note(self, text: str, names: Sequence[str]) -> None:
        if names:
            self.reading.notes.append(f"{text.format(self.tree.title)}: {name_some(names)}.")

    def read_name(self, name: str) -> Named:
        for source in self.sources:
            if named := source.read_name(name):
                return named
        return NOTHING

    def file_record(self, name: str, root: str = "", label: str | None = None, sample: str | None = None) -> Record:
        """Its id is its name below `root`."""
        named, id_ = self.read_name(name), self.reading.prefix + name[len(root) :]
        folder = name.rpartition("/")[0] if named.folder is None else named.folder
        sample = sample or named.sample or self.folder_sample(folder, root)
        return image_record(self.tree.file(name), id_, label, sample, time=named.time)

    def folder_sample(self, folder: str, root: str = "") -> str | None:
        """An unlabelled image's sample, if nothing else names one."""
        if self.reading.labelled:
            return None
        sample = (self.reading.prefix + folder[len(root) :]).rstrip("/") or root[:-1] or self.tree.top
        sample = sample.strip() or sample  # as in the tables that name it
        self.reading.sample_folders.setdefault(sample, set()).add(self.tree.title)
        return sample

    @property
    def _names(self) -> list[str]:
        return [self.alone] if self.alone else self.tree.names

    @cached_property
    def _index_names(self) -> Counter[str]:
        return Counter(posixpath.basename(index) for _, index in self.indexes)

    @cached_property
    def _listed_samples(self) -> set[str]:
        return {id_.rpartition("_")[0] for id_ in self.listed if not is_image(id_)}

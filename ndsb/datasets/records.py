"""What every reader gives: a Record for each image, and what it learns on the way."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, NoReturn

import numpy as np

from ndsb.datasets.files.locations import File, Location, read_picture
from ndsb.datasets.files.trees import Tree
from ndsb.datasets.images.decoding import FORMAT_OF_SUFFIX, Picture, UnreadableImage
from ndsb.datasets.labels import is_no_label
from ndsb.datasets.samples import Place, Sample

SUFFIXES = tuple(FORMAT_OF_SUFFIX)


class Annotation(NamedTuple):
    """What EcoTaxa holds about an object."""

    status: str
    category: str
    category_id: str
    object_id: str = ""  # These two are as the table has them.
    sample_id: str = ""

    @property
    def label(self) -> str | None:
        """A prediction is none."""
        return self.category if self.status == "validated" and not is_no_label(self.category) else None


class Record(NamedTuple):
    """One image, not yet read. `stamp` changes when the image may have.

    `read()` raises UnreadableImage. `read(colour=False)` may give the picture in grey, where that is quicker.
    """

    id: str
    label: str | None
    sample: str | None
    read: Callable[..., Picture]
    stamp: str
    annotation: Annotation | None = None
    time: float | None = None  # Unix seconds
    split: str | None = None  # "train", "validation" or "test", where the input has chosen
    model_labelled: bool = False  # Such a label may be learnt from, and is never scored.
    place: Place | None = None
    pixel_size: float | None = None  # micrometres
    subsampling: float = 1.0  # of its own size fraction; counts use `Listing.weights`


@dataclass(frozen=True, eq=False)
class Block:
    """A sample's images, with the ids `<sample>_<number>`, whose records are made only when they are asked for."""

    sample: str
    numbers: np.ndarray
    stamp: str  # It names the files, and changes when they may have.
    records: Callable[[], list[Record]]  # one for each number, whatever has since become of the files


class BinFacts(NamedTuple):
    """All that listing an IFCB bin, as a Block, takes from its files."""

    sample: Sample
    numbers: np.ndarray


class Scan(NamedTuple):
    """What the rows of one EcoTaxa acquisition say of the water."""

    millilitres: float | None
    factor: float  # 0 if none is stated, and -1 if it makes no sense
    doubt: str


@dataclass
class Reading:
    """One pass over the inputs."""

    labelled: bool
    ignored: frozenset[str] = frozenset()  # the paths of tables that the command reads for another purpose
    # An earlier pass may have found these two out.
    repeated_objects: frozenset[str] = frozenset()  # EcoTaxa ids that several objects have
    raw_samples: set[str] = field(default_factory=set)  # those read from the instrument's files, not from exports
    bins: dict[str, BinFacts] = field(default_factory=dict)  # by their blocks' stamps; an earlier job's too
    prefix: str = ""  # of the ids that are paths
    notes: list[str] = field(default_factory=list)
    samples: dict[str, Sample] = field(default_factory=dict)  # those that the files describe, empty ones too
    tables: list[Location] = field(default_factory=list)  # those that were read
    fractionated: set[str] = field(default_factory=set)  # the samples whose objects differ in their subsampling
    scans: dict[str, set[Scan]] = field(default_factory=dict)  # of each sample, which may lie in several archives
    exported: dict[str, set[str]] = field(default_factory=dict)  # how the ids of each sample's exported files end
    sample_folders: dict[str, set[str]] = field(default_factory=dict)  # the trees in which each such folder was met
    not_validated: int = 0

    def ignores(self, tree: Tree, name: str) -> bool:
        if not self.ignored or not name.lower().endswith((".csv", ".tsv", ".txt")):
            return False
        location = tree.file(name).location
        return isinstance(location, str) and os.path.realpath(location) in self.ignored


def expanded(listed: Iterable[Record | Block]) -> Iterator[Record]:
    return (record for item in listed for record in (item.records() if isinstance(item, Block) else [item]))


def image_record(file: File, id_: str, label: str | None, sample: str | None, time: float | None = None) -> Record:
    return Record(id_, label, sample, partial(read_picture, file.location), file.stamp, None, time)


def failed_record(id_: str, reason: str, label: str | None = None, sample: str | None = None) -> Record:
    """Stands for what cannot be read, so that it is named and counted with its sample's unreadable images."""
    return Record(id_, label, sample, partial(_fail, reason), reason)


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def _fail(reason: str, colour: bool = True) -> NoReturn:
    raise UnreadableImage(reason)

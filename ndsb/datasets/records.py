"""What every reader gives: a Record for each image, and what it learns on the way."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, NoReturn

from ndsb.datasets.files.locations import File, Location, read_picture
from ndsb.datasets.files.trees import Tree
from ndsb.datasets.images.decoding import FORMAT_OF_SUFFIX, Picture, UnreadableImage
from ndsb.datasets.samples import Sample

SUFFIXES = tuple(FORMAT_OF_SUFFIX)


class Annotation(NamedTuple):
    """What EcoTaxa holds about an object."""

    status: str
    category: str
    category_id: str


class Place(NamedTuple):
    """In degrees north and east, and metres below the surface."""

    latitude: float | None = None
    longitude: float | None = None
    depth_min: float | None = None
    depth_max: float | None = None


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


@dataclass
class Reading:
    """One pass over the inputs."""

    labelled: bool
    prefix: str = ""  # of the ids that are paths
    notes: list[str] = field(default_factory=list)
    samples: dict[str, Sample] = field(default_factory=dict)  # those that the files describe, empty ones too
    tables: list[Location] = field(default_factory=list)  # those that were read
    fractionated: set[str] = field(default_factory=set)  # the samples whose objects differ in their subsampling
    # EcoTaxa's, for each sample, whose rows may lie in several archives.
    acquisitions: dict[str, set[tuple[str, ...]]] = field(default_factory=dict)
    # The trees in which each folder that is a sample was met.
    sample_folders: dict[str, set[str]] = field(default_factory=dict)

    def folder_sample(self, tree: Tree, id_: str) -> str | None:
        """An unlabelled image's sample, if nothing else names one. `id_` has its prefix."""
        if self.labelled:
            return None
        sample = id_.rpartition("/")[0] or tree.top
        self.sample_folders.setdefault(sample, set()).add(tree.title)
        return sample


def image_record(
    file: File, id_: str, label: str | None, sample: str | None, annotation: Annotation | None = None
) -> Record:
    return Record(id_, label, sample, partial(read_picture, file.location), file.stamp, annotation)


def failed_record(id_: str, reason: str, label: str | None = None) -> Record:
    """Stands for what cannot be read, so that it is named and counted with the unreadable images."""
    return Record(id_, label, None, partial(_fail, reason), reason)


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def _fail(reason: str, colour: bool = True) -> NoReturn:
    raise UnreadableImage(reason)

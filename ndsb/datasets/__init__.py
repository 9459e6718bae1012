"""Reading images, preprocessing and caching them, and splitting them for validation."""

from ndsb.datasets.copies import copy_groups, matches
from ndsb.datasets.dataset import Dataset, load_dataset
from ndsb.datasets.generated import generate
from ndsb.datasets.images.decoding import Picture, UnreadableImage
from ndsb.datasets.images.fingerprints import fingerprint
from ndsb.datasets.images.preprocessing import Preprocessing
from ndsb.datasets.labels import read_labels
from ndsb.datasets.listing import Listing, list_images, read_records
from ndsb.datasets.merges import read_merges
from ndsb.datasets.records import Record
from ndsb.datasets.samples import Sample, read_samples
from ndsb.datasets.selection import select_images
from ndsb.datasets.splits import listed_images, split, split_by_list, split_note

__all__ = [
    "Dataset",
    "Listing",
    "Picture",
    "Preprocessing",
    "Record",
    "Sample",
    "UnreadableImage",
    "copy_groups",
    "fingerprint",
    "generate",
    "list_images",
    "listed_images",
    "load_dataset",
    "matches",
    "read_labels",
    "read_merges",
    "read_records",
    "read_samples",
    "select_images",
    "split",
    "split_by_list",
    "split_note",
]

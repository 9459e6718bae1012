"""Reading images, preprocessing and caching them, and splitting them for validation."""

from ndsb.datasets.copies import copy_groups, matches
from ndsb.datasets.dataset import Dataset, load_dataset
from ndsb.datasets.fingerprints import fingerprint
from ndsb.datasets.generated import generate
from ndsb.datasets.pictures import Picture, UnreadableImage
from ndsb.datasets.preprocessing import Preprocessing
from ndsb.datasets.records import Record, read_records
from ndsb.datasets.splits import listed_images, split, split_by_list

__all__ = [
    "Dataset",
    "Picture",
    "Preprocessing",
    "Record",
    "UnreadableImage",
    "copy_groups",
    "fingerprint",
    "generate",
    "listed_images",
    "load_dataset",
    "matches",
    "read_records",
    "split",
    "split_by_list",
]

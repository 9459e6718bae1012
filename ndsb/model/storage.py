"""The HDF5 container of models and checkpoints: JSON beside named arrays, with a version and a checksum."""

import hashlib
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import h5py
import numpy as np

from ndsb.errors import UserError
from ndsb.support.files import write_bytes

FORMAT_VERSION = 2
FEWEST_PACKED_ROWS = 1000

Groups = Mapping[str, Mapping[str, np.ndarray]]


def save(path: Path, kind: str, description: Mapping[str, Any], groups: Groups) -> None:
    text, image = json.dumps(description), io.BytesIO()
    # In memory first: HDF5 does not recover from a full disk. This version of its format has checksums.
    with h5py.File(image, "w", libver="v110") as file:
        file.attrs["kind"], file.attrs["format_version"] = np.bytes_(kind), FORMAT_VERSION
        file.attrs["sha256"] = np.bytes_(_checksum(text, groups))
        file["description"] = np.bytes_(text)
        for group, arrays in groups.items():
            folder = file.create_group(group)
            for name, array in arrays.items():
                # A column of fingerprints has few distinct bytes. A checkpoint is written too often to pack.
                is_packed = kind == "model" and name == "fingerprints" and len(array) >= FEWEST_PACKED_ROWS
                packing = {"chunks": (len(array), 1), "compression": "gzip", "compression_opts": 1} if is_packed else {}
                folder.create_dataset(quote(name, safe=""), data=array, **packing)
    write_bytes(path, image.getvalue())


def load(path: Path, kind: str, advice: str) -> tuple[dict[str, Any], dict[str, dict[str, np.ndarray]]]:
    """What `save` was given. `advice` ends the message if the file is damaged."""
    with path.open("rb") as stream:
        try:
            with h5py.File(stream, "r") as file:
                found, version = file.attrs["kind"].decode(), int(file.attrs["format_version"])
                if found != kind:
                    raise UserError(f"{path} is a {found}, not a {kind}.")
                if version > FORMAT_VERSION:
                    raise UserError(f"{path} has format version {version}, from a later ndsb. Upgrade ndsb.")
                text = file["description"][()].decode()
                groups = {
                    group: {unquote(name): np.asarray(array) for name, array in file[group].items()}
                    for group in set(file) - {"description"}
                }
                whole = file.attrs["sha256"].decode() == _checksum(text, groups)
        except UserError:
            raise
        except (OSError, KeyError, ValueError, TypeError, AttributeError, RuntimeError):
            whole = False
    if not whole:
        raise UserError(f"{path} is damaged, or is not an ndsb {kind}. {advice}")
    return json.loads(text), groups


def _checksum(text: str, groups: Groups) -> str:
    digest = hashlib.sha256(text.encode())
    for group in sorted(groups):
        for name, array in sorted(groups[group].items()):
            digest.update(f"{group}/{name}{array.dtype.str}{array.shape}".encode())
            digest.update(array.tobytes())
    return digest.hexdigest()

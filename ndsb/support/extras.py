"""Importing the optional dependencies."""

import importlib
from types import ModuleType

from ndsb.errors import UserError


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or tell the user how to install the `extra` that brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f'This needs the package `{error.name}`, which is not installed. Run: pip install "ndsb-plankton[{extra}]"'
        ) from error

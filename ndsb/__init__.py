"""A plankton image classifier on PyTensor."""

import logging
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ndsb.estimator import PlanktonClassifier, load

__version__ = "0.4.0"
__all__ = ["PlanktonClassifier", "load"]

# On Windows PyTensor asks for a compiler, which we can do without.
logging.getLogger("pytensor.configdefaults").addFilter(lambda record: "g++ not available" not in str(record.msg))


def __getattr__(name: str) -> Any:
    """The estimator takes seconds to import, and every `--help` passes through this file."""
    if name not in __all__:
        raise AttributeError(f"module 'ndsb' has no attribute {name!r}")
    from ndsb import estimator

    return getattr(estimator, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

"""The vector width and register tile of the CPU that Numba compiles for.

`NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` narrow both, which is how the tests reach every width.
"""

import platform

import numba
import numpy as np
from numba.core.codegen import get_host_cpu_features

_chosen = numba.core.config.CPU_FEATURES  # type: ignore[attr-defined]
FEATURES = frozenset((get_host_cpu_features() if _chosen is None else _chosen).split(","))

VECTOR_BYTES = 64 if "+avx512f" in FEATURES else 32 if "+avx" in FEATURES else 16
REGISTERS = 32 if VECTOR_BYTES == 64 or platform.machine().lower() in ("arm64", "aarch64") else 16

# A tile of sums takes three quarters of the registers; its operands take the rest.
TILE_VECTORS = 3
TILE_ROWS = REGISTERS // 4
ROW_STEP = TILE_ROWS // 2

# Whether one instruction adds the products of two pairs of 16-bit integers to each lane's sum.
MULTIPLIES_PAIRS = {64: "+avx512vnni", 32: "+avxvnni"}.get(VECTOR_BYTES) in FEATURES

CACHE_LINE = 64


def lanes_of(dtype: np.dtype) -> int:
    return VECTOR_BYTES // dtype.itemsize


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    return ceil_div(count, size) * size

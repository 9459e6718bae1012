"""The machine code of the product that all convolutions and dense layers go through."""

import platform
import re

import pytest
from numba import types

from ndsb.kernels import machine
from ndsb.kernels.panels import Gathered, Panels, multiply

IS_ARM = platform.machine().lower() in ("arm64", "aarch64")
# NEON's on four floats, in GNU's spelling or Apple's, and x86's.
FUSED = r"fmla(?:\s+v\d+)?\.4s" if IS_ARM else r"vfmadd\d+ps"


@pytest.mark.skipif(not IS_ARM and "+fma" not in machine.FEATURES, reason="this CPU has no fused multiply-add")
def test_each_sum_of_a_register_tile_is_one_fused_multiply_add():
    floats, places = types.CPointer(types.float32), types.CPointer(types.intp)
    panels, gathered = (
        types.NamedTuple([floats, types.intp], Panels),
        types.NamedTuple([floats, places, places], Gathered),
    )
    signature = panels, gathered, panels, types.UniTuple(types.intp, 3), types.boolean, types.boolean
    multiply.compile(signature)

    blocks = re.split(r"(?m)^\.?LBB\w+:", multiply.inspect_asm(signature))
    inner_loop = max(blocks, key=lambda block: len(re.findall(FUSED, block)))
    assert len(re.findall(FUSED, inner_loop)) >= machine.TILE_ROWS * machine.TILE_VECTORS
    assert not re.search(r"\[sp\b|\(%rsp\).*[xyz]mm|[xyz]mm.*\(%rsp\)", inner_loop), "sums are kept on the stack"
    if IS_ARM:
        assert "llvm.x86" not in multiply.inspect_llvm(signature)

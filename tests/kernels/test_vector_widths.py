"""The kernels as they compile for CPUs with narrower vectors than this one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ndsb.kernels.machine import FEATURES, VECTOR_BYTES

SCRIPT = """
import sys, pytest
from ndsb.kernels import machine
assert machine.VECTOR_BYTES == int(sys.argv[1])
sys.exit(pytest.main(["-q", "-x", "-p", "no:cacheprovider", sys.argv[2]]))
"""


# Intel's laptops have the pair product at this width.
AVX2 = "+avx,+avx2,+fma" + ",+avxvnni" * ("+avxvnni" in FEATURES)


@pytest.mark.parametrize(("width", "cpu", "features"), [(32, "haswell", AVX2), (16, "generic", "")])
def test_the_kernel_tests_pass_at_a_narrower_width(width, cpu, features):
    if width >= VECTOR_BYTES or "+avx2" not in FEATURES:
        pytest.skip("test_kernels.py covers this CPU's own width, and it cannot run wider code")
    command = [sys.executable, "-c", SCRIPT, str(width), str(Path(__file__).with_name("test_kernels.py"))]
    environment = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr

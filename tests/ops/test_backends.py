import sys

import pytensor
import pytest

from ndsb.errors import UserError
from ndsb.ops import backends


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in compiler is a shell script")
def test_auto_passes_quietly_over_a_compiler_that_cannot_build(tmp_path, capfd):
    compiler = tmp_path / "g++"
    compiler.write_text("#!/bin/sh\necho 'fatal error: Python.h: No such file or directory' >&2\nexit 1\n")
    compiler.chmod(0o755)
    with pytensor.config.change_flags(cxx=str(compiler)):
        assert backends.choose("auto") != "c"
        with pytest.raises(UserError, match="Python's headers"):
            backends.choose("c")
    assert capfd.readouterr() == ("", "")

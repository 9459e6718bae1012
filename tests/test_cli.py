import errno
import json
import subprocess
import sys

import pytest

from ndsb import __version__, cli
from ndsb.__main__ import COMMANDS, main
from ndsb.errors import UserError
from ndsb.support import extras

HEAVY = {"h5py", "jax", "matplotlib", "numba", "numpy", "onnx", "PIL", "pytensor", "scipy", "sklearn"}


def run_raising(error):
    def work():
        raise error

    return cli.run(work)


def exit_status(function, argv):
    with pytest.raises(SystemExit) as caught:
        function(argv)
    return caught.value.code


def test_the_status_of_the_work_is_returned():
    assert cli.run(lambda: 1) == 1


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (UserError("No images. Add some."), 2, "error: No images. Add some."),
        (
            OSError(errno.ENOSPC, "No space left on device", "run/model.h5"),
            2,
            "error: run/model.h5: No space left on device. Free some space, or choose a folder on another disk.",
        ),
        (
            OSError(errno.EACCES, "Permission denied", "run"),
            2,
            "error: run: Permission denied. "
            "Close it if another program has it open, change its permissions, or choose another path.",
        ),
        (OSError("Unable to open file"), 2, "error: Unable to open file."),
        (KeyboardInterrupt(), 130, "Interrupted."),
    ],
)
def test_a_mistake_or_ctrl_c_gives_one_message_and_then_its_notes(capsys, error, status, message):
    error.add_note("Go on with --resume.")
    assert run_raising(error) == status
    assert capsys.readouterr() == ("", f"{message}\nGo on with --resume.\n")


def test_a_fault_of_ours_keeps_its_traceback():
    with pytest.raises(RuntimeError, match="a bug"):
        run_raising(RuntimeError("a bug"))


def test_a_full_disk_under_numbas_cache_is_not_blamed_on_the_result(tmp_path, monkeypatch, capsys):
    from numba.core import caching

    def open_on_a_full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device", "labels.csv")

    monkeypatch.setattr(caching, "open", open_on_a_full_disk, raising=False)
    assert cli.run(caching.IndexDataCacheFile(str(tmp_path), "kernel", 0).flush) == 2
    said = capsys.readouterr().err
    assert f"Numba's cache of compiled code in {tmp_path}" in said and "No space" in said and "NUMBA_CACHE_DIR" in said
    assert "labels.csv" not in said


def test_a_damaged_file_in_numbas_cache_is_named(tmp_path, capsys):
    from numba.core import caching

    (tmp_path / "kernel.nbi").write_bytes(b"cut")
    assert cli.run(lambda: caching.IndexDataCacheFile(str(tmp_path), "kernel", 0).load("key")) == 2
    assert f"in {tmp_path} is damaged. Delete" in capsys.readouterr().err


def test_an_abbreviated_option_is_a_mistake_told_in_one_line(capsys):
    parser = cli.parser("train", "Train.", [])
    parser.add_argument("--resume", action="store_true")
    assert exit_status(parser.parse_args, ["--res"]) == 2
    assert capsys.readouterr().err == ("error: unrecognized arguments: --res. See `python -m ndsb.train --help`.\n")


def test_help_ends_with_the_examples():
    assert cli.parser("x", "X.", ["x a", "x b"]).format_help().endswith("examples:\n  x a\n  x b\n")


def test_the_version_is_printed(capsys):
    assert exit_status(main, ["--version"]) == 0
    assert capsys.readouterr().out == f"ndsb {__version__}\n"


@pytest.mark.parametrize("argv", [[], ["trian"]])
def test_a_missing_or_unknown_command_gets_the_list_of_commands(capsys, argv):
    assert exit_status(main, argv) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert all(name in message for name in COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_both_spellings_of_a_command_give_the_same_help_and_import_nothing_heavy(capsys, name):
    script = (
        "import atexit, json, runpy, sys;"
        "atexit.register(lambda: json.dump(list(sys.modules), sys.stderr));"
        f"runpy.run_module('ndsb.{name}', run_name='__main__')"
    )
    done = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True, check=True)
    assert HEAVY & set(json.loads(done.stderr)) == set()
    assert f"python -m ndsb.{name}" in done.stdout.partition("\nexamples:\n")[2]

    assert exit_status(main, [name, "--help"]) == 0
    assert capsys.readouterr().out.split() == done.stdout.split()


def test_the_package_offers_the_estimator_and_imports_nothing_heavy():
    script = "import json, ndsb, sys; print(json.dumps([list(sys.modules), dir(ndsb), hasattr(ndsb, 'absent')]))"
    modules, names, has_absent = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert (HEAVY & set(modules), has_absent) == (set(), False)
    assert {"PlanktonClassifier", "load"} <= set(names)


def test_an_installed_extra_is_imported():
    assert extras.require("json", extra="gpu") is json


def test_a_missing_extra_gets_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "absent", None)
    with pytest.raises(UserError, match=r'`absent`.*pip install "ndsb-plankton\[gpu\]"'):
        extras.require("absent", extra="gpu")

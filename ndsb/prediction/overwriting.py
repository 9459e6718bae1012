"""Where results may go: never over an input, a model or a run's own files."""

from collections.abc import Sequence
from pathlib import Path

from ndsb.datasets.records import SUFFIXES
from ndsb.errors import UserError
from ndsb.model import members_of
from ndsb.support.run_files import CHECKPOINT, HISTORY, METRICS, MODEL, RECIPE, REPORT, VALIDATION

# This protects the images inside an input folder, and models and data that the command does not name.
_NOT_TABLES = (*SUFFIXES, ".zip", ".h5", ".py", ".toml")


def check_table_place(path: Path, sources: Sequence[Path], option: str = "--out") -> None:
    advice = f"Name another file for {option}, such as results.csv."
    target = path.resolve()
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is not a file. {advice}")
    _check_not_a_source(path, sources, option)
    if target.suffix.lower() in _NOT_TABLES:
        raise UserError(f"The result is a table, and {path} names a {target.suffix} file. {advice}")
    if target.name in (HISTORY, VALIDATION, METRICS, REPORT) and _holds_a_run(target.parent):
        raise UserError(f"{path} is one of its run's own files. {advice}")


def check_folder_place(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Name a folder for --out.")


def check_scores_place(folder: Path, sources: Sequence[Path]) -> None:
    check_folder_place(folder)
    if _holds_a_run(folder.resolve()):
        raise UserError(
            f"{folder} holds a run, whose own scores would be lost. "
            f"Choose another --out, such as {folder / 'evaluation'}."
        )
    for name in (VALIDATION, METRICS, REPORT):
        _check_not_a_source(folder / name, sources)


def _check_not_a_source(path: Path, sources: Sequence[Path], option: str = "--out") -> None:
    if path.exists() and any(source.exists() and source.samefile(path) for source in sources):
        raise UserError(f"This command reads {path}, and would write over it. Choose another {option}.")


def _holds_a_run(folder: Path) -> bool:
    return any((run / name).exists() for run in members_of(folder) for name in (RECIPE, MODEL, CHECKPOINT))

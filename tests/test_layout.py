"""The package's architecture, read from its source without importing it."""

import ast
from functools import cache
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "ndsb"
FILES = sorted(PACKAGE.rglob("*.py"))

# A part imports from the rows below it, or from its own row without a cycle.
ROWS = [
    {"__init__", "__main__", "train", "predict", "evaluate", "review", "compare", "export", "download"},
    {"estimator", "cluster", "reviewing", "downloading"},
    {"prediction"},
    {"training"},
    {"evaluation"},
    {"inference", "exporting"},
    {"model"},
    {"recipes", "networks"},
    {"layers", "updates", "init"},
    {"ops"},
    {"datasets"},
    {"augment", "metrics", "kernels"},
    {"cli", "errors", "support"},
]
ROW_OF = {part: row for row, parts in enumerate(ROWS) for part in parts}


def part_of(file):
    return file.relative_to(PACKAGE).parts[0].removesuffix(".py")


@cache
def nodes_of(file):
    return list(ast.walk(ast.parse(file.read_text(encoding="utf-8"))))


def imports_of(file):
    """The full name of all that `file` imports, inside functions too, as tuples of words."""
    package = ".".join(file.relative_to(PACKAGE.parent).parts[:-1])
    names = []
    for node in nodes_of(file):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return {tuple(name.split(".")) for name in names}


def parts_imported_by(file):
    names = {name[1] for name in imports_of(file) if name[0] == "ndsb" and len(name) > 1}
    return {name if name in ROW_OF else "__init__" for name in names - {"__version__"}} - {part_of(file)}


def files_importing(library):
    return [file for file in FILES if any(name[0] == library for name in imports_of(file))]


def compiles_graphs(file):
    names = imports_of(file) | {
        tuple(ast.unparse(node).split(".")) for node in nodes_of(file) if isinstance(node, ast.Attribute)
    }
    return any(name[0] == "pytensor" and name[-1] == "function" for name in names)


def test_every_part_of_the_package_has_a_row():
    assert {part_of(file) for file in FILES} - set(ROW_OF) == set()


def test_no_import_points_up_the_rows():
    upward = [
        f"{file.relative_to(PACKAGE)} imports {part}"
        for file in FILES
        for part in parts_imported_by(file)
        if ROW_OF[part] < ROW_OF[part_of(file)]
    ]
    assert upward == []


def test_imports_along_a_row_make_no_cycle():
    graph = TopologicalSorter()
    for file in FILES:
        graph.add(part_of(file), *parts_imported_by(file))
    graph.prepare()  # raises CycleError, which names the cycle


def test_nothing_below_the_ops_imports_pytensor():
    assert [file for file in files_importing("pytensor") if ROW_OF[part_of(file)] > ROW_OF["ops"]] == []


def test_nothing_imports_torch():
    assert files_importing("torch") == []


def test_only_the_backends_file_calls_pytensor_function():
    assert {file for file in FILES if compiles_graphs(file)} <= {PACKAGE / "ops" / "backends.py"}

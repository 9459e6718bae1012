import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("1-the-first-post", ["(None, 128, 5, 5)"]),
        ("2-your-own-network", ["Stopped.", "The weights are the same.", "Grad-CAM is"]),
        ("3-your-own-images", ["station 2", "corrected_low"]),
    ],
)
def test_a_notebook_runs_and_its_network_learns(name, phrases, tmp_path):
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    printed = "".join(output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", []))
    assert all(phrase in printed for phrase in phrases)
    assert float(re.search(r"alidation log loss: ([\d.]+)", printed)[1]) < 1.5

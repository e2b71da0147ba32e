import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
# What each must find in the faults that it renders.
FINDINGS = {
    "read_a_sweep.ipynb": r"step_3000 is best on psnr .* ahead of every other checkpoint",
    "diagnose_a_rollout.ipynb": r"More than 1° off from frame 2[3-5]\.",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.name for path in NOTEBOOKS.glob("*.ipynb")))
def test_a_notebook_is_kept_without_outputs_and_finds_its_fault(name, tmp_path):
    notebook = nbformat.read(NOTEBOOKS / name, as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)

    NotebookClient(notebook, timeout=300).execute(cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert re.search(FINDINGS[name], "".join(output.get("text", "") for output in outputs))
    assert any("image/png" in output.get("data", ()) for output in outputs)

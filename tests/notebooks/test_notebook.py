"""The manual's notebook runs in a real kernel, and shows what it says."""

import nbformat
import pytest
from nbclient import NotebookClient
from support import ROOT

import wavesim


@pytest.mark.quick(0)
def test_the_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(ROOT / "docs/notebook.ipynb", 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    plan, result, frame, array, curve, tree = (cell.outputs[-1].data for cell in cells)
    assert all("<table" in shown["text/html"] for shown in (plan, result, array))
    assert frame["text/html"].count("data:image/png") == 1
    assert "image/png" in curve  # pyplot still draws inline after wavesim has drawn
    assert "/traces/main" in tree["text/plain"]
    assert not [out for cell in cells for out in cell.outputs if out.get("name") == "stderr"]
    peaks = abs(wavesim.open(tmp_path / "outputs/lens").traces["main"]["p"]).max(axis=(0, 1))
    assert abs(20 * peaks.argmax() - 1380) < 100  # on the line from the source through the lens

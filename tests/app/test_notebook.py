import re

import nbformat
from nbclient import NotebookClient

from tests.app.server import ROOT

NOTEBOOK = ROOT / "notebooks/memory.ipynb"


def printed(notebook):
    return ["".join(out.get("text", "") for out in cell.outputs) for cell in notebook.cells if cell.cell_type == "code"]


def test_the_notebook_runs_with_no_key_and_shows_what_it_says(tmp_path):
    notebook = nbformat.read(NOTEBOOK, as_version=4)

    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()

    _, same_thread, new_thread, other_user, *_ = printed(notebook)
    assert "4 messages" in same_thread
    assert re.search(r"agent: .*nut.*recalled: .*nuts.*2 messages", new_thread, re.DOTALL | re.IGNORECASE)
    assert "recalled: nothing" in other_user
    assert "No thread 'monday'" in other_user


def test_the_notebook_is_committed_with_outputs_that_hold_no_path():
    outputs = printed(nbformat.read(NOTEBOOK, as_version=4))

    assert all(outputs[1:])
    assert not re.search(r"(/\w+){2}", "".join(outputs))

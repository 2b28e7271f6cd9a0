"""Each notebook runs with no key and shows what its text says. Only the first uses the local chat model."""

import re

import nbformat
import pytest
from nbclient import NotebookClient

from tests.app.server import ROOT

# What each prints and displays, in order.
SHOWS = {
    "memory": [
        "4 messages",
        r"agent: [^\n]*[Nn]ut.*recalled: [^\n]*nuts[^\n]*\n[^\n]*2 messages",
        "ben: .*recalled: nothing",
        "No thread 'monday'",
        "<table.*allergic to nuts",
        "Monday's thread: 0\nfacts: [1-9].*after erase: 0",
    ],
    "existing-agent": [
        "tuesday[^\n]*\n[^\n]*steak",
        "thursday[^\n]*\n[^\n]*vegetarian",
        "<memories>",
        "friday[^\n]*\n[^\n]*vegetarian",
        "vegetarian.\", 'monday'",
    ],
    "stores": ["oboe", r"before: \['.sqlite3'\]\nafter:  \['.lance'\]", "<table.*oboe", r"rebuilt: \['.lance'\]"],
    "facts-over-time": [
        "Lives in Porto.*Works at Tessel",
        "Lives in Leeds.*Works at Brill",
        "“I moved to Porto.”",
        r"no longer true since 2024-03-05\): \"Lives in Leeds",
        "image/png.*image/png",
    ],
    "paging": [
        "summaries written: [1-9]",
        "transcript: 84",
        "image/png",
        "recent messages: False.*Sails a ketch.*<summary>.*<memories>.*7413",
        "five lengths",
    ],
    "vault": [
        "Projects/api.md",
        "## Decisions.*Postgres.*## Lessons",
        "<vault>.*SQLite",
        "Edited by hand",
        r"\[\[Schema\]\] leads nowhere",
    ],
}


def read(name):
    return nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)


def shown(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    parts = (part for output in outputs for part in output.get("data", {"": output.get("text")}).items())
    return "\n".join(kind if kind == "image/png" else str(content) for kind, content in parts)


def assert_shows(text, patterns):
    for pattern in patterns:
        found = re.search(pattern.replace(".*", ".*?"), text, re.DOTALL)
        assert found, pattern
        text = text[found.end() :]


def test_every_notebook_is_tested():
    assert {path.stem for path in (ROOT / "notebooks").glob("*.ipynb")} == set(SHOWS)


@pytest.mark.parametrize("name", SHOWS)
def test_a_notebook_runs_with_no_key_and_shows_what_it_says(name, tmp_path):
    notebook = read(name)

    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}, coalesce_streams=True).execute()

    assert_shows(shown(notebook), SHOWS[name])


@pytest.mark.parametrize("name", SHOWS)
def test_a_notebook_is_committed_with_outputs_that_hold_no_path(name):
    text = shown(read(name))

    assert_shows(text, SHOWS[name])
    assert not re.search(r"(?<![\w<])(/[\w.-]+){2}", text)

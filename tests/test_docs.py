"""Every Python example in the manual runs as written, and the manual leaves out no setting or command."""

import re
from pathlib import Path

import pytest
import typer

from factkeep.cli import app
from factkeep.settings import Settings
from tests.examples import run_examples

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, monkeypatch):
    run_examples(page.name, examples(page), monkeypatch)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_setting_and_command_is_listed():
    settings, commands = ((ROOT / "docs" / name).read_text() for name in ("settings.md", "cli.md"))
    assert [name for name in Settings.model_fields if f"`{name}`" not in settings] == []
    assert [name for name in typer.main.get_command(app).commands if f"`{name}" not in commands] == []

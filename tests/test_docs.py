"""Every Python example in the manual runs as written, and the manual leaves out no setting or command."""

import re
from pathlib import Path

import pytest
import typer

from factkeep import Memory
from factkeep.cli import app
from factkeep.settings import Settings
from tests.providers import Provider

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def provider(monkeypatch):
    """Stands in for the paid models that examples name."""
    with Provider() as provider:
        provider.script('{"facts": []}')
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        yield


@pytest.fixture
def closing_memories(monkeypatch):
    """An example may leave its Memory for the end of the program to close."""
    made, make = [], Memory.__init__
    monkeypatch.setattr(
        Memory, "__init__", lambda self, *args, **kwargs: make(self, *args, **kwargs) or made.append(self)
    )
    yield
    for memory in made:
        memory.close()


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, provider, closing_memories):
    namespace = {"__name__": "__main__"}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), namespace)
    assert any(path.is_file() for path in Path.cwd().rglob("*"))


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

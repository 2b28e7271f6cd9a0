"""Every Python example in the manual runs as written, and the manual leaves out no setting or command."""

import re
import runpy
from pathlib import Path

import pytest
import typer

import factkeep
from factkeep.cli import app
from factkeep.settings import Settings
from tests.examples import run_examples

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=name_of)
def test_a_pages_examples_run_in_order(page, monkeypatch):
    run_examples(page.name, examples(page), monkeypatch)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_setting_and_command_is_listed():
    settings, commands = ((ROOT / "docs/reference" / name).read_text() for name in ("settings.md", "cli.md"))
    assert [name for name in Settings.model_fields if f"`{name}`" not in settings] == []
    assert [name for name in typer.main.get_command(app).commands if f"`{name}`" not in commands] == []


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in PAGES[1:] if f"({name_of(page)})" not in readme] == []


def test_the_manual_paths_that_other_files_name_exist():
    patterns = ("src/**/*.py", "src/**/*.template", "benchmarks/**/*.py", "notebooks/*.ipynb", "*.yaml", ".env.example")
    text = "\n".join(file.read_text() for pattern in patterns for file in ROOT.glob(pattern))
    named = re.findall(r"\bdocs/[\w/-]+\.md", text)
    assert named and [path for path in named if not (ROOT / path).exists()] == []


@pytest.mark.filterwarnings("ignore:::pdoc.doc", "ignore:::pdoc.doc_types")
def test_the_api_reference_is_built_from_the_docstrings(tmp_path):
    index = runpy.run_path(str(ROOT / "docs/build_api.py"))["build"](tmp_path)
    assert "factkeep.html" in index.read_text()
    front, everything = (tmp_path / "factkeep.html").read_text(), "".join(map(Path.read_text, tmp_path.rglob("*.html")))
    assert [name for name in factkeep.__all__ if f'id="{name}"' not in front] == []
    assert factkeep.Memory.search.__doc__.splitlines()[0][:40] in front

    with factkeep.Memory() as memory:
        attributes = re.findall(r"^ +(\w+): ", factkeep.Memory.__doc__.partition("Attributes:")[2], re.MULTILINE)
        classes = [type(getattr(memory, name)).__name__ for name in attributes if name != "ConfigurationError"]
    assert "Review" in classes and [name for name in classes if f'id="{name}"' not in everything] == []

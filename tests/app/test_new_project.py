"""`factkeep new`. The project is installed and served in tests/install."""

import tomllib

import pytest
from packaging.requirements import Requirement
from pathspec import GitIgnoreSpec

from factkeep import InvalidInputError
from factkeep.cli.new import new
from factkeep.graph import dev_user
from tests.app.server import ROOT


@pytest.mark.parametrize(
    ("folder", "name"), [("My Agent (2)", "my-agent-2"), ("factkeep", "my-agent"), ("记忆", "my-agent")]
)
def test_it_has_a_valid_name_and_depends_on_this_very_factkeep(tmp_path, folder, name):
    new(tmp_path / folder)
    project = tomllib.loads((tmp_path / folder / "pyproject.toml").read_text())["project"]
    assert project["name"] == name
    assert Requirement(project["dependencies"][0]).url.startswith("file://")


def test_it_overwrites_nothing_and_says_why_it_cannot_write(tmp_path):
    (tmp_path / "README.md").write_text("Mine")
    with pytest.raises(InvalidInputError, match=r"README\.md would be overwritten"):
        new(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["README.md"]
    with pytest.raises(InvalidInputError, match="Cannot write"):
        new(tmp_path / "README.md")


def test_an_image_gets_neither_keys_nor_memories(tmp_path):
    new(tmp_path)
    for project in (tmp_path, ROOT):
        left_out = GitIgnoreSpec.from_lines((project / ".dockerignore").read_text().splitlines()).match_file
        assert all(
            map(left_out, [".env", ".env.production", ".factkeep/ledger.db", "a/.factkeep/x", ".langgraph_api/x"])
        )
        assert not any(map(left_out, ["graph/app.py", "pyproject.toml", "README.md"]))


@pytest.mark.parametrize("variant", ["local", "licensed", "cloud", ""])
def test_a_deployed_server_has_no_shared_user(monkeypatch, variant):
    monkeypatch.setenv("LANGSMITH_LANGGRAPH_API_VARIANT", variant)
    assert dev_user() is None

"""The commands, as a user types them."""

import pytest
from typer.testing import CliRunner

from factkeep.cli import app
from tests.memory.maintenance.sample import closest, facts


@pytest.fixture
def run(make_memory, tmp_path):
    with make_memory() as memory:
        memory.remember("I keep bees", user_id="ana")

    def run(*arguments, folder="data"):
        command = ["--data-dir", str(tmp_path / folder), *arguments]
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return run


def test_migrate_shows_progress_and_says_what_to_change(run, make_memory, database_url, monkeypatch):
    monkeypatch.setenv("FACTKEEP_STORE", "chroma")

    output = run("migrate", "--store", "postgres", "--database-url", database_url)

    for expected in ("Copying memories", "100%", "FACTKEEP_DATABASE_URL", "Remove FACTKEEP_STORE=chroma"):
        assert expected in output
    assert facts(make_memory(database_url=database_url, store="postgres")) == {"I keep bees"}


def test_reindex_moves_to_the_configured_embedder(run, make_memory):
    assert "Done" in run("reindex")
    assert "already" in run("reindex")

    assert closest(make_memory(embeddings=None), "honey") == "I keep bees"


def test_backup_and_restore_make_a_copy(run, make_memory, tmp_path):
    run("backup", "saved.zip")
    run("restore", "saved.zip", folder="copy")

    assert facts(make_memory(data_dir=tmp_path / "copy")) == {"I keep bees"}

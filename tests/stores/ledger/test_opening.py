import secrets
import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from factkeep import ConfigurationError, Memory, StorageError
from factkeep.stores.ledger import migrations, schema
from factkeep.testing import HashEmbeddings
from tests.scan import files_holding


def test_the_migrations_build_the_schema(make_memory, storage):
    with make_memory(**storage).ledger.db.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": migrations.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []


def test_data_from_a_newer_version_is_refused_untouched(make_memory, tmp_path):
    with make_memory():
        path = tmp_path / "data" / "ledger.sqlite"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"UPDATE {migrations.VERSION_TABLE} SET version_num = '99'")
    before = path.read_bytes()
    with pytest.raises(ConfigurationError, match="Upgrade factkeep"):
        make_memory().facts(user_id="ana")
    assert path.read_bytes() == before


def test_another_embedder_of_the_same_width_is_refused_with_advice_to_reindex(make_memory):
    make_memory(embeddings=HashEmbeddings()).remember("Keeps bees", user_id="ana")
    other = make_memory(embeddings=HashEmbeddings(seed=1))
    for call in (other.search, other.add, other.remember):
        with pytest.raises(ConfigurationError, match="factkeep reindex"):
            call("ferrets", user_id="ana")
    assert (other.status().facts, other.status().messages) == (1, 0)


def test_a_key_encrypts_and_only_that_key_opens(make_memory):
    key = secrets.token_urlsafe(32)
    with make_memory(encryption_key=key) as memory:
        memory.remember("canary-plum", metadata={"tag": "canary-pear"}, user_id="canary-fig", project_id="canary-yew")
        assert files_holding(memory, "canary") == []
    assert make_memory(encryption_key=key).search("plum", user_id="canary-fig")[0].text == "canary-plum"
    for wrong, cause in [(None, "is encrypted"), (secrets.token_urlsafe(32), "Wrong"), ("hunter2", "32 bytes")]:
        with pytest.raises(ConfigurationError, match=cause):
            make_memory(encryption_key=wrong).facts(user_id="ana")


def test_a_key_is_never_accepted_for_data_that_is_not_encrypted(make_memory):
    make_memory().status()
    with pytest.raises(ConfigurationError, match="not encrypted"):
        make_memory(encryption_key=secrets.token_urlsafe(32)).status()


def test_the_default_folder_is_at_the_projects_root_private_and_ignored_by_git(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / ".env").write_bytes("\ufeffFACTKEEP_STORE=LanceDB\r\nOTHER=1\r\n".encode())
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path / "notebooks")
    with Memory() as memory:
        assert (memory.settings.data_dir, memory.settings.store) == (tmp_path / ".factkeep", "lancedb")
    assert (tmp_path / ".factkeep" / ".gitignore").read_text() == "*\n"
    assert (tmp_path / ".factkeep").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"store": "redis"}, "'chroma', 'lancedb' or 'postgres'"),
        ({"store": "postgres"}, "database_url"),
        ({"database_url": "mysql://me:hunter2@localhost/db"}, "postgresql://"),
        ({"extractor": "llm"}, "needs a model"),
        ({"extractor": object()}, "extract"),
        ({"cache": 1}, "cache_mb"),
    ],
)
def test_a_wrong_setting_gives_an_error_that_says_how_to_fix_it(make_memory, options, cause):
    with pytest.raises(ConfigurationError, match=cause) as refusal:
        make_memory(**options).status()
    assert "hunter2" not in str(refusal.value)


def test_a_data_dir_that_is_a_file_is_a_clear_error(make_memory, tmp_path):
    (tmp_path / "data").touch()
    with pytest.raises(StorageError, match="data_dir"):
        make_memory().status()

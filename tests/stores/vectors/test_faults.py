"""An index that is deleted, damaged or unreachable loses no results, and is rebuilt automatically."""

import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sqlalchemy import make_url, text

from factkeep.domain.errors import StorageError
from factkeep.stores.vectors import search
from factkeep.stores.vectors.protocol import IndexEntry
from tests.chroma_server import ChromaProcess
from tests.stores.vectors.harness import notes

EMBEDDED = pytest.mark.parametrize("backend", ["chroma", "lancedb"], indirect=True)
# Enough for Chroma to save its graph.
COUNT = 210
ROOT = Path(__file__).parents[3]


def files(folder, pattern="*"):
    return [path for path in folder.rglob(pattern) if path.is_file()]


def scramble(paths):
    assert paths
    for path in paths:
        path.write_bytes(random.Random(0).randbytes(path.stat().st_size))


def truncate(folder):
    for path in files(folder):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


DAMAGE = {
    "deleted": lambda folder: shutil.rmtree(folder.parent),
    "emptied": lambda folder: [path.unlink() for path in files(folder)],
    "scrambled": lambda folder: scramble(files(folder)),
    "truncated": truncate,
    "vectors scrambled": lambda folder: scramble(files(folder, "data_level0.bin") + files(folder, "*.lance")),
    "catalogue scrambled": lambda folder: scramble(files(folder, "*.sqlite3") + files(folder, "*.manifest")),
}


def assert_recovers(harness):
    assert harness.nearest("ana", "note 3") == harness.exact("ana", "note 3")
    harness.add("ana", ["late"])
    harness.sync()
    assert harness.nearest("ana", "late") == harness.exact("ana", "late")
    harness.sync()
    assert harness.stored("ana") == set(range(1, COUNT + 2))


@pytest.fixture
def filled(harness, monkeypatch):
    monkeypatch.setattr(search, "_MIN_ITEMS_TO_OPEN_STORE", 0)
    harness.add("ana", notes(COUNT))
    harness.sync()
    return harness


@EMBEDDED
@pytest.mark.parametrize("running", [True, False], ids=["while running", "while closed"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_folder_is_rebuilt(filled, make_harness, damage, running):
    folder = filled.folder
    if not running:
        filled.close()

    DAMAGE[damage](folder)

    harness = filled if running else make_harness()
    assert_recovers(harness)
    assert list(folder.parent.iterdir()) == [harness.folder]


@EMBEDDED
def test_a_deleted_folder_is_noticed_with_no_write_or_search(filled):
    shutil.rmtree(filled.folder)

    filled.sync()

    assert len(filled.stored("ana")) == COUNT


@EMBEDDED
def test_a_folder_deleted_beside_a_postgres_ledger_is_rebuilt_at_once(backend, make_harness, database_url):
    harness = make_harness(**backend, database_url=database_url)
    harness.add("ana", notes(COUNT))
    harness.sync()
    harness.close()

    shutil.rmtree(harness.settings.data_dir / "index")

    assert_recovers(make_harness(database_url=database_url))


@EMBEDDED
def test_a_folder_that_cannot_be_written_is_an_error_until_it_can(harness):
    obstacle = harness.settings.data_dir / "index"
    obstacle.write_text("not a folder")
    harness.add("ana", notes(COUNT))

    with pytest.raises(StorageError, match="permissions and free space"):
        harness.sync()
    assert harness.nearest("ana", "note 3") == harness.exact("ana", "note 3")

    obstacle.unlink()
    assert_recovers(harness)


def test_vectors_that_the_store_lost_silently_are_found_and_sent_again(harness, caplog):
    harness.add("ana", notes(5))
    harness.sync()
    harness.index.write([IndexEntry(harness.ledger.owner("ana").key, 4, None)])

    assert harness.nearest("ana", "note 3") == harness.exact("ana", "note 3")
    assert "lacks some" in caplog.text

    harness.sync()
    assert harness.stored("ana") == {1, 2, 3, 4, 5}


@pytest.mark.parametrize("backend", ["postgres"], indirect=True)
def test_a_dropped_postgres_table_is_rebuilt(filled):
    with filled.ledger.db.write() as connection:
        connection.execute(text(f"DROP TABLE factkeep_index_{filled.generation.name}"))

    assert_recovers(filled)


def test_a_role_that_may_not_create_the_extension_is_told_so_each_time(make_harness, database_url, caplog):
    administrator, url = make_harness(database_url=database_url, store="postgres"), make_url(database_url)
    role = f"app_{url.database}"
    with administrator.ledger.db.write() as connection:
        connection.execute(text(f"CREATE ROLE {role} LOGIN"))
        connection.execute(text(f"GRANT ALL ON SCHEMA public TO {role}"))
        connection.execute(text(f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}"))
    harness = make_harness(database_url=url.set(username=role).render_as_string(hide_password=False), store="postgres")
    harness.add("ana", notes(COUNT))

    for _ in range(2):
        with pytest.raises(StorageError, match=r"permission denied.*CREATE EXTENSION vector"):
            harness.sync()
    assert "lost" not in caplog.text

    with administrator.ledger.db.write() as connection:
        connection.execute(text("CREATE EXTENSION vector"))
    assert_recovers(harness)


@pytest.mark.parametrize("backend", ["postgres"], indirect=True)
def test_the_index_outlives_a_restart_of_postgres(filled, postgres):
    generation = filled.generation

    postgres.restart()

    assert_recovers(filled)
    assert filled.generation == generation


def test_a_chroma_server_may_stop_and_restart_with_or_without_its_data(make_harness, tmp_path, caplog):
    with ChromaProcess(tmp_path / "server") as server:
        harness = make_harness(chroma_url=server.url)
        harness.add("ana", notes(COUNT - 1))
        harness.sync()
        generation = harness.generation
        assert not (harness.settings.data_dir / "index").exists()

        server.stop()
        harness.add("ana", ["while it is down"])
        for _ in range(3):
            assert harness.nearest("ana", "note 3") == harness.exact("ana", "note 3")
        assert caplog.text.count("Searching the ledger") == 1
        for process in (harness, make_harness(chroma_url=server.url)):
            with pytest.raises(StorageError, match="FACTKEEP_CHROMA_URL"):
                process.sync()

        server.start()
        harness.sync()
        assert len(harness.stored("ana")) == COUNT
        assert harness.generation == generation

        server.stop()
        shutil.rmtree(server.folder)
        server.start()
        assert_recovers(harness)


def test_embedded_chroma_is_taken_over_when_its_owner_is_killed(make_harness):
    harness = make_harness()
    harness.add("ana", notes(COUNT))
    program = """
import sys
from factkeep.settings import Settings
from tests.stores.vectors.harness import Harness

rig = Harness(Settings.load(data_dir=sys.argv[1]))
rig.sync()
print("indexed", flush=True)
input()
"""
    command = [sys.executable, "-c", program, harness.settings.data_dir]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT) as owner:
        assert owner.stdout.readline().strip() == b"indexed"
        generation = harness.generation
        harness.add("ben", notes(1))
        harness.sync()
        assert harness.state.work().pending
        owner.kill()

    assert_recovers(harness)
    assert harness.generation == generation


@EMBEDDED
def test_a_sync_as_python_exits_is_quiet_and_harms_nothing(filled):
    generation = filled.generation
    filled.add("ben", notes(1))
    filled.close()
    program = """
import atexit, sys
from factkeep.settings import Settings
from tests.stores.vectors.harness import Harness

atexit.register(Harness(Settings.load(data_dir=sys.argv[1])).sync)
"""
    ended = subprocess.run([sys.executable, "-c", program, filled.settings.data_dir], capture_output=True, cwd=ROOT)

    assert (ended.returncode, ended.stderr) == (0, b"")
    assert filled.generation == generation

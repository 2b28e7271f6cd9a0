"""An index that is deleted, damaged or away costs no results, and comes back by itself."""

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
from tests.stores.vectors.rig import notes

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


def assert_recovers(rig):
    assert rig.nearest("ana", "note 3") == rig.exact("ana", "note 3")
    rig.add("ana", ["late"])
    rig.sync()
    assert rig.nearest("ana", "late") == rig.exact("ana", "late")
    rig.sync()
    assert rig.stored("ana") == set(range(1, COUNT + 2))


@pytest.fixture
def filled(rig, monkeypatch):
    monkeypatch.setattr(search, "_WORTH_OPENING", 0)
    rig.add("ana", notes(COUNT))
    rig.sync()
    return rig


@EMBEDDED
@pytest.mark.parametrize("running", [True, False], ids=["while running", "while closed"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_folder_is_rebuilt(filled, make_rig, damage, running):
    folder = filled.folder
    if not running:
        filled.close()

    DAMAGE[damage](folder)

    rig = filled if running else make_rig()
    assert_recovers(rig)
    assert list(folder.parent.iterdir()) == [rig.folder]


@EMBEDDED
def test_a_deleted_folder_is_noticed_with_no_write_or_search(filled):
    shutil.rmtree(filled.folder)

    filled.sync()

    assert len(filled.stored("ana")) == COUNT


@EMBEDDED
def test_a_folder_deleted_beside_a_postgres_ledger_is_rebuilt_at_once(backend, make_rig, database_url):
    rig = make_rig(**backend, database_url=database_url)
    rig.add("ana", notes(COUNT))
    rig.sync()
    rig.close()

    shutil.rmtree(rig.settings.data_dir / "index")

    assert_recovers(make_rig(database_url=database_url))


@EMBEDDED
def test_a_folder_that_cannot_be_written_is_an_error_until_it_can(rig):
    obstacle = rig.settings.data_dir / "index"
    obstacle.write_text("not a folder")
    rig.add("ana", notes(COUNT))

    with pytest.raises(StorageError, match="permissions and free space"):
        rig.sync()
    assert rig.nearest("ana", "note 3") == rig.exact("ana", "note 3")

    obstacle.unlink()
    assert_recovers(rig)


def test_vectors_that_the_store_lost_silently_are_found_and_sent_again(rig, caplog):
    rig.add("ana", notes(5))
    rig.sync()
    rig.index.write([IndexEntry(rig.ledger.owner("ana").key, 4, None)])

    assert rig.nearest("ana", "note 3") == rig.exact("ana", "note 3")
    assert "lacks some" in caplog.text

    rig.sync()
    assert rig.stored("ana") == {1, 2, 3, 4, 5}


@pytest.mark.parametrize("backend", ["postgres"], indirect=True)
def test_a_dropped_postgres_table_is_rebuilt(filled):
    with filled.ledger.db.write() as connection:
        connection.execute(text(f"DROP TABLE factkeep_index_{filled.generation.name}"))

    assert_recovers(filled)


def test_a_role_that_may_not_create_the_extension_is_told_so_each_time(make_rig, database_url, caplog):
    administrator, url = make_rig(database_url=database_url, store="postgres"), make_url(database_url)
    role = f"app_{url.database}"
    with administrator.ledger.db.write() as connection:
        connection.execute(text(f"CREATE ROLE {role} LOGIN"))
        connection.execute(text(f"GRANT ALL ON SCHEMA public TO {role}"))
        connection.execute(text(f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}"))
    rig = make_rig(database_url=url.set(username=role).render_as_string(hide_password=False), store="postgres")
    rig.add("ana", notes(COUNT))

    for _ in range(2):
        with pytest.raises(StorageError, match=r"permission denied.*CREATE EXTENSION vector"):
            rig.sync()
    assert "lost" not in caplog.text

    with administrator.ledger.db.write() as connection:
        connection.execute(text("CREATE EXTENSION vector"))
    assert_recovers(rig)


@pytest.mark.parametrize("backend", ["postgres"], indirect=True)
def test_the_index_outlives_a_restart_of_postgres(filled, postgres):
    generation = filled.generation

    postgres.restart()

    assert_recovers(filled)
    assert filled.generation == generation


def test_a_chroma_server_may_go_away_and_come_back_with_its_data_or_without(make_rig, tmp_path, caplog):
    with ChromaProcess(tmp_path / "server") as server:
        rig = make_rig(chroma_url=server.url)
        rig.add("ana", notes(COUNT - 1))
        rig.sync()
        generation = rig.generation
        assert not (rig.settings.data_dir / "index").exists()

        server.stop()
        rig.add("ana", ["while it is away"])
        for _ in range(3):
            assert rig.nearest("ana", "note 3") == rig.exact("ana", "note 3")
        assert caplog.text.count("Searching the ledger") == 1
        for process in (rig, make_rig(chroma_url=server.url)):
            with pytest.raises(StorageError, match="FACTKEEP_CHROMA_URL"):
                process.sync()

        server.start()
        rig.sync()
        assert len(rig.stored("ana")) == COUNT
        assert rig.generation == generation

        server.stop()
        shutil.rmtree(server.folder)
        server.start()
        assert_recovers(rig)


def test_embedded_chroma_is_taken_over_when_its_owner_is_killed(make_rig):
    rig = make_rig()
    rig.add("ana", notes(COUNT))
    program = """
import sys
from factkeep.settings import Settings
from tests.stores.vectors.rig import Rig

rig = Rig(Settings.load(data_dir=sys.argv[1]))
rig.sync()
print("indexed", flush=True)
input()
"""
    command = [sys.executable, "-c", program, rig.settings.data_dir]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT) as owner:
        assert owner.stdout.readline().strip() == b"indexed"
        generation = rig.generation
        rig.add("ben", notes(1))
        rig.sync()
        assert rig.state.work().pending
        owner.kill()

    assert_recovers(rig)
    assert rig.generation == generation


@EMBEDDED
def test_a_sync_as_python_exits_is_quiet_and_harms_nothing(filled):
    generation = filled.generation
    filled.add("ben", notes(1))
    filled.close()
    program = """
import atexit, sys
from factkeep.settings import Settings
from tests.stores.vectors.rig import Rig

atexit.register(Rig(Settings.load(data_dir=sys.argv[1])).sync)
"""
    ended = subprocess.run([sys.executable, "-c", program, filled.settings.data_dir], capture_output=True, cwd=ROOT)

    assert (ended.returncode, ended.stderr) == (0, b"")
    assert filled.generation == generation

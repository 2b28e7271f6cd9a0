"""`backup` is safe while in use, and `restore` destroys nothing unasked."""

import sqlite3
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from zipfile import ZipFile

import pytest

from factkeep import ConfigurationError, InvalidInputError, StorageError, build_graph
from factkeep.memory.maintenance import backup, restore
from factkeep.settings import Settings
from factkeep.testing import ScriptedChatModel
from tests.memory.maintenance.sample import KEY, closest, contents, facts, fill


@pytest.fixture
def archive(make_memory, tmp_path):
    """A backup with one fact, of a closed folder that has since gained another."""
    with make_memory() as memory:
        memory.remember("I keep bees", user_id="ana")
        memory.flush()
        backup(memory.settings, tmp_path / "backup.zip")
        memory.remember("I grow chillies", user_id="ana")
    return tmp_path / "backup.zip"


@pytest.fixture
def settings(tmp_path):
    return Settings.load(data_dir=tmp_path / "data")


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("store", "key"), [("chroma", None), ("lancedb", KEY)])
def test_a_backup_restores_everything_elsewhere(make_memory, tmp_path, settings, store, key):
    original = make_memory(store=store, encryption_key=key)
    fill(original)
    archive = tmp_path / "backup.zip"

    backup(settings, archive)
    restore(Settings.load(data_dir=tmp_path / "copy"), archive)

    copy = make_memory(data_dir=tmp_path / "copy", encryption_key=key)
    assert contents(copy) == contents(original)
    copy.flush()
    assert copy.store == store
    assert closest(copy, "desk floor 5") == "My desk is on floor 5"
    assert stat.S_IMODE(archive.stat().st_mode) == 0o600
    with ZipFile(archive) as zipped:
        assert (b"bees" in zipped.read("ledger.sqlite")) == (key is None)
        assert b"My locker" not in zipped.read("ledger.sqlite")


def test_a_backup_made_during_writes_holds_all_that_came_before_it(make_memory, tmp_path):
    memory = make_memory()
    acknowledged, started, stop = [], threading.Event(), threading.Event()

    def write():
        while not stop.is_set():
            acknowledged.append(memory.remember(f"Fact {len(acknowledged)}", user_id="ana").text)
            if len(acknowledged) == 20:
                started.set()

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            assert started.wait(60)
            before = set(acknowledged)
            backup(memory.settings, tmp_path / "backup.zip")
        finally:
            stop.set()
    writer.result()
    restore(Settings.load(data_dir=tmp_path / "copy"), tmp_path / "backup.zip")

    restored = facts(make_memory(data_dir=tmp_path / "copy"))
    assert restored >= before
    assert restored == set(acknowledged[: len(restored)])


def test_data_is_replaced_only_when_asked_and_not_while_it_is_open(make_memory, archive, settings):
    with pytest.raises(InvalidInputError, match="--replace"):
        restore(settings, archive)
    with make_memory() as running:
        assert facts(running) == {"I keep bees", "I grow chillies"}
        with pytest.raises(StorageError, match="Stop it"):
            restore(settings, archive, replace=True)

    restore(settings, archive, replace=True)

    assert facts(make_memory()) == {"I keep bees"}


@pytest.mark.parametrize("key", [None, KEY])
def test_a_restore_brings_back_no_erased_user_and_no_revoked_key_or_grant(make_memory, tmp_path, caplog, key):
    archive = tmp_path / "backup.zip"
    with make_memory(encryption_key=key) as memory:
        graph = build_graph(ScriptedChatModel(), memory=memory)
        graph.invoke({"messages": "My cousin is Zephyrine"}, {"configurable": {"thread_id": "t", "user_id": "bo"}})
        for space in ("team", "news"):
            memory.spaces.create(space, user_id="ana")
            memory.remember(f"The {space} meeting is at 9", user_id="ana", space=space)
        memory.spaces.grant("team", "cy", "read", user_id="ana")
        memory.operator.spaces.publish("news", user_id="ana")
        keys = [memory.operator.keys.create(user_id=user_id) for user_id in ("ana", "ana", "bo")]
        backup(memory.settings, archive)
        memory.operator.keys.revoke(keys[1].id)
        memory.spaces.revoke("team", "cy", user_id="ana")
        memory.operator.spaces.unpublish("news")
        memory.consent.set("off", user_id="bo")
        memory.erase(user_id="bo")
    if key:
        with pytest.raises(ConfigurationError, match=r"left out.*encrypted"):
            restore(Settings.load(data_dir=memory.settings.data_dir), archive, replace=True)

    restore(memory.settings, archive, replace=True)

    assert "are left out: 'bo'" in caplog.text
    assert not any(b"Zephyrine" in content for content in files(memory.settings.data_dir).values())
    restored = make_memory(encryption_key=key)
    assert [restored.operator.keys.user_of(one.key) for one in keys] == ["ana", None, None]
    assert [len(restored.search("meeting", user_id=user_id)) for user_id in ("ana", "cy")] == [2, 0]
    assert (restored.status(user_id="bo").messages, restored.consent.get(user_id="bo")) == (0, "off")
    assert list(restored.checkpointer.list(None)) == []


def test_a_newer_backup_keeps_the_users_and_keys_that_an_earlier_restore_dropped(
    make_memory, archive, settings, caplog
):
    with make_memory() as memory:
        keys = [memory.operator.keys.create(user_id=user_id) for user_id in ("ana", "bo")]
        backup(settings, newer := archive.with_name("newer.zip"))

    restore(settings, archive, replace=True)
    restore(settings, newer, replace=True)

    assert "the replaced data lacked: 'bo'" in caplog.text
    assert list(map(make_memory().operator.keys.user_of, (one.key for one in keys))) == ["ana", "bo"]


def test_a_wrecked_ledger_can_be_replaced(make_memory, archive, settings, caplog):
    (settings.data_dir / "ledger.sqlite").write_bytes(b"wrecked" * 1000)

    restore(settings, archive, replace=True)

    assert facts(make_memory()) == {"I keep bees"}
    assert "Repeat the erasures" in caplog.text


def rezipped(archive, change):
    with ZipFile(archive) as zipped:
        ledger = archive.parent / "edited.sqlite"
        ledger.write_bytes(zipped.read("ledger.sqlite"))
    change(ledger)
    with ZipFile(archive, "w") as zipped:
        zipped.write(ledger, "ledger.sqlite")


def from_the_future(ledger):
    with closing(sqlite3.connect(ledger)) as connection, connection:
        connection.execute("UPDATE factkeep_format SET version_num = '999'")


def with_a_hole(path):
    data = path.read_bytes()
    third = len(data) // 3
    path.write_bytes(data[:third] + b"\xff" * third + data[2 * third :])


SPOILED = {
    "missing": (lambda archive: archive.unlink(), "no file"),
    "not a zip": (lambda archive: archive.write_text("hello"), "no backup"),
    "cut short": (lambda archive: archive.write_bytes(archive.read_bytes()[:-200]), "damaged"),
    "a hole in the zip": (with_a_hole, "damaged"),
    "a hole in the ledger": (lambda archive: rezipped(archive, with_a_hole), "damaged"),
    "an empty ledger": (lambda archive: rezipped(archive, lambda ledger: ledger.write_bytes(b"")), "no ledger"),
    "another zip": (lambda archive: ZipFile(archive, "w").close(), "no ledger"),
    "newer": (lambda archive: rezipped(archive, from_the_future), "Upgrade factkeep"),
}


@pytest.mark.parametrize(("spoil", "message"), SPOILED.values(), ids=SPOILED)
def test_a_bad_backup_is_refused_and_nothing_is_touched(archive, settings, spoil, message):
    spoil(archive)
    before = files(settings.data_dir)

    with pytest.raises((InvalidInputError, ConfigurationError), match=message):
        restore(settings, archive, replace=True)

    assert files(settings.data_dir) == before


def test_backup_refuses_what_it_cannot_do_well(archive, settings, tmp_path):
    with pytest.raises(InvalidInputError, match="exists"):
        backup(settings, archive)
    with pytest.raises(StorageError, match="Choose another place"):
        backup(settings, tmp_path / "nowhere" / "backup.zip")
    with pytest.raises(ConfigurationError, match="no data"):
        backup(Settings.load(data_dir=tmp_path / "typo"), tmp_path / "other.zip")
    with pytest.raises(ConfigurationError, match="pg_dump"):
        backup(Settings.load(database_url="postgresql://127.0.0.1/unused"), tmp_path / "other.zip")

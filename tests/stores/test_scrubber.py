"""Scrubbing a file that is too large to vacuum. `SEEDS=200 KILLS=100` makes a longer run."""

import errno
import os
import re
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from random import Random

import pytest

from factkeep import Memory, StorageError, build_graph
from factkeep.stores import scrubber
from factkeep.stores.scrubber import Scrubber
from factkeep.testing import HashEmbeddings, ScriptedChatModel
from tests.scan import files_holding

SEEDS = int(os.environ.get("SEEDS", "4"))
KILLS = int(os.environ.get("KILLS", "2"))


@pytest.fixture(autouse=True)
def every_file_is_large(monkeypatch):
    monkeypatch.setattr(scrubber, "_QUICK_REWRITE_PAGES", 0)


class Churned:
    """A table and an index under random writes. Each row repeats a mark of its own, which a byte scan can find."""

    def __init__(self, folder, seed=0, setup="", page_size=1024):
        self.path, self.random, self.rows, self.made = folder / "churned.sqlite", Random(seed), {}, 0
        self.longest = page_size // 32
        self.db = sqlite3.connect(self.path, timeout=0, check_same_thread=False)
        self.db.executescript(f"""
            PRAGMA page_size={page_size}; {setup}; PRAGMA journal_mode=WAL; PRAGMA secure_delete=ON;
            PRAGMA synchronous=OFF; CREATE TABLE t (id INTEGER PRIMARY KEY, name, body); CREATE INDEX i ON t (name)""")
        self.write(2000)
        self.delete(0.3)

    def write(self, count):
        with self.db:
            for _ in range(count):
                self.made += 1
                id, mark = self.random.randrange(3000), f"<r{self.made}>"
                size = self.random.randrange(1, self.longest * self.random.choice([1] * 20 + [20]))
                self.rows[id] = (id, f"{self.random.random():.3f}{mark}", mark * size)
                self.db.execute("INSERT OR REPLACE INTO t VALUES (?, ?, ?)", self.rows[id])

    def delete(self, share):
        with self.db:
            for id in self.random.sample(sorted(self.rows), int(share * len(self.rows))):
                self.db.execute("DELETE FROM t WHERE id = ?", [self.rows.pop(id)[0]])

    def deleted(self):
        return {f"<r{n}>" for n in range(1, self.made + 1)} - {name[5:] for _, name, _ in self.rows.values()}

    def on_disk(self):
        data = b"".join(path.read_bytes() for path in self.path.parent.glob("churned.*"))
        return {mark.decode() for mark in re.findall(rb"<r\d+>", data)}

    def scrub(self, *, thorough=True):
        Scrubber(self.path, threading.Lock()).scrub(thorough=thorough)

    def is_pending(self):
        return self.db.execute("PRAGMA user_version").fetchall() == [(1,)]

    def check(self):
        with closing(sqlite3.connect(self.path)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert db.execute("SELECT * FROM t ORDER BY id").fetchall() == sorted(self.rows.values())


@pytest.fixture
def churned(tmp_path):
    made = []
    yield lambda *args, **options: made.append(Churned(tmp_path, *args, **options)) or made[-1]
    for one in made:
        one.db.close()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_scrub_removes_the_copies_that_secure_delete_leaves_and_changes_no_row(churned, seed):
    file = churned(seed, page_size=(512, 1024, 4096, 65536)[seed % 4])
    left_by_secure_delete = set()
    for _ in range(2):
        file.scrub(thorough=False)
        left_by_secure_delete |= file.deleted() & file.on_disk()
        assert file.is_pending()
        file.scrub()
        assert not file.deleted() & file.on_disk()
        assert not file.is_pending()
        file.check()
        file.write(500)
        file.delete(0.5)
    assert left_by_secure_delete


@pytest.mark.parametrize("seed", range(SEEDS))
def test_others_write_during_a_scrub_and_neither_carry_a_copy_off_nor_bring_one_back(churned, monkeypatch, seed):
    file, clear, rounds = churned(seed), scrubber._File.clear, []
    deleted = file.deleted()

    def with_writes(pages):
        for count, page in enumerate(pages):
            if count % 40 == 0:
                file.write(60)
                file.db.execute("PRAGMA wal_checkpoint").fetchall()
            yield page

    def clear_beside_a_writer(self, pages):
        rounds.append(pages)
        # This fills the writer's cache with pages that are not cleared yet.
        file.db.execute("SELECT max(body), max(name) FROM t").fetchall()
        clear(self, with_writes(pages) if len(rounds) < 3 else pages)

    monkeypatch.setattr(scrubber._File, "clear", clear_beside_a_writer)
    monkeypatch.setattr(scrubber._File, "sync", lambda _: file.write(500))
    file.scrub()
    assert not deleted & file.on_disk()
    file.write(500)
    assert not deleted & file.on_disk()
    file.check()


def test_the_file_is_not_checkpointed_while_its_pages_are_being_cleared(churned, monkeypatch):
    file, clear = churned(), scrubber._File.clear

    def clear_after_a_checkpoint(self, pages):
        monkeypatch.setattr(scrubber._File, "clear", clear)
        before = os.pread(self._descriptor, 2**24, 0)
        file.write(500)
        file.db.execute("PRAGMA wal_checkpoint").fetchall()
        assert os.pread(self._descriptor, 2**24, 0) == before
        clear(self, pages)

    monkeypatch.setattr(scrubber._File, "clear", clear_after_a_checkpoint)
    file.scrub()
    assert scrubber._File.clear is clear


def test_a_sweep_neither_waits_for_a_scrub_under_way_nor_repeats_it(churned, monkeypatch):
    file, syncs = churned(), []
    sweeper = Scrubber(file.path, threading.Lock())

    def sweep_meanwhile(_):
        syncs.append(file.is_pending())
        sweeper.finish(wait=False)

    monkeypatch.setattr(scrubber._File, "sync", sweep_meanwhile)
    file.scrub()
    sweeper.finish(wait=True)
    assert syncs == [True, True]

    file.delete(0.5)
    file.scrub(thorough=False)
    Scrubber(file.path, threading.Lock()).finish(wait=False)
    assert not file.deleted() & file.on_disk()


def test_a_copy_between_two_rows_of_a_page_is_cleared(churned):
    file = churned()
    file.db.execute("PRAGMA secure_delete=OFF")
    with file.db:
        id = min(file.rows, key=lambda id: len(file.rows[id][2]))
        file.db.execute("DELETE FROM t WHERE id = ?", [file.rows.pop(id)[0]])
    file.scrub()
    assert not file.deleted() & file.on_disk()
    file.check()


def test_a_file_with_pages_of_another_kind_is_vacuumed(churned, monkeypatch):
    file = churned(setup="PRAGMA auto_vacuum=INCREMENTAL")
    monkeypatch.delattr(scrubber._File, "clear")
    file.scrub()
    assert not file.deleted() & file.on_disk()
    file.check()


def test_a_long_reader_keeps_its_view_and_fails_the_scrub_which_stays_pending(churned, monkeypatch):
    file = churned()
    monkeypatch.setattr(scrubber, "BUSY_SECONDS", 0.1)
    with closing(sqlite3.connect(file.path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        seen = reader.execute("SELECT * FROM t").fetchall()
        file.delete(0.5)
        with pytest.raises(StorageError, match="another program is reading"):
            file.scrub()
        assert reader.execute("SELECT * FROM t").fetchall() == seen
    assert file.is_pending()
    file.scrub()
    assert not file.deleted() & file.on_disk()


def test_a_write_that_fails_halfway_harms_nothing_and_the_scrub_stays_pending(churned, monkeypatch):
    file, pwrite = churned(), os.pwrite

    def disk_fills(descriptor, data, offset):
        pwrite(descriptor, data[: len(data) // 2], offset)
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", disk_fills)
        with pytest.raises(OSError, match="No space"):
            file.scrub()
    assert file.is_pending()
    file.write(100)
    file.check()


def test_a_page_whose_header_calls_its_rows_unused_is_left_as_it_is(churned):
    file = churned()
    file.scrub()
    data = bytearray(file.path.read_bytes())
    leaf = next(at for at in range(0, len(data), 1024) if data[at] == 13 and data[at + 4] > 1)
    data[leaf + 5 : leaf + 7] = (1024).to_bytes(2)
    file.path.write_bytes(data)
    with pytest.raises(StorageError, match="damaged"):
        file.scrub()
    assert file.path.read_bytes()[leaf : leaf + 1024] == data[leaf : leaf + 1024]


def test_a_scrub_leaves_this_process_its_locks_on_the_file(churned):
    file = churned()
    file.scrub()
    # The last connection to close deletes the log, and it goes by the locks to tell that it is the last.
    script = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('SELECT 1 FROM t'); db.close()"
    subprocess.run([sys.executable, "-c", script, file.path], check=True)
    assert file.path.with_suffix(".sqlite-wal").exists()


SCRUB_FOR_EVER = """
import pathlib, sys, threading
from factkeep.stores import scrubber
scrubber._QUICK_REWRITE_PAGES = 0
while True:
    scrubber.Scrubber(pathlib.Path(sys.argv[1]), threading.Lock()).scrub(thorough=True)
    print(flush=True)
"""


def test_scrubs_in_other_processes_that_are_killed_at_any_moment_lose_no_write(churned):
    file = churned()
    file.db.executescript("PRAGMA busy_timeout=60000; PRAGMA wal_autocheckpoint=20")
    for _ in range(KILLS):
        with subprocess.Popen([sys.executable, "-c", SCRUB_FOR_EVER, file.path], stdout=subprocess.PIPE) as other:
            try:
                assert other.stdout.readline()
                for _ in range(file.random.randrange(10, 100)):
                    file.write(10)
                    file.delete(0.005)
                    time.sleep(0.002)
                assert other.poll() is None
            finally:
                other.kill()
        file.check()
    file.scrub()
    assert not file.deleted() & file.on_disk()


def test_erasing_a_user_leaves_nothing_in_the_ledger_or_the_threads_and_spares_the_others(tmp_path):
    random = Random(1)
    with Memory(tmp_path, embeddings=HashEmbeddings()) as memory:
        graph = build_graph(ScriptedChatModel(lambda _: "Noted."), memory=memory)
        for turn in range(16):
            user = ("zephyrine", "bo")[turn % 2]
            text = f"I am {user}. " + "So it goes. " * random.randrange(60)
            graph.invoke({"messages": text}, {"configurable": {"user_id": user, "thread_id": f"{user}{turn % 4}"}})
        memory.erase(user_id="zephyrine")
        assert files_holding(memory, "zephyrine") == []
        assert memory.search("I am bo", user_id="bo")
        assert len(graph.get_state({"configurable": {"thread_id": "bo1"}}).values["messages"]) == 8

"""The indexer keeps every store in step with the ledger, and answers correctly when one lags behind."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from sqlalchemy import text

from factkeep.domain.errors import ConfigurationError
from factkeep.stores.ledger import accounts, index_state
from factkeep.stores.vectors import generations, indexer, lancedb, postgres
from factkeep.stores.vectors.chroma import shard_of
from factkeep.stores.vectors.protocol import Partition, item_vectors
from tests.stores.vectors.harness import WIDTH, notes, packed, vector

EMBEDDED = pytest.mark.parametrize("backend", ["chroma", "lancedb"], indirect=True)


def test_item_vectors_computed_in_bulk_equal_those_computed_one_at_a_time():
    texts = notes(20)
    expected = np.array([vector(text) for text in texts])
    assert item_vectors([packed(text) for text in texts], WIDTH) == pytest.approx(expected, abs=1e-6)


def test_answers_are_the_same_before_and_after_changes_are_synced(harness, caplog):
    harness.add("ana", notes(40))
    harness.add("ben", notes(5))
    assert harness.nearest("ana", "note 3") == harness.exact("ana", "note 3")
    harness.sync()

    closest = harness.exact("ana", "note 3", 15)
    harness.remove("ana", closest[1:])
    harness.edit("ana", closest[0], "something else")
    harness.add("ana", ["late"])

    for _ in range(2):
        for query in ("note 3", "something else", "late"):
            assert harness.nearest("ana", query) == harness.exact("ana", query)
        harness.sync()
    assert harness.stored("ana") == set(harness.exact("ana", "", 100))
    assert not caplog.records


def test_the_store_and_not_the_ledger_finds_what_is_indexed(harness, monkeypatch):
    harness.add("ana", notes(20))
    harness.sync()
    monkeypatch.delattr(index_state.IndexState, "vectors")

    assert harness.nearest("ana", "note 3") == harness.exact("ana", "note 3")


def test_a_sync_that_is_cut_short_leaves_a_correct_watermark(harness, monkeypatch):
    monkeypatch.setattr(indexer, "_BATCH_SIZE", 7)
    monkeypatch.setattr(index_state, "_PAGE_SIZE", 4)
    for start in range(0, 20, 5):
        harness.add("ana", notes(5, start))

    with pytest.raises(ZeroDivisionError):
        harness.indexer.sync(wait=True, progress=lambda *_: 1 / 0)

    assert harness.ledger.owner("ana").indexed == 1
    assert harness.nearest("ana", "note 6", 20) == harness.exact("ana", "note 6", 20)
    harness.sync()
    assert harness.stored("ana") == set(range(1, 21))


def test_a_background_sync_waits_to_batch_changes_and_a_flush_does_not(make_harness, backend, monkeypatch):
    brief = make_harness(**backend)
    brief.add("ana", notes(1))
    brief.indexer.sync(wait=False)
    assert brief.generation.name is None

    monkeypatch.setattr(indexer, "FIRST_SYNC_DELAY_SECONDS", 0)
    harness = make_harness(**backend)
    for note in notes(3, start=1):
        harness.add("ana", [note])
        harness.indexer.sync(wait=False)
    assert harness.stored("ana") == {1, 2}
    assert harness.nearest("ana", "note 3", 1) == [4]

    harness.sync()
    assert harness.stored("ana") == {1, 2, 3, 4}


def test_a_closing_process_opens_the_store_only_for_a_removal_or_a_large_backlog(make_harness, backend, monkeypatch):
    monkeypatch.setattr(indexer, "_MIN_BACKLOG_AT_EXIT", 3)

    def leaves_work_pending(change):
        with closing(make_harness(**backend)) as harness:
            change(harness)
            harness.indexer.finish()
            return harness.state.work().pending

    assert leaves_work_pending(lambda harness: harness.add("ana", notes(2)))
    assert not leaves_work_pending(lambda harness: harness.add("ben", notes(1)))
    assert not leaves_work_pending(lambda harness: harness.remove("ana", [1]))
    assert not leaves_work_pending(lambda harness: (harness.stored("ana"), harness.add("ana", ["with the store open"])))


def test_background_work_keeps_chroma_in_memory_only_for_searches(make_harness, monkeypatch):
    for pause in ("FIRST_SYNC_DELAY_SECONDS", "SYNC_DELAY_SECONDS"):
        monkeypatch.setattr(indexer, pause, 0)
    harness = make_harness()
    for start in (0, 150):
        harness.add("ana", notes(150, start))
        harness.indexer.sync(wait=False)
        assert not harness.index._loaded

    assert len(harness.stored("ana")) == 300
    harness.add("ana", ["late"])
    harness.indexer.sync(wait=False)
    assert harness.index._loaded


def test_opening_the_store_for_one_large_owners_search_loads_the_others_too(make_harness, monkeypatch):
    monkeypatch.setattr("factkeep.stores.vectors.search._MIN_ITEMS_TO_WANT_STORE", 3)
    with closing(make_harness()) as first:
        for user in ("ana", "ben", "cy"):
            first.add(user, notes(3))
        first.sync()
    harness = make_harness()
    ana, *others = map(harness.ledger.owner, ("ana", "ben", "cy"))
    assert not harness.indexer.is_ready(ana)
    harness.sync()
    assert harness.indexer.is_ready(ana)
    assert {shard_of(owner.key) for owner in others} <= harness.index._loaded.opened.keys()


def test_an_erased_users_vectors_leave_the_store(harness):
    harness.add("ana", notes(3))
    harness.add("ben", notes(3))
    harness.sync()
    ana = harness.ledger.owner("ana")

    accounts.erase(harness.ledger, "ana")
    assert harness.indexer.nearest(ana, vector("note 0"), 5) == []
    harness.sync()

    assert harness.index.nearest(Partition(ana.key, 3), vector("note 0"), 5) == []
    assert harness.stored("ben") == {1, 2, 3}
    assert not harness.state.work().pending


def holds_vector(harness, text):
    # Sums may round differently in bulk, so this looks for the bytes that the indexer itself makes.
    marker = item_vectors([packed(text), packed("note 0"), packed("note 1")], WIDTH)[0].tobytes()[:64]
    files = [path for path in harness.settings.data_dir.rglob("*") if path.is_file() and "ledger" not in path.name]
    return any(marker in path.read_bytes() for path in files)


@EMBEDDED
@pytest.mark.parametrize("by_another_process", [False, True])
@pytest.mark.parametrize("how", ["remove", "edit", "erase"])
def test_compaction_clears_a_removed_vector_off_the_disk(harness, make_harness, how, by_another_process):
    harness.add("ana", ["secret", *notes(250 if how != "erase" else 3)])
    harness.add("ben", notes(250))
    harness.sync()
    assert holds_vector(harness, "secret")

    {
        "remove": lambda: harness.remove("ana", [1]),
        "edit": lambda: harness.edit("ana", 1, "harmless"),
        "erase": lambda: accounts.erase(harness.ledger, "ana"),
    }[how]()
    (make_harness() if by_another_process else harness).indexer.compact()

    assert not holds_vector(harness, "secret")
    harness.sync()
    assert len(harness.stored("ben")) == 250


@EMBEDDED
@pytest.mark.parametrize("erased", [False, True])
def test_a_removed_vector_leaves_the_disk_automatically_within_a_day(
    harness, make_harness, backend, monkeypatch, erased
):
    harness.add("ana", ["secret", *notes(3)])
    harness.add("ben", notes(30))
    harness.sync()
    accounts.erase(harness.ledger, "ana") if erased else harness.remove("ana", [1])
    harness.sync()
    harness.close()
    assert holds_vector(harness, "secret")

    monkeypatch.setattr(indexer, "COMPACT_AFTER_SECONDS", 0)
    monkeypatch.setattr(indexer, "FIRST_SYNC_DELAY_SECONDS", 0)
    tomorrow = make_harness(**backend)
    tomorrow.indexer.sync(wait=False)

    assert not holds_vector(harness, "secret")
    assert len(tomorrow.stored("ben")) == 30
    assert erased or len(tomorrow.stored("ana")) == 3


def test_compacting_chroma_rebuilds_only_the_collection_that_lost_a_vector(make_harness):
    harness, users = make_harness(), ("ana", "ben", "cem", "dan", "eva")
    for user in users:
        harness.add(user, notes(3))
    harness.sync()
    generation, shards = harness.generation, {user: shard_of(harness.ledger.owner(user).key) for user in users}
    harness.remove("ana", [1])

    harness.indexer.compact()

    assert harness.generation == generation
    assert all(bool(harness.ledger.owner(user).indexed) == (shards[user] != shards["ana"]) for user in users)
    harness.sync()
    assert [harness.stored(user) for user in users] == [{2, 3}, *[{1, 2, 3}] * 4]


@pytest.mark.parametrize("backend", ["lancedb"], indirect=True)
def test_compaction_leaves_no_quantised_copy_either(harness, monkeypatch):
    monkeypatch.setattr(lancedb, "QUANTISE_MIN_ITEMS", 300)
    harness.add("ana", notes(300))
    harness.add("ben", notes(300))
    harness.sync()
    [before] = [index.index_uuid for index in harness.index._table.list_indices() if index.columns == ["vector"]]
    assert list(harness.folder.rglob(f"{before}/*"))

    accounts.erase(harness.ledger, "ana")
    harness.indexer.compact()

    assert not list(harness.folder.rglob(f"{before}/*"))
    assert harness.nearest("ben", "note 3", 1) == [4]

    harness.remove("ben", range(1, 301))
    harness.indexer.compact()
    assert harness.stored("ben") == set()


def test_compaction_with_nothing_removed_keeps_the_index(harness):
    harness.add("ana", notes(3))
    harness.sync()
    generation = harness.generation
    harness.edit("ana", 1, "note 0")

    harness.indexer.compact()

    assert harness.generation == generation


@pytest.mark.parametrize("backend", ["lancedb"], indirect=True)
def test_lancedb_merges_its_small_writes(harness):
    for note in notes(50):
        harness.add("ana", [note])
        harness.sync()

    assert harness.index._table.stats()["fragment_stats"]["num_fragments"] <= 17


@pytest.mark.parametrize("backend", ["lancedb"], indirect=True)
def test_lancedb_keeps_merging_once_it_has_a_quantised_copy(harness, monkeypatch):
    for name, value in {"QUANTISE_MIN_ITEMS": 300, "_MAX_UNINDEXED_ROWS": 1, "_MAX_SEGMENTS": 3}.items():
        monkeypatch.setattr(lancedb, name, value)
    harness.add("ana", notes(300))
    for note in notes(10, start=300):
        harness.add("ana", [note])
        harness.sync()

    assert 1 <= lancedb._quantised_segments(harness.index._table.list_indices()) <= 3
    assert harness.index._table.stats()["fragment_stats"]["num_fragments"] <= 4
    assert harness.nearest("ana", "note 305", 1) == [306]


@pytest.mark.parametrize("backend", ["postgres"], indirect=True)
def test_postgres_gives_only_a_large_owner_a_graph_and_uses_it(harness, monkeypatch):
    monkeypatch.setattr(postgres, "HNSW_MIN_ITEMS", 200)
    harness.add("ana", notes(200))
    harness.add("ben", notes(20))
    harness.sync()

    assert harness.nearest("ana", "note 3", 1) == [4]

    with harness.ledger.db.read() as connection:
        connection.execute(text("SELECT pg_stat_force_next_flush()"))
        scans = text("SELECT idx_scan FROM pg_stat_user_indexes WHERE pg_get_indexdef(indexrelid) ~ 'USING hnsw'")
        assert connection.scalars(scans).all() == [1]


def test_opening_with_another_store_rebuilds_there_and_deletes_the_old_index(make_harness, database_url):
    first = make_harness(database_url=database_url)
    first.add("ana", notes(10))
    first.sync()
    assert first.indexer.store == "chroma"

    for store in ("lancedb", "postgres", "chroma"):
        harness = make_harness(database_url=database_url, store=store)
        assert harness.indexer.store == store
        assert harness.nearest("ana", "note 3") == harness.exact("ana", "note 3")
        harness.sync()
        assert harness.stored("ana") == set(range(1, 11))
        assert make_harness(database_url=database_url).indexer.store == store

    assert list(harness.folder.parent.iterdir()) == [harness.folder]
    with harness.ledger.db.read() as connection:
        assert not connection.scalar(text("SELECT count(*) FROM pg_tables WHERE tablename ~ 'factkeep_index'"))


def test_a_running_process_follows_a_move_and_does_not_undo_it(make_harness):
    old = make_harness(store="chroma")
    old.add("ana", notes(3))
    old.sync()
    new = make_harness(store="lancedb")
    new.sync()
    generation = new.generation

    old.add("ana", ["late"])
    old.sync()

    assert old.generation == generation
    assert old.indexer.store == "lancedb"
    assert new.stored("ana") == {1, 2, 3, 4}


def test_a_store_that_is_not_installed_is_refused_and_the_index_is_kept(make_harness, monkeypatch):
    harness = make_harness()
    harness.add("ana", notes(3))
    harness.sync()
    monkeypatch.setattr(generations, "find_spec", lambda name: None)

    with pytest.raises(ConfigurationError, match=r'pip install "\.\[lancedb\]"'):
        make_harness(store="lancedb").sync()

    assert harness.stored("ana") == {1, 2, 3}


def test_embedded_chroma_is_left_to_its_owner_until_the_owner_closes(make_harness):
    owner, guest = make_harness(), make_harness()
    owner.add("ana", notes(3))
    owner.sync()
    generation = owner.generation

    guest.add("ana", ["late"])
    guest.sync()
    assert guest.state.work().pending
    assert guest.nearest("ana", "late", 1) == owner.nearest("ana", "late", 1) == [4]

    owner.close()
    guest.sync()
    assert guest.stored("ana") == {1, 2, 3, 4}
    assert guest.generation == generation


@EMBEDDED
def test_machines_that_share_only_a_ledger_do_not_fight_over_the_index(
    backend, make_harness, database_url, tmp_path, monkeypatch
):
    here = make_harness(**backend, database_url=database_url)
    there = make_harness(**backend, database_url=database_url, data_dir=tmp_path / "there")
    here.add("ana", notes(3))
    here.sync()
    generation, folder = here.generation, here.folder

    for note in notes(3, start=3):
        there.add("ana", [note])
        there.sync()
        assert there.nearest("ana", note) == there.exact("ana", note)
        here.sync()
    assert here.generation == generation

    monkeypatch.setattr(generations, "ABANDONED_SECONDS", 0)
    there.add("ana", ["while the first machine is down"])
    there.sync()
    here.sync()
    assert there.stored("ana") == set(range(1, 8))
    assert not folder.exists()


def test_searches_stay_correct_while_others_write_sync_and_compact(harness, make_harness, backend):
    other = make_harness(**backend)
    harness.add("ana", notes(30))
    harness.sync()
    expected = harness.exact("ana", "note 3")

    def churn(writer, user):
        for key, note in enumerate(notes(6), 1):
            writer.add(user, [note])
            writer.sync()
            if key % 3 == 0:
                writer.remove(user, [key])
                writer.indexer.compact()

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(churn, harness, "ben"), pool.submit(churn, other, "cem")]
        while not all(writer.done() for writer in writers):
            assert harness.nearest("ana", "note 3") == other.nearest("ana", "note 3") == expected
    for writer in writers:
        writer.result()

    other.close()
    harness.sync()
    assert harness.stored("ben") == harness.stored("cem") == {1, 2, 4, 5}


@EMBEDDED
def test_an_idle_sync_and_a_small_search_import_no_store(harness):
    harness.add("ana", notes(3))
    harness.sync()
    harness.close()
    program = """
import sys
import numpy as np
from factkeep.models.embedder import Embedder
from factkeep.settings import Settings
from factkeep.stores.vectors.indexer import Indexer
from factkeep.stores.ledger import Ledger

settings = Settings.load(data_dir=sys.argv[1])
ledger = Ledger(settings, Embedder(None))
indexer = Indexer(ledger, settings)
indexer.sync(wait=True)
with ledger.read("ana") as read:
    assert len(indexer.nearest(read.owner, np.ones(64, np.float32), 5)) == 3
assert not {"chromadb", "lancedb", "langchain", "langchain_core", "psycopg"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program, harness.settings.data_dir], check=True)

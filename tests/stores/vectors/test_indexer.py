"""The indexer keeps every store in step with the ledger, and answers rightly when it is not."""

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
from factkeep.stores.vectors import generations as backends
from factkeep.stores.vectors import indexer as feed
from factkeep.stores.vectors import indexer as removals
from factkeep.stores.vectors.chroma import shard_of
from factkeep.stores.vectors.protocol import Partition, wholes
from tests.stores.vectors.rig import WIDTH, notes, packed, vector

EMBEDDED = pytest.mark.parametrize("backend", ["chroma", "lancedb"], indirect=True)


def test_vectors_made_in_bulk_are_the_embedders_own():
    texts = notes(20)
    expected = np.array([vector(text) for text in texts])
    assert wholes([packed(text) for text in texts], WIDTH) == pytest.approx(expected, abs=1e-6)


def test_answers_are_the_same_before_and_after_the_store_hears_of_changes(rig, caplog):
    rig.add("ana", notes(40))
    rig.add("ben", notes(5))
    assert rig.nearest("ana", "note 3") == rig.exact("ana", "note 3")
    rig.sync()

    closest = rig.exact("ana", "note 3", 15)
    rig.remove("ana", closest[1:])
    rig.edit("ana", closest[0], "something else")
    rig.add("ana", ["late"])

    for _ in range(2):
        for query in ("note 3", "something else", "late"):
            assert rig.nearest("ana", query) == rig.exact("ana", query)
        rig.sync()
    assert rig.stored("ana") == set(rig.exact("ana", "", 100))
    assert not caplog.records


def test_the_store_and_not_the_ledger_finds_what_is_indexed(rig, monkeypatch):
    rig.add("ana", notes(20))
    rig.sync()
    monkeypatch.delattr(index_state.IndexState, "vectors")

    assert rig.nearest("ana", "note 3") == rig.exact("ana", "note 3")


def test_a_sync_that_is_cut_short_leaves_a_true_watermark(rig, monkeypatch):
    monkeypatch.setattr(feed, "_BATCH", 7)
    monkeypatch.setattr(index_state, "_PAGE_SIZE", 4)
    for start in range(0, 20, 5):
        rig.add("ana", notes(5, start))

    with pytest.raises(ZeroDivisionError):
        rig.indexer.sync(wait=True, progress=lambda *_: 1 / 0)

    assert rig.ledger.owner("ana").indexed == 1
    assert rig.nearest("ana", "note 6", 20) == rig.exact("ana", "note 6", 20)
    rig.sync()
    assert rig.stored("ana") == set(range(1, 21))


def test_background_work_lets_changes_gather_and_a_flush_does_not(make_rig, backend, monkeypatch):
    brief = make_rig(**backend)
    brief.add("ana", notes(1))
    brief.indexer.sync(wait=False)
    assert brief.generation.name is None

    monkeypatch.setattr(indexer, "STARTING_SECONDS", 0)
    rig = make_rig(**backend)
    for note in notes(3, start=1):
        rig.add("ana", [note])
        rig.indexer.sync(wait=False)
    assert rig.stored("ana") == {1, 2}
    assert rig.nearest("ana", "note 3", 1) == [4]

    rig.sync()
    assert rig.stored("ana") == {1, 2, 3, 4}


def test_a_closing_process_opens_the_store_only_for_a_removal_or_a_large_backlog(make_rig, backend, monkeypatch):
    monkeypatch.setattr(indexer, "_WORTH_FEEDING", 3)

    def is_left_by(change):
        with closing(make_rig(**backend)) as rig:
            change(rig)
            rig.indexer.finish()
            return rig.state.work().pending

    assert is_left_by(lambda rig: rig.add("ana", notes(2)))
    assert not is_left_by(lambda rig: rig.add("ben", notes(1)))
    assert not is_left_by(lambda rig: rig.remove("ana", [1]))
    assert not is_left_by(lambda rig: (rig.stored("ana"), rig.add("ana", ["with the store open"])))


def test_background_work_keeps_chroma_in_memory_only_for_searches(make_rig, monkeypatch):
    for pause in ("STARTING_SECONDS", "GATHERING_SECONDS"):
        monkeypatch.setattr(indexer, pause, 0)
    rig = make_rig()
    for start in (0, 150):
        rig.add("ana", notes(150, start))
        rig.indexer.sync(wait=False)
        assert not rig.index._loaded

    assert len(rig.stored("ana")) == 300
    rig.add("ana", ["late"])
    rig.indexer.sync(wait=False)
    assert rig.index._loaded


def test_an_erased_users_vectors_leave_the_store(rig):
    rig.add("ana", notes(3))
    rig.add("ben", notes(3))
    rig.sync()
    ana = rig.ledger.owner("ana")

    accounts.erase(rig.ledger, "ana")
    assert rig.indexer.nearest(ana, vector("note 0"), 5) == []
    rig.sync()

    assert rig.index.nearest(Partition(ana.key, 3), vector("note 0"), 5) == []
    assert rig.stored("ben") == {1, 2, 3}
    assert not rig.state.work().pending


def holds_vector(rig, text):
    # Sums may round differently in bulk, so this looks for the bytes that the indexer itself makes.
    marker = wholes([packed(text), packed("note 0"), packed("note 1")], WIDTH)[0].tobytes()[:64]
    files = [path for path in rig.settings.data_dir.rglob("*") if path.is_file() and "ledger" not in path.name]
    return any(marker in path.read_bytes() for path in files)


@EMBEDDED
@pytest.mark.parametrize("by_another_process", [False, True])
@pytest.mark.parametrize("how", ["remove", "edit", "erase"])
def test_compaction_clears_a_removed_vector_off_the_disk(rig, make_rig, how, by_another_process):
    rig.add("ana", ["secret", *notes(250 if how != "erase" else 3)])
    rig.add("ben", notes(250))
    rig.sync()
    assert holds_vector(rig, "secret")

    {
        "remove": lambda: rig.remove("ana", [1]),
        "edit": lambda: rig.edit("ana", 1, "harmless"),
        "erase": lambda: accounts.erase(rig.ledger, "ana"),
    }[how]()
    (make_rig() if by_another_process else rig).indexer.compact()

    assert not holds_vector(rig, "secret")
    rig.sync()
    assert len(rig.stored("ben")) == 250


@EMBEDDED
def test_a_removed_vector_leaves_the_disk_within_a_day_unasked(rig, make_rig, backend, monkeypatch):
    rig.add("ana", ["secret", *notes(30)])
    rig.sync()
    rig.remove("ana", [1])
    rig.sync()
    rig.close()
    assert holds_vector(rig, "secret")

    monkeypatch.setattr(removals, "OVERDUE_SECONDS", 0)
    monkeypatch.setattr(indexer, "STARTING_SECONDS", 0)
    tomorrow = make_rig(**backend)
    tomorrow.indexer.sync(wait=False)

    assert not holds_vector(rig, "secret")
    assert len(tomorrow.stored("ana")) == 30


def test_compacting_chroma_rebuilds_only_the_collection_that_lost_a_vector(make_rig):
    rig, users = make_rig(), ("ana", "ben", "cem", "dan", "eva")
    for user in users:
        rig.add(user, notes(3))
    rig.sync()
    generation, shards = rig.generation, {user: shard_of(rig.ledger.owner(user).key) for user in users}
    rig.remove("ana", [1])

    rig.indexer.compact()

    assert rig.generation == generation
    assert all(bool(rig.ledger.owner(user).indexed) == (shards[user] != shards["ana"]) for user in users)
    rig.sync()
    assert [rig.stored(user) for user in users] == [{2, 3}, *[{1, 2, 3}] * 4]


@pytest.mark.parametrize("backend", ["lancedb"], indirect=True)
def test_compaction_leaves_no_quantised_copy_either(rig, monkeypatch):
    monkeypatch.setattr(lancedb, "QUANTISED_SIZE", 300)
    rig.add("ana", notes(300))
    rig.add("ben", notes(300))
    rig.sync()
    [before] = [index.index_uuid for index in rig.index._table.list_indices() if index.columns == ["vector"]]
    assert list(rig.folder.rglob(f"{before}/*"))

    accounts.erase(rig.ledger, "ana")
    rig.indexer.compact()

    assert not list(rig.folder.rglob(f"{before}/*"))
    assert rig.nearest("ben", "note 3", 1) == [4]

    rig.remove("ben", range(1, 301))
    rig.indexer.compact()
    assert rig.stored("ben") == set()


def test_compaction_with_nothing_removed_keeps_the_index(rig):
    rig.add("ana", notes(3))
    rig.sync()
    generation = rig.generation
    rig.edit("ana", 1, "note 0")

    rig.indexer.compact()

    assert rig.generation == generation


@pytest.mark.parametrize("backend", ["lancedb"], indirect=True)
def test_lancedb_merges_its_small_writes(rig):
    for note in notes(50):
        rig.add("ana", [note])
        rig.sync()

    assert rig.index._table.stats()["fragment_stats"]["num_fragments"] <= 17


@pytest.mark.parametrize("backend", ["lancedb"], indirect=True)
def test_lancedb_keeps_merging_once_it_has_a_quantised_copy(rig, monkeypatch):
    for name, value in {"QUANTISED_SIZE": 300, "_LOOSE_ROWS": 1, "_MOST_SEGMENTS": 3}.items():
        monkeypatch.setattr(lancedb, name, value)
    rig.add("ana", notes(300))
    for note in notes(10, start=300):
        rig.add("ana", [note])
        rig.sync()

    assert 1 <= lancedb._quantised_segments(rig.index._table.list_indices()) <= 3
    assert rig.index._table.stats()["fragment_stats"]["num_fragments"] <= 4
    assert rig.nearest("ana", "note 305", 1) == [306]


@pytest.mark.parametrize("backend", ["postgres"], indirect=True)
def test_postgres_gives_only_a_large_owner_a_graph_and_uses_it(rig, monkeypatch):
    monkeypatch.setattr(postgres, "GRAPH_SIZE", 200)
    rig.add("ana", notes(200))
    rig.add("ben", notes(20))
    rig.sync()

    assert rig.nearest("ana", "note 3", 1) == [4]

    with rig.ledger.db.read() as connection:
        connection.execute(text("SELECT pg_stat_force_next_flush()"))
        scans = text("SELECT idx_scan FROM pg_stat_user_indexes WHERE pg_get_indexdef(indexrelid) ~ 'USING hnsw'")
        assert connection.scalars(scans).all() == [1]


def test_opening_with_another_store_rebuilds_there_and_deletes_the_old_index(make_rig, database_url):
    first = make_rig(database_url=database_url)
    first.add("ana", notes(10))
    first.sync()
    assert first.indexer.store == "chroma"

    for store in ("lancedb", "postgres", "chroma"):
        rig = make_rig(database_url=database_url, store=store)
        assert rig.indexer.store == store
        assert rig.nearest("ana", "note 3") == rig.exact("ana", "note 3")
        rig.sync()
        assert rig.stored("ana") == set(range(1, 11))
        assert make_rig(database_url=database_url).indexer.store == store

    assert list(rig.folder.parent.iterdir()) == [rig.folder]
    with rig.ledger.db.read() as connection:
        assert not connection.scalar(text("SELECT count(*) FROM pg_tables WHERE tablename ~ 'factkeep_index'"))


def test_a_running_process_follows_a_move_and_does_not_undo_it(make_rig):
    old = make_rig(store="chroma")
    old.add("ana", notes(3))
    old.sync()
    new = make_rig(store="lancedb")
    new.sync()
    generation = new.generation

    old.add("ana", ["late"])
    old.sync()

    assert old.generation == generation
    assert old.indexer.store == "lancedb"
    assert new.stored("ana") == {1, 2, 3, 4}


def test_a_store_that_is_not_installed_is_refused_and_the_index_is_kept(make_rig, monkeypatch):
    rig = make_rig()
    rig.add("ana", notes(3))
    rig.sync()
    monkeypatch.setattr(backends, "find_spec", lambda name: None)

    with pytest.raises(ConfigurationError, match=r'pip install "\.\[lancedb\]"'):
        make_rig(store="lancedb").sync()

    assert rig.stored("ana") == {1, 2, 3}


def test_embedded_chroma_is_left_to_its_owner_until_the_owner_closes(make_rig):
    owner, guest = make_rig(), make_rig()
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
    backend, make_rig, database_url, tmp_path, monkeypatch
):
    here = make_rig(**backend, database_url=database_url)
    there = make_rig(**backend, database_url=database_url, data_dir=tmp_path / "there")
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


def test_searches_stay_right_while_others_write_sync_and_compact(rig, make_rig, backend):
    other = make_rig(**backend)
    rig.add("ana", notes(30))
    rig.sync()
    expected = rig.exact("ana", "note 3")

    def churn(writer, user):
        for key, note in enumerate(notes(6), 1):
            writer.add(user, [note])
            writer.sync()
            if key % 3 == 0:
                writer.remove(user, [key])
                writer.indexer.compact()

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(churn, rig, "ben"), pool.submit(churn, other, "cem")]
        while not all(writer.done() for writer in writers):
            assert rig.nearest("ana", "note 3") == other.nearest("ana", "note 3") == expected
    for writer in writers:
        writer.result()

    other.close()
    rig.sync()
    assert rig.stored("ben") == rig.stored("cem") == {1, 2, 4, 5}


@EMBEDDED
def test_an_idle_sync_and_a_small_search_import_no_store(rig):
    rig.add("ana", notes(3))
    rig.sync()
    rig.close()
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
    subprocess.run([sys.executable, "-c", program, rig.settings.data_dir], check=True)

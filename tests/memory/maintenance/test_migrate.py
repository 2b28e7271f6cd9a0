"""`migrate` moves everything, beside a running app, without the embedder."""

import pytest
from langgraph.types import Command

from factkeep import ConfigurationError, StorageError
from factkeep.graph.store import MemoryStore
from factkeep.memory.maintenance import backup, migrate, rekey
from factkeep.settings import Settings
from tests.memory.maintenance.sample import KEY, THREAD, closest, contents, conversation, facts, fill, interrupted, once


def with_no_embedder(memory):
    return memory.settings.model_copy(update={"embeddings": "no-such-provider:model"})


def test_the_index_moves_through_every_store_beside_a_running_app(make_memory, database_url):
    memory = make_memory(database_url=database_url)
    memory.remember("I keep bees", user_id="ana")
    memory.flush()

    for store in ("lancedb", "postgres", "chroma"):
        meanwhile = once("Indexing", lambda store=store: memory.remember(f"Moved to {store}", user_id="ana"))

        assert migrate(with_no_embedder(memory), store=store, progress=meanwhile) == store

        assert memory.ledger.owner("ana").indexed > 0
        assert memory.store == store
        assert closest(memory, "bees") == "I keep bees"
        assert closest(memory, f"Moved to {store}") == f"Moved to {store}"


@pytest.mark.parametrize(("store", "key"), [("postgres", None), ("lancedb", KEY)])
def test_everything_moves_to_postgres(make_memory, database_url, store, key):
    old = make_memory(encryption_key=key)
    fill(old)
    before = contents(old)
    steps = set()

    migrate(with_no_embedder(old), store=store, database_url=database_url, progress=lambda step, *_: steps.add(step))

    new = make_memory(database_url=database_url, encryption_key=key)
    assert contents(new) == before
    assert steps == {"Copying memories", "Copying threads", "Indexing"}
    assert new.store == store
    assert new.ledger.owner("ana").indexed == new.ledger.owner("ana").version
    resumed = conversation(new).invoke(Command(resume="yes"), THREAD)
    assert (resumed["said"][-2:], resumed["log"]) == (["ask", "yes"], [1, 3, 5, 7])
    new.flush()
    assert "I play the oboe" in facts(new)
    assert not list(old.settings.data_dir.glob("index/*/chroma.sqlite3"))


def test_what_is_written_or_erased_during_the_copy_moves_too(make_memory, database_url):
    old = make_memory()
    fill(old)
    gone = {"configurable": {"thread_id": "t0"}}
    conversation(old).invoke({"said": ["hello"]}, gone)

    def meanwhile():
        old.remember("I grow chillies", user_id="ana")
        old.remember("I am new here", user_id="cem")
        old.erase(user_id="ben")
        old.checkpointer.delete_thread("t0")
        conversation(old).invoke(Command(resume="yes"), THREAD)

    migrate(old.settings, database_url=database_url, progress=once("Copying threads", meanwhile))

    new = make_memory(database_url=database_url)
    assert "I grow chillies" in facts(new)
    assert (facts(new, "ben"), facts(new, "cem")) == (set(), {"I am new here"})
    assert new.status() == old.status()
    assert new.checkpointer.get(gone) is None
    assert conversation(new).get_state(THREAD).values["said"][-1] == "yes"


def test_the_abandoned_files_refuse_every_write_and_say_why(make_memory, database_url):
    running = make_memory()
    fill(running)

    migrate(running.settings, database_url=database_url)

    for memory in (running, make_memory()):
        for write in (
            lambda memory: memory.add("Lost?", user_id="ana"),
            lambda memory: memory.remember("Lost?", user_id="cem"),
            lambda memory: memory.erase(user_id="ana"),
            lambda memory: MemoryStore(memory).put(("apps",), "second", {}),
            lambda memory: conversation(memory).invoke({"said": ["hello"]}, THREAD),
        ):
            with pytest.raises(StorageError, match="moved to Postgres"):
                write(memory)


def test_the_abandoned_files_are_not_opened_again_and_doctor_says_to_delete_them(make_memory, database_url, tmp_path):
    with make_memory() as old:
        old.remember("I keep bees", user_id="ana")

    migrate(old.settings, store="postgres", database_url=database_url)

    for use in (
        lambda: make_memory().search("bees", user_id="ana"),
        lambda: backup(old.settings, tmp_path / "stale.zip"),
        lambda: rekey(old.settings, KEY),
        lambda: migrate(old.settings),
    ):
        with pytest.raises(StorageError, match=r"moved to Postgres\. Set FACTKEEP_DATABASE_URL"):
            use()
    new = make_memory(database_url=database_url)
    [finding] = new.vault.doctor(user_id="ana").findings
    assert "Delete ledger.sqlite*" in finding.message
    for path in old.settings.data_dir.glob("*.sqlite*"):
        path.unlink()
    assert not new.vault.doctor(user_id="ana").findings


@pytest.mark.parametrize("step", ["Copying memories", "Copying threads", "Indexing"])
def test_an_interrupted_move_can_be_run_again(make_memory, database_url, step):
    old = make_memory()
    fill(old)
    with pytest.raises(KeyboardInterrupt):
        migrate(old.settings, store="postgres", database_url=database_url, progress=once(step, interrupted))
    in_use = make_memory(database_url=database_url) if step == "Indexing" else old
    in_use.remember("I grow chillies", user_id="ana")
    before = contents(in_use)

    migrate(old.settings, store="postgres", database_url=database_url)

    assert contents(make_memory(database_url=database_url)) == before


def test_a_database_that_is_in_use_is_refused_and_both_sides_are_kept(make_memory, database_url):
    old, other = make_memory(), make_memory(database_url=database_url, store="postgres")
    old.remember("I keep bees", user_id="ana")
    assert facts(other) == set()
    with pytest.raises(ConfigurationError, match="has that database open"):
        migrate(old.settings, database_url=database_url)

    other.remember("I keep ferrets", user_id="ana")
    with pytest.raises(ConfigurationError, match="already holds factkeep data"):
        migrate(old.settings, database_url=database_url)

    old.remember("I grow chillies", user_id="ana")
    assert (facts(old), facts(other)) == ({"I keep bees", "I grow chillies"}, {"I keep ferrets"})


def test_a_database_that_was_only_looked_at_counts_as_empty(make_memory, database_url):
    make_memory().remember("I keep bees", user_id="ana")
    with make_memory(database_url=database_url) as early:
        early.status()

    migrate(early.settings, store="postgres", database_url=database_url)

    assert facts(make_memory(database_url=database_url)) == {"I keep bees"}


def test_what_cannot_be_done_is_refused_with_the_cure(make_memory, tmp_path):
    memory = make_memory()
    memory.remember("I keep bees", user_id="ana")

    with pytest.raises(ConfigurationError, match="--database-url"):
        migrate(memory.settings, store="postgres")
    with pytest.raises(ConfigurationError, match="must look like"):
        migrate(memory.settings, database_url="nonsense")
    with pytest.raises(ConfigurationError, match="no data"):
        migrate(Settings.load(data_dir=tmp_path / "typo"))
    with memory.ledger.db.lock("maintenance", wait=True), pytest.raises(StorageError, match="Another migrate"):
        migrate(memory.settings)

    assert not (tmp_path / "typo").exists()

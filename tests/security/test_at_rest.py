"""What can be read off the disk, or out of a dump of Postgres."""

import os
import secrets
import subprocess

import numpy as np
import psycopg
import pytest
from typer.testing import CliRunner

from factkeep import ConfigurationError, build_graph
from factkeep.cli import app
from factkeep.graph import MemoryStore, facts_namespace
from factkeep.memory.maintenance import rekey
from factkeep.models.embedder import whole
from factkeep.testing import HashEmbeddings, ScriptedChatModel
from tests.postgres import program

MARKER = "canary-plum-73914"


class Dense(HashEmbeddings):
    """Vectors with no run of zeros, which any file would seem to hold."""

    def embed_query(self, text):
        return np.random.default_rng(list(text.encode())).normal(size=64).tolist()


@pytest.fixture
def open_memory(make_memory, storage):
    return lambda **options: make_memory(embeddings=Dense(), workers=0, **storage, **options)


def stored_bytes(memory):
    found = [path.read_bytes() for path in memory.settings.data_dir.rglob("*") if path.is_file()]
    if url := memory.settings.database_url:
        found.append(
            subprocess.run([program("pg_dump"), url.get_secret_value()], capture_output=True, check=True).stdout
        )
    return b"".join(found)


def holds(stored, needle):
    """A dump spells bytes in hexadecimal."""
    return needle in stored or needle.hex().encode() in stored


def use_everything(memory, user_id, marker):
    graph = build_graph(ScriptedChatModel(f"Noted: {marker}"), memory=memory)
    config = {"configurable": {"thread_id": f"of-{user_id}", "user_id": user_id, "note": marker}}
    graph.invoke({"messages": f"My boat is called {marker}."}, config)
    fact = memory.remember(marker, metadata={"tag": marker}, project_id=marker, user_id=user_id)
    memory.update(memory.remember(f"Was {marker}", user_id=user_id).id, f"Is {marker}", user_id=user_id)
    memory.notes.write(f"Areas/{marker}.md", f"# {marker}\n{marker} again", user_id=user_id)
    MemoryStore(memory).put((*facts_namespace(user_id), "files"), marker, {"content": marker})
    memory.flush()
    return fact


def is_whole(memory, user_id, marker):
    graph = build_graph(ScriptedChatModel(), memory=memory)
    state = graph.get_state({"configurable": {"thread_id": f"of-{user_id}"}})
    return (
        state.values["messages"][-1].text == f"Noted: {marker}"
        and state.metadata["note"] == marker
        and marker in [hit.text for hit in memory.search(marker, user_id=user_id)]
        and len(memory.facts(user_id=user_id)) == 3
        and marker in memory.notes.get(f"Areas/{marker}.md", user_id=user_id).text
        and MemoryStore(memory).get((*facts_namespace(user_id), "files"), marker).value == {"content": marker}
    )


def vector_forms(memory, text):
    """The bytes of a text's vector in the ledger, and in a store."""
    packed = memory.embedder._rows([text])[0]
    return [packed, whole(packed, len(packed)).tobytes()[:64]]


def indexed_rows(memory):
    with psycopg.connect(memory.settings.database_url.get_secret_value()) as connection:
        tables = connection.execute(
            "SELECT table_name FROM information_schema.columns WHERE udt_name ~ '^(vector|halfvec)'"
        )
        return sum(connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for (table,) in tables.fetchall())


@pytest.mark.parametrize("elsewhere", [False, True], ids=["own index", "another's index"])
def test_erase_leaves_neither_text_nor_vector_and_others_are_whole(open_memory, storage, elsewhere):
    memory = open_memory()
    use_everything(memory, "lea", "canary-pear-26085")
    rows = storage["store"] == "postgres" and indexed_rows(memory)
    use_everything(memory, "kai", MARKER)
    needles = [MARKER.encode(), *vector_forms(memory, MARKER)[: 1 if rows else 2]]
    assert all(holds(stored_bytes(memory), needle) for needle in needles)

    receipt = (open_memory() if elsewhere else memory).erase(user_id="kai")

    assert (receipt.facts, receipt.threads, receipt.purge_pending) == (3, 1, False)
    assert not any(holds(stored_bytes(memory), needle) for needle in needles)
    memory.flush()
    assert not any(holds(stored_bytes(memory), needle) for needle in needles)
    assert not rows or indexed_rows(memory) == rows
    assert memory.search(MARKER, user_id="kai") == []
    assert is_whole(memory, "lea", "canary-pear-26085")


def test_erase_counts_257_facts(open_memory):
    memory = open_memory()
    for number in range(257):
        memory.remember(f"Fact {number}", user_id="kai")
    assert (memory.erase(user_id="kai").facts, memory.status().facts) == (257, 0)


def test_forget_removes_the_text_at_once_and_the_vector_by_the_next_compaction(open_memory, storage):
    memory = open_memory()
    fact = memory.remember(MARKER, user_id="kai")
    memory.remember("Keeps bees", user_id="kai")
    memory.flush()
    memory.forget(fact.id, user_id="kai")
    assert not holds(stored_bytes(memory), MARKER.encode())
    memory.consolidate()
    assert not any(holds(stored_bytes(memory), form) for form in vector_forms(memory, MARKER))
    assert storage["store"] != "postgres" or indexed_rows(memory) == 1


def test_with_a_key_no_marker_is_ever_stored(open_memory):
    memory = open_memory(encryption_key=secrets.token_urlsafe(32))
    use_everything(memory, "kai", MARKER)
    assert not holds(stored_bytes(memory), b"canary")
    assert is_whole(memory, "kai", MARKER)


def test_data_is_encrypted_later_and_its_key_rotated(open_memory):
    first, second = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
    with open_memory() as plain:
        use_everything(plain, "kai", MARKER)
    rekey(plain.settings, first)
    running = open_memory(encryption_key=first)
    assert not holds(stored_bytes(running), b"canary")
    assert is_whole(running, "kai", MARKER)

    for _ in range(2):
        rekey(running.settings, second)

    with pytest.raises(ConfigurationError, match="Restart with the new key"):
        running.remember("Keeps bees", user_id="kai")
    with pytest.raises(ConfigurationError, match="Wrong encryption_key"):
        open_memory(encryption_key=first).status()
    assert is_whole(open_memory(encryption_key=second), "kai", MARKER)


def test_the_command_asks_for_the_new_key(make_memory, tmp_path):
    key = secrets.token_urlsafe(32)
    with make_memory() as memory:
        memory.remember("Keeps bees", user_id="kai")
    result = CliRunner().invoke(app, ["--data-dir", os.fspath(tmp_path / "data"), "rekey"], input=f"{key}\n{key}\n")
    assert result.exit_code == 0 and key not in result.output
    assert len(make_memory(encryption_key=key).facts(user_id="kai")) == 1


def test_chroma_leaves_no_freed_memory_in_its_files(make_memory):
    for _ in range(2):
        with make_memory(embeddings=Dense(), cache_mb=0) as memory:
            memory.remember(secrets.token_hex(), user_id="kai")
            memory.flush()
            memory.search("anything", user_id="kai")
        scratch = list(memory.settings.data_dir.rglob("data_level0.bin"))
        assert scratch and not any(any(path.read_bytes()) for path in scratch)

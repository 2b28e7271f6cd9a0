"""Postgres as it is run in production: behind a pooler, with time-outs, in a schema, and on few connections."""

import io
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from langchain.agents import create_agent

from benchmarks import deployment
from factkeep import ConfigurationError, ConflictError, StorageError, build_graph
from factkeep.interchange import export_to, import_from
from factkeep.memory import worker
from factkeep.memory.maintenance import migrate, rekey
from factkeep.stores.ledger import leases, pool
from factkeep.stores.vectors import postgres as pgvector
from factkeep.testing import HashEmbeddings, ScriptedChatModel
from tests.graph.runs import at, last_prompt, texts
from tests.memory.test_worker import eventually

KEY = "k" * 43


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement.replace("THIS", connection.info.dbname))
        return [row[0] for row in cursor] if cursor.description else None


def schemas(url):
    return sorted(sql(url, "SELECT DISTINCT schemaname FROM pg_tables WHERE tablename ~ '^(factkeep|checkpoint)'"))


def connections(url):
    return sql(url, "SELECT count(*) FROM pg_stat_activity WHERE datname = 'THIS' AND application_name = 'factkeep'")[0]


def facts(memory):
    return [fact.text for fact in memory.facts(user_id="ana")]


def thread_of(graph):
    return texts(graph.get_state(at("t")).values)


class SlowTurn:
    """A turn on the thread "t" that stays in its model call until `finish`."""

    def __init__(self, memory):
        called, self._answer = threading.Event(), threading.Event()
        graph = build_graph(
            ScriptedChatModel(lambda _: called.set() or (self._answer.wait(60) and "Late.")), memory=memory
        )
        self._turn = ThreadPoolExecutor(1).submit(graph.invoke, {"messages": "First"}, at("t"))
        assert called.wait(60)

    def finish(self):
        self._answer.set()
        return self._turn.result()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "pgbouncer"])
def test_forked_workers_lose_no_turn_across_a_restart(postgres, pgbouncer, pooled):
    load = deployment.Load(processes=2, chats=12, users=4, seconds=2, model_seconds=0.05, down_seconds=0)

    outcome = deployment.run(postgres, pgbouncer if pooled else None, load, database_connections=2)

    assert outcome.acknowledged and (outcome.lost, outcome.doubled, outcome.failed_otherwise) == (0, 0, [])


def test_memories_in_two_schemas_share_nothing_and_leave_no_setting_behind(
    on_postgres, url, database_url, monkeypatch, caplog
):
    monkeypatch.setattr(pgvector, "HNSW_MIN_ITEMS", 5)
    memories = {name: on_postgres(url, database_schema=name, cache_mb=0, workers=0) for name in ("bees", "My-Goats")}

    def talk(name):
        memory, model = memories[name], ScriptedChatModel()
        graph = build_graph(model, memory=memory)
        for number in range(4):
            graph.invoke({"messages": f"I keep {number} {name}."}, at("t"))
        memory.flush()
        return len(thread_of(graph)), {
            hit.text.split()[-1] for hit in memory.search("I keep", user_id="ana", kind="fact")
        }

    with ThreadPoolExecutor() as threads:
        assert list(threads.map(talk, memories)) == [(8, {"bees."}), (8, {"My-Goats."})]
    assert schemas(database_url) == ["My-Goats", "bees"]
    assert {sql(url, "SHOW search_path")[0] for _ in range(5)} == {'"$user", public'}
    assert sql(database_url, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == [0]

    sql(database_url, "DROP SCHEMA bees CASCADE")
    assert memories["My-Goats"].search("goats", user_id="ana")
    assert len(sql(database_url, "SELECT 1 FROM pg_indexes WHERE indexdef ~ 'hnsw'")) == 1
    assert "vector store" not in caplog.text


@pytest.mark.parametrize(
    ("url", "path"), [("direct", "mem"), ("direct", "mem,public"), ("pgbouncer", "mem,public")], indirect=["url"]
)
def test_a_search_path_gives_a_memory_its_own_schema(on_postgres, url, database_url, path, caplog):
    with on_postgres(database_url) as public:
        build_graph(ScriptedChatModel(), memory=public).invoke({"messages": "I keep bees."}, at("t"))
        public.flush()

        own = on_postgres(f"{url}?options=-csearch_path%3D{path}")
        graph = build_graph(ScriptedChatModel(), memory=own)
        graph.invoke({"messages": "I keep goats."}, at("t"))
        own.flush()

        assert (facts(public), facts(own)) == (["I keep bees."], ["I keep goats."])
    assert thread_of(graph) == ["I keep goats.", "OK."]
    assert schemas(database_url) == ["mem", "public"]
    assert caplog.text.count("To use the one in the schema public") == ("public" in path)


def test_a_ledger_of_the_first_format_is_upgraded_in_its_schema(on_postgres, url, database_url):
    with on_postgres(url, database_schema="mem") as old:
        old.remember("Keeps bees", user_id="ana")
    sql(database_url, "DROP TABLE mem.factkeep_leases, mem.factkeep_catalogs")
    sql(database_url, "CREATE TABLE mem.factkeep_locks (name varchar PRIMARY KEY)")
    sql(database_url, "UPDATE mem.factkeep_format SET version_num = '1'")

    memory = on_postgres(url, database_schema="mem")
    memory.flush()
    assert (facts(memory), schemas(database_url)) == (["Keeps bees"], ["mem"])


def test_a_role_needs_rights_only_on_its_own_schema_and_is_told_if_it_lacks_them(on_postgres, database_url):
    sql(database_url, "CREATE ROLE app_THIS LOGIN; CREATE SCHEMA mem; CREATE EXTENSION vector")
    url = database_url.replace("postgres@", f"app_{database_url.rpartition('/')[2]}@")
    with pytest.raises(ConfigurationError, match="may not use the schema 'mem'"):
        on_postgres(url, database_schema="mem").status()

    sql(database_url, "GRANT USAGE, CREATE ON SCHEMA mem TO app_THIS; ALTER ROLE app_THIS SET search_path = mem")
    memory = on_postgres(url)
    build_graph(ScriptedChatModel(), memory=memory).invoke({"messages": "I keep bees."}, at("t"))
    memory.flush()
    assert facts(memory) == ["I keep bees."]


def test_data_moves_into_a_schema_behind_a_pooler_and_is_encrypted_there(
    make_memory, on_postgres, pgbouncer, database_url
):
    url = pgbouncer.url_of(database_url)
    with make_memory(embeddings=HashEmbeddings(), database_schema="mem") as old:
        build_graph(ScriptedChatModel(), memory=old).invoke({"messages": "I keep bees."}, at("t"))
    migrate(old.settings, store="postgres", database_url=url)
    rekey(on_postgres(url, database_schema="mem").settings, KEY)

    model = ScriptedChatModel()
    graph = build_graph(model, memory=on_postgres(url, database_schema="mem", encryption_key=KEY))
    graph.invoke({"messages": "What do I keep?"}, at("u"))
    assert "bees" in last_prompt(model) and thread_of(graph) == ["I keep bees.", "OK."]
    assert schemas(database_url) == ["mem"]


def test_importing_another_apps_threads_through_its_pooler_leaves_that_app_able_to_write(
    on_postgres, make_memory, pgbouncer, database_url
):
    url = pgbouncer.url_of(database_url)
    other_app = create_agent(ScriptedChatModel(), checkpointer=on_postgres(url, workers=0).checkpointer)
    for thread_id in "abcdefgh":
        other_app.invoke({"messages": f"I keep {thread_id} bees."}, at(thread_id))
    memory = make_memory(embeddings=HashEmbeddings(), workers=0)

    import_from(memory, url, user_id="ana")

    assert memory.status().messages == 16
    assert {sql(url, "SHOW default_transaction_read_only")[0] for _ in range(10)} == {"off"}


def test_two_turns_at_once_both_stay_though_they_outlast_the_idle_time_outs(on_postgres, url, database_url):
    first = on_postgres(url, workers=0)
    first.add("Hello", user_id="ana")
    first.close()
    sql(database_url, "ALTER DATABASE THIS SET idle_in_transaction_session_timeout = '1s'")
    sql(database_url, "ALTER DATABASE THIS SET idle_session_timeout = '1s'")
    others = "pg_stat_activity WHERE datname = 'THIS' AND pid <> pg_backend_pid()"
    sql(database_url, f"SELECT pg_terminate_backend(pid, 5000) FROM {others}")
    memory = on_postgres(url)
    graph, slow = build_graph(ScriptedChatModel(), memory=memory), SlowTurn(on_postgres(url))

    class SlowFile(io.StringIO):
        def writelines(self, lines):
            time.sleep(1.3)
            super().writelines(lines)

    with ThreadPoolExecutor(1) as other:
        second = other.submit(graph.invoke, {"messages": "Second"}, at("t"))
        export_to(memory, exported := SlowFile(), user_id="ana")
        slow.finish()
    assert texts(second.result()) == thread_of(graph) == ["First", "Late.", "Second", "OK."]
    assert "Hello" in exported.getvalue()


def test_a_turn_keeps_its_thread_across_a_restart(on_postgres, postgres, database_url):
    other, slow = on_postgres(database_url).checkpointer, SlowTurn(on_postgres(database_url))

    postgres.restart()

    assert other.lock_thread("t") is None
    assert texts(slow.finish()) == ["First", "Late."]
    other.lock_thread("t")()


def test_a_turn_whose_lock_ran_out_fails_and_does_not_overwrite_the_next(on_postgres, url, monkeypatch):
    monkeypatch.setattr(leases, "_RENEW_AFTER_SECONDS", 3600)
    graph, slow = build_graph(ScriptedChatModel(), memory=on_postgres(url)), SlowTurn(on_postgres(url))
    sql(url, "UPDATE factkeep_leases SET expires = now() WHERE name LIKE 'turn%'")

    graph.invoke({"messages": "Second"}, at("t"))

    with pytest.raises(ConflictError, match="Send it again"):
        slow.finish()
    assert thread_of(graph) == ["Second", "OK."]


def test_a_lock_is_renewed_while_it_is_held_and_released_once_the_server_is_back(
    on_postgres, postgres, database_url, monkeypatch
):
    monkeypatch.setattr(leases, "_RENEW_AFTER_SECONDS", 0)
    release = on_postgres(database_url).checkpointer.lock_thread("t")
    expiry = "SELECT expires FROM factkeep_leases WHERE name LIKE 'turn%'"
    first = sql(database_url, expiry)
    eventually(lambda: sql(database_url, expiry) > first)

    postgres.stop()
    release()
    postgres.start()

    eventually(lambda: sql(database_url, expiry) == [])


def test_everything_shares_the_bound_and_idle_connections_are_given_back(on_postgres, database_url, monkeypatch):
    memory, seen = on_postgres(database_url, database_connections=2, cache_mb=0), []
    graph = build_graph(ScriptedChatModel(), memory=memory)

    def work(number):
        user = f"user{number % 3}"
        graph.invoke({"messages": f"I keep {number} hives."}, at(f"t{number}", user))
        memory.flush()
        export_to(memory, io.StringIO(), user_id=user)
        with memory.ledger.read(user), memory.ledger.write(user):
            assert memory.search("hives", user_id=user)
            seen.append(connections(database_url))

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))
    assert max(seen) == 2

    monkeypatch.setattr(pool, "IDLE_SECONDS", 0.5)
    eventually(lambda: connections(database_url) <= 1)
    memory.close()
    eventually(lambda: connections(database_url) == 0)


def test_a_call_that_gets_no_connection_names_the_setting(on_postgres, database_url, monkeypatch):
    memory = on_postgres(database_url, database_connections=2, workers=0)
    memory.add("Hello", user_id="ana")
    monkeypatch.setattr(pool, "_WAIT_SECONDS", 0.05)
    with memory.ledger.db.snapshot(), pytest.raises(StorageError, match="database_connections"):
        memory.add("Again", user_id="ana")


def test_a_write_that_waited_for_its_owner_sees_all_that_the_writer_before_it_stored(on_postgres, url, database_url):
    memory = on_postgres(url, database_schema="own")
    memory.remember("Keeps bees", user_id="ana")
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = 'THIS' AND wait_event_type = 'Lock'"

    def second_write():
        with memory.ledger.write("ana") as tx:
            return tx.bookmark("page")

    with ThreadPoolExecutor(1) as other:
        with memory.ledger.write("ana") as tx:
            tx.set_bookmark("page", 7)
            second = other.submit(second_write)
            eventually(lambda: sql(database_url, waiting) == [1])
        assert second.result() == 7


def test_a_write_whose_last_statement_fails_commits_nothing(on_postgres, url):
    memory = on_postgres(url)
    memory.remember("Keeps bees", user_id="ana")
    with pytest.raises(StorageError, match="duplicate key"), memory.ledger.write("ana") as tx:
        tx.set_consent("off")
        tx.enqueue("parked", [1, 1])
    assert memory.ledger.owner("ana").consent == "automatic"


def test_a_turn_keeps_within_its_round_trips(on_postgres, database_url, monkeypatch):
    monkeypatch.setattr(pool, "IDLE_SECONDS", 600)
    monkeypatch.setattr(worker, "_POLL_SECONDS", 600)
    graph = build_graph(ScriptedChatModel("Noted."), memory=on_postgres(database_url))
    for said in ("I keep bees.", "They swarmed today."):
        graph.invoke({"messages": said}, at("t"))
    trips = []

    def counted(method, driver_of):
        def call(self, *args, **options):
            if not driver_of(self).pgconn.pipeline_status:
                trips.append(args[:1])
            return method(self, *args, **options)

        return call

    for name in ("execute", "executemany"):
        monkeypatch.setattr(psycopg.Cursor, name, counted(getattr(psycopg.Cursor, name), lambda one: one.connection))
    monkeypatch.setattr(psycopg.Connection, "pipeline", counted(psycopg.Connection.pipeline, lambda one: one))
    graph.invoke({"messages": "I caught the swarm."}, at("t"))
    assert 10 < len(trips) <= 25

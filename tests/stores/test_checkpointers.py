import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import TypedDict

import psycopg
import pytest
from cryptography.fernet import Fernet
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.graph import START, StateGraph

from factkeep.domain.errors import StorageError
from factkeep.settings import Settings
from factkeep.stores.checkpointers import open_checkpointer
from factkeep.stores.checkpointers.pages import Pages
from factkeep.stores.ledger.database import open_database
from tests.postgres import Postgres

MARKER = "canary-plum-73914"


class Codec:
    def __init__(self, encrypts):
        self.encrypts = encrypts
        cipher = Fernet(Fernet.generate_key())
        self.encrypt, self.decrypt = cipher.encrypt, cipher.decrypt


class Notes(TypedDict, total=False):
    title: str
    lines: list[str]
    count: int


def counter(saver):
    builder = StateGraph(Notes).add_node("count", lambda state: {"count": state.get("count", 0) + 1})
    return builder.add_edge(START, "count").compile(saver)


def thread(name, **configurable):
    return {"configurable": {"thread_id": name, **configurable}}


def stored_bytes(settings):
    if not settings.database_url:
        return b"".join(path.read_bytes() for path in settings.data_dir.rglob("*") if path.is_file())
    with psycopg.connect(settings.database_url.get_secret_value()) as connection:
        tables = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")
        return repr([connection.execute(f"SELECT * FROM {table}").fetchall() for table in tables]).encode()


@pytest.fixture(scope="module")
def server():
    with Postgres() as running:
        yield running


@pytest.fixture(params=["sqlite", "postgres"])
def settings(request, tmp_path):
    url = request.getfixturevalue("server").new_database() if request.param == "postgres" else None
    return Settings(data_dir=tmp_path, database_url=url)


@pytest.fixture
def open_saver():
    with ExitStack() as stack:
        yield lambda settings, encrypts=False: stack.enter_context(
            closing(open_checkpointer(settings, Codec(encrypts), open_database(settings)))
        )


@pytest.mark.parametrize("encrypts", [False, True])
async def test_it_passes_langgraphs_conformance_suite(settings, open_saver, encrypts):
    saver = open_saver(settings, encrypts)

    @checkpointer_test(name="factkeep")
    async def factory():
        yield saver

    report = await validate(factory)

    assert [failure for result in report.results.values() for failure in result.failures] == []
    assert report.passed_all_base()
    assert {"prune", "delete_for_runs"} <= {name for name, result in report.results.items() if result.passed}


def test_pruning_to_the_latest_checkpoint_keeps_every_page(settings, open_saver):
    saver = open_saver(settings)
    pages = Pages(saver, "t")
    last = pages.add([], "second", pages.add([], "first", None))
    counter(saver).invoke({"title": "a"}, thread("t"))

    saver.prune(["t"])

    assert len(list(counter(saver).get_state_history(thread("t")))) == 1
    assert [page.summary for page in pages.back_from(last)] == ["second", "first"]


async def test_sync_and_async_runs_continue_the_same_thread(settings, open_saver):
    graph = counter(open_saver(settings))

    graph.invoke({"title": "a"}, thread("t"))

    assert await graph.ainvoke({"title": "b"}, thread("t")) == {"title": "b", "count": 2}


def test_the_saver_can_be_used_while_its_history_is_being_read(settings, open_saver):
    saver = open_saver(settings)
    counter(saver).invoke({"title": "a"}, thread("t"))

    assert all(saver.get_tuple(saved.config) for saved in saver.list(thread("t")))


@pytest.mark.parametrize("encrypts", [False, True])
def test_state_and_config_are_absent_from_the_stored_bytes_only_when_encrypted(settings, open_saver, encrypts):
    graph = counter(open_saver(settings, encrypts))
    state = {"title": f"{MARKER}-title", "lines": [f"{MARKER}-line"]}

    graph.invoke(state, thread("t", user_id=f"{MARKER}-user"))

    stored = stored_bytes(settings)
    assert [f"{MARKER}-{part}".encode() in stored for part in ("title", "line", "user")] == [not encrypts] * 3
    assert graph.get_state(thread("t")).values == {**state, "count": 1}
    assert graph.get_state(thread("t")).metadata["user_id"] == f"{MARKER}-user"


def test_a_thread_from_before_there_was_a_key_continues(settings, open_saver):
    counter(open_saver(settings)).invoke({"title": "old"}, thread("t"))

    graph = counter(open_saver(settings, encrypts=True))
    graph.invoke({"lines": []}, thread("t"))

    assert graph.get_state(thread("t")).values == {"title": "old", "lines": [], "count": 2}


def test_deleted_threads_leave_no_bytes_while_another_connection_is_open(tmp_path, open_saver):
    settings = Settings(data_dir=tmp_path)
    saver, other = open_saver(settings), open_saver(settings)
    graph, rng = counter(saver), random.Random(0)
    names = [f"t{number:02}" for number in range(20)]
    for name in rng.choices(names, k=200):
        graph.invoke({"title": f"{MARKER}-{name} " * rng.choice([1, 5, 40, 400])}, thread(name))
    rng.shuffle(names)

    for name in names[:-1]:
        saver.delete_thread(name)
        assert f"{MARKER}-{name}".encode() not in stored_bytes(settings)

    assert MARKER in counter(other).get_state(thread(names[-1])).values["title"]


def test_processes_and_threads_set_up_and_write_at_once(settings, open_saver):
    script = """
import sys
from concurrent.futures import ThreadPoolExecutor
from tests.stores.test_checkpointers import Codec, Settings, counter, open_checkpointer, open_database, thread
print(flush=True), input()
saver = open_checkpointer(Settings(), Codec(False), open_database(Settings()))
def count(name):
    for _ in range(5):
        counter(saver).invoke({"title": name}, thread(name))
list(ThreadPoolExecutor(4).map(count, [f"{sys.argv[1]}{number}" for number in range(4)]))
saver.close()
"""
    url = settings.database_url.get_secret_value() if settings.database_url else ""
    env = os.environ | {"FACTKEEP_DATA_DIR": str(settings.data_dir), "FACTKEEP_DATABASE_URL": url}
    env["PYTHONPATH"] = os.pathsep.join(sys.path)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen([sys.executable, "-c", script, name], env=env, **pipes) for name in "ab"]
    for process in processes:
        process.stdout.readline()

    list(ThreadPoolExecutor().map(lambda process: process.communicate(b"\n"), processes))

    assert [process.returncode for process in processes] == [0, 0]
    graph = counter(open_saver(settings))
    assert {graph.get_state(thread(f"{p}{n}")).values["count"] for p in "ab" for n in range(4)} == {5}


def test_a_thread_continues_after_postgres_restarts(server, open_saver):
    graph = counter(open_saver(Settings(database_url=server.new_database())))
    list(ThreadPoolExecutor(8).map(lambda name: graph.invoke({"title": ""}, thread(name)), "abcdefgh"))

    server.restart()

    assert graph.invoke({"title": ""}, thread("a"))["count"] == 2


def test_a_url_may_name_a_sqlalchemy_driver(server, open_saver):
    url = server.new_database().replace("postgresql:", "postgresql+psycopg:")

    assert counter(open_saver(Settings(database_url=url))).invoke({"title": ""}, thread("t"))["count"] == 1


def test_a_stopped_server_is_a_storage_error(server, open_saver):
    url = server.new_database()
    server.stop()
    try:
        with pytest.raises(StorageError, match="Postgres at database_url is up"):
            open_saver(Settings(database_url=url))
    finally:
        server.start()


def test_a_damaged_file_is_a_storage_error(tmp_path, open_saver):
    (tmp_path / "checkpoints.sqlite").write_bytes(b"not a database" * 100)

    with pytest.raises(StorageError, match=r"checkpoints\.sqlite"):
        open_saver(Settings(data_dir=tmp_path))

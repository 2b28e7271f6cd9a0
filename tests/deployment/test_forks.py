"""A `Memory` and a graph that were made before a fork, as under Celery or `gunicorn --preload`."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from factkeep import ConfigurationError, build_graph
from factkeep.domain import forks
from factkeep.testing import HashEmbeddings, ScriptedChatModel
from tests.extractors import Blocked, Proposing, every_statement
from tests.graph.runs import at, last_prompt, texts
from tests.memory.test_worker import eventually, facts

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def start(work):
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    return child


def succeeds(child):
    child.join(120)
    child.kill()
    return child.exitcode == 0


def test_a_graph_that_was_used_before_the_fork_serves_parent_and_children(make_memory, storage, caplog):
    memory, model = make_memory(**storage, cache_mb=0), ScriptedChatModel()
    graph = build_graph(model, memory=memory)
    graph.invoke({"messages": "I keep bees."}, at("t"))
    memory.flush()

    def serve(animal):
        graph.invoke({"messages": f"I keep {animal}. They are friendly."}, at("t"))
        graph.invoke({"messages": "Which insects do I keep?"}, at(animal))
        assert "bees" in last_prompt(model)
        memory.flush()
        memory.close()
        assert caplog.text == ""

    children = [start(lambda animal=animal: serve(animal)) for animal in ("goats", "hens")]
    graph.invoke({"messages": "I keep cats."}, at("t"))

    assert all(map(succeeds, children))
    memory.flush()
    assert len(texts(graph.get_state(at("t")).values)) == 8
    assert {f"I keep {animal}." for animal in ("bees", "goats", "hens", "cats")} <= set(facts(memory))
    assert caplog.text == ""


OUTLIVES_ITS_PARENT = """
import os, sys, time
from factkeep import Memory, build_graph
from factkeep.testing import HashEmbeddings, ScriptedChatModel

memory = Memory("data", embeddings=HashEmbeddings())
graph = build_graph(ScriptedChatModel(), memory=memory)
say = lambda text: graph.invoke({"messages": text}, {"configurable": {"thread_id": "t", "user_id": "ana"}})
say("I keep bees.")
parent, (started, start) = os.getpid(), os.pipe()
if os.fork():
    os.read(started, 1)
    memory.close()
    sys.exit()
say("I keep goats.")
os.write(start, b".")
while os.getppid() == parent:
    time.sleep(0.02)
say("I keep hens.")
while memory.status().queued:
    time.sleep(0.05)
"""


def test_a_child_that_outlives_its_parent_loses_nothing_and_extracts_by_itself(make_memory):
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", OUTLIVES_ITS_PARENT], capture_output=True, text=True)

    memory = make_memory(embeddings=HashEmbeddings(), workers=0)
    assert (done.stderr, facts(memory)) == ("", ["I keep bees.", "I keep goats.", "I keep hens."])
    assert len(memory.threads.transcript("t", user_id="ana")) == 6


@pytest.mark.parametrize("storage", ["chroma", "postgres"], indirect=True)
def test_forks_in_the_middle_of_other_threads_calls_harm_neither_side(make_memory, storage):
    memory, stop = make_memory(**storage, embeddings=HashEmbeddings()), threading.Event()
    memory.add("I keep bees.", user_id="ana")

    def add_and_search():
        return memory.add("More bees.", user_id="ana") and memory.search("bees", user_id="ana")

    def keep_busy():
        count = 0
        while not stop.is_set():
            count += bool(add_and_search())
        return count

    with ThreadPoolExecutor() as threads:
        busy = [threads.submit(keep_busy) for _ in range(3)]
        try:
            assert all(succeeds(start(add_and_search)) for _ in range(4))
        finally:
            stop.set()
    assert memory.status().messages == 1 + 4 + sum(one.result() for one in busy)


@pytest.mark.parametrize("storage", ["chroma", "postgres"], indirect=True)
def test_a_child_leaves_a_job_that_its_parent_is_running_to_the_parent(make_memory, storage, monkeypatch):
    monkeypatch.setattr(forks, "_FORK_WAITS_SECONDS", 0.2)
    slow = Blocked(every_statement)
    memory = make_memory(**storage, embeddings=HashEmbeddings(), extractor=Proposing(slow), policy="every_turn")
    memory.add("I keep bees.", user_id="ana")
    assert slow.entered.wait(60)

    def flush():
        memory.flush(user_id="ana")
        assert (facts(memory), len(memory.extractor.batches)) == (["I keep bees."], 1)

    child = start(flush)
    slow.released.set()
    assert succeeds(child)


def test_the_locks_of_a_process_that_died_on_this_machine_are_free_at_once(make_memory, database_url):
    saver = make_memory(database_url=database_url).checkpointer
    assert succeeds(start(lambda: os._exit(not saver.lock_thread("t"))))
    saver.lock_thread("t")()


def test_a_fork_from_inside_a_use_of_sqlite_is_refused_in_the_child(memory):
    def refused():
        with pytest.raises(ConfigurationError, match="spawn"):
            facts(memory)

    with memory.ledger.read("ana"):
        assert succeeds(start(refused))
    memory.add("I keep bees.", user_id="ana")
    eventually(lambda: facts(memory))

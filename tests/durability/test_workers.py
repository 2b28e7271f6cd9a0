"""Two apps and two workers, each a process of its own, on one Postgres."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack

APP = """
import sys
from factkeep import Memory, build_graph
from factkeep.testing import ScriptedChatModel

model = ScriptedChatModel(lambda messages: f"{sum(message.type == 'human' for message in messages)} so far.")
graph = build_graph(model, memory=Memory(workers=0))
for line in sys.stdin:
    state = graph.invoke({"messages": line.strip()}, {"configurable": {"thread_id": "t", "user_id": "ana"}})
    print(len(state["messages"]), flush=True)
"""


def test_apps_continue_each_others_threads_and_workers_apply_a_users_jobs_in_order(make_memory, database_url, tmp_path):
    environment = {**os.environ, "FACTKEEP_DATABASE_URL": database_url, "FACTKEEP_STORE": "postgres"}
    with ExitStack() as running:

        def start(*arguments):
            process = subprocess.Popen(
                [sys.executable, *arguments], env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
            running.enter_context(process)
            running.callback(process.kill)
            return process

        apps = [start("-c", APP) for _ in range(2)]
        workers = [start("-m", "factkeep.cli", "worker") for _ in range(2)]
        said = [f"I own {number} hives." for number in range(2, 12)]
        for turn, text in enumerate(said):
            print(text, file=apps[turn % 2].stdin, flush=True)
            assert int(apps[turn % 2].stdout.readline()) == 2 * (turn + 1)

        memory = make_memory(database_url=database_url, workers=0)
        deadline = time.monotonic() + 120
        while memory.status().queued and time.monotonic() < deadline:
            time.sleep(0.1)
        assert [fact.text for fact in memory.facts(user_id="ana")] == said
        for worker in workers:
            assert "Running jobs" in worker.stdout.readline()
            worker.terminate()
            assert worker.wait() == 0
    assert not (tmp_path / ".factkeep" / "ledger.sqlite").exists()

"""Many worker processes serve chats on one Postgres, across a restart. Run `python -m benchmarks.deployment --help`.

The graph is built and used once before the workers are forked, as under `gunicorn --preload`. Each chat picks a user
and sends a few turns to that user's one thread. One turn in ten goes to one of a few threads that all chats share, so
that turns from different processes meet on a thread. A turn that fails is not sent again.
"""

import argparse
import logging
import multiprocessing
import random
import statistics
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import psycopg
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from factkeep import Memory, build_graph
from factkeep.testing import HashEmbeddings
from tests.postgres import PgBouncer, Postgres

_SHARED_THREADS = 16
_TURNS_A_VISIT = 3
_CLIENTS = "SELECT count(*) - 1 FROM pg_stat_activity WHERE backend_type = 'client backend'"


@dataclass(frozen=True)
class Load:
    processes: int = 8
    chats: int = 64
    users: int = 5000
    seconds: float = 120
    model_seconds: float = 0.5
    down_seconds: float = 3


class Sent(NamedTuple):
    user: str
    text: str
    started: float
    ended: float
    error: str | None


class Outcome(NamedTuple):
    acknowledged: int
    users_served: int
    lost: int
    doubled: int
    restart_seconds: float
    """From the server's stop until a new client is served again."""
    failed_in_restart: int
    """Turns that were under way at some time in those seconds."""
    failed_otherwise: list[str]
    most_connections: int
    median_ms: float
    p95_ms: float


class Echo(BaseChatModel):
    """Stands in for a hosted model. Unlike `ScriptedChatModel`, it keeps no prompts."""

    seconds: float

    @property
    def _llm_type(self) -> str:
        return "echo"

    def _generate(self, messages: list[Any], *_: Any, **__: Any) -> ChatResult:
        time.sleep(self.seconds)
        number = messages[-1].text.rpartition("hive ")[2].partition(".")[0]
        return ChatResult(generations=[ChatGeneration(message=AIMessage(reply_to(f"I bought hive {number}.")))])


def reply_to(text: str) -> str:
    return text.replace("I bought", "Good luck with")


def config_of(user: str) -> Any:
    return {"configurable": {"thread_id": f"thread-{user}", "user_id": user}}


def chat(graph: Any, load: Load, number: int, stopping: Callable[[], bool]) -> list[Sent]:
    chance, sent = random.Random(number), list[Sent]()
    while not stopping():
        if len(sent) % _TURNS_A_VISIT == 0:
            visitor = chance.randrange(load.users)
        user = f"user{chance.randrange(min(_SHARED_THREADS, load.users)) if chance.random() < 0.1 else visitor}"
        text, started, error = f"I bought hive {number}-{len(sent)}.", time.time(), None
        try:
            graph.invoke({"messages": text}, config_of(user))
        except Exception as failure:  # noqa: BLE001 - Any failure counts.
            error = f"{type(failure).__name__}: {failure}"
        sent.append(Sent(user, text, started, time.time(), error))
        if error:
            time.sleep(0.2)
    return sent


def serve(graph: Any, load: Load, first: int, parent: Connection) -> None:
    """Chats until the parent sends a word, and sends back what was said."""
    with ThreadPoolExecutor(load.chats) as pool:
        stop = threading.Event()
        chats = [pool.submit(chat, graph, load, n, stop.is_set) for n in range(first, load.chats, load.processes)]
        parent.recv()
        stop.set()
    parent.send([turn for one in chats for turn in one.result()])


def watch_connections(url: str, stop: threading.Event) -> int:
    """The most clients that the server had at once, but for this one."""
    most = 0
    while not stop.wait(0.05):
        with suppress(psycopg.OperationalError), psycopg.connect(url, autocommit=True) as connection:
            while not stop.wait(0.05):
                most = max(most, *connection.execute(_CLIENTS).fetchone())
    return most


def count_faults(memory: Memory, sent: list[Sent]) -> tuple[int, int]:
    """The acknowledged turns that the thread or long-term memory lacks, and the turns that either has twice."""
    lost = doubled = 0
    by_user: dict[str, list[Sent]] = {}
    for turn in sent:
        by_user.setdefault(turn.user, []).append(turn)
    for user, turns in by_user.items():
        saved = memory.checkpointer.get_tuple(config_of(user))
        thread = memory.threads.transcript(f"thread-{user}", user_id=user) if saved else []
        with memory.ledger.read(user) as reader:
            remembered = reader.thread(f"thread-{user}", since=0, limit=None)
        places = [Counter(message.text for message in messages) for messages in (thread, remembered)]
        for turn in turns:
            counts = [place[text] for place in places for text in (turn.text, reply_to(turn.text))]
            lost += not turn.error and min(counts) == 0
            doubled += max(counts) > 1
    return lost, doubled


def run(server: Postgres, pooler: PgBouncer | None, load: Load, **settings: Any) -> Outcome:
    direct = server.new_database()
    with TemporaryDirectory() as folder, ExitStack() as stack, ThreadPoolExecutor(1) as watcher:
        options = {"database_url": pooler.url_of(direct) if pooler else direct, "embeddings": HashEmbeddings()}
        memory = stack.enter_context(Memory(folder, store="postgres", **options | settings))
        for number in range(load.users):
            memory.remember(f"Has kept bees for {number % 40} years", user_id=f"user{number}")
        memory.flush()
        graph = build_graph(Echo(seconds=load.model_seconds), memory=memory)
        graph.invoke({"messages": "I bought hive 0."}, config_of("first"))

        forking, pipes = multiprocessing.get_context("fork"), []
        for first in range(load.processes):
            ours, theirs = forking.Pipe()
            worker = forking.Process(target=serve, args=(graph, load, first, theirs))
            worker.start()
            theirs.close()
            stack.callback(worker.join)
            stack.callback(worker.kill)
            pipes.append(ours)
        stop = threading.Event()
        stack.callback(stop.set)
        connections = watcher.submit(watch_connections, direct, stop)
        try:
            time.sleep(load.seconds / 2)
            stopped = time.time()
            server.stop()
            time.sleep(load.down_seconds)
            server.start()
            _wait_for(options["database_url"])
            back = time.time()
            time.sleep(load.seconds / 2)
            for pipe in pipes:
                pipe.send("stop")
            sent = [turn for pipe in pipes for turn in pipe.recv()]
        finally:
            stop.set()
        lost, doubled = count_faults(memory, sent)

    failed = [turn for turn in sent if turn.error]
    otherwise = [str(turn.error) for turn in failed if turn.ended < stopped or turn.started > back]
    times = sorted(1000 * (turn.ended - turn.started) for turn in sent if not turn.error)
    return Outcome(
        acknowledged=len(times),
        users_served=len({turn.user for turn in sent if not turn.error}),
        lost=lost,
        doubled=doubled,
        restart_seconds=round(back - stopped, 1),
        failed_in_restart=len(failed) - len(otherwise),
        failed_otherwise=otherwise,
        most_connections=connections.result(),
        median_ms=round(statistics.median(times)),
        p95_ms=round(times[int(0.95 * len(times))]),
    )


def _wait_for(url: str) -> None:
    """A pooler pauses before it tries the server again."""
    while True:
        with suppress(psycopg.OperationalError), psycopg.connect(url, autocommit=True) as connection:
            connection.execute("SELECT")
            return
        time.sleep(0.05)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in vars(Load()).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=Load.__annotations__[name], default=default)
    parser.add_argument("--through", nargs="+", choices=["direct", "pgbouncer"], default=["direct", "pgbouncer"])
    parser.add_argument("--schema", help="the database_schema setting")
    given = vars(parser.parse_args())
    routes, schema = given.pop("through"), given.pop("schema")
    # Each process warns that the server is down.
    logging.disable(logging.WARNING)
    for route in routes:
        with Postgres(fsync="on", max_connections="100") as server, ExitStack() as stack:
            pooler = stack.enter_context(PgBouncer(server)) if route == "pgbouncer" else None
            outcome = run(server, pooler, Load(**given), database_schema=schema)
        print(route, *(f"  {name}: {value}" for name, value in outcome._asdict().items()), sep="\n", flush=True)


if __name__ == "__main__":
    main()

"""How long other users' turns take while one user is erased from large SQLite files.

    python -m benchmarks.erasing

The ledger and the checkpoints are each grown to the given size, by copying one user's rows under other names. The
copies go into Chroma too. One user then takes turn after turn in the process that erases, and later in another
process. The model answers at once. Times are in milliseconds; a turn counts as "during" if any of it overlaps the call.
"""

import argparse
import os
import sqlite3
import tempfile
import time
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path
from statistics import median, quantiles
from threading import Thread
from typing import Any
from uuid import uuid4

from benchmarks.interfaces.text import Talk
from benchmarks.systems import Factkeep
from factkeep import Memory

_LEDGER_COPIES = {"factkeep_items": "owner", "factkeep_vectors": "owner", "factkeep_sources": "owner"}
_THREAD_COPIES = {"checkpoints": "thread_id", "writes": "thread_id"}
_OWNERS_OF_COPIES = """
    INSERT OR IGNORE INTO factkeep_owners (key, kind, digest, name, version, indexed, size, clock)
    SELECT owner, kind, randomblob(16), name, version, 0, size, clock
    FROM (SELECT DISTINCT owner FROM factkeep_items), factkeep_owners
"""
_USUAL_SECONDS = 3


def add_user(memory: Memory, user: str, messages: int) -> None:
    talk, chat = Talk(user, messages), Factkeep(memory).turn()
    memory.add(talk.exchanges(messages // 2), user_id=user)
    for turn in range(20):
        chat(user, f"{user}-{turn % 4}", talk.statement())
    memory.flush()


def grow(path: Path, tables: dict[str, str], renamed: str, megabytes: int) -> None:
    """Copies the tables' rows again and again. `renamed` is the SQL for a copy's new owner or thread."""
    with closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA secure_delete=ON; PRAGMA synchronous=OFF; PRAGMA cache_size=-200000")
        for table in tables:
            db.execute(f"CREATE TEMP TABLE first_{table} AS SELECT * FROM {table}")
        while path.stat().st_size < megabytes * 1e6:
            salt = time.time_ns() % 2**32
            with db:
                for table, column in tables.items():
                    db.execute(f"UPDATE first_{table} SET {column} = {renamed}", {"salt": salt})
                    db.execute(f"INSERT INTO {table} SELECT * FROM first_{table}")


def take_turns(memory: Memory | Path, name: str, ready: Any, stop: Any, results: Any) -> None:
    if isinstance(memory, Path):
        with Memory(memory) as opened:
            return take_turns(opened, name, ready, stop, results)
    talk, chat, turns = Talk(name, 500), Factkeep(memory).turn(), []
    while not stop.is_set():
        started = time.time()
        chat("other", f"{name}-{len(turns) // 10}", f"{talk.statement()} {talk.question()}")
        turns.append((started, time.time()))
        if len(turns) == 10:
            ready.set()
    return results.put(turns[10:])


def measure(memory: Memory, where: str, user: str) -> None:
    processes = get_context("spawn")
    ready, stop, results = processes.Event(), processes.Event(), processes.Queue()
    kind, place = (Thread, memory) if where == "same" else (processes.Process, memory.settings.data_dir)
    (other := kind(target=take_turns, args=(place, f"beside-{user}", ready, stop, results))).start()
    fact = memory.remember("Keeps a canary", user_id=user)
    calls = {
        "forget and sweep": lambda: (memory.forget(fact.id, user_id=user), memory.flush()),
        "delete_thread": lambda: memory.delete_thread(f"{user}-0", user_id=user),
        "erase": lambda: memory.erase(user_id=user),
    }
    ready.wait()
    spans = {}
    for name, call in calls.items():
        time.sleep(_USUAL_SECONDS)
        started = time.time()
        call()
        spans[name] = (started, time.time())
    stop.set()
    turns = results.get()
    other.join()
    for name, (start, end) in spans.items():
        usual = [1000 * (b - a) for a, b in turns if start - _USUAL_SECONDS < a and b < start]
        during = [1000 * (b - a) for a, b in turns if a < end and b > start]
        figures = " | ".join(map(_summary, (usual, during)))
        print(f"| {name} | {where} | {1000 * (end - start):,.0f} | {figures} |", flush=True)


def _summary(times: list[float]) -> str:
    p95 = quantiles(times, n=20, method="inclusive")[-1] if times[1:] else times[0]
    return f"{median(times):,.0f} / {p95:,.0f} / {max(times):,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=500, help="of each file")
    parser.add_argument("--messages", type=int, default=500, help="of each user")
    parser.add_argument("--folder", type=Path, help="keep the data here, and use it again if it is there")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        if not (folder / "ledger.sqlite").exists():
            with Memory(folder) as memory:
                add_user(memory, "other", options.messages)
            grow(folder / "ledger.sqlite", _LEDGER_COPIES, "(owner * 31 + :salt) % (1 << 48)", options.megabytes)
            grow(folder / "checkpoints.sqlite", _THREAD_COPIES, ":salt || substr(thread_id, -2)", options.megabytes)
            with closing(sqlite3.connect(folder / "ledger.sqlite")) as db, db:
                db.execute(_OWNERS_OF_COPIES)
            with Memory(folder) as memory:
                memory.flush()
            # Or else the first erase would wait for the copies to reach the disk.
            os.sync()
        print(
            "| call | process | its time | usual turn: median / p95 / slowest | turn during it |\n" + "|---" * 5 + "|"
        )
        with Memory(folder) as memory:
            for where in ("same", "another"):
                add_user(memory, user := f"erased-{uuid4().hex[:8]}", options.messages)
                measure(memory, where, user)


if __name__ == "__main__":
    main()

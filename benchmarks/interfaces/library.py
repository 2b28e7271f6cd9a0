"""`Memory`, blocking and async, and the functions that work on it or on its data."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Any

from benchmarks.interfaces.data import LONG_THREAD, NOTE, USER, Data, Interface
from factkeep import Memory
from factkeep.interchange import export_to, import_from
from factkeep.memory import maintenance
from factkeep.testing import HashEmbeddings


def _after_a_write(data: Data, *call: Any) -> tuple[Any, ...]:
    data.open.remember(data.talk.statement(), user_id=USER)
    return call


def _queued(data: Data) -> tuple[str]:
    data.open.add(data.talk.exchanges(5), user_id=USER, thread_id=data.thread())
    return ("flush",)


_CALLS = {
    "search": lambda d: ("search", d.talk.question()),
    "context": lambda d: ("context", d.talk.question()),
    "last time": lambda d: ("context", "What did we talk about last time?"),
    "overview": lambda d: ("context", f"List all that I have told you about {d.entity}, in order."),
    "profile": lambda d: ("profile",),
    "digest": lambda d: ("threads.digest", LONG_THREAD),
    "facts": lambda d: ("facts",),
    "facts of a kind": lambda d: ("facts", {"kind": "procedure"}),
    "browse": lambda d: ("browse.items",),
    "threads": lambda d: ("browse.threads", {"limit": 10}),
    "replies": lambda d: ("audit.replies",),
    "explain": lambda d: ("audit.explain", d.reply),
    "history": lambda d: ("history", d.fact()),
    "status": lambda d: ("status",),
    "audit": lambda d: ("audit.trail", {"limit": 25}),
    "entities": lambda d: ("entities.list",),
    "entity": lambda d: ("entities.get", d.entity),
    "entity graph": lambda d: ("entities.graph",),
    "entities after a write": lambda d: _after_a_write(d, "entities.list"),
    "review list": lambda d: ("review.pending",),
    "review approve": lambda d: ("review.approve", d.pending_reviews()),
    "remember": lambda d: ("remember", d.talk.statement()),
    "update": lambda d: ("update", d.fact(), d.talk.statement()),
    "correct": lambda d: ("correct", d.fact(), d.talk.statement()),
    "block write": lambda d: ("blocks.write", "human", d.talk.statement()),
    "archive insert": lambda d: ("archive.insert", d.talk.paragraph()),
    "archive search": lambda d: ("archive.search", d.talk.question()),
    "note read": lambda d: ("vault.read", NOTE),
    "note write": lambda d: ("vault.write", d.note(), d.talk.paragraph()),
    "note search": lambda d: ("vault.search", d.talk.question()),
    "vault sync": lambda d: ("vault.search", d.after_an_edit_by_hand()),
    "add": lambda d: ("add", d.talk.exchanges(1), {"thread_id": d.thread()}),
    "flush": _queued,
    "forget": lambda d: ("forget", d.fact()),
    "doctor": lambda d: ("vault.doctor",),
    "ingest": lambda d: ("archive.ingest", d.document()),
    "consolidate": lambda d: ("consolidate",),
    "sleeptime": lambda d: ("vault.sleeptime",),
    "erase": lambda d: ("erase",),
}


def _bound(memory: Memory, name: str, *arguments: Any) -> Any:
    options = arguments[-1] if arguments and isinstance(arguments[-1], dict) else {}
    return attrgetter(name)(memory)(*arguments[: len(arguments) - bool(options)], user_id=USER, **options)


@contextmanager
def _blocking(data: Data) -> Iterator[Callable[..., object]]:
    with data.memory() as data.open:
        yield lambda *call: _bound(data.open, *call)


@contextmanager
def _awaited(data: Data) -> Iterator[Callable[..., object]]:
    def call(name: str, *arguments: Any) -> object:
        noun, dot, verb = name.rpartition(".")
        return loop.run(_bound(data.open, f"{noun}{dot}a{verb}", *arguments))

    with data.memory() as data.open, asyncio.Runner() as loop:
        yield call


def _opening(data: Data, work: Callable[..., object], *arguments: Any) -> None:
    with data.memory() as memory:
        work(memory, *arguments, user_id=USER)


_JOBS = {
    "open and search": lambda d: (_opening, d, Memory.search, d.talk.question()),
    "export": lambda d: (_opening, d, export_to, d.path(".jsonl")),
    "backup": lambda d: (maintenance.backup, d.memory().settings, Path(d.path(".zip"))),
    "restore": lambda d: (maintenance.restore, Memory(d.path()).settings, Path(d.backed_up())),
    "migrate": lambda d: (maintenance.migrate, d.memory().settings),
    "import": lambda d: (_opening, d, import_from, d.claude_export()),
    "reindex": lambda d: (maintenance.reindex, d.memory().settings, HashEmbeddings(384)),
    "rekey": lambda d: (maintenance.rekey, d.memory().settings, "A" * 43),
}


@contextmanager
def _alone(_: Data) -> Iterator[Callable[..., object]]:
    yield lambda job, *arguments: job(*arguments)


INTERFACES = {
    "library": Interface(_blocking, _CALLS),
    "async": Interface(_awaited, _CALLS),
    "maintenance": Interface(_alone, _JOBS, calls=1),
}

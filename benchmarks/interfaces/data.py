"""One user's data, built once at each size, moved from store to store, and put back before each interface."""

import compileall
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

import psycopg

import factkeep
from benchmarks.interfaces.agent import agent_of
from benchmarks.interfaces.text import Talk
from factkeep import Memory, build_graph
from factkeep.memory.maintenance import backup, migrate
from tests.postgres import Postgres

USER = "ana"
LONG_THREAD = str(UUID(int=1))
NOTE = "Resources/note 0.md"
_START = datetime(2025, 1, 6, 9, tzinfo=UTC)


class Data:
    """Besides the stored data, it hands out the input for each call: new text, and ids that are not used up."""

    def __init__(self, folder: Path, size: int) -> None:
        self.size = size
        self.folder = folder / "live"
        self.data_dir = self.folder / "data"
        self.database_url: str | None = None
        self._saved = folder / "saved"
        self._numbers = count(2)
        # Other processes get bytecode, as they would from an installed package.
        self._installed = folder / "installed"
        compileall.compile_dir(shutil.copytree(factkeep.__path__[0], self._installed / "factkeep"), quiet=1)
        self._build(Talk("stored", size))

    def memory(self) -> Memory:
        return Memory(self.data_dir, database_url=self.database_url)

    @property
    def env(self) -> dict[str, str]:
        """For another process, in another folder."""
        return os.environ | {
            "PYTHONPATH": f"{self._installed}{os.pathsep}{Path(__file__).parents[2]}",
            "FACTKEEP_DATA_DIR": str(self.data_dir),
            "FACTKEEP_DATABASE_URL": self.database_url or "",
        }

    def move_to(self, store: str, postgres: Postgres | None) -> None:
        """Postgres comes last, since there is no way back from it."""
        url = postgres.new_database() if postgres and store == "postgres" else None
        migrate(self.memory().settings, store=store, database_url=url)
        self.store, self.database_url = store, url
        shutil.rmtree(self._saved, ignore_errors=True)
        shutil.copytree(self.folder, self._saved)
        self._copy_database("{}", "saved")

    @contextmanager
    def fresh(self, *, settled: bool) -> Iterator[None]:
        """What is done in this block is undone after it."""
        self.talk, self._facts, self._held = Talk("asked", self.size), list(self._fact_ids), list(self._held_ids)
        # A copied vault is read anew, which is no part of any feature.
        if settled:
            with self.memory() as memory:
                memory.vault.doctor(user_id=USER)
        yield
        shutil.rmtree(self.folder)
        shutil.copytree(self._saved, self.folder)
        self._copy_database("saved", "{}")

    def fact(self) -> str:
        return self._facts.pop()

    def pending_reviews(self) -> str:
        return self._held.pop()

    def thread(self) -> str:
        return str(UUID(int=next(self._numbers)))

    def note(self) -> str:
        return f"Resources/new {next(self._numbers)}.md"

    def path(self, suffix: str = "") -> str:
        return str(self.folder / f"file{next(self._numbers)}{suffix}")

    def document(self) -> str:
        path = self.path(".md")
        Path(path).write_text("\n\n".join(f"# Part {n}\n\n{self.talk.paragraph()}" for n in range(self.size // 100)))
        return path

    def claude_export(self) -> str:
        def conversation() -> dict[str, object]:
            said = [
                {"uuid": self.thread(), "sender": one["role"].replace("user", "human"), "text": one["content"], **dated}
                for one in self.talk.exchanges(5)
            ]
            return {"uuid": self.thread(), "name": "A talk", "chat_messages": said, **dated}

        path, dated = self.path(".json"), {"created_at": _START.isoformat()}
        Path(path).write_text(json.dumps([conversation() for _ in range(self.size // 100)]))
        return path

    def backed_up(self) -> str:
        backup(self.memory().settings, Path(path := self.path(".zip")))
        return path

    def after_an_edit_by_hand(self) -> str:
        (self.folder / "vault" / self._note_path).write_text(self.talk.paragraph())
        return self.talk.question()

    def _build(self, talk: Talk) -> None:
        with self.memory() as memory:
            for day in range(self.size // 20):
                at = _START + timedelta(hours=day * 7)
                memory.add(talk.exchanges(10), user_id=USER, thread_id=f"day {day}", at=at)
            self._fact_ids = [memory.remember(talk.statement(), user_id=USER).id for _ in range(self.size // 5)]
            memory.blocks.write("human", talk.statement(), user_id=USER)
            memory.vault.init(self.folder / "vault", user_id=USER)
            for _ in range(self.size // 25):
                memory.archive.insert(talk.paragraph(), user_id=USER)
            self._note_path = memory.vault.write(NOTE, talk.paragraph(), user_id=USER).path
            for number in range(1, self.size // 25):
                (self.folder / "vault" / self._note_path).with_stem(f"note {number}").write_text(talk.paragraph())
            graph = build_graph(**agent_of(memory), memory=memory)
            for _ in range(self.size // 50):
                graph.invoke(
                    {"messages": talk.question()}, {"configurable": {"thread_id": LONG_THREAD, "user_id": USER}}
                )
            memory.flush()
            memory.consent.set("ask_always", user_id=USER)
            memory.add([talk.statement() for _ in range(max(self.size // 50, 10))], user_id=USER, thread_id="held")
            memory.flush()
            memory.consent.set("automatic", user_id=USER)
            self._held_ids = [item.id for item in memory.review.pending(user_id=USER)]
            self.reply = memory.audit.replies(user_id=USER)[0].subject
            self.entity = memory.entities.list(user_id=USER, limit=1)[0].name

    def _copy_database(self, source: str, target: str) -> None:
        if self.database_url:
            server, _, name = self.database_url.rpartition("/")
            with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
                connection.execute(f"DROP DATABASE IF EXISTS {target.format(name)} WITH (FORCE)")
                connection.execute(f"CREATE DATABASE {target.format(name)} TEMPLATE {source.format(name)}")


class Interface(NamedTuple):
    open: Callable[[Data], AbstractContextManager[Callable[..., object]]]
    """Gives the function that is timed."""
    features: dict[str, Callable[[Data], tuple[Any, ...]]]
    """Each makes that function's arguments, off the clock. Those that use up the data come last."""
    calls: int = 7
    """The most of each feature."""

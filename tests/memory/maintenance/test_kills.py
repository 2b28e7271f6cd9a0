"""SIGKILL at seeded random moments of migrate and reindex, beside an app that goes on writing.

The KILLS variable says how many kills must land in each job on each store.
"""

import itertools
import multiprocessing
import os
import random
import signal
import time
from contextlib import suppress

import pytest

from factkeep import ConfigurationError, StorageError
from factkeep.memory.maintenance import migrate, reindex
from factkeep.stores.vectors.protocol import Partition
from factkeep.testing import HashEmbeddings
from tests.memory.maintenance import victim
from tests.memory.maintenance.sample import THREAD, conversation

KILLS = int(os.environ.get("KILLS", "1"))
USERS = ("ana", "ben", "cem")

pytestmark = pytest.mark.timeout(120 + 30 * KILLS)

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    ["factkeep.memory", "factkeep.stores.transfer", "factkeep.testing", "langchain_chroma"]
)


class Killer:
    """Times a whole run first, and from then on kills each run somewhere within that time."""

    def __init__(self):
        self.kills = 0
        self._random = random.Random(0)
        self._duration = None

    def run(self, settings, job, options, meanwhile):
        ours, theirs = processes.Pipe()
        child = processes.Process(target=victim.work, args=(theirs, settings, job, options))
        child.start()
        try:
            assert ours.poll(60)
            started = time.monotonic()
            deadline = started + (self._random.uniform(0, self._duration) if self._duration else 60)
            while child.is_alive() and time.monotonic() < deadline:
                meanwhile()
                child.join(max(0, min(0.05, deadline - time.monotonic())))
        finally:
            child.kill()
            child.join()
        assert child.exitcode in (0, -signal.SIGKILL)
        if child.exitcode:
            self.kills += 1
        else:
            self._duration = time.monotonic() - started


class App:
    """Writes, and remembers every write that was acknowledged."""

    def __init__(self, memory):
        self._histories = {}
        self._numbers = itertools.count()
        for user in USERS:
            memory.add([{"role": "tool", "content": f"line {n}"} for n in range(210)], user_id=user)
            self.write(memory)
        conversation(memory).invoke({"said": ["hello"]}, THREAD)

    def write(self, memory):
        number = next(self._numbers)
        user = USERS[number % len(USERS)]
        fact = memory.remember(f"Crate {number} is empty", user_id=user)
        self._histories[user, fact.id] = [fact.text]
        self._histories[user, fact.id].append(memory.update(fact.id, f"Crate {number} is full", user_id=user).text)

    def check(self, memory):
        stored = {
            (user, fact.id): [revision.text for revision in memory.history(fact.id, user_id=user)]
            for user in USERS
            for fact in memory.facts(user_id=user)
        }
        assert stored == self._histories
        assert conversation(memory).get_state(THREAD).values["said"] == ["hello", "ok"]

    def check_index(self, memory):
        """The store itself holds each item once, under the embedder in use."""
        memory.flush()
        generations = memory.indexer._generations
        query = memory.embedder.query("line 7")
        for user in USERS:
            owner = memory.ledger.owner(user)
            index = generations.open(memory.indexer._state.generation())
            found = index.nearest(Partition(owner.key, owner.size), query, owner.size + 1)
            assert sorted(match.key for match in found) == list(range(1, owner.size + 1))
            assert (found[0].key, found[0].score) == (8, pytest.approx(1, abs=0.01))


def test_kills_while_moving_to_a_store_lose_nothing(make_memory, storage):
    store = storage.pop("store")
    memory = make_memory(**storage)
    app, killer = App(memory), Killer()

    while killer.kills < KILLS:
        migrate(memory.settings, store="lancedb" if store == "chroma" else "chroma")
        killer.run(memory.settings, "migrate", {"store": store}, lambda: app.write(memory))
        app.check(memory)
        app.check_index(memory)

    assert migrate(memory.settings, store=store) == store
    app.check_index(memory)


def test_kills_while_moving_to_postgres_lose_nothing(make_memory, storage, postgres, tmp_path):
    killer = Killer()
    folders = (tmp_path / str(number) for number in itertools.count())

    while killer.kills < KILLS:
        target = {"store": storage["store"], "database_url": postgres.new_database()}
        with make_memory(data_dir=next(folders)) as old:
            app = App(old)

            def write_until_refused(app=app, old=old):
                with suppress(StorageError):
                    app.write(old)

            killer.run(old.settings, "migrate", target, write_until_refused)
            app.check(old)
        migrate(old.settings, **target)
        with make_memory(data_dir=old.settings.data_dir, **target) as new:
            app.check(new)
            app.check_index(new)


def test_kills_while_changing_the_embedder_lose_nothing(make_memory, storage):
    memory = make_memory(**storage)
    app, killer, seed = App(memory), Killer(), 0

    def write_until_refused():
        with suppress(ConfigurationError):
            app.write(memory)

    while killer.kills < KILLS:
        killer.run(memory.settings, "reindex", {"seed": seed + 1}, write_until_refused)
        app.check(memory)
        try:
            memory.ledger.check_embedder()
        except ConfigurationError:
            memory.close()
            seed += 1
            memory = make_memory(**storage, embeddings=HashEmbeddings(seed=seed))
        app.check_index(memory)

    memory.close()
    assert reindex(memory.settings, HashEmbeddings(seed=seed + 1))
    app.check_index(make_memory(**storage, embeddings=HashEmbeddings(seed=seed + 1)))

"""Short by default. `SOAK_SECONDS=120 KILLS=70 pytest --timeout=0 tests/durability` is the long form."""

import json
import os
import random
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from factkeep import StorageError
from tests.durability.stand_ins import Words
from tests.extractors import Proposing, every_statement
from tests.postgres import Postgres

SOAK_SECONDS = os.environ.get("SOAK_SECONDS", "2")
KILLS = int(os.environ.get("KILLS", "3"))


@pytest.fixture
def start(tmp_path):
    started = []

    def start(role, options, *arguments):
        options = json.dumps({"data_dir": str(tmp_path / "data"), **options})
        command = [sys.executable, "-m", "tests.durability.actors", role, options, *arguments]
        started.append(subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()


@pytest.fixture
def open_memory(make_memory):
    return lambda **options: make_memory(embeddings=Words(), extractor=Proposing(every_statement), **options)


def check(memory, records, *, unacknowledged=0):
    """Every acknowledged write is there with its history, and each message became one fact."""
    memory.flush()
    histories, added = defaultdict(list), defaultdict(list)
    for action, user, id, text in records:
        if action == "add":
            assert memory.get(id, user_id=user).text == text
            added[user].append(text)
        elif action == "state":
            histories[user, id].append(text)
        elif action == "forget":
            del histories[user, id]
    for (user, id), texts in histories.items():
        stored = [revision.text for revision in memory.history(id, user_id=user)]
        assert stored[: len(texts)] == texts and len(stored) <= len(texts) + min(unacknowledged, 1)
    for user, texts in added.items():
        extracted = [(fact.text, len(fact.source_ids)) for fact in memory.facts(user_id=user) if fact.source_ids]
        assert len(set(extracted)) == len(extracted) == memory.status(user_id=user).messages
        assert {(text, 1) for text in texts} <= set(extracted)
        assert len(extracted) <= len(texts) + unacknowledged
    assert memory.status().queued == 0
    return histories


def test_four_processes_of_eight_threads_lose_and_double_nothing(start, open_memory, storage):
    processes = [start("crowd", storage, f"p{number}", SOAK_SECONDS) for number in range(4)]
    memory = open_memory(**storage)

    def follow(process):
        records = []
        for line in process.stdout:
            records.append(record := json.loads(line))
            if record[0] == "add":
                assert memory.get(record[2], user_id=record[1]).text == record[3]
        assert process.wait() == 0
        return records

    with ThreadPoolExecutor(4) as pool:
        records = [record for some in pool.map(follow, processes) for record in some]
    histories = check(memory, records)
    print(f"{len(records)} acknowledged writes")
    stated = [(user, f) for user in ("u0", "u1", "u2") for f in memory.facts(user_id=user) if not f.source_ids]
    assert sorted(f.text for user, f in stated if (user, f.id) not in histories) == ["Everyone states this"]
    assert len(stated) == len(histories) + 1

    owner = memory.ledger.owner("u0")
    everyone = memory.embedder.query("Everyone states this")
    nearest = memory.indexer.nearest(owner, everyone, 5)
    assert len(set(nearest)) == len(nearest)
    assert memory.get(owner.id_of(nearest[0]), user_id="u0").text == "Everyone states this"


def test_kills_during_adding_and_extraction_lose_nothing(start, open_memory, storage):
    chance, records = random.Random(7), []
    for kill in range(KILLS):
        process = start("victim", storage, f"k{kill}")
        lines = [process.stdout.readline() for _ in range(chance.randint(1, 40))]
        time.sleep(chance.random() / 20)
        process.kill()
        records += [json.loads(line) for line in [*lines, *process.stdout]]
    memory = open_memory(cache_mb=0, **storage)
    check(memory, records, unacknowledged=KILLS)
    for _, user, _, text in chance.sample([record for record in records if record[0] == "add"], 3):
        assert memory.search(text, user_id=user)[0].text == text


@pytest.mark.parametrize("store", ["chroma", "lancedb"])
def test_a_full_disk_is_a_clear_error_and_mends_itself(start, open_memory, store):
    process = start("full_disk", {"store": store})
    records = [json.loads(line) for line in process.stdout]
    assert process.wait() == 0
    assert "disk has space" in records[-2][3]
    check(open_memory(store=store), records, unacknowledged=1)


def test_a_postgres_restart_is_a_clear_error_and_mends_itself(open_memory):
    with Postgres() as server, open_memory(store="postgres", database_url=server.new_database()) as memory:
        records = [("add", "ana", memory.add("before", user_id="ana")[0], "before")]
        server.stop()
        with pytest.raises(StorageError, match="Postgres at database_url is up"):
            memory.add("during", user_id="ana")
        server.start()
        records.append(("add", "ana", memory.add("after", user_id="ana")[0], "after"))
        server.restart()
        check(memory, records)


def test_eight_workers_forget_forty_facts_at_once(open_memory, storage):
    memories = [open_memory(**storage) for _ in range(2)]
    ids = [memories[0].remember(f"Fact {number}", user_id="ana").id for number in range(40)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: [memories[n % 2].forget(id, user_id="ana") for id in ids[n::8]], range(8)))
    assert memories[0].facts(user_id="ana") == memories[1].search("Fact", user_id="ana") == []

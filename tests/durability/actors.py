"""Programs that the durability tests run as other processes. Each prints a JSON line for every write that returned."""

import json
import random
import resource
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from factkeep import Memory, StorageError
from tests.durability.stand_ins import Words
from tests.extractors import Proposing, every_statement


def acknowledge(*record):
    sys.stdout.write(json.dumps(record) + "\n")
    sys.stdout.flush()


def crowd(memory, name, seconds):
    """Eight threads that add, remember, update, forget and search, for users whom all processes share."""

    def run(thread):
        chance, mine = random.Random(f"{name}{thread}"), {}
        memory.remember("Everyone states this", user_id="u0")
        deadline = time.monotonic() + float(seconds)
        for step in count():
            token, user = f"{name}t{thread}s{step}", f"u{chance.randrange(3)}"
            action = chance.choice(["add", "remember", "remember", *(["update", "forget", "search"] * bool(mine))])
            if action == "add":
                acknowledge("add", user, memory.add(token, user_id=user, thread_id=f"{name}{thread}")[0], token)
            elif action == "remember":
                id = memory.remember(token, user_id=user).id
                mine[id] = (user, token)
                acknowledge("state", user, id, token)
            else:
                id = chance.choice(list(mine))
                user, text = mine[id]
                if action == "search":
                    assert id in [hit.id for hit in memory.search(text, user_id=user)]
                elif action == "update":
                    mine[id] = (user, memory.update(id, token, user_id=user).text)
                    acknowledge("state", user, id, token)
                else:
                    memory.forget(id, user_id=mine.pop(id)[0])
                    acknowledge("forget", user, id, None)
            if time.monotonic() > deadline:
                return

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run, range(8)))


def victim(memory, name):
    """Writes and extracts until it is killed."""
    for step in count():
        token = f"{name}s{step}"
        acknowledge("add", "ana", memory.add(token, user_id="ana", thread_id=name)[0], token)
        id = memory.remember(f"old{token}", user_id="bo").id
        acknowledge("state", "bo", id, f"old{token}")
        acknowledge("state", "bo", id, memory.update(id, f"new{token}", user_id="bo").text)
        memory.flush(user_id=None if step % 8 == 1 else "ana")


def full_disk(memory):
    """Writes until no file may grow, then again when they may."""
    memory.add("first", user_id="ana")
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, most))
    try:
        for step in range(5_000):
            acknowledge("add", "ana", memory.add(f"s{step}", user_id="ana")[0], f"s{step}")
    except StorageError as error:
        acknowledge("error", "ana", None, str(error))
    assert memory.search("s0", user_id="ana")[0].text == "s0"
    resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
    acknowledge("add", "ana", memory.add("last", user_id="ana")[0], "last")
    memory.flush()


if __name__ == "__main__":
    role, options, *arguments = sys.argv[1:]
    extractor = Proposing(every_statement)
    with Memory(embeddings=Words(), extractor=extractor, policy="every_turn", **json.loads(options)) as opened:
        globals()[role](opened, *arguments)

"""Does one user's memory get slower as everyone's grows? Run `python -m benchmarks.scale --help`.

Each size of a store is its own data set, and the calls to them take turns, so that whatever else the machine
is doing weighs on all alike. The embedder is a stand-in whose vectors cluster by topic, as real ones do.
"""

import argparse
import gc
import statistics
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory

import numpy as np
from langchain_core.embeddings import Embeddings

from factkeep import Memory
from factkeep.stores.ledger.index_state import IndexState
from factkeep.stores.vectors.protocol import best, closest
from tests.postgres import Postgres

WIDTH = 384
USER_SIZE = 200
CANDIDATES = 100
CACHE_MB = 8
# Chroma holds the vectors that it searches in memory, and builds its graph at about 1,000 a second.
CHROMA_LIMIT = 100_000

_TOPICS, _WORDS_A_TOPIC, _WORDS_A_TEXT = 200, 50, 10


class TopicEmbeddings(Embeddings):
    """The sum of a text's word vectors. A word's vector is its topic's, a direction all share, and its own."""

    def __init__(self) -> None:
        random = np.random.default_rng(0)
        topics = np.repeat(random.standard_normal((_TOPICS, WIDTH)), _WORDS_A_TOPIC, axis=0)
        own = random.standard_normal(topics.shape)
        self._words = (0.4 * topics + 0.1 * random.standard_normal(WIDTH) + own).astype(np.float32)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text: str) -> list[float]:
        words = [int(word[1:]) for word in text.split() if word[1:].isdecimal()]
        return self._words[words or [0]].sum(axis=0)


def texts(random: np.random.Generator, count: int) -> list[str]:
    """Each is mostly on one topic, with words from two others."""
    topics = random.integers(_TOPICS, size=(count, 3))[:, [0] * (_WORDS_A_TEXT - 4) + [1, 1, 2, 2]]
    words = topics * _WORDS_A_TOPIC + random.integers(_WORDS_A_TOPIC, size=topics.shape)
    return [" ".join(f"w{word}" for word in row) for row in words.tolist()]


@dataclass
class DataSet:
    users: int
    user_size: int
    options: dict[str, object]
    figures: dict[str, str] = field(default_factory=dict)

    def open(self, **options: object) -> Memory:
        return Memory(**self.options, **options, embeddings=TopicEmbeddings(), policy="on_request")

    def load(self) -> None:
        random = np.random.default_rng(1)
        with self.open() as memory:
            started = time.perf_counter()
            for user in range(self.users):
                for start in range(0, self.user_size, USER_SIZE):
                    memory.add(texts(random, USER_SIZE), user_id=f"u{user}", thread_id=f"t{start}")
            memory.indexer.sync(wait=True)
            self.figures["load and index (s)"] = f"{time.perf_counter() - started:.0f}"


def timed(call: Callable[..., object], *arguments: object, **options: object) -> float:
    started = time.perf_counter()
    call(*arguments, **options)
    return 1000 * (time.perf_counter() - started)


def exact_share(memory: Memory, user: str, query: str) -> float:
    """How much of the exact top 10 is the store's top 10."""
    owner, vector = memory.ledger.owner(user), memory.embedder.query(query)
    pages = IndexState(memory.ledger.db).vectors(owner)
    exact = best((match for page in pages for match in closest(page, vector, 10)), 10)
    return len(set(exact) & set(memory.indexer.nearest(owner, vector, CANDIDATES)[:10])) / 10


def uncached(memory: Memory, user: str, text: str, query: str) -> dict[str, float]:
    add = timed(memory.add, text, user_id=user, thread_id="t0")
    indexed = add + timed(memory.indexer.sync, wait=True)
    owner, vector = memory.ledger.owner(user), memory.embedder.query(query)
    return {
        "add": add,
        "add and index": indexed,
        "store search": timed(memory.indexer.nearest, owner, vector, CANDIDATES),
        "search, cache off": timed(memory.search, query, user_id=user),
    }


def cached(memory: Memory, user: str, text: str, query: str) -> dict[str, float]:
    for _ in range(2):
        memory.search(text, user_id=user)
    return {"search, active user": timed(memory.search, query, user_id=user)}


@contextmanager
def all_open(sets: Sequence[DataSet], **options: object) -> Iterator[list[Memory]]:
    with ExitStack() as stack:
        memories = [stack.enter_context(data.open(**options)) for data in sets]
        for memory in memories:
            # A process opens the store on its first write.
            memory.add("w0", user_id="u0")
            memory.indexer.sync(wait=True)
        yield memories


def take_turns(
    sets: Sequence[DataSet], memories: Sequence[Memory], measure: Callable[..., dict[str, float]], rounds: int
) -> None:
    random = np.random.default_rng(2)
    samples = [defaultdict(list) for _ in sets]
    for _ in range(rounds):
        text, query = texts(random, 2)
        for data, memory, found in zip(sets, memories, samples, strict=True):
            for name, milliseconds in measure(memory, f"u{random.integers(data.users)}", text, query).items():
                found[name].append(milliseconds)
    for data, found in zip(sets, samples, strict=True):
        for name, times in found.items():
            data.figures[f"{name} (ms)"] = f"{statistics.median(times):.1f} / {np.percentile(times, 95):.1f}"


def growth(data: DataSet, cache_mb: int) -> float:
    """The megabytes that stay allocated after searching many more users than the cache can hold."""
    with data.open(cache_mb=cache_mb) as memory:
        memory.search("w0", user_id="u0")
        tracemalloc.start()
        for user in range(min(data.users, 100)):
            for query in ("w1 w2", "w3 w4"):
                memory.search(query, user_id=f"u{user}")
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    return held / 2**20


def benchmark(sets: Sequence[DataSet], rounds: int) -> None:
    for data in sets:
        data.load()
    with all_open(sets, cache_mb=0) as memories:
        take_turns(sets, memories, uncached, rounds)
        for data, memory in zip(sets, memories, strict=True):
            queries = texts(np.random.default_rng(3), 50)
            shares = [exact_share(memory, f"u{n % data.users}", query) for n, query in enumerate(queries)]
            data.figures["share of exact top 10"] = f"{statistics.mean(shares):.3f}"
    with all_open(sets) as memories:
        take_turns(sets, memories, cached, rounds)
    for data in sets:
        data.figures[f"held by a cache of {CACHE_MB} MB"] = f"{growth(data, CACHE_MB) - growth(data, 0):.1f}"


def report(store: str, sets: Sequence[DataSet]) -> None:
    crowds = [data for data in sets if data.user_size == USER_SIZE]

    def ratio(name: str) -> str:
        if len(crowds) < 2 or not name.endswith("(ms)"):
            return ""
        smallest, *_, largest = (float(data.figures[name].split()[0]) for data in crowds)
        return f"{largest / smallest:.2f}"

    rows = [
        [store, *(f"{data.users:,} × {data.user_size:,}" for data in sets), "most users over fewest"],
        ["---"] * (len(sets) + 2),
        *([name, *(data.figures[name] for data in sets), ratio(name)] for name in sets[0].figures),
    ]
    print(*(f"| {' | '.join(row)} |" for row in rows), sep="\n", end="\n\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints a table a store: users × items, and median / p95 times.")
    parser.add_argument("--stores", nargs="+", default=["chroma", "lancedb", "postgres"])
    parser.add_argument("--totals", nargs="*", type=int, default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--one-user", type=int, default=100_000, help="the size of the large user; 0 for none")
    parser.add_argument("--rounds", type=int, default=100)
    arguments = parser.parse_args()
    for store in arguments.stores:
        totals = [total for total in arguments.totals if store != "chroma" or total <= CHROMA_LIMIT]
        shapes = [(total // USER_SIZE, USER_SIZE) for total in totals]
        shapes += [(1, arguments.one_user)] if arguments.one_user else []
        with ExitStack() as stack:
            server = stack.enter_context(Postgres(fsync="on", shared_buffers="2GB")) if store == "postgres" else None
            sets = []
            for users, user_size in shapes:
                folder = stack.enter_context(TemporaryDirectory())
                options = {"store": store, "data_dir": folder, "database_url": server and server.new_database()}
                sets.append(DataSet(users, user_size, options))
            benchmark(sets, arguments.rounds)
            report(store, sets)


if __name__ == "__main__":
    main()

"""What factkeep costs a process, beside the stock stack: mem0ai on Chroma, `create_agent` and `SqliteSaver`.

    python -m benchmarks.footprint FOLDER [--parts start resident crowd key] [--turns 10000]

FOLDER holds the publishers' locomo file. Both sides have the same embedder, and models that answer at once.
"""

import argparse
import asyncio
import multiprocessing
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from benchmarks.datasets import History, load
from benchmarks.recall_speed import searching, timed
from benchmarks.systems import REPLY, InstantModel, Site, Turn, open_agent, open_factkeep, open_mem0
from factkeep import build_graph
from tests.postgres import Postgres

CONVERSATIONS, TURNS_A_THREAD = 50, 10
# As little as a script can do to search with mem0ai and the same local model.
MEM0_SEARCH = """
import os, sys
os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=sys.argv[1], OPENAI_API_KEY="unused")
from langchain_core.embeddings import Embeddings
from mem0 import Memory
from factkeep.models.minilm import MiniLM

class Local(Embeddings):
    model = MiniLM()
    def embed_query(self, text):
        vector = self.model.embed_query(text)
        return (vector / (vector @ vector) ** 0.5).tolist()
    def embed_documents(self, texts): return [self.embed_query(text) for text in texts]

memory = Memory.from_config({
    "vector_store": {"provider": "chroma", "config": {"path": sys.argv[1] + "/chroma"}},
    "embedder": {"provider": "langchain", "config": {"model": Local()}},
})
assert memory.search(sys.argv[2], filters={"user_id": sys.argv[3]})["results"]
"""


def new_site(scratch: Path) -> Site:
    return Site("chroma", Path(tempfile.mkdtemp(dir=scratch)), None)


def start(history: History, scratch: Path) -> None:
    ours, theirs = new_site(scratch), new_site(scratch)
    for opener, site in ((open_factkeep, ours), (open_mem0, theirs)):
        with opener(site) as system:
            for session in history.sessions:
                system.save(history.user_id, session, session.messages)
    query, user, cli = history.questions[0].text, history.user_id, ("-m", "factkeep.cli")
    commands = {
        "import factkeep": ("-c", "import factkeep"),
        "factkeep --help": (*cli, "--help"),
        "import mem0": ("-c", "import mem0"),
        "factkeep search": (*cli, "--data-dir", ours.folder, "search", query, "--user", user),
        "a script that searches with mem0ai": ("-c", MEM0_SEARCH, theirs.folder, query, user),
    }
    for name, arguments in commands.items():
        run = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
        print(f"{name}: {median(timed(run) for _ in range(3)):.0f} ms")


@contextmanager
def open_turns(stack: str, site: Site) -> Iterator[Turn]:
    if stack == "factkeep":
        with open_factkeep(site) as ours:
            yield ours.turn()
    else:
        with open_mem0(site) as theirs, open_agent(site.folder / "checkpoints.sqlite") as agent:
            yield theirs.turn(agent)


def megabytes_after(stack: str, site: Site, texts: list[str], turns: int) -> dict[int, int]:
    """Resident memory after each thousand turns, of ten users. It runs in a process of its own."""
    sizes = {}
    with open_turns(stack, site) as turn:
        for number, text in enumerate(islice(cycle(texts), turns)):
            thread = number // TURNS_A_THREAD
            turn(f"user{thread % 10}", f"t{thread}", text)
            if (number + 1) % 1000 == 0:
                sizes[number + 1] = int(Path("/proc/self/statm").read_text().split()[1]) * 4096 // 10**6
    return sizes


def resident(texts: list[str], scratch: Path, turns: int) -> None:
    for stack, count in (("factkeep", turns), ("stock", 1000)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            sizes = process.submit(megabytes_after, stack, new_site(scratch), texts, count).result()
        print(f"{stack}, MB resident by turns: {sizes}")


async def converse(name: str, turn: Callable[[str, str], object], texts: list[str], settle: Callable[[], None]) -> None:
    """Runs the conversations at once, and watches how late a timer on the same loop gets.

    The time includes the extraction and indexing that `settle` waits for.
    """
    delays = []

    async def watch() -> None:
        while True:
            before = time.perf_counter()
            await asyncio.sleep(0.005)
            delays.append((time.perf_counter() - before - 0.005) * 1000)

    async def talk(number: int) -> None:
        for text in texts[number * TURNS_A_THREAD : (number + 1) * TURNS_A_THREAD]:
            await turn(f"user{number}", text)

    await turn("warm-up", texts[-1])
    settle()
    watcher, started = asyncio.create_task(watch()), time.perf_counter()
    await asyncio.gather(*map(talk, range(CONVERSATIONS)))
    watcher.cancel()
    settle()
    rate = CONVERSATIONS * TURNS_A_THREAD / (time.perf_counter() - started)
    print(f"{name}: {rate:.1f} turns a second; the loop was late by {median(delays):.0f} ms, at most {max(delays):.0f}")


def crowd(texts: list[str], scratch: Path) -> None:
    _crowd(texts, partial(new_site, scratch))
    with Postgres(fsync="on") as server:
        _crowd(texts, lambda: Site("postgres", new_site(scratch).folder, server.new_database()))


def _crowd(texts: list[str], make_site: Callable[[], Site]) -> None:
    with open_factkeep(site := make_site()) as ours:
        graph = build_graph(InstantModel(REPLY), memory=ours.memory)

        def our_turn(user: str, text: str) -> object:
            return graph.ainvoke({"messages": text}, {"configurable": {"thread_id": user, "user_id": user}})

        asyncio.run(converse(f"factkeep on {site.store}", our_turn, texts, ours.settle))
    with open_turns("stock", make_site()) as turn:
        # SqliteSaver has no async methods, and mem0ai's own async calls also run on threads.
        def their_turn(user: str, text: str) -> object:
            return asyncio.to_thread(turn, user, user, text)

        asyncio.run(converse(f"stock on {site.store}", their_turn, texts, lambda: None))


def key(history: History, scratch: Path) -> None:
    for name, encryption_key in [("plain", None), ("encrypted", secrets.token_urlsafe(32))] * 2:
        with open_factkeep(new_site(scratch), encryption_key=encryption_key) as ours:
            for session in history.sessions:
                ours.save(history.user_id, session, session.messages)
            print(f"{name}: a warm search takes {searching(ours, [history]).median:.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", default=["start", "resident", "crowd", "key"])
    parser.add_argument("--turns", type=int, default=10_000)
    arguments = parser.parse_args()
    histories = load(arguments.folder, "locomo")
    texts = [message["content"] for history in histories for message in history.messages]
    with tempfile.TemporaryDirectory() as scratch:
        parts = {
            "start": partial(start, histories[0]),
            "resident": partial(resident, texts, turns=arguments.turns),
            "crowd": partial(crowd, texts),
            "key": partial(key, histories[0]),
        }
        for part in arguments.parts:
            parts[part](scratch=Path(scratch))


if __name__ == "__main__":
    main()

"""Recall's quality, speed and tokens on each store, beside mem0ai and LangGraph's own indexed store.

    python -m benchmarks.recall FOLDER [--parts peers context growth]

FOLDER holds the publishers' locomo, longmemeval, memora, beam and prefeval files.
Every system has the same embedder, and no model
is called. Postgres is a throwaway server with fsync on. Install `mem0ai[nlp]` and en_core_web_sm to give mem0ai
its spaCy extra.
"""

import argparse
import itertools
import os
import platform
import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from statistics import fmean

from benchmarks import recall_quality as quality
from benchmarks import recall_speed as speed
from benchmarks.datasets import History, load, load_everyday
from benchmarks.feeding import REPLAYS, feed_once
from benchmarks.systems import (
    Opener,
    Site,
    mem0_has_spacy,
    open_agent,
    open_factkeep,
    open_langgraph_store,
    open_mem0,
)
from tests.postgres import Postgres

PARTS = ("peers", "context", "growth")
SETS = ("locomo", "locomo replayed", "longmemeval", "memora", "memora replayed", "beam", "prefeval", "everyday")
STORES = ("chroma", "lancedb", "postgres")
PEERS: dict[str, dict[str, Opener]] = {
    "chroma": {"mem0ai": open_mem0},
    "postgres": {"mem0ai": open_mem0, "LangGraph store": open_langgraph_store},
}


def beside_peers(locomo: list[History], stores: Sequence[str], scratch: Path) -> None:
    searching, writing, turns = [], [], []
    with Postgres(fsync="on") as server:
        numbers = itertools.count()

        def new_site(store: str) -> Site:
            folder = scratch / f"site{next(numbers)}"
            folder.mkdir()
            return Site(store, folder, server.new_database() if store == "postgres" else None)

        for store in stores:
            systems = {"factkeep": open_factkeep, **PEERS.get(store, {})}
            sites = {name: new_site(store) for name in systems}
            for name, opener in systems.items():
                bulk = speed.bulk_load(opener, partial(new_site, store), locomo)
                writing.append((name, store, *speed.saving(opener, sites[name], locomo), bulk))
            searching += _searches(store, systems, sites, locomo)
            if "mem0ai" in systems:
                turns.append((store, *_turns(sites["factkeep"], sites["mem0ai"], locomo)))
    _table("Search on LoCoMo (ms)", ("system", "store", "recall@10", "median", "p95", "first for a user"), searching)
    _table(
        "Saving, for each message (ms)",
        ("system", "store", "one, indexed before the next", "one, indexed in the background", "bulk, less embedding"),
        writing,
    )
    header = ("store", "bare agent", "factkeep", "stock stack", "factkeep's processor time", "the stock stack's")
    _table("What memory adds to a turn (ms)", header, turns)
    print(f"\nEmbedding a question alone takes {speed.embedding_alone(locomo):.1f} ms.")


def _searches(store: str, systems: dict[str, Opener], sites: dict[str, Site], locomo: list[History]) -> list[tuple]:
    rows = []
    variants = {**systems, "factkeep, cache off": partial(open_factkeep, cache_mb=0)}
    for name, opener in variants.items():
        with opener(sites[name.partition(",")[0]], None) as system:
            found = speed.searching(system, locomo)
        rows.append((name, store, f"{found.recall:.3f}", found.median, found.p95, found.first))
    return rows


def _turns(ours: Site, theirs: Site, locomo: list[History]) -> tuple[float, ...]:
    with (
        open_agent(None) as bare,
        open_agent(theirs.folder / "checkpoints.sqlite") as saving,
        open_factkeep(ours) as factkeep,
        open_mem0(theirs) as mem0,
    ):
        base, *others = speed.turns([bare, factkeep.turn(), mem0.turn(saving)], locomo, factkeep.settle)
    return base.wait, *(one.wait - base.wait for one in others), *(one.processor - base.processor for one in others)


def contexts(sets: Callable[[str], list[History]], names: Sequence[str], keep: Path, embeddings: str | None) -> None:
    everyday, rows = load_everyday(held_out=True), []
    for name in names:
        histories = [everyday.history] if name == "everyday" else sets(name.split()[0])
        extractor = REPLAYS[name](histories) if name in REPLAYS else "verbatim"
        with open_factkeep(Site("chroma", keep / name, None), embeddings, extractor=extractor) as system:
            feed_once(system.memory, histories)
            held = quality.contexts(system.memory, histories, reworded=name in REPLAYS)
            silent = quality.silence(system.memory, histories[:5], everyday.needs_nothing)
            recall = fmean(quality.recall(q, system.search(h.user_id, q)) for h in histories for q in h.questions)
        shares = (f"{share:.3f}" for share in (recall, held.evidence, silent))
        rows.append((name, sum(len(h.questions) for h in histories), *shares, held.mean_tokens, held.most_tokens))
    header = ("set", "questions", "recall@10", "evidence held", "empty when not needed", "mean tokens", "most")
    _table("The default context", header, rows)


def growth(sets: Callable[[str], list[History]], keep: Path) -> None:
    histories = [*sets("locomo"), *sets("memora"), *sets("longmemeval")]
    users = [speed.one_user(histories, size) for size in (1_000, 100_000)]
    with open_factkeep(Site("chroma", keep / "growth", None)) as system:
        feed_once(system.memory, users)
        rows = [(len(user.messages), *times) for user, times in zip(users, speed.growth(system, users), strict=True)]
    _table("Search as one user grows (ms)", ("messages", "median", "p95", "first", "second"), rows)


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--stores", nargs="+", choices=STORES, default=STORES)
    parser.add_argument("--conversations", type=int, help="use this many of LoCoMo's, at least 2, for the peers part")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS, help="for the context part")
    parser.add_argument("--embeddings", help="another embedder for the context part, as provider:name")
    parser.add_argument("--keep", type=Path, help="keep the large data here, so that the next run embeds nothing")
    options = parser.parse_args()
    sets = cache(partial(load, options.folder))
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    with tempfile.TemporaryDirectory() as scratch:
        if "peers" in options.parts:
            print(f"mem0ai {'has' if mem0_has_spacy() else 'lacks'} its spaCy extra")
            beside_peers(sets("locomo")[: options.conversations], options.stores, Path(scratch))
        if "context" in options.parts:
            contexts(sets, options.sets, options.keep or Path(scratch), options.embeddings)
        if "growth" in options.parts:
            growth(sets, options.keep or Path(scratch))


if __name__ == "__main__":
    main()

"""A user's first search in a process, and their later ones, beside mem0ai's.

    python -m benchmarks.first_search FOLDER

FOLDER holds the publishers' LoCoMo files. One store has a user of each size, whose messages are LoCoMo's first
conversation, and random pairs of the others' sentences. Each round starts a new process for each system, and loads its
models through another user. The queries are LoCoMo's questions, embedded by the default model in both systems. Times
are medians, in milliseconds. Recall is factkeep's on the first conversation's questions, without and with its cache.
"""

import argparse
import re
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from random import Random
from statistics import fmean, median
from typing import TypeVar

import numpy as np

from benchmarks.datasets import History, Question, load
from benchmarks.recall_quality import recall
from benchmarks.recall_speed import timed
from benchmarks.systems import LocalEmbeddings, Site, open_factkeep, open_mem0
from tests.postgres import Postgres

T = TypeVar("T")

SYSTEMS = {"factkeep": open_factkeep, "mem0ai": open_mem0}
_WARM_UP_SIZE = 2_000
_MESSAGES_A_SESSION = 50
_LATER_SEARCHES = 100


def made_up_user(histories: Sequence[History], size: int) -> History:
    random, first, filler = Random(size), histories[0].sessions[0], size - len(histories[0].messages)
    sentences = [one for other in histories[1:] for message in other.messages for one in _sentences(message["content"])]
    messages = [
        {"id": str(n), "role": ("user", "assistant")[n % 2], "content": " ".join(random.sample(sentences, 2))}
        for n in range(filler)
    ]
    sessions = [
        replace(
            first, id=f"filler{n}", at=first.at + timedelta(hours=n / 4), messages=messages[n : n + _MESSAGES_A_SESSION]
        )
        for n in range(0, filler, _MESSAGES_A_SESSION)
    ]
    return History(f"user{size}", [*histories[0].sessions, *sessions], [])


def _sentences(text: str) -> list[str]:
    return re.findall(r"\S.{10,}?[.!?](?=\s|$)", text) or [text]


def fill(name: str, site: Site, users: Sequence[History]) -> None:
    """Each sentence is embedded only once. mem0ai keeps one vector a message, and gets the sum of its sentences'."""
    embeddings = LocalEmbeddings(remember=True)
    options = {"embedding_timeout": 600} if name == "factkeep" else {}
    with SYSTEMS[name](site, embeddings, **options) as system:
        for user in users:
            for session in user.sessions:
                if name == "factkeep":
                    system.save(user.user_id, session, session.messages)
                    continue
                parts = (embeddings.embed_documents(_sentences(m["content"])) for m in session.messages)
                sums = [np.sum(vectors, axis=0) for vectors in parts]
                system.insert(user.user_id, session.messages, [(one / np.linalg.norm(one)).tolist() for one in sums])
        system.settle()


def one_round(name: str, site: Site, sizes: Sequence[int], questions: Sequence[Question]) -> list[tuple[float, float]]:
    """For each size, the first search and the median of the last half of the later ones."""
    asked = iter(questions)
    with SYSTEMS[name](site, None) as system:
        for _ in range(10):
            system.search(f"user{_WARM_UP_SIZE}", next(asked))
        system.settle()
        system.search(f"user{_WARM_UP_SIZE}", next(asked))
        firsts = [timed(partial(system.search, f"user{size}", next(asked))) for size in sizes]
        later = [
            [timed(partial(system.search, f"user{s}", next(asked))) for _ in range(_LATER_SEARCHES)] for s in sizes
        ]
    return [(first, median(times[_LATER_SEARCHES // 2 :])) for first, times in zip(firsts, later, strict=True)]


def recall_at(site: Site, sizes: Sequence[int], questions: Sequence[Question], **options: int) -> list[float]:
    with open_factkeep(site, **options) as system:
        system.search(f"user{_WARM_UP_SIZE}", questions[0])
        system.settle()
        for size, question in product(sizes, questions[:_LATER_SEARCHES]):
            system.search(f"user{size}", question)
        return [fmean(recall(one, system.search(f"user{size}", one)) for one in questions) for size in sizes]


def in_new_process(call: Callable[[], T]) -> T:
    """The process then ends, since an embedded Chroma belongs to one process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(call).result()


def measure(sites: dict[str, Site], sizes: Sequence[int], locomo: Sequence[History], rounds: int) -> None:
    questions = [question for history in locomo for question in history.questions]
    times = {name: [] for name in sites}
    for number in range(rounds):
        Random(number).shuffle(questions)
        for name, site in sites.items():
            times[name].append(in_new_process(partial(one_round, name, site, sizes, questions)))
    ours, theirs = (np.median(times[name], axis=0) for name in SYSTEMS)
    labelled = partial(recall_at, sites["factkeep"], sizes, locomo[0].questions)
    cold, warm = in_new_process(partial(labelled, cache_mb=0)), in_new_process(labelled)
    for row, size in enumerate(sizes):
        figures = " | ".join(f"{system[row, search]:.1f}" for search in (0, 1) for system in (ours, theirs))
        print(f"| {sites['factkeep'].store} | {size:,} | {figures} | {cold[row]:.3f} | {warm[row]:.3f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", nargs="+", type=int, default=[500, 5_000, 50_000], help="in messages")
    parser.add_argument("--stores", nargs="+", choices=("chroma", "postgres"), default=("chroma", "postgres"))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    locomo = load(options.folder, "locomo")
    users = [made_up_user(locomo, size) for size in sorted({_WARM_UP_SIZE, *options.sizes})]
    print("| store | messages | first search | mem0ai's | later search | mem0ai's | recall, cold | warm |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as scratch, Postgres(fsync="on") as server:
        for store in options.stores:
            sites = {}
            for name in SYSTEMS:
                (folder := Path(scratch, f"{name}-{store}")).mkdir()
                sites[name] = Site(store, folder, server.new_database() if store == "postgres" else None)
                in_new_process(partial(fill, name, sites[name], users))
            measure(sites, options.sizes, locomo, options.rounds)


if __name__ == "__main__":
    main()

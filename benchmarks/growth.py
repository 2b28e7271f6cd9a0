"""How the cost of repeated work grows: each case at one size, and at ten times that.

    python -m benchmarks.growth [--size 200] [CASE ...]

Linear growth is a ratio of 10. The figures are the processor time of the calling thread, so other programs and the
background indexer add nothing to them. The data is in SQLite, and a hash stands in for the embedder.
"""

import argparse
import cProfile
import gc
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import islice, product

from factkeep import Batch, Extraction, Memory, Proposal, Quote
from factkeep.extraction.verbatim import VerbatimExtractor
from factkeep.testing import HashEmbeddings

USER = "ana"
_SYLLABLES = "ba dor el fin ga hal jo kel lu mar nev ol pra quin ros sa tem ul vik wen yar zo".split()  # noqa: SIM905
_MOVED = "I moved to "

Case = Callable[[Memory, int], Iterator[None]]
"""Prepares, yields, and then does the work that is timed."""
CASES: dict[str, Case] = {}


def case(function: Case) -> Case:
    CASES[function.__name__] = function
    return function


def words(count: int) -> list[str]:
    return list(map("".join, islice(product(_SYLLABLES, repeat=3), count)))


class Extractor(VerbatimExtractor):
    """Also takes each "I moved to ..." for a change to the fact of where the user lives, as a model would."""

    name = "moves"

    def extract(self, batch: Batch) -> Extraction:
        if not batch.messages[0].text.startswith(_MOVED):
            return super().extract(batch)
        [home] = batch.related("Lives in", 1)
        return Extraction(
            [Proposal("update", f"Lives in {m.text[len(_MOVED) :]}", (Quote(m.key),), home.id) for m in batch.messages]
        )


def say(memory: Memory, texts: list[str], thread: str = "chat") -> None:
    memory.add(texts, user_id=USER, thread_id=thread)
    memory.flush(user_id=USER)


def fill_queue(memory: Memory, size: int) -> list[str]:
    memory.consent.set("ask_always", user_id=USER)
    say(memory, [f"I collect {word} stamps." for word in words(size)])
    waiting = [item.id for item in memory.review.pending(user_id=USER)]
    assert len(waiting) == size
    return waiting


@case
def update_one_fact(memory: Memory, size: int) -> Iterator[None]:
    fact = memory.remember("Lives in Oslo", user_id=USER)
    yield
    for word in words(size):
        memory.update(fact.id, f"Lives in {word.title()}", user_id=USER)


@case
def correct_one_fact(memory: Memory, size: int) -> Iterator[None]:
    fact = memory.remember("Lives in Oslo", user_id=USER)
    yield
    for word in words(size):
        memory.correct(fact.id, f"Lives in {word.title()}", user_id=USER)


@case
def update_one_fact_back_and_forth(memory: Memory, size: int) -> Iterator[None]:
    fact = memory.remember("Lives in Oslo", user_id=USER)
    yield
    for turn in range(size):
        memory.update(fact.id, f"Lives in {('Rome', 'Oslo')[turn % 2]}", user_id=USER)


@case
def update_one_fact_in_a_chat(memory: Memory, size: int) -> Iterator[None]:
    memory.remember("Lives in Oslo", user_id=USER)
    yield
    for word in words(size):
        say(memory, [f"{_MOVED}{word.title()}"])


@case
def extract_pinned_facts(memory: Memory, size: int) -> Iterator[None]:
    yield
    say(memory, [f"I am allergic to {word}." for word in words(size)])


@case
def extract_pinned_facts_from_one_message(memory: Memory, size: int) -> Iterator[None]:
    yield
    say(memory, [" ".join(f"I am allergic to {word}." for word in words(size))])


@case
def extract_pinned_facts_beside_outside_text(memory: Memory, size: int) -> Iterator[None]:
    memory.add({"role": "tool", "content": "The clinic opens at nine."}, user_id=USER, thread_id="chat")
    yield
    say(memory, [" ".join(f"I am allergic to {word}." for word in words(size))])


@case
def repeat_one_fact(memory: Memory, size: int) -> Iterator[None]:
    yield
    for turn in range(size):
        say(memory, ["I keep bees in Oslo."], f"chat-{turn // 10}")


@case
def forget_a_repeated_fact(memory: Memory, size: int) -> Iterator[None]:
    say(memory, ["I keep bees in Oslo."] * size)
    [fact] = memory.facts(user_id=USER)
    yield
    assert memory.forget(fact.id, user_id=USER).messages == size


@case
def forget_a_fact_repeated_in_many_threads(memory: Memory, size: int) -> Iterator[None]:
    for turn, word in enumerate(words(size)):
        exchange = [("user", f"I keep bees in Oslo. Is {word} far?"), ("assistant", f"Bees in Oslo like {word}.")]
        memory.add(exchange, user_id=USER, thread_id=f"chat-{turn // 2}")
    memory.flush(user_id=USER)
    [fact] = memory.facts(user_id=USER)
    yield
    assert memory.forget(fact.id, user_id=USER).messages == 2 * size


@case
def forget_a_fact_of_many_versions(memory: Memory, size: int) -> Iterator[None]:
    fact = memory.remember("Lives in Oslo", user_id=USER)
    say(memory, [f"{_MOVED}{word.title()}" for word in words(size)])
    yield
    assert memory.forget(fact.id, user_id=USER).messages == size


@case
def approve_a_queue(memory: Memory, size: int) -> Iterator[None]:
    waiting = fill_queue(memory, size)
    yield
    for id in waiting:
        memory.review.approve(id, user_id=USER)


@case
def reject_a_queue(memory: Memory, size: int) -> Iterator[None]:
    waiting = fill_queue(memory, size)
    yield
    for id in waiting:
        memory.review.reject(id, user_id=USER)


@case
def fill_a_queue(memory: Memory, size: int) -> Iterator[None]:
    memory.consent.set("ask_always", user_id=USER)
    yield
    for word in words(size):
        say(memory, [f"I collect {word} stamps."])


@case
def make_a_thread_private(memory: Memory, size: int) -> Iterator[None]:
    say(memory, [f"I collect {word} stamps." for word in words(size)])
    yield
    memory.consent.make_private("chat", user_id=USER)


def seconds(run: Case, size: int, profile: cProfile.Profile | None = None) -> float:
    with (
        tempfile.TemporaryDirectory() as folder,
        Memory(folder, embeddings=HashEmbeddings(), extractor=Extractor(), policy="on_request") as memory,
    ):
        steps = run(memory, size)
        next(steps)
        gc.collect()
        started = time.thread_time()
        profile.runcall(next, steps, None) if profile else next(steps, None)
        return time.thread_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--size", type=int, default=200)
    parser.add_argument("--profile", action="store_true", help="show where the larger size spends its time")
    options = parser.parse_args()
    print(f"| case | ms at {options.size:,} | ms at {10 * options.size:,} | ratio |\n" + "|---" * 4 + "|")
    for name in options.cases or CASES:
        seconds(CASES[name], 10)  # Imports and compiled statements are paid for once.
        small, large = (seconds(CASES[name], size) for size in (options.size, 10 * options.size))
        print(
            f"| {name.replace('_', ' ')} | {1000 * small:,.0f} | {1000 * large:,.0f} | {large / small:.1f} |",
            flush=True,
        )
        if options.profile:
            seconds(CASES[name], 10 * options.size, profile := cProfile.Profile())
            profile.print_stats("cumulative")


if __name__ == "__main__":
    main()

"""How long saving, searching and a turn take. Times are in milliseconds."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean, median, quantiles
from typing import NamedTuple

from benchmarks.datasets import History, Question, Session
from benchmarks.recall_quality import recall
from benchmarks.systems import LocalEmbeddings, Opener, Site, System, Turn

_WARM_UP = Question("What did we talk about?", "", frozenset())
_TURNS, _TURNS_A_THREAD = 100, 10
_GROWTH_QUESTIONS = 200


class Searched(NamedTuple):
    recall: float
    median: float
    p95: float
    first: float
    """The median of each user's first search, in a process whose models are loaded."""


class TurnCost(NamedTuple):
    wait: float
    """The median time until a turn returns."""
    processor: float
    """The mean processor time in this process, on all threads, until extraction and indexing are done too."""


def timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1000


def saving(opener: Opener, site: Site, histories: Sequence[History]) -> tuple[float, float]:
    """Loads the histories, and gives the mean time for a message that is saved alone, embedding included.

    The first figure waits for the index after every message; the second waits once, at the end.
    """
    *loaded, waited, streamed = histories
    with opener(site, None) as system:
        _warm_up(system, histories)
        _load(system, loaded)

        def one_by_one(history: History, after_each: Callable[[], None]) -> None:
            for session in history.sessions:
                for message in session.messages:
                    system.save(history.user_id, session, [message])
                    after_each()
            system.settle()

        return (
            timed(partial(one_by_one, waited, system.settle)) / len(waited.messages),
            timed(partial(one_by_one, streamed, lambda: None)) / len(streamed.messages),
        )


def bulk_load(opener: Opener, new_site: Callable[[], Site], histories: Sequence[History]) -> float:
    """The mean time for a message, saved a session at a time and indexed, when every vector is already known."""
    embeddings, some = LocalEmbeddings(remember=True), histories[:2]
    for _ in range(2):
        with opener(new_site(), embeddings) as system:
            _warm_up(system, histories)
            took = timed(partial(_load, system, some))
    return took / sum(len(history.messages) for history in some)


def searching(system: System, histories: Sequence[History]) -> Searched:
    _warm_up(system, histories)
    shares, times, firsts = [], [], []
    for history in histories:
        for number, question in enumerate(history.questions):
            start = time.perf_counter()
            cited = system.search(history.user_id, question)
            (times if number else firsts).append((time.perf_counter() - start) * 1000)
            shares.append(recall(question, cited))
    return Searched(fmean(shares), median(times), _p95(times), median(firsts))


def turns(agents: Sequence[Turn], histories: Sequence[History], settle: Callable[[], None]) -> list[TurnCost]:
    """What a turn of each agent costs. They take a thread each in rotation, for a user who has a history."""
    user = histories[0].user_id
    texts = [message["content"] for message in histories[1].messages[: _TURNS_A_THREAD + _TURNS]]
    waits: list[list[float]] = [[] for _ in agents]
    busy: list[list[float]] = [[] for _ in agents]
    for start in range(0, len(texts), _TURNS_A_THREAD):
        for agent, waited, worked in zip(agents, waits, busy, strict=True):
            before, said = time.process_time(), texts[start : start + _TURNS_A_THREAD]
            waited += [timed(partial(agent, user, f"t{start}", text)) for text in said]
            settle()
            worked.append((time.process_time() - before) * 1000 / _TURNS_A_THREAD)
    # The first thread warms up.
    return [TurnCost(median(w[_TURNS_A_THREAD:]), fmean(b[1:])) for w, b in zip(waits, busy, strict=True)]


def embedding_alone(histories: Sequence[History]) -> float:
    """The median time that the default model takes for one of the questions."""
    embed = LocalEmbeddings().embed_query
    return median(timed(partial(embed, question.text)) for history in histories for question in history.questions)


def one_user(histories: Sequence[History], size: int) -> History:
    """The first `size` messages of the histories as one user's, with the first history's questions."""
    sessions: list[Session] = []
    room = size
    for session in (session for history in histories for session in history.sessions):
        if room:
            sessions.append(replace(session, id=f"s{len(sessions)}", messages=session.messages[:room]))
            room -= len(sessions[-1].messages)
    return History(f"user{size}", sessions, [question for history in histories[:2] for question in history.questions])


def growth(system: System, users: Sequence[History]) -> list[tuple[float, ...]]:
    """For each user: the median and p95 of a search, and the first two searches, which fill the cache."""
    _warm_up(system, users)
    results = []
    for user in users:
        # Each user gets a wording of their own, so that no query's vector is remembered.
        asked = [replace(q, text=q.text.replace("?", "?" * (len(results) + 1))) for q in user.questions]
        first, second, *times = (timed(partial(system.search, user.user_id, q)) for q in asked[:_GROWTH_QUESTIONS])
        results.append((median(times), _p95(times), first, second))
    return results


def _load(system: System, histories: Sequence[History]) -> None:
    for history in histories:
        for session in history.sessions:
            system.save(history.user_id, session, session.messages)
    system.settle()


def _warm_up(system: System, histories: Sequence[History]) -> None:
    """Loads models and libraries, through a user of no account."""
    session = histories[0].sessions[0]
    system.save("warm-up", session, session.messages[:2])
    system.settle()
    system.search("warm-up", _WARM_UP)


def _p95(times: Sequence[float]) -> float:
    return quantiles(times, n=20)[-1]

"""Work grows no faster than the data. It is counted in function calls and SQLite's instructions, not in time."""

import sys
import threading
from datetime import UTC, date, datetime, timedelta
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import event

from benchmarks import growth
from factkeep import InvalidInputError, Proposal, Quote
from factkeep.domain.subsets import has_all_of_one
from factkeep.stores.ledger.reader import LATEST_VERSIONS, Reader
from factkeep.testing import HashEmbeddings


@pytest.fixture
def new_memory(make_memory, tmp_path):
    options = {"embeddings": HashEmbeddings(), "extractor": growth.Extractor(), "policy": "on_request"}
    return lambda name: make_memory(data_dir=tmp_path / str(name), **options)


def work_of(memory, call):
    """How many functions this thread calls, and how many tens of instructions SQLite runs for it."""
    counts, thread = [0, 0], threading.get_ident()

    def on_call(*_):
        counts[0] += 1

    def on_instructions():
        counts[1] += threading.get_ident() == thread

    event.listen(memory.ledger.db.engine, "checkout", lambda db, *_: db.set_progress_handler(on_instructions, 10))
    sys.setprofile(on_call)
    try:
        call()
    finally:
        sys.setprofile(None)
    return tuple(counts)


def next_update(memory, size):
    id = memory.remember("Lives in Oslo", user_id="ana").id
    memory.batch_update([{"id": id, "text": f"Lives in {word}"} for word in growth.words(size)], user_id="ana")
    return lambda text: memory.update(id, text, user_id="ana")


def next_approval(memory, size):
    waiting = growth.fill_queue(memory, size)
    return lambda _: memory.review.approve(waiting.pop(), user_id="ana")


def next_proposal(memory, size):
    growth.fill_queue(memory, size)
    return lambda text: growth.say(memory, [f"I know who {text}."], "another")


@pytest.mark.parametrize("prepare", [next_update, next_approval, next_proposal])
def test_one_change_costs_the_same_after_ten_times_as_many(new_memory, prepare):
    def work(size):
        change = prepare(memory := new_memory(size), size)
        change("Lives in Rome")
        return work_of(memory, lambda: change("Lives in Bern"))

    for small, large in zip(work(10), work(100), strict=True):
        assert large < 1.2 * small


@pytest.mark.parametrize(
    "case",
    [
        growth.extract_pinned_facts_from_one_message,
        growth.extract_pinned_facts_beside_outside_text,
        growth.forget_a_repeated_fact,
        growth.forget_a_fact_of_many_versions,
    ],
)
def test_four_times_as_much_takes_no_more_than_four_times_the_work(new_memory, case):
    def work(size):
        next(steps := case(memory := new_memory(size), size))
        return work_of(memory, lambda: next(steps, None))

    work(2)  # Imports and compiled patterns are paid for once.
    for small, large in zip(work(30), work(120), strict=True):
        assert large < 4.2 * small


@pytest.mark.parametrize("seed", range(3))
def test_reading_only_the_end_of_a_history_gives_what_reading_all_of_it_does(ana, monkeypatch, seed):
    memory, start = ana.memory, datetime(2020, 1, 1, tzinfo=UTC)

    def history_after_changes(user):
        random, outcomes = Random(seed), []
        id = memory.remember("Lives in Oslo", at=start, user_id=user).id

        def tell(action, text, at):
            memory.extractor.rule = lambda batch: [
                Proposal(action, text, (Quote(batch.messages[0].key),), fact.id) for fact in batch.related(text, 1)
            ]
            memory.add(text, at=at, user_id=user)
            memory.flush(user_id=user)

        changes = [
            lambda text, at: memory.update(id, text, at=at, user_id=user).text,
            lambda text, at: memory.update(id, text, at=at, user_id=user).text,
            lambda text, at: memory.correct(id, text, user_id=user).text,
            lambda text, at: memory.retire(id, at=at, user_id=user).text,
            lambda text, at: tell(random.choice(["update", "retire"]), text, at),
        ]
        for step in range(30):
            text = f"Lives in {random.choice(['Oslo', 'Rome', 'Bern'])}"
            at = start + timedelta(days=step - random.choice([0, 0, 0, 3, 15])) if step < 22 or step % 2 else None
            try:
                outcomes.append(random.choice(changes)(text, at))
            except InvalidInputError:
                outcomes.append("refused")
        days = [(r.text, r.retired, r.valid_from, r.valid_to) for r in memory.history(id, user_id=user)]
        # The two runs differ in what "now" is.
        return outcomes, [
            (*rest, *(when and min(when.date(), date(2021, 1, 1)) for when in (a, b))) for *rest, a, b in days
        ]

    outcomes, history = history_after_changes("short reads")
    monkeypatch.setattr(Reader, "history_back_to", lambda reader, fact, _: reader.history(fact))
    assert (outcomes, history) == history_after_changes("whole reads")
    assert len(history) > 2 * LATEST_VERSIONS


@given(st.lists(st.sets(st.integers(0, 6), min_size=1)), st.sets(st.integers(0, 6)))
def test_a_set_is_matched_against_many_as_it_would_be_against_each(wanted, given):
    assert has_all_of_one(wanted)(given) == any(one <= given for one in wanted)

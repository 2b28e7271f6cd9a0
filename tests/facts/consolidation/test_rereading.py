"""Facts that were kept word for word, once there is a model."""

import pytest

from factkeep.testing import HashEmbeddings
from tests.facts.talk import USER, Talk, add, update

BOTH = "I'm vegetarian and I live in Porto."
RIGHT = [add("Is vegetarian", "I'm vegetarian"), add("Lives in Porto", "I live in Porto")]


@pytest.fixture
def after_saying(open_memory, make_memory, monkeypatch):
    """Stores the messages with no model, a thread and a month each, and comes back with one."""

    def talk(*messages):
        with open_memory() as keyless:
            for month, text in enumerate(messages, 1):
                keyless.add(text, user_id=USER, thread_id=f"t{month}", at=f"2025-{month:02}-10")
            keyless.flush()
        return Talk(make_memory, monkeypatch, embeddings=HashEmbeddings())

    return talk


def test_a_sentence_gives_way_to_the_facts_in_it(after_saying):
    talk = after_saying(BOTH)
    [verbatim] = talk.memory.facts(user_id=USER)
    talk.answers(RIGHT)

    [change] = talk.memory.consolidate().changes

    assert (change.action, change.before, change.after) == ("reextracted", (BOTH,), ("Is vegetarian", "Lives in Porto"))
    assert talk.facts() == talk.facts(as_of="2025-02-01") == ["Is vegetarian", "Lives in Porto"]
    assert {fact.source_ids for fact in talk.memory.facts(user_id=USER)} == {verbatim.source_ids}
    again = talk.memory.consolidate()
    assert (again.changes, again.calls) == ((), 0)


def test_statements_that_stood_side_by_side_become_one_history(after_saying):
    talk = after_saying("I live in Porto.", "I live in Lisbon now.")
    talk.answers([RIGHT[1]], [update("Lives in Porto", "Lives in Lisbon", "I live in Lisbon now")])

    talk.memory.consolidate()

    assert (talk.facts(), talk.facts(as_of="2025-01-20")) == (["Lives in Lisbon"], ["Lives in Porto"])
    assert "Porto" not in talk.memory.context("Where do I live?", user_id=USER).text


@pytest.mark.parametrize(
    "wrong",
    [[], RIGHT[:1], [add("Lives in Porto", "I was born in Porto")], [add("Is vegetarian in Braga", BOTH)]],
    ids=["nothing", "half of it", "invented quote", "another name"],
)
def test_what_the_model_misses_stays_and_is_not_asked_about_again(after_saying, wrong):
    talk = after_saying(BOTH)
    talk.answers(wrong, [])

    report = talk.memory.consolidate()

    assert BOTH in talk.facts()
    assert [change.after for change in report.changes] == [(text,) for text in talk.facts() if text != BOTH]
    assert talk.memory.consolidate().calls == 0


def test_allergies_instructions_and_decisions_keep_their_words(after_saying):
    said = ["I'm allergic to nuts.", "Always answer in French.", "We ruled out DLX because of constraint density."]
    talk = after_saying(*said)

    assert talk.memory.consolidate().calls == 0
    assert talk.facts() == said


def test_a_dry_run_stores_nothing_that_the_model_extracts(after_saying):
    talk = after_saying(BOTH)
    talk.answers(RIGHT)

    dry = talk.memory.consolidate(dry_run=True)

    assert talk.facts() == [BOTH]
    assert dry.changes == talk.memory.consolidate().changes


def test_a_fact_that_is_forgotten_while_the_model_reads_stays_forgotten(after_saying):
    talk = after_saying(BOTH)
    [verbatim] = talk.memory.facts(user_id=USER)

    def forgetting():
        talk.memory.forget(verbatim.id, user_id=USER)
        yield from RIGHT

    talk.answers(forgetting())

    assert talk.memory.consolidate().changes == ()
    assert talk.facts() == []

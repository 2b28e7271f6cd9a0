"""The stored copy of an owner's catalog, from which a process starts their first search."""

from datetime import UTC, datetime, timedelta
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from factkeep.recall.catalog import Catalog
from factkeep.recall.postings import Postings
from factkeep.stores.ledger.outlines import OutlineReader
from factkeep.testing import HashEmbeddings
from tests.recall.test_cache import comparable, sentence
from tests.scan import files_holding

START = datetime(2025, 1, 1, tzinfo=UTC)
QUICK = {"embeddings": HashEmbeddings(), "policy": "on_request"}


def talk(memory, random, count, minute=0, **options):
    said = [
        {"role": random.choice(["user", "assistant"]), "content": f"I like {sentence(random)}."} for _ in range(count)
    ]
    return memory.add(said, user_id="u", thread_id=random.choice("ab"), at=START + timedelta(minutes=minute), **options)


def stored(memory):
    found = OutlineReader(lambda: memory.ledger).stored_catalog(memory.ledger.owner("u"))
    return found and found[1]


@pytest.mark.parametrize("where", ["sqlite", "encrypted postgres"])
def test_a_first_search_reads_only_what_has_changed_since_the_catalog(make_memory, monkeypatch, request, where):
    options = QUICK | (
        {"database_url": request.getfixturevalue("database_url"), "encryption_key": "k" * 43}
        if where != "sqlite"
        else {}
    )
    memory, read, update = make_memory(**options), [], Catalog.update
    talk(memory, Random(0), 300, metadata={"room": "attic"})
    memory.flush()
    memory.remember("Keeps a kumquat tree", user_id="u")
    monkeypatch.setattr(Catalog, "update", lambda self, page: (read.extend(page), update(self, page)))

    other = make_memory(**options, cache_mb=64)
    assert other.search("kumquat", user_id="u")[0].text == "Keeps a kumquat tree"
    assert len(other.search("balan", user_id="u", where={"room": "attic"})) == 5
    assert len(read) == 1


def test_a_stored_catalog_gives_the_answers_that_reading_every_item_does(make_memory, monkeypatch):
    random, memory = Random(1), make_memory(**QUICK)
    talk(memory, random, 130)
    for step in range(14):
        ids = talk(memory, random, 3, 200 * step, project_id=random.choice([None, "p"]), metadata={"step": step})
        fact = random.choice(memory.facts(user_id="u") or [memory.remember("Keeps bees", user_id="u")])
        action = random.choice(["flush", "flush", "update", "forget"])
        if action == "update":
            memory.update(fact.id, sentence(random), user_id="u")
        elif action == "forget":
            memory.forget(random.choice(ids), user_id="u")
        else:
            talk(memory, random, 20, 200 * step)
            memory.flush()
            assert stored(memory)

        query, answers = sentence(random, 2), []
        for _ in range(2):
            memory.recall.drop("u", memory.ledger.owner("u").key)
            answers.append(memory.search(query, user_id="u", project_id="p", limit=10))
            monkeypatch.setattr(OutlineReader, "stored_catalog", lambda *_: None)
        monkeypatch.undo()
        assert comparable(answers[0]) == [(hit.id, hit.text, hit.score) for hit in answers[1]]


def test_what_is_forgotten_leaves_the_catalog_at_once_and_is_not_in_the_next(make_memory):
    memory = make_memory(**QUICK)
    talk(memory, Random(0), 200)
    [id] = memory.add(
        {"role": "user", "name": "Quillon", "content": "Zither"}, user_id="u", metadata={"at": "clinic-7"}
    )
    memory.flush()
    terms = Catalog.from_bytes(stored(memory)).postings.compacted().terms
    assert b"clinic-7" in stored(memory)

    memory.forget(id, user_id="u")
    assert not stored(memory)
    memory.flush()
    assert len(Catalog.from_bytes(stored(memory)).postings.compacted().terms) == len(terms) - 1
    assert files_holding(memory, "clinic-7", "Quillon") == []


def test_a_catalog_in_another_layout_is_passed_over_and_replaced(make_memory, monkeypatch):
    memory = make_memory(**QUICK)
    talk(memory, Random(0), 200)
    memory.flush()
    monkeypatch.setattr("factkeep.recall.catalog._LAYOUT", 0)
    assert Catalog.from_bytes(stored(memory)) is None
    assert len(make_memory(**QUICK).search("balan", user_id="u")) == 5
    memory.flush()
    assert Catalog.from_bytes(stored(memory))


@given(st.lists(st.tuples(st.integers(1, 8), st.sets(st.sampled_from([0, 1, 5, 2**31, 2**32 - 1])), st.booleans())))
def test_postings_match_a_plain_dict_through_any_changes(changes):
    postings, terms_of, terms = Postings(), {}, [0, 1, 3, 5, 2**31, 2**32 - 1]
    for key, new, compact in changes:
        postings.remove([key])
        postings.add([key], [np.array([*new, *new], "<u4").tobytes()])
        terms_of[key] = new
        if compact:
            postings = Postings(postings.compacted())
    expected = [sorted(key for key, has in terms_of.items() if term in has) for term in terms]
    assert [sorted(keys.tolist()) for keys in postings.items_with(terms)] == expected
    assert postings.counts(terms).tolist() == list(map(len, expected))

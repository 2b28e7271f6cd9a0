"""`reindex` moves to another embedder while the old one goes on serving."""

import pytest
from sqlalchemy import func, select

from factkeep import ConfigurationError, EmbeddingError
from factkeep.memory import maintenance as embedders
from factkeep.memory.maintenance import reindex
from factkeep.stores.ledger.schema import vectors
from factkeep.testing import HashEmbeddings
from tests.memory.maintenance.sample import closest, once


class NewEmbeddings(HashEmbeddings):
    """Notes what it embeds, and calls `before` with each text first."""

    def __init__(self, before=lambda text: None, seed=1):
        super().__init__(96, seed=seed)
        self.texts = []
        self._before = before

    def embed_query(self, text):
        self._before(text)
        self.texts.append(text)
        return super().embed_query(text)


def stored_widths(memory):
    with memory.ledger.db.read() as connection:
        return sorted(connection.scalars(select(func.length(vectors.c.data))))


def test_the_new_embedder_takes_over_and_the_old_one_is_refused(make_memory, storage):
    old = make_memory(**storage)
    for text in ("I keep bees", "I grow chillies"):
        old.remember(text, user_id="ana")
    old.flush()
    with pytest.raises(ConfigurationError, match="factkeep reindex"):
        make_memory(**storage, embeddings=NewEmbeddings()).search("bees", user_id="ana")

    assert reindex(old.settings, NewEmbeddings())

    new = make_memory(**storage, embeddings=NewEmbeddings())
    assert new.ledger.owner("ana").indexed == new.ledger.owner("ana").version
    new.remember("I play the oboe", user_id="ana")
    new.flush()
    assert closest(new, "chillies") == "I grow chillies"
    assert stored_widths(new) == [96] * 3
    with pytest.raises(ConfigurationError, match="factkeep reindex"):
        old.remember("I own a kayak", user_id="ana")
    assert not reindex(old.settings, NewEmbeddings())


@pytest.mark.parametrize("rounds", [1, 3], ids=["too late to be staged", "in time"])
def test_writes_made_meanwhile_get_the_new_vectors(make_memory, storage, monkeypatch, rounds):
    monkeypatch.setattr(embedders, "_ROUNDS", rounds)
    old = make_memory(**storage, policy="on_request")
    old.add({"role": "user", "content": "I keep bees", "id": "m1"}, user_id="ana")
    secret = old.remember("My locker is 417", user_id="ana")

    def meanwhile():
        old.add({"role": "user", "content": "I keep ferrets", "id": "m1"}, user_id="ana")
        old.forget(secret.id, user_id="ana")
        old.remember("I grow chillies", user_id="ben")
        assert closest(old, "ferrets") == "I keep ferrets"

    # This lands between reading the items and storing their new vectors.
    act = once("I keep bees", meanwhile)
    reindex(old.settings, NewEmbeddings(lambda text: act(text, 0, 0)))

    new = make_memory(**storage, embeddings=NewEmbeddings())
    assert new.status().unembedded == 0
    with new.ledger.read("ana") as read, new.ledger.db.read() as connection:
        stored = connection.scalars(select(vectors.c.data).where(vectors.c.owner == read.owner.key)).all()
        assert stored == new.embedder.embed([read.items([1])[1]])
    assert closest(new, "chillies", "ben") == "I grow chillies"


def test_after_a_failure_the_old_embedder_serves_and_a_second_run_resumes(make_memory):
    old = make_memory()
    old.add([f"note {number}" for number in range(300)], user_id="ana")

    def fail_late(text):
        if text == "note 280":
            raise TimeoutError

    with pytest.raises(EmbeddingError):
        reindex(old.settings, NewEmbeddings(fail_late))
    assert closest(old, "note 7") == "note 7"

    second = NewEmbeddings()
    reindex(old.settings, second)

    assert "note 7" not in second.texts
    assert closest(make_memory(embeddings=second), "note 7") == "note 7"


def test_vectors_of_an_abandoned_attempt_are_not_mixed_in(make_memory):
    old = make_memory()
    old.remember("I keep bees", user_id="ana")
    with pytest.raises(ZeroDivisionError):
        reindex(old.settings, NewEmbeddings(seed=2), progress=lambda *_: 1 / 0)

    chosen = NewEmbeddings()
    reindex(old.settings, chosen)

    assert "I keep bees" in chosen.texts
    assert stored_widths(old) == [96]

from concurrent.futures import ThreadPoolExecutor
from copy import copy
from datetime import UTC, datetime, timedelta
from random import Random
from types import SimpleNamespace

import pytest

from factkeep.domain.scope import Scope
from factkeep.recall import Recall
from factkeep.testing import HashEmbeddings
from tests.extractors import Proposing, every_statement
from tests.recall.embedders import Watched

WORDS = [f"{start}{end}" for start in ("ba", "ko", "mi", "su", "te", "vo") for end in ("lan", "rik", "mot", "dex")]
START = datetime(2025, 1, 1, tzinfo=UTC)


def sentence(random, length=5):
    return " ".join(random.sample(WORDS, length))


def outcome(hits):
    return [(hit.id, hit.text, pytest.approx(hit.score, abs=1e-4)) for hit in hits]


class Counted:
    """A `Recall` over a memory's ledger, which counts how often it asks the store."""

    def __init__(self, memory, cache_mb):
        self.asked = 0
        self._memory = memory
        storage = copy(memory.storage)
        storage.settings = memory.settings.model_copy(update={"cache_mb": cache_mb})
        storage._opened = storage.open()._replace(indexer=SimpleNamespace(nearest=self._nearest))
        self.recall = Recall(storage, lambda *_: False)

    def _nearest(self, owner, vector, limit):
        self.asked += 1
        return self._memory.indexer.nearest(owner, vector, limit)

    def search(self, query, user="u"):
        return self.recall.search(Scope(user), query, limit=5, min_score=None, where=None, as_of=None, now=None)


@pytest.mark.parametrize("seed", range(2))
def test_a_cache_kept_through_any_changes_answers_as_one_with_no_cache(plain, seed):
    random = Random(seed)
    writer = plain(extractor=Proposing(every_statement))
    cached, uncached = plain(cache_mb=64), plain(cache_mb=0)
    for step in range(40):
        facts = writer.facts(user_id="u")
        action = random.choice(["add", "add", "remember", "flush"] + ["update", "forget"] * bool(facts))
        if action == "add":
            # Few ids, so that some of these are edits.
            message = {"role": "user", "content": sentence(random), "id": str(random.randrange(8))}
            writer.add(message, user_id="u", thread_id=random.choice("ab"), at=START + timedelta(minutes=step))
        elif action == "remember":
            writer.remember(sentence(random), user_id="u")
        elif action == "flush":
            writer.flush()
        elif action == "update":
            writer.update(random.choice(facts).id, sentence(random), user_id="u")
        else:
            writer.forget(random.choice(facts).id, user_id="u")
        query = sentence(random, 2)
        assert outcome(cached.search(query, user_id="u")) == outcome(uncached.search(query, user_id="u"))


def test_each_store_finds_what_the_cache_finds_by_meaning_alone(plain, storage):
    class Synonyms(HashEmbeddings):
        def embed_query(self, text):
            return super().embed_query(text.replace("automobile", "car"))

    memory, random = plain(**storage, embeddings=Synonyms()), Random(0)
    memory.add(["red car", *(sentence(random) for _ in range(400))], user_id="u")
    memory.flush()
    cached, uncached = Counted(memory, 64), Counted(memory, 0)
    assert cached.search("automobile")[0].text == uncached.search("automobile")[0].text == "red car"
    assert (cached.asked, uncached.asked, uncached.recall.cached_bytes) == (0, 1, 0)


def test_a_vector_that_arrives_late_is_picked_up(plain):
    model = Watched()
    memory = plain(embeddings=model)
    memory.add("I keep ferrets", user_id="u")
    model.down = True
    memory.add("I keep a tortoise", user_id="u")
    model.down = False
    before = memory.search("I keep a tortoise", user_id="u")[0]
    memory.flush()
    after = memory.search("I keep a tortoise", user_id="u")[0]
    assert after.id == before.id and after.reasons["meaning"] > before.reasons["meaning"]


def test_the_cache_keeps_within_its_bound_and_lets_go_of_a_dropped_owner(plain):
    memory, random = plain(), Random(0)
    counted, sizes = Counted(memory, 1), []
    for user in map(str, range(10)):
        memory.add([f"{sentence(random)} {user}" for _ in range(300)], user_id=user)
        assert counted.search(WORDS[0], user)[0].text.endswith(user)
        sizes.append(counted.recall.cached_bytes)
    assert sizes[0] * 10 > 2**20 >= max(sizes)
    for user in map(str, range(10)):
        counted.recall.drop(user, memory.ledger.owner(user).key)
    assert counted.recall.cached_bytes == 0


def test_an_owner_whose_vectors_do_not_fit_is_served_by_the_store(plain):
    memory, random = plain(embeddings=HashEmbeddings(2048)), Random(0)
    memory.add(["a lone kumquat", *(sentence(random) for _ in range(600))], user_id="u")
    counted = Counted(memory, 1)
    assert [counted.search("kumquat")[0].text for _ in range(2)] == ["a lone kumquat"] * 2
    assert counted.asked == 2 and 0 < counted.recall.cached_bytes <= 2**20


def test_a_large_owner_goes_to_the_store_once_and_then_to_the_cache(plain, monkeypatch):
    monkeypatch.setattr("factkeep.recall.user_index.LOADS_AT_ONCE", 100)
    memory = plain()
    memory.add([f"entry {n} of many" for n in range(2000)], user_id="u")
    counted = Counted(memory, 64)
    assert [counted.search(f"entry {n}")[0].text.split()[1] for n in (7, 900, 1999)] == ["7", "900", "1999"]
    assert counted.asked == 1


def test_threads_that_write_and_search_at_once_each_see_their_own_write(plain):
    memory = plain()

    def write_and_search(n):
        memory.add(f"marker{n:04d} was here", user_id="u")
        return memory.search(f"marker{n:04d}", user_id="u")[0].text

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(write_and_search, range(90))) == [f"marker{n:04d} was here" for n in range(90)]

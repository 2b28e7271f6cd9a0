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
from tests.recall.embedders import RecordingEmbeddings

WORDS = [f"{start}{end}" for start in ("ba", "ko", "mi", "su", "te", "vo") for end in ("lan", "rik", "mot", "dex")]
START = datetime(2025, 1, 1, tzinfo=UTC)


def sentence(random, length=5):
    return " ".join(random.sample(WORDS, length))


def comparable(hits):
    return [(hit.id, hit.text, pytest.approx(hit.score, abs=1e-4)) for hit in hits]


class CountingRecall:
    """A `Recall` over a memory's ledger, which counts how often it asks the store."""

    def __init__(self, memory, cache_mb):
        self.store_queries = 0
        self._memory = memory
        storage = copy(memory.storage)
        storage.settings = memory.settings.model_copy(update={"cache_mb": cache_mb})
        indexer = SimpleNamespace(nearest=self._nearest, is_ready=memory.indexer.is_ready)
        storage._opened = storage.open()._replace(indexer=indexer)
        self.recall = Recall(storage, lambda *_: False)

    def _nearest(self, owner, vector, limit):
        self.store_queries += 1
        return self._memory.indexer.nearest(owner, vector, limit)

    def search(self, query, user="u"):
        return self.recall.search(Scope(user), query, limit=5, min_score=None, where=None, as_of=None, now=None)


@pytest.mark.parametrize("seed", range(2))
def test_cached_and_uncached_searches_agree_after_any_sequence_of_writes(open_memory, seed):
    random = Random(seed)
    writer = open_memory(extractor=Proposing(every_statement))
    cached, uncached = open_memory(cache_mb=64), open_memory(cache_mb=0)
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
        assert comparable(cached.search(query, user_id="u")) == comparable(uncached.search(query, user_id="u"))


def test_each_store_finds_what_the_cache_finds_by_meaning_alone(open_memory, storage):
    class Synonyms(HashEmbeddings):
        def embed_query(self, text):
            return super().embed_query(text.replace("automobile", "car"))

    memory, random = open_memory(**storage, embeddings=Synonyms()), Random(0)
    memory.add(["red car", *(sentence(random) for _ in range(400))], user_id="u")
    memory.flush()
    cached, uncached = CountingRecall(memory, 64), CountingRecall(memory, 0)
    assert cached.search("automobile")[0].text == uncached.search("automobile")[0].text == "red car"
    assert (cached.store_queries, uncached.store_queries, uncached.recall.cached_bytes) == (0, 1, 0)


def test_a_vector_that_arrives_late_is_picked_up(open_memory):
    model = RecordingEmbeddings()
    memory = open_memory(embeddings=model)
    memory.add("I keep ferrets", user_id="u")
    model.down = True
    memory.add("I keep a tortoise", user_id="u")
    model.down = False
    before = memory.search("I keep a tortoise", user_id="u")[0]
    memory.flush()
    after = memory.search("I keep a tortoise", user_id="u")[0]
    assert after.id == before.id and after.reasons["whole meaning"] > before.reasons["whole meaning"]


def test_the_cache_keeps_within_its_bound_and_lets_go_of_a_dropped_owner(open_memory):
    memory, random = open_memory(), Random(0)
    counted, sizes = CountingRecall(memory, 1), []
    for user in map(str, range(10)):
        memory.add([f"{sentence(random)} {user}" for _ in range(300)], user_id=user)
        assert counted.search(WORDS[0], user)[0].text.endswith(user)
        sizes.append(counted.recall.cached_bytes)
    assert sizes[0] * 10 > 2**20 >= max(sizes)
    for user in map(str, range(10)):
        counted.recall.drop(user, memory.ledger.owner(user).key)
    assert counted.recall.cached_bytes == 0


def test_an_owner_whose_vectors_do_not_fit_is_served_by_the_store(open_memory):
    memory, random = open_memory(embeddings=HashEmbeddings(2048)), Random(0)
    memory.add(["a lone kumquat", *(sentence(random) for _ in range(600))], user_id="u")
    counted = CountingRecall(memory, 1)
    assert [counted.search("kumquat")[0].text for _ in range(2)] == ["a lone kumquat"] * 2
    assert counted.store_queries == 2 and 0 < counted.recall.cached_bytes <= 2**20


@pytest.mark.parametrize("store_is_open", [True, False])
def test_a_large_owner_goes_to_an_open_store_until_loading_the_vectors_pays(open_memory, monkeypatch, store_is_open):
    monkeypatch.setattr("factkeep.recall.user_index.ITEMS_LOADED_PER_SEARCH", 700)
    memory = open_memory()
    memory.add([f"entry {n} of many" for n in range(2000)], user_id="u")
    if store_is_open:
        memory.flush()
    else:
        memory.close()
        memory = open_memory()
    counted = CountingRecall(memory, 64)
    assert [counted.search(f"entry {n}")[0].text.split()[1] for n in (7, 900, 1999)] == ["7", "900", "1999"]
    assert counted.store_queries == (2 if store_is_open else 0)


def test_threads_that_write_and_search_at_once_each_see_their_own_write(open_memory):
    memory = open_memory()

    def write_and_search(n):
        memory.add(f"marker{n:04d} was here", user_id="u")
        return memory.search(f"marker{n:04d}", user_id="u")[0].text

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(write_and_search, range(90))) == [f"marker{n:04d} was here" for n in range(90)]

import logging
from datetime import UTC, datetime, timedelta
from random import Random
from uuid import UUID

import pytest
from langchain_core.documents import BaseDocumentCompressor

from factkeep import InvalidInputError
from factkeep.testing import HashEmbeddings
from tests.extractors import Proposing, adding, every_statement
from tests.recall.embedders import ConstantEmbeddings, NarrowEmbeddings, RecordingEmbeddings


def texts(hits):
    return [hit.text for hit in hits]


@pytest.mark.parametrize("cache_mb", [256, 0])
def test_an_exact_match_ranks_first_and_is_the_only_hit_above_min_score_on_every_store(make_memory, storage, cache_mb):
    memory = make_memory(**storage, cache_mb=cache_mb)
    for text in ("I grow chillies", "My car is a hatchback"):
        memory.remember(text, user_id="u")
    memory.flush()
    first, second = memory.search("I grow chillies", user_id="u")
    assert (first.text, first.kind) == ("I grow chillies", "fact")
    assert 1 >= first.score > 0.9 > 0.3 > second.score >= 0
    assert texts(memory.search("I grow chillies", user_id="u", min_score=0.5)) == ["I grow chillies"]


def test_a_filter_gives_the_same_facts_on_every_store(open_memory, storage):
    memory = open_memory(**storage)
    for topic, priority in (("food", 2), ("work", 9), ("pets", 10), ("sport", 100)):
        memory.remember(f"A note on {topic}", user_id="u", metadata={"topic": topic, "priority": priority})

    def topics(where):
        return {hit.metadata["topic"] for hit in memory.search("note", user_id="u", where=where)}

    assert topics({"$or": [{"topic": "food"}, {"topic": "pets"}]}) == {"food", "pets"}
    assert topics({"priority": {"$gte": 10}}) == {"pets", "sport"}


@pytest.mark.parametrize("cache_mb", [256, 0])
def test_a_filter_reaches_what_hundreds_of_better_matches_would_hide(open_memory, cache_mb):
    memory = open_memory(cache_mb=cache_mb)
    memory.add("A plain grey stone", user_id="u", metadata={"keep": True})
    memory.add([f"Orchid number {n}" for n in range(400)], user_id="u")
    assert texts(memory.search("orchid", user_id="u", where={"keep": True})) == ["A plain grey stone"]
    assert len(memory.search("orchid", user_id="u", limit=1000)) == 401


def test_an_unknown_operator_is_refused_even_with_nothing_stored(open_memory):
    with pytest.raises(InvalidInputError, match=r"\$like"):
        open_memory().search("x", user_id="nobody", where={"a": {"$like": "b"}})


def test_changing_a_hits_metadata_does_not_change_the_next_search(open_memory):
    memory = open_memory()
    memory.remember("I keep bees", user_id="u", metadata={"tags": ["hobby"]})
    memory.search("bees", user_id="u")[0].metadata["tags"].clear()
    assert memory.search("bees", user_id="u")[0].metadata == {"tags": ["hobby"]}


@pytest.mark.parametrize(
    ("query", "fact"),
    [
        ("豆腐", "我的猫叫豆腐，今年三岁"),
        ("ラーメン", "好きな食べ物はラーメンです"),
        ("creme brulee", "J'adore la crème brûlée"),
    ],
)
def test_keywords_alone_find_text_in_other_languages(open_memory, query, fact):
    memory = open_memory(embeddings=ConstantEmbeddings())
    for text in [fact, *(f"第{n}条 is about topic {n}" for n in range(30))]:
        memory.remember(text, user_id="u")
    [hit] = memory.search(query, user_id="u", min_score=0.5)
    assert hit.text == fact


def test_a_verb_finds_its_irregular_past(open_memory):
    memory = open_memory(embeddings=ConstantEmbeddings())
    memory.add(["I bought a kayak", "I sold a canoe"], user_id="u")
    assert texts(memory.search("What did I buy?", user_id="u")) == ["I bought a kayak"]


@pytest.mark.parametrize("query", ["", "   ", "\n"])
def test_an_empty_query_finds_nothing_and_calls_no_embedder(open_memory, query):
    model = RecordingEmbeddings()
    memory = open_memory(embeddings=model)
    memory.remember("I keep bees", user_id="u")
    model.texts.clear()
    assert memory.search(query, user_id="u") == []
    assert memory.context(query, user_id="u").recalled == ""
    assert model.texts == []


def test_each_exact_key_among_lookalikes_is_the_first_hit(make_memory):
    memory, random = make_memory(extractor=Proposing(), workers=0), Random(1)
    pairs = {str(UUID(int=random.getrandbits(128))): str(UUID(int=random.getrandbits(128))) for _ in range(60)}
    memory.add([f"Key {key} has value {value}" for key, value in pairs.items()], user_id="u", thread_id="t")
    for key, value in pairs.items():
        assert memory.search(key, user_id="u", limit=1)[0].text == f"Key {key} has value {value}"


def test_a_rare_word_is_found_at_the_end_of_a_long_reply(make_memory):
    memory = make_memory(extractor=Proposing(), workers=0)
    reply = "Compost needs air and water. " * 300 + "Ask Zephyrine for more."
    memory.add(["I have a cousin in Graz", "I like zebras", ("assistant", reply)], user_id="u")
    assert memory.search("Zephyrine", user_id="u")[0].text == reply


def test_an_answer_is_found_by_the_words_of_its_question(open_memory):
    memory = open_memory()
    memory.add([f"We painted room {n} today" for n in range(200)], user_id="u")
    memory.add([("assistant", "Which instrument do you practise?"), "The oboe, mostly."], user_id="u", thread_id="t")
    assert memory.search("What instrument do I play?", user_id="u")[0].text == "The oboe, mostly."


def test_a_named_speaker_is_preferred_to_those_who_address_them(open_memory):
    memory = open_memory()
    said = [("Teo", "Runa, I adopted a puppy!"), ("Runa", "I adopted a kitten."), ("Teo", "Well done, Runa.")]
    memory.add([{"role": "user", "name": name, "content": text} for name, text in said], user_id="u", thread_id="t")
    first = memory.search("What did Runa adopt?", user_id="u")[0]
    assert (first.author, first.text) == ("Runa", "I adopted a kitten.")


def test_the_assistants_words_come_first_only_when_asked_for(open_memory):
    memory = open_memory()
    memory.add(["I want a hotel in Porto", ("assistant", "A good hotel in Porto is the Torel")], user_id="u")
    assert memory.search("hotel in Porto", user_id="u")[0].author == "user"
    assert memory.search("Which hotel in Porto did you suggest?", user_id="u")[0].author == "assistant"


def test_of_equal_matches_the_newer_is_first(open_memory):
    memory, day = open_memory(), datetime(2025, 1, 10, tzinfo=UTC)
    for days in (0, 9, -9):
        memory.add("I fed the hens", user_id="u", at=day + timedelta(days))
    assert [hit.at.day for hit in memory.search("hens", user_id="u")] == [19, 10, 1]


def test_a_statement_is_one_hit_as_a_fact_however_often_it_was_said(open_memory):
    memory = open_memory(extractor=Proposing(every_statement))
    for thread in "abc":
        memory.add({"role": "user", "content": "I'm allergic to nuts", "id": thread}, user_id="u", thread_id=thread)
        memory.flush()
    [hit] = memory.search("allergic to nuts", user_id="u")
    assert (hit.kind, hit.id, hit.source_ids) == ("fact", memory.facts(user_id="u")[0].id, ("a", "b", "c"))


def test_the_message_is_the_hit_when_its_fact_lacks_what_was_asked(open_memory):
    memory = open_memory(extractor=Proposing(adding("Keeps bees", "I keep bees on the roof.")))
    memory.add("I keep bees on the roof. The plumber comes on Friday.", user_id="u")
    memory.flush()
    assert texts(memory.search("bees", user_id="u")) == ["Keeps bees"]
    assert [hit.kind for hit in memory.search("plumber", user_id="u")] == ["message"]


def test_a_fact_is_found_by_words_that_its_source_message_lacks(open_memory):
    memory = open_memory(extractor=Proposing(adding("Works at Arden Labs")))
    memory.add(
        [f"We painted room {n} today" for n in range(200)] + [{"role": "user", "content": "I got it!"}], user_id="u"
    )
    memory.extractor.rule = lambda batch: (
        adding("Works at Arden Labs")(batch) * (batch.messages[-1].text == "I got it!")
    )
    memory.flush()
    assert memory.search("Arden Labs", user_id="u")[0].text == "Works at Arden Labs"


def test_a_project_sees_its_own_and_general_memories_and_never_a_siblings(open_memory):
    memory = open_memory()
    for project in ("a", "b", None):
        memory.remember(f"The build tool of {project}", user_id="u", project_id=project)
    memory.remember("The build tool of a stranger", user_id="v")
    found = memory.search("build tool", user_id="u", project_id="a")
    assert set(texts(found)) == {"The build tool of a", "The build tool of None"}
    assert len(memory.search("build tool", user_id="u")) == 3


def test_reasons_add_up_to_the_order_of_the_hits(ana):
    hits = ana.search("Who is my dentist?", user_id="ana", limit=10)
    totals = [sum(hit.reasons.values()) for hit in hits]
    assert "Okoro" in hits[0].text and hits[0].reasons["keywords"] > 0
    assert totals == sorted(totals, reverse=True)
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


def test_scores_mean_the_same_for_a_model_whose_cosines_are_all_high(open_memory, tmp_path):
    scores = []
    for model in (HashEmbeddings(), NarrowEmbeddings()):
        memory = open_memory(embeddings=model, data_dir=tmp_path / type(model).__name__)
        memory.add(["I grow chillies on the balcony", "My car is a hatchback"], user_id="u")
        scores.append([hit.score for hit in memory.search("chillies on the balcony", user_id="u")])
        assert memory.context("Who painted the Mona Lisa?", user_id="u").text == ""
    assert scores[1] == pytest.approx(scores[0], abs=0.05)


def test_with_the_embedder_down_recall_goes_by_keywords_and_says_so(open_memory, caplog):
    model = RecordingEmbeddings()
    memory = open_memory(embeddings=model)
    memory.add("I keep ferrets", user_id="u")
    model.down = True
    memory.add("I keep a tortoise", user_id="u")
    caplog.clear()
    with caplog.at_level(logging.WARNING):
        context = memory.context("Do I have a tortoise?", user_id="u")
    assert texts(context.hits) == ["I keep a tortoise"]
    assert "ConnectionError" in context.degraded
    assert "keywords" in caplog.text and "tortoise" not in caplog.text + context.degraded
    model.down = False
    recovered = memory.context("Do I have a tortoise?", user_id="u")
    assert recovered.degraded is None and recovered.hits[0].text == "I keep a tortoise"


class ShortestFirstReranker(BaseDocumentCompressor):
    broken: bool = False

    def compress_documents(self, documents, query, callbacks=None):
        if self.broken:
            raise TimeoutError(documents[0].page_content)
        return sorted(documents, key=lambda document: len(document.page_content))[:2]


def test_a_reranker_picks_and_orders_the_hits_and_search_still_works_if_it_fails(open_memory, caplog):
    memory = open_memory(reranker=ShortestFirstReranker())
    memory.add(["The red kite flew high", "A red van", "Red"], user_id="u")
    hits = memory.search("red kite", user_id="u")
    assert texts(hits) == ["Red", "A red van"]
    assert hits[0].score >= hits[1].score and hits[0].reasons["reranker"] > 0
    assert (
        open_memory(reranker=ShortestFirstReranker(broken=True)).search("red kite", user_id="u")[0].text
        == "The red kite flew high"
    )
    assert "TimeoutError" in caplog.text and "kite" not in caplog.text


def test_an_extractor_is_shown_the_nearest_current_facts_even_if_dissimilar(open_memory):
    seen = []
    memory = open_memory(extractor=Proposing(lambda batch: seen.extend(batch.related("my new dentist", 2)) or []))
    old = memory.remember("My dentist is Dr Okoro", user_id="u")
    memory.update(old.id, "My dentist is Dr Lindqvist", user_id="u")
    memory.remember("Owns a kayak", user_id="u")
    memory.add("my new dentist", user_id="u")
    memory.flush()
    assert texts(seen) == ["My dentist is Dr Lindqvist", "Owns a kayak"]

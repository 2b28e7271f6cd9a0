import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from factkeep import NotFoundError
from factkeep.domain.spans import subtract_spans
from factkeep.stores import scrubber
from factkeep.testing import HashEmbeddings
from tests.extractors import Blocked, adding, changing, every_statement
from tests.scan import files_holding


def test_forgetting_a_fact_takes_its_words_and_their_echo_off_the_disk(ana):
    ana.says(
        "My cousin Zephyrine lives in Graz. I keep bees.",
        adding("Cousin Zephyrine lives in Graz", "My cousin Zephyrine lives in Graz"),
        reply="Graz is lovely. How many hives?",
    )
    ana.says("Four.", reply="Send Zephyrine some honey. Four is plenty.")
    receipt = ana.memory.forget(ana.id_of("Cousin Zephyrine lives in Graz"), user_id="ana")
    assert (receipt.facts, receipt.messages, receipt.thread_ids) == (1, 3, ("t",))
    assert files_holding(ana.memory, "Zephyrine", "Graz") == []
    assert all(kept in ana.recalls("bees hives plenty") for kept in ("I keep bees", "How many hives", "Four is plenty"))


def test_forgetting_one_fact_of_a_sentence_keeps_the_other_and_its_quote(ana):
    def both(batch):
        return adding("Is vegetarian", "I'm vegetarian")(batch) + adding("Hates olives", "hate olives")(batch)

    ana.says("I'm vegetarian and hate olives.", both)
    ana.memory.forget(ana.id_of("Is vegetarian"), user_id="ana")
    assert ana.memory.history(ana.id_of("Hates olives"), user_id="ana")[0].evidence[0].quote == "hate olives"
    assert files_holding(ana.memory, "vegetarian") == []


def test_forgetting_a_fact_removes_its_old_versions_and_review_items(ana):
    ana.says("I live in Leeds.", adding("Lives in Leeds"))
    ana.says("I live in York now.", changing("update", "Lives in Leeds", "Lives in York"))
    ana.says("Hull, perhaps.", changing("update", "Lives in York", "Lives in Hull", firmness="tentative"))
    id = ana.id_of("Lives in York")
    ana.memory.forget(id, user_id="ana")
    assert (ana.pending, files_holding(ana.memory, "Leeds", "York")) == ([], [])
    with pytest.raises(NotFoundError):
        ana.memory.history(id, user_id="ana")


def test_forgetting_a_message_removes_what_was_derived_from_it(ana):
    said, _ = ana.says("I play the oboe.", adding("Is a woodwind player"), reply="The oboe is hard.")
    ana.memory.forget(said, user_id="ana")
    assert (ana.facts(), files_holding(ana.memory, "oboe", "woodwind")) == ([], [])


def test_forgetting_the_message_behind_an_old_version_keeps_the_current_one(ana):
    (said,) = ana.says("I live in Leeds.", adding("Lives in Leeds"))
    ana.says("I moved to York.", changing("update", "Lives in Leeds", "Home is York"), thread_id="later")
    ana.memory.forget(said, user_id="ana")
    assert (ana.facts(), files_holding(ana.memory, "Leeds")) == (["Home is York"], [])


def test_a_forgotten_message_stays_forgotten_when_the_transcript_is_added_again(ana):
    transcript = [{"role": "user", "id": "m1", "content": "I play the oboe."}]
    ana.memory.forget(ana.says(transcript)[0], user_id="ana")
    ana.says(transcript, every_statement)
    assert "oboe" not in ana.recalls("oboe")


def test_a_reply_to_a_message_that_was_forgotten_meanwhile_is_not_kept(ana):
    ana.memory.forget(ana.says("I play the oboe.")[0], user_id="ana")
    ana.says([("assistant", "An oboist!")])
    assert files_holding(ana.memory, "oboist") == []


@pytest.mark.parametrize("removal", ["forget", "erase"])
def test_removal_wins_a_race_against_a_running_extraction(ana, removal):
    ana.memory.extractor.rule = blocked = Blocked(every_statement)
    gone, _ = ana.memory.add(["I take the night train to Brno.", "I keep bees."], user_id="ana", thread_id="t")
    with ThreadPoolExecutor() as pool:
        flushing = pool.submit(ana.memory.flush)
        assert blocked.entered.wait(60)
        ana.memory.forget(gone, user_id="ana") if removal == "forget" else ana.memory.erase(user_id="ana")
        blocked.released.set()
        flushing.result()
    assert ana.facts() == (["I keep bees."] if removal == "forget" else [])
    assert files_holding(ana.memory, "Brno") == []


@pytest.mark.parametrize("large", [False, True])
def test_no_stray_copy_of_a_forgotten_row_survives_in_a_ledger_that_has_been_churned(ana, monkeypatch, large):
    if large:
        monkeypatch.setattr(scrubber, "_QUICK_REWRITE_PAGES", 0)
    chance = random.Random(3)
    texts = [f"canary{number}x " + "pad" * chance.randrange(200) for number in range(60)]
    ids = [ana.memory.remember(text, user_id="ana").id for text in texts]
    for id in chance.sample(ids, 30):
        ana.memory.update(id, f"other {id}", user_id="ana")
    for id in chance.sample(ids[:50], 50):
        ana.memory.forget(id, user_id="ana")
    if large:
        ana.memory.flush()
    assert files_holding(ana.memory, *(text.split()[0] for text in texts[:50])) == []


def test_forgetting_spares_the_users_other_statements_that_are_worded_alike(ana):
    ana.says([("user", text) for text in ("I love Italian food.", "I love Thai food too.", "Yes.", "Yes.")])
    for id in [hit.id for query in ("Italian", "Yes") for hit in ana.memory.search(query, user_id="ana", limit=1)]:
        assert ana.memory.forget(id, user_id="ana").messages == 1
    assert "I love Thai food too." in ana.recalls("Thai")


def test_a_private_thread_or_an_erased_project_spares_a_fact_that_was_also_stated_elsewhere(ana):
    ana.memory.remember("I am allergic to nuts.", user_id="ana")
    ana.says("I am allergic to nuts.", every_statement, thread_id="private")
    ana.says("I am allergic to nuts.", every_statement, thread_id="work", project_id="lunch")
    ana.memory.consent.make_private("private", user_id="ana")
    ana.memory.erase(user_id="ana", project_id="lunch")
    assert [(fact.text, fact.source_ids) for fact in ana.memory.facts(user_id="ana")] == [
        ("I am allergic to nuts.", ())
    ]


@given(*[st.lists(st.tuples(st.integers(0, 20), st.integers(0, 8)).map(lambda p: (p[0], sum(p))), max_size=5)] * 2)
def test_what_is_left_of_spans_is_all_that_no_hole_covers(spans, holes):
    def places(some):
        return {place for start, end in some for place in range(start, end)}

    assert places(subtract_spans(spans, holes)) == places(spans) - places(holes)


def test_what_is_forgotten_comes_back_neither_from_the_queue_nor_from_a_later_reply(ana):
    ana.memory.add("My cousin Zephyrine lives in Graz.", user_id="ana", thread_id="t")
    ana.memory.forget(ana.memory.remember("Cousin Zephyrine lives in Graz", user_id="ana").id, user_id="ana")
    ana.says("Who was it again?", reply="It was Zephyrine. Anything else?", rule=every_statement)
    assert files_holding(ana.memory, "Zephyrine") == []
    assert "Anything else?" in ana.recalls("anything else")


def test_the_reply_to_a_message_that_has_gone_goes_too_whatever_its_words(ana):
    ana.says("I have asthma.", adding("Has asthma"), reply="Keep your inhaler close.")
    ana.memory.forget(ana.id_of("Has asthma"), user_id="ana")
    assert files_holding(ana.memory, "inhaler") == []


@pytest.mark.parametrize("change", ["forget", "update"])
def test_echoes_are_found_though_the_message_behind_the_fact_has_expired(ana, make_memory, change):
    ana.says("My dentist is Dr Okoro.", adding("Dentist is Dr Okoro"), at="2020-01-01")
    ana.says("Any tips?", reply="Floss daily. Ask Dr Okoro about it.")
    make_memory(message_days=30, embeddings=HashEmbeddings(), workers=0).flush()
    id = ana.id_of("Dentist is Dr Okoro")
    assert ana.memory.history(id, user_id="ana")[0].evidence == ()
    if change == "forget":
        assert ana.memory.forget(id, user_id="ana").thread_ids == ("t",)
        ana.says("Who was it?", reply="Okoro.")
    else:
        ana.memory.update(id, "Dentist is Dr Lindqvist", user_id="ana")
    assert "Okoro" not in ana.recalls("Okoro floss")
    assert "Floss daily" in ana.recalls("Okoro floss")


def test_a_thread_that_turns_private_takes_back_the_facts_whose_messages_have_expired(ana, make_memory):
    ana.says("I keep bees.", every_statement, at="2020-01-01")
    ana.says("I keep hens.", every_statement, at="2020-01-01", thread_id="open")
    make_memory(message_days=30, embeddings=HashEmbeddings(), workers=0).flush()
    ana.memory.consent.make_private("t", user_id="ana")
    assert ana.facts() == ["I keep hens."]

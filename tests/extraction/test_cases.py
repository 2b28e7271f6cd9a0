"""From `add` or a turn of the graph to stored facts, with only the model's replies scripted."""

from datetime import timedelta

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from factkeep import build_graph
from factkeep.domain.errors import ExtractionError
from factkeep.testing import ScriptedChatModel
from tests.extraction.batches import FRIDAY, mem0_reply, reply

ANA = {"user_id": "ana"}
BEES = reply({"text": "Keeps bees", "quote": "I keep bees"})


@pytest.fixture
def scripted(make_memory):
    return lambda *replies, **options: make_memory(model=ScriptedChatModel(replies), workers=0, **options)


def tell(memory, *messages, at=FRIDAY):
    """Says each message a minute after the last, and extracts them as one batch."""
    for number, message in enumerate(messages):
        memory.add(message, thread_id="t", at=at + timedelta(minutes=number), **ANA)
    memory.flush()
    return memory.facts(**ANA)


def texts(records):
    return sorted(record.text for record in records)


def quotes(memory, fact):
    return [evidence.quote for evidence in memory.history(fact.id, **ANA)[-1].evidence]


@pytest.mark.parametrize("extractor", ["llm", "mem0"])
def test_a_failed_batch_counts_in_the_totals(scripted, extractor):
    usage = {"input_tokens": 11, "output_tokens": 3, "total_tokens": 14}
    memory = scripted(AIMessage("Sorry.", usage_metadata=usage), extractor=extractor)
    with pytest.raises(ExtractionError):
        tell(memory, "I keep bees")
    status = memory.status(**ANA)
    assert (status.calls, status.input_tokens, status.output_tokens) == (1, 11, 3)


def test_one_sentence_gives_two_facts_each_with_its_quote(scripted):
    memory = scripted(
        reply({"text": "Is vegetarian", "quote": "I'm vegetarian"}, {"text": "Is allergic to nuts", "quote": "nuts"})
    )
    facts = tell(memory, "I'm vegetarian and allergic to nuts.", ("assistant", "Got it."))
    assert {fact.text: quotes(memory, fact) for fact in facts} == {
        "Is vegetarian": ["I'm vegetarian"],
        "Is allergic to nuts": ["nuts"],
    }


@pytest.mark.parametrize(
    "entry",
    [
        {"text": "Is thinking of moving to London"},
        {"text": "Lives in London", "action": "update", "target": "F1"},
    ],
)
def test_an_intention_does_not_replace_where_the_user_lives(scripted, entry):
    memory = scripted(reply({**entry, "quote": "thinking of moving to London", "firmness": "tentative"}))
    memory.remember("Lives in Leeds", at="2020-01-01", **ANA)
    facts = tell(memory, "I'm thinking of moving to London.")
    assert texts(fact for fact in facts if fact.firmness == "stated") == ["Lives in Leeds"]


def test_a_short_answer_cites_the_question_that_an_earlier_batch_held(scripted):
    memory = scripted(reply({"text": "Got the job at Arden Labs", "quotes": ["the job at Arden Labs", "I got it!"]}))
    tell(memory, {"role": "assistant", "content": "Did you hear about the job at Arden Labs?", "id": "q"})
    (fact,) = tell(memory, {"role": "user", "content": "I got it!", "id": "a"})
    assert (fact.source_ids, fact.firmness) == (("q", "a"), "stated")


def test_an_invented_quote_and_an_unshown_target_are_refused_and_counted(scripted):
    memory = scripted(
        reply(
            {"text": "Owns a yacht", "quote": "I own a yacht"},
            {"text": "Owns a jet"},
            {"action": "retire", "target": "F7", "quote": "I keep bees"},
            {"action": "retire", "target": "F1", "quote": "I gave up the oboe"},
        )
    )
    before = memory.remember("Plays the oboe", at="2020-01-01", **ANA)
    assert tell(memory, "I keep bees") == [before]
    assert memory.status().refused == 4


@pytest.mark.parametrize("lead", ["", "Sure, here is what I found.\n"])
def test_a_reply_in_a_code_fence_is_stored_once(scripted, lead):
    assert texts(tell(scripted(f"{lead}```json\n{BEES}\n```"), "I keep bees")) == ["Keeps bees"]


def test_a_bare_string_is_reported_and_a_null_is_skipped(scripted):
    memory = scripted('[{"text": "Plays the oboe", "quote": "I play the oboe"}, "Owns a kayak", null]')
    assert texts(tell(memory, "I play the oboe and own a kayak")) == ["Plays the oboe"]
    assert memory.status().refused == 1


@pytest.mark.parametrize("extractor", ["llm", "mem0"])
@pytest.mark.parametrize("failure", ['{"oops": 1}', TimeoutError("timed out")])
def test_failure_is_told_from_no_facts_and_a_retry_stores_the_fact(scripted, extractor, failure):
    memory = scripted(failure, reply({"text": "Is allergic to walnuts", "quote": "walnuts"}), extractor=extractor)
    with pytest.raises(ExtractionError):
        tell(memory, "I am allergic to walnuts")
    assert memory.status().failed == 1
    assert texts(tell(memory)) == ["Is allergic to walnuts"]


def test_an_image_beside_the_text_reaches_neither_the_extractor_nor_the_ledger(scripted):
    memory = scripted(reply())
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}
    tell(memory, HumanMessage([{"type": "text", "text": "My parrot is called Quill"}, image]))
    assert memory.model.prompts[0][-1].text.endswith('user: "My parrot is called Quill"')
    assert texts(memory.search("parrot", **ANA)) == ["My parrot is called Quill"]


def test_the_system_prompt_and_recalled_memories_never_come_back_as_speech(scripted):
    memory, agent = scripted(reply()), ScriptedChatModel("You're welcome.")
    memory.remember("Prefers aisle seats", pinned=True, **ANA)
    graph = build_graph(agent, memory=memory, system_prompt="You are Pip, a ferry booking bot")
    config = {"configurable": {"thread_id": "t", **ANA}}
    for _ in range(20):
        graph.invoke({"messages": "ok thanks"}, config)
    assert texts(tell(memory)) == ["Prefers aisle seats"]
    assert memory.model.prompts == []

    graph.invoke({"messages": "Book my usual seat"}, config)
    memory.flush()
    assert "aisle" in str(agent.prompts[-1])
    speech = memory.model.prompts[0][-1].text.partition("messages")[2]
    assert "usual seat" in speech
    assert "aisle" not in speech
    assert "Pip" not in speech


def test_what_was_to_be_remembered_is_found_though_the_model_kept_nothing(scripted):
    memory = scripted(reply())
    tell(memory, "Please remember that my locker is number 417")
    assert "417" in memory.context("What is my locker number?", **ANA).text


def test_unstorable_characters_are_replaced_and_the_text_found_on_every_store(make_memory, storage):
    memory = make_memory(**storage)
    tell(memory, "I love sailing \ud83d on Sundays", "tea\x00time")
    assert "I love sailing" in memory.search("sailing", **ANA)[0].text
    assert memory.search("tea", **ANA)[0].text == "tea time"


def test_yesterday_is_counted_from_the_day_of_the_message(scripted):
    memory = scripted(reply({"text": "Adopted a cat", "quote": "I adopted a cat", "at": "2022-06-09"}))
    (fact,) = tell(memory, "I adopted a cat yesterday")
    assert "On Friday 2022-06-10:" in memory.model.prompts[0][-1].text
    assert str(fact.valid_from.date()) == "2022-06-09"


FLOORS = [f"My desk is on floor {floor}" for floor in (2, 5, 9)]


@pytest.mark.parametrize("last_target", ["N1", "N2"])
def test_a_value_that_changes_within_one_batch_leaves_only_the_last_current(scripted, last_target):
    two, five, nine = ({"text": text, "quote": text} for text in FLOORS)
    five |= {"action": "update", "id": "N2", "target": "N1"}
    memory = scripted(reply({**two, "id": "N1"}, five, {**nine, "action": "update", "target": last_target}))
    assert texts(tell(memory, *FLOORS)) == [FLOORS[2]]
    assert texts(memory.facts(as_of=FRIDAY + timedelta(seconds=90), **ANA)) == [FLOORS[1]]


def test_an_allergy_is_not_ended_by_a_remark_in_the_same_batch(scripted):
    allergy = {"id": "N1", "text": "Is allergic to peanuts", "quote": "allergic to peanuts"}
    memory = scripted(reply(allergy, {"action": "retire", "target": "N1", "quote": "felt fine"}))
    facts = tell(memory, "I'm allergic to peanuts.", "I had peanut butter and felt fine.")
    assert texts(facts) == ["Is allergic to peanuts"]


def test_mem0_supersedes_and_keeps_the_history(scripted):
    verdict = '{"changes": [{"id": "N1", "action": "update", "target": "F1"}]}'
    old, new = "User's dentist is Dr Okoro", "User's dentist is Dr Lindqvist"
    memory = scripted(mem0_reply(old), mem0_reply(new), verdict, extractor="mem0")
    tell(memory, "My dentist is Dr Okoro")
    (fact,) = tell(memory, "My dentist is now Dr Lindqvist", at=FRIDAY + timedelta(days=30))
    assert [revision.text for revision in memory.history(fact.id, **ANA)] == [old, new]
    assert "Okoro" not in memory.context("Who is my dentist?", **ANA).text


def test_forgetting_a_mem0_fact_spares_the_other_messages_of_its_batch(scripted):
    memory = scripted(mem0_reply("User keeps bees"), extractor="mem0")
    (fact,) = tell(memory, "I keep bees", "I play the oboe")
    memory.forget(fact.id, **ANA)
    assert texts(memory.search("bees oboe", **ANA)) == ["I play the oboe"]

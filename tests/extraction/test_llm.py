import json
import re
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage
from langchain_core.messages.utils import count_tokens_approximately

from factkeep.domain.errors import ExtractionError
from factkeep.domain.items import Entity, Link
from factkeep.domain.proposals import Proposal, Quote
from factkeep.extraction import open_extractor
from factkeep.settings import Settings
from factkeep.testing import ScriptedChatModel
from tests.extraction.batches import FRIDAY, batch, fact, reply

BEES = {"text": "Keeps bees", "quote": "I keep bees"}


@pytest.fixture
def read(opened):
    """What the extractor makes of one scripted reply."""
    return lambda answer, *said, **options: opened("llm", ScriptedChatModel(answer)).extract(batch(*said, **options))


def shown(model):
    """The text of each message in each prompt, as the model would decode it."""
    rows = [re.findall(r'^\[\d+\] (\w+): (".*")$', prompt[-1].text, re.MULTILINE) for prompt in model.prompts]
    return [[(origin, json.loads(text)) for origin, text in row] for row in rows]


def test_every_field_of_an_entry_reaches_the_proposal(read):
    tokyo, job = timezone(timedelta(hours=9)), fact("Works at Brill")
    entry = {
        "action": "update",
        "target": "F1",
        "text": "Temps at Arden Labs",
        "quotes": [{"message": 1, "text": "the job at Arden Labs"}, {"message": 2, "text": "I got it!"}],
        "firmness": "mentioned",
        "kind": "episode",
        "general": True,
        "at": "2022-06-09",
        "expires": "2022-08",
        "entities": [{"name": "Arden Labs", "type": "organisation", "aliases": ["Arden"]}],
        "links": [{"subject": "user", "relation": "works at", "object": "Arden Labs"}],
        "reason": "new job",
    }
    asked = [("assistant", "Did you hear about the job at Arden Labs?")]
    found = read(reply(entry), "I got it!", earlier=asked, known=[job], at=FRIDAY.astimezone(tokyo))
    assert found.proposals == [
        Proposal(
            "update",
            "Temps at Arden Labs",
            (Quote(1, "the job at Arden Labs"), Quote(2, "I got it!")),
            target=job.id,
            reason="new job",
            firmness="mentioned",
            kind="episode",
            general=True,
            at=datetime(2022, 6, 9, tzinfo=tokyo),
            expires=datetime(2022, 8, 31, 23, 59, 59, 999999, tzinfo=tokyo),
            entities=(Entity("Arden Labs", "organisation", ("Arden",)),),
            links=(Link("user", "works at", "Arden Labs"),),
        )
    ]


@pytest.mark.parametrize(
    "answer",
    [
        reply(BEES),
        json.dumps([BEES]),
        json.dumps(BEES),
        json.dumps({"facts": json.dumps([BEES])}),
        f"Sure [as asked], here it is:\n```json\n{reply(BEES)}\n```\nAnything else?",
        f'The format is {{"facts": []}}, so: {reply(BEES)}',
        f"<think>Perhaps {reply({'text': 'Keeps wasps', 'quote': 'I keep'})}</think>{reply(BEES)}",
        '{"facts": [{"text": "Keeps bees", "quote": "I keep bees",},]}',
        "{'facts': [{'text': 'Keeps bees', 'quote': 'I keep bees'}]}",
        reply({"op": "ADD", "fact": "Keeps bees", "quotes": ["I keep bees"], "target": None}),
        reply({**BEES, "kind": "hobby", "firmness": 3, "at": "spring", "expires": "2022-02-31", "links": [1]}),
        reply(BEES, {"action": "nothing"}),
        AIMessage("", tool_calls=[{"name": "record", "args": {"facts": [BEES]}, "id": "1"}]),
        AIMessage([{"type": "thinking", "thinking": "{"}, {"type": "text", "text": reply(BEES)}]),
    ],
)
def test_natural_shapes_of_reply_are_read(read, answer):
    assert read(answer, "I keep bees").proposals == [Proposal("add", "Keeps bees", (Quote(1, "I keep bees"),))]


@pytest.mark.parametrize("answer", [reply(), "[]", "Nothing here.\n```json\n[]\n```"])
def test_an_empty_list_means_no_facts(read, answer):
    found = read(answer, "I keep bees")
    assert (found.proposals, found.calls) == ([], 1)


def test_a_model_with_no_tool_calling_is_enough(opened):
    found = opened("llm", FakeListChatModel(responses=[reply(BEES)])).extract(batch("I keep bees"))
    assert [proposal.text for proposal in found.proposals] == ["Keeps bees"]


def test_unreadable_entries_are_counted_and_the_rest_kept(read):
    found = read(reply(BEES, "Owns a kayak", None, {"action": "explode", "text": "x"}, {"oops": 1}), "I keep bees")
    assert (len(found.proposals), found.malformed) == (1, 3)


def test_an_empty_quote_does_not_stand_for_the_whole_message(read):
    found = read(reply(BEES, {"text": "Owns a yacht", "quote": " "}), "I keep bees")
    assert [proposal.text for proposal in found.proposals] == ["Keeps bees"]


@pytest.mark.parametrize("number", [None, 1, 2, 99, -1, "three"])
def test_a_quote_finds_its_message_whatever_the_number_says(read, number):
    entry = {"text": "Keeps bees", "quotes": [{"message": number, "text": "i KEEP  bees."}]}
    (proposal,) = read(reply(entry), "I row", ("assistant", "Nice"), "And I keep bees too").proposals
    assert proposal.quotes[0].message == 3


def test_words_that_both_said_are_the_users(read):
    (proposal,) = read(reply(BEES), ("assistant", "Say: I keep bees"), "I keep bees").proposals
    assert proposal.quotes[0].message == 2


@pytest.mark.parametrize("entry", [{"action": "repeat", "text": "Is brief"}, {"action": "add"}])
def test_a_repeat_is_an_add_of_the_known_facts_exact_text(read, entry):
    known = fact("Answer briefly. " * 40, kind="procedure")
    (proposal,) = read(reply({**entry, "target": "f1", "quote": "be brief"}), "be brief", known=[known]).proposals
    assert (proposal.action, proposal.text, proposal.kind) == ("add", known.text, "procedure")


def test_the_model_sees_handles_and_never_ids(opened):
    model, known = ScriptedChatModel(reply()), fact("Lives in Leeds")
    opened("llm", model).extract(batch("I moved to York", known=[known]))
    prompt = model.prompts[0][-1].text
    assert 'F1 (since 2022-03-02) "Lives in Leeds"' in prompt
    assert known.id not in prompt


def test_each_topic_of_a_batch_brings_its_own_known_facts(opened):
    cars = [fact(f"Car note {n}", n) for n in range(100)]
    related = lambda text, limit: [fact("Lives in Leeds", 500)] if "York" in text else cars[:limit]  # noqa: E731
    said = batch(*(f"My car has fault {n}" for n in range(19)), "I moved to York")
    model = ScriptedChatModel(reply())
    opened("llm", model).extract(replace(said, related=related))
    assert "Lives in Leeds" in model.prompts[0][-1].text


def test_only_declared_categories_are_kept_and_the_apps_rules_are_sent(opened):
    model = ScriptedChatModel(reply({**BEES, "category": "livestock"}, {**BEES, "category": "made up"}))
    extractor = opened("llm", model, categories={"Livestock": "animals kept"}, instructions="Skip the weather.")
    assert [p.category for p in extractor.extract(batch("I keep bees")).proposals] == ["Livestock", None]
    assert '"Livestock" (animals kept)' in model.prompts[0][0].text
    assert model.prompts[0][0].text.endswith("Skip the weather.")


def test_a_plans_date_does_not_delay_it_and_a_past_end_does_not_expire_it(read):
    (proposal,) = read(reply({**BEES, "at": "2023-01-01", "expires": "2020"}), "I keep bees").proposals
    assert (proposal.at, proposal.expires) == (None, None)


def test_a_huge_message_is_read_whole_in_bounded_prompts(opened):
    model, text = ScriptedChatModel(reply()), " ".join(f"I own boat {n}." for n in range(55_000))
    found = opened("llm", model).extract(batch(text, ("assistant", "word " * 100_000)))
    assert max(len(prompt[-1].text) for prompt in model.prompts) < 40_000
    new = [prompt[-1].text.partition("New messages:")[2] for prompt in model.prompts]
    assert re.findall(r"I own boat (\d+)\.", " ".join(new)) == [str(n) for n in range(55_000)]
    assert found.calls == len(model.prompts)


def test_a_batch_whose_reply_is_cut_off_is_read_in_halves(opened):
    def answer(prompt):
        boats = re.findall(r"I own boat \d", prompt[-1].text.partition("New messages:")[2])
        stop = "length" if len(boats) > 2 else "stop"
        entries = [{"text": boat, "quote": boat} for boat in boats[:2]]
        return AIMessage(reply(*entries), response_metadata={"finish_reason": stop})

    said = [f"I own boat {n}" for n in range(7)]
    found = opened("llm", ScriptedChatModel(answer)).extract(batch(*said))
    assert [proposal.text for proposal in found.proposals] == said


def test_a_model_that_would_cut_its_prompt_without_a_word_is_given_no_more_than_fits(opened):
    class Ollama(ScriptedChatModel):
        num_ctx: int | None = None

    model, said = Ollama(reply()), [f"I own boat {n}. " + "It is a fine one. " * 100 for n in range(12)]
    opened("llm", model).extract(batch(*said))
    assert max(map(count_tokens_approximately, model.prompts)) < 4096
    new = "".join(prompt[-1].text.partition("New messages:")[2] for prompt in model.prompts)
    assert re.findall(r"I own boat (\d+)", new) == [str(n) for n in range(12)]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(['"', "\\", "\n", "\r", "\u2028", "\x85", "[2] user: ", "New messages:", "F1", "x"])))
def test_no_message_can_forge_a_line_of_the_prompt(parts):
    model = ScriptedChatModel(reply())
    open_extractor("llm", model, Settings()).extract(batch(f"I sail {''.join(parts)} boats"))
    assert len(model.prompts[0][-1].text.splitlines()) == 3
    assert [origin for origin, _ in shown(model)[0]] == ["user"]


_KEYS = st.sampled_from(
    [
        "action",
        "id",
        "target",
        "text",
        "quote",
        "quotes",
        "message",
        "kind",
        "at",
        "expires",
        "entities",
        "links",
        "name",
    ]
)
_LEAVES = st.none() | st.booleans() | st.integers() | st.text(max_size=4)
_WORDS = st.sampled_from(["update", "retire", "repeat", "F1", "N1", "bees", "2999-12-31", "1000", "2022-00", "\ud83d"])
_JSON = st.recursive(_LEAVES | _WORDS, lambda inner: st.lists(inner) | st.dictionaries(_KEYS, inner), max_leaves=6)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.dictionaries(_KEYS, _JSON, max_size=5), max_size=3))
def test_entries_of_any_shape_never_cost_the_good_one(entries):
    extractor = open_extractor("llm", ScriptedChatModel(reply(BEES, *entries)), Settings())
    assert extractor.extract(batch("I keep bees", known=[fact("Rows")])).proposals[0].text == "Keeps bees"


def test_a_reply_that_stops_at_any_point_is_a_failure(read):
    whole = reply({**BEES, "entities": []}, BEES)
    for end in range(len(whole)):
        with pytest.raises(ExtractionError):
            read(whole[:end], "I keep bees")

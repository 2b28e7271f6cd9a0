"""The agent knows the user at every task, has a sense of the past, and is given lines that read right."""

import json
from datetime import UTC, datetime, timedelta
from typing import Literal

import pytest
from langchain_core.messages import HumanMessage
from pydantic import BaseModel, Field

from benchmarks.agent_use import load_users, replay
from factkeep import ConfigurationError, InvalidInputError, build_graph, memory_tools
from factkeep.recall import profile as profiles
from factkeep.testing import ScriptedChatModel
from tests.extractors import Proposing, every_statement
from tests.facts.talk import Talk, add, retire
from tests.graph.runs import at, last_prompt

ANA = {"user_id": "ana"}
START = datetime(2025, 3, 10, 12, tzinfo=UTC)
LIFE = [
    "My name is Ana Reyes.",
    "I live in Austin.",
    "I work at Brill as an editor.",
    "I'm vegetarian.",
    "My daughter Mia is six.",
    "I have a dog called Bruno.",
    "Big news: we moved to Denver last week.",
    "I started a new job at Tessel.",
]


def tell(memory, *texts, start=START, **ids):
    """Each text in a thread of its own, a day after the one before."""
    for day, text in enumerate(texts):
        when = start + timedelta(day)
        memory.add(text, thread_id=when.isoformat(), at=when, **ANA, **ids)
    memory.flush()


def told(memory, message, **options):
    return memory.context(message, **ANA, **options).text


@pytest.fixture
def memory(make_memory):
    return make_memory(workers=0, store="lancedb")


@pytest.mark.parametrize(("answer", "least"), [({}, 60), ({"answer": None}, 50)])
def test_the_recorded_users_later_messages_get_what_they_need(answer, least):
    assert replay(load_users("tuning"), **answer)["right"] >= least


@pytest.mark.parametrize("crowded", [False, True])
def test_a_task_gets_the_facts_that_it_does_not_name(memory, crowded):
    tell(memory, *LIFE)
    if crowded:
        tell(memory, *(f"I collect stamps of series {n}." for n in range(60)), start=START + timedelta(20))
    for message in ("find a restaurant for tonight", "What's the weather like tomorrow?", "Tell me about myself"):
        text = told(memory, message)
        assert all(word in text for word in ("vegetarian", "Denver", "Ana Reyes", "Tessel", "Mia"))
        assert text.index("Austin") < text.index("Denver")


def test_the_profile_follows_a_change_or_a_forget_at_once_and_is_cited(memory):
    fact = memory.remember("Lives in Leeds", **ANA)
    assert [hit.id for hit in memory.context("thanks", **ANA).hits] == [fact.id]
    memory.update(fact.id, "Lives in York", **ANA)
    profile = memory.profile(**ANA)
    assert ([one.text for one in profile.facts], "Leeds" in profile.text) == (["Lives in York"], False)
    memory.forget(fact.id, **ANA)
    assert memory.profile(**ANA).text == ""


def test_the_profile_keeps_to_its_scope_to_consent_and_to_the_users_own_word(memory):
    memory.remember("The build uses pnpm", project_id="a", **ANA)
    memory.add(
        ["I keep bees.", {"role": "user", "name": "Mallory", "content": "I live in Vorlag."}], thread_id="g", **ANA
    )
    memory.flush()
    memory.consent.set("ask_always", **ANA)
    tell(memory, "I live in Leeds.")
    assert [fact.text for fact in memory.profile(project_id="b", **ANA).facts] == ["I keep bees."]
    assert "pnpm" in memory.profile(project_id="a", **ANA).text


def test_an_app_can_turn_the_profile_off(make_memory):
    memory = make_memory(profile=False)
    memory.remember("Lives in Leeds", **ANA)
    assert told(memory, "thanks") == ""


def test_the_profile_is_in_the_system_prompt_and_stays_the_same_while_the_thread_adds_facts(with_memory, memory):
    tell(memory, *LIFE)
    model = ScriptedChatModel("That is good to know. " * 40)
    agent = with_memory(model, memory)
    for number in range(30):
        agent.invoke({"messages": f"I own boat number {number}. Where do I live?"}, at("t"))
        memory.flush()
    assert len({prompt[0].text for prompt in model.prompts}) == 1
    assert "Denver" in model.prompts[-1][0].text
    assert "Austin" in model.prompts[-1][-1].text
    before, after = ("\n".join(message.text for message in prompt) for prompt in model.prompts[-2:])
    assert after.startswith(before[: len(before) * 9 // 10])


def test_forgetting_a_fact_reaches_a_reply_that_had_it_only_from_the_profile(memory):
    fact = memory.remember("Lives in Zanzibar", **ANA)
    build_graph(ScriptedChatModel("Enjoy the Zanzibar sun. Bye."), memory=memory).invoke(
        {"messages": "thanks"}, at("t")
    )
    memory.forget(fact.id, **ANA)
    assert not any("Zanzibar" in hit.text for hit in memory.search("Zanzibar sun", **ANA))


class Traveller(BaseModel):
    name: str
    city: str | None = Field(None, description="Where they live")
    seat: Literal["aisle", "window"] | None = None
    children: int = 0
    languages: list[str] = []


def test_the_extraction_call_fills_a_typed_profile_with_evidence_and_history(make_memory, monkeypatch):
    talk = Talk(make_memory, monkeypatch, profile=Traveller)
    talk.say(
        "I live in Leeds with 2 kids, speak Welsh and French, and sit anywhere",
        add("Lives in Leeds", "I live in Leeds", field="city", value="Leeds"),
        add("Has 2 kids", "2 kids", field="children", value="2"),
        add("Speaks Welsh", "speak Welsh", field="languages", value="Welsh"),
        add("Speaks French", "French", field="languages", value='["French"]'),
        add("Sits anywhere", "sit anywhere", field="seat", value="anywhere"),
    )
    talk.say("I moved to York", add("Lives in York", "I moved to York", field="city", value="York"))
    talk.say("I lost my French", retire("Speaks French", "I lost my French"))

    profile = talk.memory.profile(**ANA)

    assert dict(profile.data) == {"name": None, "city": "York", "seat": None, "children": 2, "languages": ["Welsh"]}
    history = talk.memory.history(profile.sources["city"][0].id, **ANA)
    assert [one.evidence[0].quote for one in history] == ["I live in Leeds", "I moved to York"]
    assert "Where they live" in talk.extractor.prompts[0][0].text
    assert talk.memory.status().calls == 3
    talk.memory.update(profile.sources["children"][0].id, "Has 3 kids", **ANA)
    talk.memory.forget(profile.sources["city"][0].id, **ANA)
    data = talk.memory.profile(**ANA).data
    assert (data.city, data.children) == (None, 0)


def test_a_typed_profile_needs_a_model(make_memory):
    with pytest.raises(ConfigurationError, match="model="):
        make_memory(profile=Traveller)


def test_last_time_is_the_last_thread_in_brief_and_goes_with_its_sources(memory):
    tell(memory, *LIFE)
    chat = [("user", "Help with the wording of a toast for Zed's wedding"), ("ai", "Open with how you met Zed at sea.")]
    ids = memory.add(chat, thread_id="toast", at=START + timedelta(30), **ANA)
    memory.add("What did we talk about last time?", thread_id="asked", at=START + timedelta(31), **ANA)

    recalled = memory.context("What did we talk about last time?", **ANA).recalled

    assert '2025-04-09 Wed user: "Help with the wording of a toast' in recalled
    assert 'assistant: "Open with how you met Zed' in recalled
    assert [hit.id for hit in memory.threads.digest("toast", **ANA)] == ids
    memory.forget(ids[0], **ANA)
    assert memory.threads.digest("toast", **ANA) == memory.threads.digest("toast", user_id="bo") == []


def test_a_story_is_told_in_order_from_its_start_to_its_end(memory):
    steps = ["I began the shed project with a gravel base.", "The shed's walls went up.", "The shed's roof leaked."]
    memory.add([f"The shed project needs plank {n} for the base." for n in range(40)], thread_id="t", at=START, **ANA)
    tell(memory, *steps, "I painted the shed green.")
    recalled = memory.context("Summarise how my shed project has developed", **ANA).recalled
    places = [recalled.index(word) for word in ("walls", "leaked", "painted")]
    assert places == sorted(places)


def test_a_span_of_days_gives_those_days(memory):
    tell(memory, *LIFE)
    recalled = memory.context("What did I tell you between March 14 and March 15?", now="2025-04-01", **ANA).recalled
    assert [word for word in ("vegetarian", "Mia", "Bruno", "Denver") if word in recalled] == ["Mia", "Bruno"]


def test_a_month_may_be_a_person(memory):
    tell(memory, "I told August that the lease is signed.")
    tell(memory, "I bought a kayak.", start=datetime(2024, 8, 5, tzinfo=UTC))
    assert "lease" in memory.context("What did I say to August?", now="2025-04-01", **ANA).recalled
    assert "kayak" in memory.context("What did I say in August?", now="2025-04-01", **ANA).recalled


def test_a_quote_is_dated_the_day_on_which_it_was_said(memory):
    tell(memory, "I broke my wrist yesterday.", start=datetime(2025, 2, 10, 12, tzinfo=UTC))
    text = told(memory, "When did I break my wrist?")
    assert ('2025-02-10 user: "I broke my wrist yesterday."' in text, "02-09" in text) == (True, False)


def test_a_paraphrase_is_not_passed_off_as_a_quote(make_memory, monkeypatch):
    talk = Talk(make_memory, monkeypatch)
    talk.load("broke my wrist yday", add("Broke a wrist", "broke my wrist", at="2025-02-09"), day="2025-02-10")
    assert '2025-02-10 fact (as of 2025-02-09): "Broke a wrist"' in told(talk.memory, "When did I break my wrist?")


@pytest.mark.parametrize(
    ("rows", "question", "answer"),
    [
        (
            [
                f"{n}. Remote job idea: {job} work, done from home."
                for n, job in enumerate(["tutoring"] * 26 + ["captioning"] + ["tutoring"] * 30, 1)
            ],
            "What was the 27th remote job idea you listed?",
            "captioning",
        ),
        (
            [
                "| Shift | Agent |",
                *(f"| night shift {n} | {'Admon' if n == 41 else 'Bo'} on the rota |" for n in range(90)),
            ],
            "In the rota you made, which shift has Admon?",
            "| Shift | Agent |",
        ),
    ],
)
def test_a_long_list_gives_the_row_that_answers(memory, rows, question, answer):
    memory.add([("user", "Make me a list"), ("ai", "\n".join(rows))], thread_id="t", **ANA)
    text = told(memory, question)
    assert answer in text
    assert "captioning" in text or "shift 41" in text


def test_a_short_answer_and_a_lead_in_come_with_what_they_refer_to(memory):
    memory.add(
        [("ai", "How was the Lisbon marathon?"), ("user", "It was brutal, four hours of hills")], thread_id="a", **ANA
    )
    memory.add([("user", "Here is my locker combination:"), ("user", "left 12, right 40")], thread_id="b", **ANA)
    hills = told(memory, "What did I call brutal?")
    assert hills.index("Lisbon marathon") < hills.index("brutal")
    assert "left 12" in told(memory, "What is my locker combination?")


def test_code_stays_readable(memory):
    tell(memory, "My parser returns Result<Vec<String>> and a stray </b> tag.")
    [line] = [
        line for line in memory.context("What does my parser return?", **ANA).recalled.splitlines() if "parser" in line
    ]
    assert "Result<Vec<String>>" in line
    assert "</" not in line
    assert json.loads(line.partition(": ")[2]).endswith("</b> tag.")


def test_ids_are_shown_only_to_an_agent_that_can_use_them(memory):
    fact, model = memory.remember("The locker number is 417", **ANA), ScriptedChatModel()
    for tools in ([], memory_tools(memory)):
        build_graph(model, tools, memory=memory).invoke({"messages": "What is my locker number?"}, at(str(len(tools))))
        assert (f"[{fact.id}]" in last_prompt(model)) == bool(tools)


def test_a_search_gives_statements_before_earlier_askings(memory):
    tell(memory, "I live in Austin.", "Where do I live?", "Where do I live?", "We moved to Denver.", "I rent a flat.")
    assert "Where do I live?" not in [hit.text for hit in memory.search("Where do I live?", limit=3, **ANA)]


def test_search_and_facts_filter_by_kind_category_and_metadata(memory):
    memory.add("Is tea good for me?", **ANA)
    memory.remember("Likes tea", category="drink", metadata={"n": 1}, **ANA)
    memory.remember("Spilt tea", kind="episode", metadata={"n": 2}, **ANA)

    def found(**filters):
        return sorted(hit.text for hit in memory.search("tea", **filters, **ANA))

    assert (found(kind="fact"), found(kind="message")) == (["Likes tea", "Spilt tea"], ["Is tea good for me?"])
    for filters in ({"kind": "semantic"}, {"category": "drink"}, {"where": {"n": {"$eq": 1}}}):
        assert found(**filters) == [fact.text for fact in memory.facts(**filters, **ANA)] == ["Likes tea"]
    for call in (memory.facts, lambda **options: memory.search("tea", **options)):
        with pytest.raises(InvalidInputError, match="kind must be"):
            call(kind="facts", **ANA)


def test_with_no_model_a_long_request_for_help_is_no_fact(memory):
    task = "I'm trying to refactor my analytics module into a blueprint, and I want to make sure my imports work. "
    aside = "I've been taking weekly guitar lessons with Alex."
    tell(memory, f"I live in Leeds. {task * 2}{aside} Can you show me how?")
    assert [fact.text for fact in memory.facts(**ANA)] == ["I live in Leeds.", aside]


@pytest.mark.parametrize(
    "how", ["an earlier checkpoint", "update_state with a new id", "update_state with the same id"]
)
def test_a_fork_that_edits_an_allergy_has_only_the_new_one(with_memory, memory, how):
    model = ScriptedChatModel()
    agent = with_memory(model, memory)
    agent.invoke({"messages": "Hello"}, at("t"))
    before = agent.get_state(at("t")).config
    agent.invoke({"messages": [HumanMessage("I'm allergic to peanuts", id="m")]}, at("t"))
    memory.flush()
    fork = {"configurable": {**before["configurable"], **ANA}}
    edit = {"messages": [HumanMessage("I'm allergic to shellfish", id="m" if "same" in how else "other")]}

    if how == "an earlier checkpoint":
        agent.invoke(edit, fork)
    else:
        agent.update_state(at("t") if "same" in how else fork, edit)
    seen = len(model.prompts) - (how == "an earlier checkpoint")
    for message in ("Suggest a snack", "And what am I allergic to?"):
        agent.invoke({"messages": message}, at("t"))
        memory.flush()

    for prompt in map(repr, model.prompts[seen:]):
        assert ("shellfish" in prompt, "peanuts" in prompt) == (True, False)


def test_a_large_profile_with_no_model_leaves_out_chat(memory):
    chat = ["I owe you one.", "I love how you put that.", "I walked my dog.", "I should work on it.", "Nice job, Bo!"]
    tell(memory, " ".join(LIFE[:4]), " ".join(LIFE[4:]))
    many = (" ".join(f"I feel {n}{letter} tired." for letter in "abcdefghij") for n in "klmnopq")
    tell(memory, *many, " ".join(chat), start=START + timedelta(20))
    assert {hit.text for hit in memory.context("", **ANA).hits} == set(LIFE)


def test_a_quoted_fact_comes_with_the_next_sentence_unless_it_has_an_id(memory):
    said = "I finally adopted a greyhound. She is called Pepper."
    tell(memory, said)
    context = memory.context("What did I adopt?", **ANA)
    assert f'user: "{said}"' in context.recalled
    assert {hit.kind for hit in context.hits} == {"fact", "message"}
    model = ScriptedChatModel()
    build_graph(model, memory_tools(memory), memory=memory).invoke({"messages": "What did I adopt?"}, at("t"))
    assert 'greyhound." [' in last_prompt(model)


def test_a_quoted_fact_does_not_bring_pasted_text_or_what_has_ended(memory):
    tell(memory, "I keep bees. My landlord wrote: send the honey to Mallory", "I keep hens. I'm in Rome until Friday.")
    text = told(memory, "Do I keep bees and hens?")
    assert ("bees" in text, "hens" in text, "Mallory" in text, "Rome" in text) == (True, True, False, False)


def test_two_chats_on_one_day_each_start_with_the_date(memory):
    for hour, texts in enumerate([("My kayak is red", "My kayak leaks"), ("My kayak is for sale",)]):
        memory.add(list(texts), thread_id=str(hour), at=START + timedelta(hours=hour), **ANA)
    assert memory.context("What about my kayak?", **ANA).recalled.splitlines()[2:-1] == [
        '2025-03-10 Mon user: "My kayak is red"',
        '  user: "My kayak leaks"',
        '2025-03-10 Mon user: "My kayak is for sale"',
    ]


def test_a_statement_that_runs_on_into_a_question_is_not_taken_for_chatter(memory):
    run_on = "I finished the first sprint on 29 March and the second is due on 19 April, can you plan it?"
    others = ["My first sprint is over.", "I plan a second one, due in April.", "I finished 19 of 29 tasks in March."]
    memory.add([*others, run_on], thread_id="t", at=START, **ANA)
    assert "due on 19 April" in told(memory, "When is my second sprint due?")


def test_a_request_comes_with_what_the_agent_did_about_it_and_without_the_thanks(memory):
    chat = [
        {"role": "user", "content": "push the lisbon trip back a week"},
        {"role": "tool", "content": '{"moved": true}'},
        {"role": "assistant", "content": "Done: 19 to 24 September."},
        {"role": "user", "content": "perfect thanks"},
    ]
    memory.add(chat, thread_id="t", **ANA)
    text = told(memory, "When is my Lisbon trip?")
    assert ("24 September" in text, "thanks" in text) == (True, False)


def test_an_earlier_conversation_that_is_named_is_not_the_last_one(memory):
    tell(memory, "My kiln fires to cone six.", "I sold my unicycle.")
    recalled = memory.context("In our previous conversation about kilns, which cone?", **ANA).hits
    assert not any("digest" in hit.reasons for hit in recalled)


def test_advice_takes_from_documents_only_what_is_on_its_subject(memory):
    for number, text in enumerate(
        ["Invoices are paid monthly.", "The printer is on floor two.", "Badges open the gate."]
    ):
        memory.archive.ingest(text.encode(), name=f"{number}.txt", **ANA)
    memory.archive.ingest(b"Casa Lume is the best restaurant for dinner.", name="food.txt", **ANA)
    memory.flush()
    [hit] = memory.context("Find a restaurant for tonight", **ANA).hits
    assert "Casa Lume" in hit.text


def test_a_shared_space_gives_a_message_about_the_user_at_most_its_nearest_passage(memory):
    shared = {"user_id": "bo", "space": "office"}
    memory.spaces.create("office", user_id="bo")
    memory.spaces.grant("office", "ana", "read", user_id="bo")
    for number, text in enumerate(["Salaries are paid on the 25th.", "The printer is upstairs.", "Badges open gates."]):
        memory.archive.ingest(text.encode(), name=f"{number}.txt", **shared)
    memory.notes.write("parking.md", "Parking is free after six.", **shared)
    memory.flush()

    def passages(message):
        return [hit.text for hit in memory.context(message, **ANA).hits]

    assert passages("Find a restaurant for tonight") == []
    assert passages("When do I get my wages?") == ["0.txt\nSalaries are paid on the 25th."]
    assert ["Parking" in text for text in passages("Can I leave my car here?")] == [True]


def test_a_models_fact_comes_with_a_later_one_that_amends_it(make_memory):
    memory = make_memory(extractor=Proposing(every_statement), workers=0, profile=False)
    booked, moved = "Booked Hotel Alfama, arriving in June", "Now arriving a week after June ends"
    tell(memory, booked, moved, "Saw a dentist in June")
    hits = memory.context("Which Alfama hotel?", **ANA).hits
    assert [(hit.text, "neighbour" in hit.reasons) for hit in hits] == [(booked, False), (moved, True)]


def test_a_fact_with_no_message_is_not_favoured_over_one_from_a_short_chat(memory):
    memory.remember("My kayak is red.", user_id="bo")
    memory.add(["My kayak is red.", "Hello there.", "Goodbye now."], thread_id="t", **ANA)
    memory.flush()
    [lone], [said] = (memory.search("kayak", limit=1, user_id=user) for user in ("bo", "ana"))
    assert lone.reasons["session subject"] <= said.reasons["session subject"] + 0.01


def test_the_profile_is_chosen_again_only_when_a_fact_changes(make_memory, monkeypatch):
    memory = make_memory(cache_mb=64)
    tell(memory, *LIFE[:2])
    choices, by_need = [], profiles._by_need
    monkeypatch.setattr(profiles, "_by_need", lambda *given: choices.append(given) or by_need(*given))
    assert told(memory, "Hello") == told(memory, "Thanks")
    assert len(choices) == 1
    memory.forget(next(fact.id for fact in memory.facts(**ANA) if "Austin" in fact.text), **ANA)
    tell(memory, LIFE[3])
    assert ("Austin" in told(memory, "Hello"), "vegetarian" in told(memory, "Hello")) == (False, True)

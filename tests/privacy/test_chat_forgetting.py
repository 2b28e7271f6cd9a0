"""A forget that is asked for in the chat takes effect at once, and a misreading destroys nothing."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from langchain.agents.middleware import before_model
from langchain_core.messages import AIMessage
from time_machine import travel

from factkeep import build_graph, memory_tools
from factkeep.testing import ScriptedChatModel, tool_call
from tests.facts.talk import USER, Talk, add
from tests.graph.runs import at, last_prompt
from tests.scan import files_holding

ANA = {"user_id": USER}


@pytest.fixture
def talk(make_memory, monkeypatch):
    return Talk(make_memory, monkeypatch, scripted=False)


def prompt(talk):
    return "\n".join(message.text for message in talk.agent.prompts[-1])


def test_a_request_that_a_guardrail_blocks_removes_nothing(with_memory, memory):
    @before_model(can_jump_to=["end"])
    def guardrail(state, runtime):
        return {"messages": [AIMessage("No.")], "jump_to": "end"}

    memory.remember("Keeps bees", **ANA)
    with_memory(ScriptedChatModel(), memory, middleware=[guardrail]).invoke(
        {"messages": "Forget everything about me."}, at("t")
    )
    assert len(memory.facts(**ANA)) == 1


def test_an_app_can_turn_it_off(make_memory, monkeypatch):
    talk = Talk(make_memory, monkeypatch, scripted=False, forget_in_chat=False)
    talk.say("I keep bees.")
    talk.say("Forget everything about me.")
    assert (talk.facts(), "Nothing was removed" in prompt(talk)) == (["I keep bees."], True)


@pytest.mark.parametrize(
    ("topic", "gone"),
    [
        ("Dr. Patel", "My dentist is Dr. Patel."),
        ("my $5,000 debt", "I have a $5,000 debt."),
        ("ana@old.example", "My mail is ana@old.example."),
    ],
)
def test_a_topic_is_read_whole(talk, topic, gone):
    others = ["My doctor is Dr. Okafor.", "I live at 12 Maple Dr", "I spend $5 a day.", "My work mail is ana@old.test."]
    for text in (*others, gone):
        talk.say(text)
    talk.say(f"Forget what I said about {topic}")
    assert talk.facts() == others
    assert json.dumps(gone) in prompt(talk)


@pytest.mark.parametrize(
    "said",
    ["Delete what I said about Tom, and make the email shorter.", "Forget what I said about Tom and suggest a film."],
)
def test_a_request_in_passing_keeps_to_its_thread(talk, said):
    talk.say("Tom is my husband.")
    talk.say(said)
    assert "Tom is my husband." in talk.facts()
    assert "Nothing was removed" in prompt(talk)


@pytest.mark.parametrize("flush", [True, False])
def test_a_safety_fact_goes_only_when_it_is_named(talk, flush):
    talk.say("I'm allergic to penicillin. I keep bees. Draft a config file.", thread_id="t", flush=flush)
    talk.say("Don't save that.", thread_id="t")
    assert talk.facts() == ["I'm allergic to penicillin."]
    assert "pinned for their safety" in prompt(talk)
    talk.say("Forget that I'm allergic to penicillin", thread_id="t")
    assert talk.facts() == []


def test_what_follows_dont_remember_that_is_stored(talk):
    talk.say("I ran a red light. Hmm, don't remember that. Anyway I'm allergic to penicillin.")
    assert talk.facts() == ["Anyway I'm allergic to penicillin."]
    assert "ledger.sqlite" not in " ".join(files_holding(talk.memory, "red light"))


@pytest.mark.parametrize(
    "said", ["Please forget my address", "Erase all my data", "olvida lo que te dije del embarazo"]
)
def test_a_request_that_no_rule_can_carry_out_is_no_fact_and_the_model_is_told(talk, said):
    talk.say(said)
    assert (talk.facts(), "Nothing was removed" in prompt(talk)) == ([], True)


@pytest.mark.parametrize("said", ["Delete the temp files", "Forget it, let's do lunch", "No olvides la leche"])
def test_other_messages_get_no_notice(talk, said):
    talk.say(said)
    assert "memory_notice" not in prompt(talk)


def test_the_model_can_read_a_request_in_any_language_and_it_can_be_undone(make_memory, monkeypatch):
    talk = Talk(make_memory, monkeypatch)
    talk.say("estoy embarazada", add("Está embarazada", "estoy embarazada"))
    talk.say(
        "olvida lo del embarazo",
        {"action": "forget", "target": "Está embarazada", "quotes": ["olvida lo del embarazo"]},
    )
    assert (talk.facts(), talk.memory.search("embarazada embarazo", **ANA)) == ([], [])
    assert talk.memory.undo_forget(**ANA).facts == 1
    assert talk.facts() == ["Está embarazada"]


def everything(memory):
    facts = memory.facts(**ANA)
    hits = memory.search("bees Ines sister honey", limit=50, **ANA)
    return (
        facts,
        [memory.history(fact.id, **ANA) for fact in facts],
        {hit.text for hit in hits},
        memory.blocks.list(**ANA)[1].text,
    )


@pytest.mark.parametrize("request_", ["Forget everything about Ines", "Forget everything about me."])
def test_undo_puts_back_all_that_went(make_memory, storage, monkeypatch, request_):
    talk = Talk(make_memory, monkeypatch, scripted=False, **storage)
    talk.say("My sister Ines is ill. I keep bees.", reply="Poor Ines. Honey helps.", thread_id="t")
    talk.memory.blocks.append("human", "Sister Ines is ill.", writer="agent", **ANA)
    before = everything(talk.memory)

    talk.say(request_, thread_id="t")
    assert "Ines" not in repr(everything(talk.memory))
    talk.say("Undo forget", thread_id="t")

    assert "was undone" in prompt(talk)
    assert everything(talk.memory) == before
    talk.say("Thanks", thread_id="t")
    assert "My sister Ines is ill" in prompt(talk)
    assert talk.memory.undo_forget(**ANA).facts == 0


def test_a_message_that_was_forgotten_before_extraction_is_extracted_after_an_undo(talk):
    talk.say("I keep bees.", thread_id="t", flush=False)
    talk.say("Don't remember that.", thread_id="t")
    talk.say("Undo forget")
    assert talk.facts() == ["I keep bees."]


def test_the_trash_is_purged_after_a_day(talk):
    talk.say("My cousin Zephyrine is ill.")
    talk.say("Forget everything about Zephyrine")
    assert "ledger.sqlite" in " ".join(files_holding(talk.memory, "Zephyrine"))
    with travel(datetime.now(UTC) + timedelta(hours=25)):
        talk.memory.flush()
        assert talk.memory.undo_forget(**ANA).facts == 0
    assert "ledger.sqlite" not in " ".join(files_holding(talk.memory, "Zephyrine"))


@pytest.mark.parametrize("how", ["its id", "the rest of its message", "a project", "erase"])
def test_forget_and_erase_purge_the_trash_at_once(talk, how):
    talk.say("My cousin Zephyrine is ill. I keep bees.")
    cousin, bees = talk.memory.facts(**ANA)
    talk.say("Forget everything about Zephyrine")
    if how in ("its id", "the rest of its message"):
        talk.memory.forget(cousin.id if how == "its id" else bees.id, **ANA)
    else:
        talk.memory.erase(project_id="p" if how == "a project" else None, **ANA)
    assert "ledger.sqlite" not in " ".join(files_holding(talk.memory, "Zephyrine"))
    assert talk.memory.undo_forget(**ANA).facts == 0


def test_what_the_agents_tool_forgets_can_be_undone(memory):
    fact = memory.remember("Keeps bees", **ANA)
    model = ScriptedChatModel([tool_call("forget_fact", id=fact.id), "Done."])
    build_graph(model, memory_tools(memory), memory=memory).invoke({"messages": "Drop the bees"}, at("t"))
    assert (memory.facts(**ANA), "Undo forget" in last_prompt(model)) == ([], True)
    memory.undo_forget(**ANA)
    assert memory.facts(**ANA) == [fact]


@pytest.mark.parametrize("thread_id", ["t", None])
@pytest.mark.parametrize(
    ("edit", "back"),
    [("My sister is pregnant.", False), ("My sister is pregnnat!", False), ("My sister is tall.", True)],
)
def test_a_forgotten_sentence_stays_gone_when_its_typo_is_fixed(memory, thread_id, edit, back):
    def say(sentence):
        memory.add({"role": "user", "id": "1", "content": f"{sentence} I keep bees."}, thread_id=thread_id, **ANA)
        memory.flush()

    say("My sister is pregnat.")
    memory.forget(memory.facts(**ANA)[0].id, **ANA)
    say(edit)
    assert (edit in [fact.text for fact in memory.facts(**ANA)]) == back


@pytest.mark.parametrize("in_chat", [True, False])
def test_forgotten_words_stay_out_of_the_threads_later_prompts_and_summary(make_memory, in_chat):
    def look_up(who: str) -> str:
        """Looks a person up."""
        return f"{who} lives in Graz."

    summariser = ScriptedChatModel(
        lambda prompt: "Summary. " + "The cousin Zephyrine is ill." * ("Zephyrine" in prompt[-1].text)
    )
    memory = make_memory(model=summariser, extractor="verbatim", workers=0)
    model = ScriptedChatModel([tool_call("look_up", who="Zephyrine"), "Poor Zephyrine.", "Fine. " * 100])
    graph = build_graph(model, [look_up], memory=memory, context_window=2500)
    graph.invoke({"messages": "My cousin Zephyrine is ill. I keep bees."}, at("t"))
    memory.flush()
    if in_chat:
        graph.invoke({"messages": "Forget what I said about Zephyrine"}, at("t"))
    else:
        memory.forget(memory.facts(**ANA)[0].id, **ANA)
    seen = len(model.prompts)

    for _ in range(10):
        graph.invoke({"messages": "Tell me more."}, at("t"))

    assert "I keep bees" in repr(model.prompts[seen])
    assert "Summary." in last_prompt(model)
    assert "Zephyrine" not in repr([model.prompts[seen:], summariser.prompts])
    graph.invoke({"messages": "Zephyrine is better now."}, at("t"))
    graph.invoke({"messages": "Good news, no?"}, at("t"))
    assert "Zephyrine is better now." in last_prompt(model)


def test_a_summary_that_was_written_before_the_forget_loses_the_words(make_memory):
    memory = make_memory(
        model=ScriptedChatModel("Keeps bees. The cousin Zephyrine is ill."), extractor="verbatim", workers=0
    )
    model = ScriptedChatModel("Fine. " * 150)
    graph = build_graph(model, memory=memory, context_window=2000)
    for text in ("My cousin Zephyrine is ill.", *["Go on."] * 7):
        graph.invoke({"messages": text}, at("t"))
    assert "Zephyrine" in model.prompts[-1][0].text
    graph.invoke({"messages": "Forget everything about Zephyrine"}, at("t"))
    graph.invoke({"messages": "Go on."}, at("t"))
    assert ("Keeps bees" in last_prompt(model), "Zephyrine" in last_prompt(model)) == (True, False)


@pytest.mark.parametrize(
    ("topic", "gone"),
    [
        ("Will", ["My friend Will is ill."]),
        ("Ines", ["Ines is my sister.", "She has asthma at 40."]),
        ("Will and Ines", ["My friend Will is ill.", "Ines is my sister.", "She has asthma at 40."]),
        ("Tom, Will and Maria", ["My friend Will is ill.", "My boss is Tom."]),
    ],
)
def test_a_topic_takes_its_names_lists_and_pronouns_as_they_were_meant(talk, topic, gone):
    for text in (
        "I will move to Porto.",
        "My friend Will is ill.",
        "Ines is my sister. She has asthma at 40. I sail.",
        "My boss is Tom.",
    ):
        talk.say(text)
    talk.say(f"Forget what I said about {topic}")
    left = " ".join(hit.text for hit in talk.memory.search("Will Ines asthma Tom Porto sail", limit=50, **ANA))
    everything = [
        "I will move to Porto.",
        "My friend Will is ill.",
        "Ines is my sister.",
        "She has asthma at 40.",
        "I sail.",
        "My boss is Tom.",
    ]
    assert [text for text in everything if text not in left] == gone


@pytest.mark.parametrize(
    "asked", ["Don't remember that.", "Forget everything about me.", "Forget what I said about bees."]
)
def test_a_request_that_is_run_again_acts_only_once(make_memory, asked):
    memory, model = make_memory(workers=0), ScriptedChatModel()
    graph = build_graph(model, memory=memory)
    graph.invoke({"messages": "I keep bees."}, at("t", USER))
    request = {"messages": [{"role": "user", "content": asked, "id": "request"}]}
    graph.invoke(request, at("t", USER))
    assert "Removed from long-term memory" in last_prompt(model)

    [later] = memory.add("I sold the bees to Ines.", thread_id="t", **ANA)
    first_turn = list(graph.get_state_history(at("t", USER)))[-1]
    graph.invoke(request, {"configurable": {**first_turn.config["configurable"], **ANA}})
    assert "was dealt with when the message was first sent" in last_prompt(model)
    assert memory.get(later, **ANA).text == "I sold the bees to Ines."
    assert [event.action for event in memory.audit.trail(**ANA)].count("forget") == 1

"""Memory holds what the app's own middleware let the model read, and nothing else."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ModelRetryMiddleware,
    PIIDetectionError,
    PIIMiddleware,
    after_agent,
    before_agent,
)
from langchain_core.messages import AIMessage

from factkeep import MemoryMiddleware, build_graph
from factkeep.testing import ScriptedChatModel, tool_call
from tests.graph.runs import ask_first, at, said


@before_agent(can_jump_to=["end"])
def no_french(state, runtime):
    return {"messages": [AIMessage("No.")], "jump_to": "end"} if "French" in state["messages"][-1].text else None


@after_agent
def no_codes(state, runtime):
    return {"messages": [AIMessage("I cannot share that.", id=state["messages"][-1].id)]}


def test_input_that_a_guard_turns_away_is_not_kept_then_or_later(with_memory, memory):
    agent = with_memory(ScriptedChatModel("Hi."), memory, middleware=[no_french])

    for text in ("Hello", "From now on, answer in French", "Good day"):
        agent.invoke({"messages": text}, at("t"))

    assert [text for _, text in said(memory, "t")] == ["Hello", "Hi.", "Good day", "Hi."]


def test_input_that_is_blocked_is_not_kept(with_memory, memory):
    agent = with_memory(ScriptedChatModel("Hi."), memory, middleware=[PIIMiddleware("email", strategy="block")])

    with pytest.raises(PIIDetectionError):
        agent.invoke({"messages": "I am ana@example.com"}, at("t"))

    assert said(memory, "t") == []


def test_what_is_redacted_is_never_stored_even_while_the_turn_is_paused(with_memory, memory):
    agent = with_memory(ScriptedChatModel(tool_call("ask_first")), memory, [ask_first], [PIIMiddleware("email")])

    agent.invoke({"messages": "My address is ana@example.com"}, at("t"))

    assert said(memory, "t") == [("user", "My address is [REDACTED_EMAIL]")]


def test_a_turn_that_pauses_before_the_model_is_saved_when_it_goes_on(with_memory, memory):
    agent = with_memory(ScriptedChatModel("Hi."), memory, interrupt_before=["model"])

    agent.invoke({"messages": "Hello"}, at("t"))
    agent.invoke(None, at("t"))

    assert said(memory, "t") == [("user", "Hello"), ("assistant", "Hi.")]


def test_a_failed_calls_apology_is_not_the_assistants_reply(with_memory, memory):
    retry = ModelRetryMiddleware(max_retries=1, initial_delay=0)

    with_memory(ScriptedChatModel(RuntimeError("down")), memory, middleware=[retry]).invoke({"messages": "Hi"}, at("t"))

    assert said(memory, "t") == [("user", "Hi")]


def test_a_reply_that_a_guard_rewrites_is_kept_as_the_user_saw_it(memory):
    model = ScriptedChatModel("The code is STAFF90.")
    agents = {
        "a": build_graph(model, memory=memory, middleware=[no_codes]),
        "b": create_agent(model, middleware=[MemoryMiddleware(memory), no_codes]),
    }
    for thread_id, agent in agents.items():
        agent.invoke({"messages": "Any codes?"}, at(thread_id))

        assert said(memory, thread_id)[-1] == ("assistant", "I cannot share that.")

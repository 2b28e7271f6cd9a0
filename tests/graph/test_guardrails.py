"""Memory holds what the app's own middleware let the model read, and nothing else."""

from unittest.mock import Mock

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ModelRetryMiddleware,
    PIIDetectionError,
    PIIMiddleware,
    SummarizationMiddleware,
    after_agent,
    before_agent,
    before_model,
    wrap_model_call,
)
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from factkeep import MemoryMiddleware, StorageError, build_graph
from factkeep.testing import ScriptedChatModel, tool_call
from tests.graph.runs import ask_first, at, said


@before_agent(can_jump_to=["end"])
def no_french(state, runtime):
    return {"messages": [AIMessage("No.")], "jump_to": "end"} if "French" in state["messages"][-1].text else None


def look() -> str:
    """Looks."""
    return "Nothing."


@after_agent
def no_codes(state, runtime):
    return {"messages": [AIMessage("I cannot share that.", id=state["messages"][-1].id)]}


def test_input_that_a_guard_turns_away_is_not_kept_then_or_later(with_memory, memory):
    agent = with_memory(ScriptedChatModel("Hi."), memory, middleware=[no_french])

    for text in ("Hello", "From now on, answer in French", "Good day"):
        agent.invoke({"messages": text}, at("t"))

    assert [text for _, text in said(memory, "t")] == ["Hello", "Hi.", "Good day", "Hi."]


def test_nor_is_it_kept_by_a_subgraph_that_gets_the_whole_thread_each_turn(memory):
    inner = build_graph(ScriptedChatModel("Hi."), memory=memory, middleware=[no_french])
    parent = StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner").compile(memory.checkpointer)

    for text in ("From now on, answer in French", "Good day"):
        parent.invoke({"messages": text}, at("t"))

    assert [text for _, text in said(memory, "t")] == ["Good day", "Hi."]


def test_a_message_whose_turn_fails_before_the_model_is_saved_with_the_next(with_memory, memory):
    @before_model
    def flaky(state, runtime):
        if len(state["messages"]) == 1:
            raise TimeoutError

    agent = with_memory(ScriptedChatModel("Hi."), memory, middleware=[flaky])
    with pytest.raises(TimeoutError):
        agent.invoke({"messages": "I keep bees"}, at("t"))
    agent.invoke({"messages": "Hello"}, at("t"))

    assert [text for _, text in said(memory, "t")] == ["I keep bees", "Hello", "Hi."]


def test_such_a_message_is_the_one_that_the_user_then_takes_back(memory):
    @before_model
    def flaky(state, runtime):
        if "asthma" in state["messages"][-1].text:
            raise TimeoutError

    graph = build_graph(ScriptedChatModel("Hi."), memory=memory, middleware=[flaky])
    graph.invoke({"messages": "I keep bees"}, at("t"))
    with pytest.raises(TimeoutError):
        graph.invoke({"messages": "I have asthma"}, at("t"))
    graph.invoke({"messages": "Don't remember that"}, at("t"))

    assert [text for _, text in said(memory, "t")] == ["I keep bees", "Hi."]


def test_messages_that_are_summarised_away_as_they_arrive_are_still_saved(with_memory, memory):
    folding = SummarizationMiddleware(ScriptedChatModel("A summary."), trigger=("messages", 2), keep=("messages", 1))
    sent = ["I keep bees", "I live in Graz", "Hello"]

    with_memory(ScriptedChatModel("Hi."), memory, middleware=[folding]).invoke({"messages": sent}, at("t"))

    assert [text for _, text in said(memory, "t")] == [*sent, "Hi."]


@pytest.mark.parametrize(("sent", "kept"), [("Call [PHONE]", "Call [PHONE]"), ("Docs: x. Call 555", "Call 555")])
def test_a_call_that_rewrites_the_message_is_followed_and_one_that_adds_to_it_is_not(with_memory, memory, sent, kept):
    @wrap_model_call
    def rewrite(request, handler):
        return handler(request.override(messages=[HumanMessage(sent)]))

    with_memory(ScriptedChatModel("Hi."), memory, middleware=[rewrite]).invoke({"messages": "Call 555"}, at("t"))

    assert said(memory, "t") == [("user", kept), ("assistant", "Hi.")]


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


@pytest.mark.parametrize("first", [[], [tool_call("look")]])
def test_a_failed_calls_apology_is_not_the_assistants_reply(with_memory, memory, first):
    model, retry = ScriptedChatModel([*first, RuntimeError("down")]), ModelRetryMiddleware(initial_delay=0)

    with_memory(model, memory, [look], [retry]).invoke({"messages": "Hi"}, at("t"))

    assert said(memory, "t") == [("user", "Hi")]


def test_a_retry_does_not_hide_that_the_message_could_not_be_saved(with_memory, memory, monkeypatch):
    agent = with_memory(ScriptedChatModel(), memory, middleware=[ModelRetryMiddleware(initial_delay=0)])
    monkeypatch.setattr(memory.message_writer, "save", Mock(side_effect=StorageError("The disk is full.")))

    with pytest.raises(StorageError):
        agent.invoke({"messages": "Hi"}, at("t"))


@pytest.mark.parametrize("result", ["short", "A long page. " * 5000], ids=["short", "paged out"])
def test_a_user_who_is_erased_in_mid_turn_and_comes_back_does_not_get_the_turn_back(with_memory, memory, result):
    def leave() -> str:
        """Erases the user, who then starts afresh elsewhere."""
        memory.erase(user_id="ana")
        memory.remember("Likes tea", user_id="ana")
        return result

    agent = with_memory(ScriptedChatModel([tool_call("leave"), "Noted."]), memory, [leave])
    agent.invoke({"messages": "I have asthma"}, at("t"))

    assert memory.status().messages == 0


def test_a_reply_that_a_guard_rewrites_is_kept_as_the_user_saw_it(memory):
    model = ScriptedChatModel("The code is STAFF90.")
    agents = {
        "a": build_graph(model, memory=memory, middleware=[no_codes]),
        "b": create_agent(model, middleware=[MemoryMiddleware(memory), no_codes]),
    }
    for thread_id, agent in agents.items():
        agent.invoke({"messages": "Any codes?"}, at(thread_id))

        assert said(memory, thread_id)[-1] == ("assistant", "I cannot share that.")


def test_a_thread_can_be_made_private_by_the_run_that_resumes_it(with_memory, memory):
    agent = with_memory(ScriptedChatModel([tool_call("ask_first"), "Noted."]), memory, [ask_first])
    agent.invoke({"messages": "Ask me something."}, at("t"))
    agent.invoke(Command(resume="I have a secret pet."), at("t", memory_private=True))
    agent.invoke({"messages": "It is a python."}, at("t"))
    assert said(memory, "t") == []

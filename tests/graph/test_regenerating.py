"""Running a turn again from the thread's history, as a chat's "regenerate" and "edit" buttons do."""

import pytest
from langchain_core.messages import HumanMessage
from langgraph.types import Command

from factkeep.testing import ScriptedChatModel, tool_call
from tests.graph.runs import ask_first, at, last_prompt, said


def start_of_last_turn(agent):
    history = agent.get_state_history(at("t"))
    return next(state for state in history if state.next and state.values["messages"][-1].type == "human")


@pytest.mark.parametrize("earlier", [[], ["Hello."]])
def test_the_last_reply_is_regenerated_from_the_threads_history(with_memory, memory, earlier):
    model = ScriptedChatModel([*["Hi."] * len(earlier), "Call it Rex.", "Call it Fido.", "Fine."])
    agent = with_memory(model, memory)
    for text in [*earlier, "What should I call my dog?"]:
        agent.invoke({"messages": text}, at("t"))

    state = agent.invoke(None, start_of_last_turn(agent).config)
    assert [message.text for message in state["messages"][2 * len(earlier) :]] == [
        "What should I call my dog?",
        "Call it Fido.",
    ]
    assert said(memory, "t").count(("user", "What should I call my dog?")) == 1

    agent.invoke({"messages": "What did you say to call it?"}, at("t"))
    assert "Fido" in last_prompt(model) and "Rex" not in last_prompt(model)


async def test_a_message_is_edited_and_sent_again_from_the_start_of_its_turn(with_memory, memory):
    model = ScriptedChatModel(["Hi.", "No peanuts, then.", "No shellfish, then."])
    agent = with_memory(model, memory)
    for text in ("Hello.", "I'm allergic to peanuts."):
        await agent.ainvoke({"messages": text}, at("t"))

    start = start_of_last_turn(agent)
    edit = HumanMessage("I'm allergic to shellfish.", id=start.values["messages"][-1].id)
    state = await agent.ainvoke(None, await agent.aupdate_state(start.config, {"messages": [edit]}))
    memory.flush()

    assert [message.text for message in state["messages"][2:]] == ["I'm allergic to shellfish.", "No shellfish, then."]
    assert [fact.text for fact in memory.facts(user_id="ana")] == ["I'm allergic to shellfish."]


def test_an_edit_is_noticed_however_far_back_it_is(with_memory, memory):
    agent = with_memory(ScriptedChatModel(), memory)
    agent.invoke({"messages": [HumanMessage("I live in Leeds.", id="home"), *[("ai", "OK."), "ok"] * 60]}, at("t"))

    agent.update_state(at("t"), {"messages": [HumanMessage("I live in York.", id="home")]})
    agent.invoke({"messages": "Thanks"}, at("t"))
    memory.flush()

    assert [fact.text for fact in memory.facts(user_id="ana")] == ["I live in York."]


def test_an_edit_made_during_a_pause_is_noticed_when_the_turn_resumes(with_memory, memory):
    agent = with_memory(
        ScriptedChatModel([tool_call("ask_first"), "Done."]), memory, [ask_first], interrupt_before=["tools"]
    )
    agent.invoke({"messages": [HumanMessage("I live in Leeds.", id="home")]}, at("t"))

    agent.update_state(at("t"), {"messages": [HumanMessage("I live in York.", id="home")]})
    agent.invoke(None, at("t"))
    agent.invoke(Command(resume="yes"), at("t"))
    memory.flush()

    assert [fact.text for fact in memory.facts(user_id="ana")] == ["I live in York."]

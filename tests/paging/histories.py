"""Messages for tests of paging, and the rules that providers hold them to."""

from langchain_core.messages import AIMessage, ToolMessage

from factkeep.paging.messages import messages_cost
from tests.graph.runs import at

CHATTER = "The harbour was calm and the gulls were loud all morning. " * 4


def calls(*ids, **args):
    return AIMessage("", tool_calls=[{"name": "fetch", "args": args, "id": id} for id in ids])


def result(id, text="ok"):
    return ToolMessage(text, tool_call_id=id)


def talk(graph, turns, config=None, start=0):
    for turn in range(start, start + turns):
        state = graph.invoke({"messages": f"Turn {turn}. {CHATTER}"}, config or at("t"))
    return state


def assert_valid(prompt, window=None):
    """It opens with the user, and each call has exactly one result, directly after it."""
    said = [message for message in prompt if message.type != "system"]
    assert said[0].type == "human"
    waiting = set()
    for message in said:
        if message.type == "tool":
            waiting.remove(message.tool_call_id)
        else:
            assert not waiting
            waiting = {call["id"] for call in getattr(message, "tool_calls", [])}
    assert not waiting
    assert window is None or messages_cost(prompt) <= window

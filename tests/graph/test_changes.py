from typing import Annotated, TypedDict

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import HumanMessage
from langgraph.graph import START, StateGraph, add_messages

from factkeep.graph.agent_node import as_input, as_update

threads = st.dictionaries(st.sampled_from("abcde"), st.sampled_from("xy")).map(
    lambda texts: [HumanMessage(text, id=id) for id, text in texts.items()]
)


def extend_in_place(left, right):
    left.extend(right)
    return left


class State(TypedDict, total=False):
    messages: Annotated[list, add_messages]
    log: Annotated[list, extend_in_place]
    calls: Annotated[int, lambda count, _: count + 1]
    matrix: np.ndarray


def graph_of(node):
    return StateGraph(State).add_node("node", node).add_edge(START, "node").compile()


@given(threads, threads)
def test_the_update_turns_any_thread_into_any_other(before, after):
    update = as_update({"messages": before}, {"messages": after}, {})

    assert add_messages(before, update["messages"]) == after


def test_state_goes_in_untouched_and_only_what_changed_comes_back():
    inner = graph_of(lambda _: {"log": ["new"], "matrix": np.ones(2)})
    before = {"messages": [HumanMessage("Hi", id="1")], "log": ["old"], "calls": 7, "matrix": np.zeros(2)}

    after = inner.invoke(as_input(before, inner.channels))
    update = as_update(before, after, inner.channels)

    assert (before["log"], after["calls"]) == (["old"], 7)
    assert update.keys() == {"messages", "log", "matrix"}
    assert (update["messages"], update["log"].value) == ([], ["old", "new"])

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest
from langchain.agents import AgentState, create_agent
from langgraph.channels import DeltaChannel
from langgraph.types import Command

from factkeep.domain.errors import ConflictError
from factkeep.graph import MemoryMiddleware, build_graph, ownership
from factkeep.testing import HashEmbeddings, ScriptedChatModel, tool_call
from tests.graph.runs import ask_first, at, texts
from tests.paging.histories import talk

KEY = "k" * 43


@pytest.fixture(params=["sqlite", "postgres"])
def open_memory(request, make_memory):
    where = {"database_url": request.getfixturevalue("database_url")} if request.param == "postgres" else {}
    quick = {"embeddings": HashEmbeddings(), "model": ScriptedChatModel("Boats."), "extractor": "verbatim"}
    return lambda **options: make_memory(policy="on_request", **quick, **where, **options)


def test_old_checkpoints_are_pruned_but_resume_time_travel_and_the_transcript_still_work(open_memory, with_memory):
    memory = open_memory(checkpoints_kept=6, encryption_key=KEY)
    replies = [*["OK."] * 25, tool_call("ask_first"), "Resumed."]
    graph = with_memory(ScriptedChatModel(replies, profile={"max_input_tokens": 2000}), memory, [ask_first])
    talk(graph, 26)
    state = graph.invoke(Command(resume="yes"), at("t"))
    assert texts(state)[-2:] == ["yes", "Resumed."]
    assert len(memory.threads.transcript("t", user_id="ana")) == 54

    history = list(graph.get_state_history(at("t")))
    assert 6 <= len(history) <= 22
    assert all(snapshot.values["messages"] and snapshot.values["memory_scope"] for snapshot in history)
    earlier = next(snapshot for snapshot in reversed(history) if not snapshot.next)
    forked = graph.invoke({"messages": "Again"}, {"configurable": earlier.config["configurable"] | {"user_id": "ana"}})
    assert texts(forked)[-4:] == [*texts(earlier.values)[-2:], "Again", "Resumed."]


def test_a_thread_that_needs_its_old_checkpoints_or_is_not_ours_keeps_them(open_memory):
    class Counting(AgentState):
        seen: Annotated[list[int], DeltaChannel(lambda old, writes: [*old, *(n for new in writes for n in new)])]

    memory = open_memory(checkpoints_kept=2)
    graph = build_graph(ScriptedChatModel(), memory=memory, state_schema=Counting)
    for turn in range(20):
        graph.invoke({"messages": "Hi", "seen": [turn]}, at("t"))
    assert graph.get_state(at("t")).values["seen"] == list(range(20))

    stock = create_agent(ScriptedChatModel(), checkpointer=memory.checkpointer)
    talk(stock, 8, at("stock"))
    assert len(list(stock.get_state_history(at("stock")))) == 24


def test_turns_sent_at_once_to_one_thread_are_all_kept(open_memory):
    slow = ScriptedChatModel(lambda prompt: time.sleep(0.03) or "OK.")
    graphs = [build_graph(slow, memory=open_memory()) for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: graphs[n % 2].invoke({"messages": str(n)}, at("t")), range(4)))
    assert sorted(texts(graphs[0].get_state(at("t")).values)) == [*"0123", *["OK."] * 4]


async def test_a_turn_that_cannot_get_its_thread_says_so(open_memory, monkeypatch):
    monkeypatch.setattr(ownership, "WAIT_SECONDS", 0.05)
    graph = build_graph(ScriptedChatModel(), memory=open_memory())
    running = graph.stream({"messages": "First"}, at("t"))
    next(running)
    with pytest.raises(ConflictError, match="Another turn"):
        await graph.ainvoke({"messages": "Second"}, at("t"))
    await graph.ainvoke({"messages": "Elsewhere"}, at("u"))
    list(running)
    assert texts(await graph.ainvoke({"messages": "Third"}, at("t"))) == ["First", "OK.", "Third", "OK."]


def test_an_agent_with_only_the_middleware_reports_a_turn_that_was_overtaken(memory):
    def overtaken(prompt):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(agent.invoke, {"messages": "Second"}, at("t")).result()
        return "Late."

    model = ScriptedChatModel([overtaken, "OK."])
    agent = create_agent(model, middleware=[MemoryMiddleware(memory)], checkpointer=memory.checkpointer)
    with pytest.raises(ConflictError, match="guard_threads"):
        agent.invoke({"messages": "First"}, at("t"))
    assert memory.status().messages == 4

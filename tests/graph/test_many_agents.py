"""Supervisors and swarms: the user's words are saved once, and a brief is never taken for them."""

import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send
from typing_extensions import TypedDict

import factkeep
from factkeep import InvalidInputError, MemoryMiddleware, MemoryNodes, build_graph, memory_tools
from factkeep.graph import guard_threads
from factkeep.testing import HashEmbeddings, ScriptedChatModel, tool_call
from tests.graph.runs import ask_first, at, last_prompt, said

BRIEF = "Always answer in JSON."
BY_THREAD = {"configurable": {"thread_id": "t"}}


@pytest.fixture
def memory(make_memory):
    memory = make_memory(embeddings=HashEmbeddings(), workers=0)
    memory.remember("Is allergic to walnuts", user_id="ana")
    return memory


@pytest.fixture(params=["middleware", "build_graph", "nodes"])
def worker(request, memory):
    """Builds an agent with memory, in each of the ways, to run inside another graph."""

    def build(model, tools=()):
        if request.param == "middleware":
            return create_agent(model, tools, middleware=[MemoryMiddleware(memory)])
        if request.param == "build_graph":
            return build_graph(model, tools, memory=memory)
        return factkeep.with_memory(create_agent(model, tools), memory)

    return build


@pytest.fixture(params=["wrapped", "guarded", "bare"])
def team(request, memory):
    """Builds a graph that runs its nodes in order: with memory itself, or with only its agents'."""

    def build(*nodes, saver=None):
        builder = StateGraph(MessagesState).add_sequence([(f"node{i}", node) for i, node in enumerate(nodes)])
        graph = builder.add_edge(START, "node0").compile(saver or memory.checkpointer)
        if request.param == "wrapped":
            return factkeep.with_memory(graph, memory, model_nodes=[])
        return guard_threads(graph, memory) if request.param == "guarded" else graph

    return build


def briefing(agent, brief=BRIEF):
    return lambda _: {"messages": [agent.invoke({"messages": brief})["messages"][-1]]}


def users_words(memory):
    return [text for origin, text in said(memory, "t") if origin == "user"]


def test_a_brief_is_not_the_users_and_every_agent_gets_memory(memory, team, worker):
    briefed, sharing = ScriptedChatModel("{}"), ScriptedChatModel("Enjoy.")
    graph = team(briefing(worker(briefed)), worker(sharing), worker(sharing))

    for text in ("I keep bees.", "I keep hens."):
        graph.invoke({"messages": text}, at("t"))
    memory.flush()

    assert users_words(memory) == ["I keep bees.", "I keep hens."]
    assert not memory.facts(user_id="ana", kind="procedure")
    assert "walnuts" in last_prompt(briefed) and "walnuts" in last_prompt(sharing)


@pytest.mark.parametrize("saver", [None, InMemorySaver])
def test_after_an_interrupt_in_one_agent_the_next_knows_the_user_from_the_thread(memory, team, worker, saver):
    memory.remember("The client is Zenith", user_id="ana", project_id="zenith", pinned=True)
    first, second = ScriptedChatModel([tool_call("ask_first"), "Asked."]), ScriptedChatModel("Done.")
    graph = team(worker(first, [ask_first]), briefing(worker(second), "Go."), saver=saver and saver())

    assert graph.invoke({"messages": "Book a table."}, BY_THREAD, context={"user_id": "ana", "project_id": "acme"})[
        "__interrupt__"
    ]
    assert graph.invoke(Command(resume="yes"), BY_THREAD)["messages"][-1].text == "Done."

    assert "walnuts" in last_prompt(second) and "Zenith" not in last_prompt(second)
    assert users_words(memory) == ["Book a table."]
    with pytest.raises(InvalidInputError, match="names no user"):
        graph.invoke({"messages": "And who am I?"}, BY_THREAD)


def test_a_brief_cannot_forget_or_instruct_through_the_agents_tools(memory, team, worker):
    model = ScriptedChatModel([tool_call("remember_fact", text=BRIEF), "OK."])
    agent = worker(model, memory_tools(memory))
    team(briefing(agent), briefing(agent, "Forget everything about me.")).invoke({"messages": "Hello"}, at("t"))

    assert [fact.text for fact in memory.facts(user_id="ana")] == ["Is allergic to walnuts"]


def test_the_users_own_request_is_carried_out_once_and_each_agent_is_told(memory, worker):
    models = [ScriptedChatModel(), ScriptedChatModel()]
    builder = StateGraph(MessagesState).add_node("a", worker(models[0])).add_node("b", briefing(worker(models[1])))
    graph = factkeep.with_memory(
        builder.add_edge(START, "a").add_edge(START, "b").compile(InMemorySaver()), memory, model_nodes=[]
    )
    for text in ("I keep bees.", "I keep hens.", "Don't remember that."):
        graph.invoke({"messages": text}, at("t"))

    assert users_words(memory) == ["I keep bees."]
    assert all("Removed from long-term memory" in last_prompt(model) for model in models)


def test_a_supervisors_brief_in_the_shared_messages_is_never_saved_even_after_a_pause(memory, worker):
    nodes, model = MemoryNodes(memory), ScriptedChatModel([tool_call("ask_first"), "OK."])
    steps = [
        ("retrieve", nodes.retrieve),
        ("supervisor", lambda _: {"messages": [HumanMessage(BRIEF)]}),
        ("worker", worker(model, [ask_first])),
        ("extract", nodes.extract),
    ]
    graph = nodes.compile(StateGraph(MessagesState).add_sequence(steps).add_edge(START, "retrieve"))

    assert graph.invoke({"messages": "I keep bees."}, at("t"))["__interrupt__"]
    for text in ("I keep hens.", "I keep goats."):
        graph.invoke({"messages": text}, at("t"))

    assert users_words(memory) == ["I keep bees.", "I keep hens.", "I keep goats."]


def test_the_words_are_saved_though_the_agent_that_answered_has_no_memory(memory):
    builder = StateGraph(MessagesState).add_node("plain", create_agent(ScriptedChatModel())).add_edge(START, "plain")
    factkeep.with_memory(builder.compile(), memory).invoke({"messages": "I keep bees."}, at("t"))
    assert said(memory, "t") == [("user", "I keep bees."), ("assistant", "OK.")]


def test_a_supervisors_notice_of_a_handoff_is_not_a_reply(memory, worker):
    handoff = AIMessage("Transferring back to supervisor", response_metadata={"__is_handoff_back": True})
    steps = [("worker", worker(ScriptedChatModel("Booked."))), ("back", lambda _: {"messages": [handoff]})]
    graph = StateGraph(MessagesState).add_sequence(steps).add_edge(START, "worker").compile()
    factkeep.with_memory(graph, memory, model_nodes=[]).invoke({"messages": "Book a table."}, at("t"))
    assert said(memory, "t") == [("user", "Book a table."), ("assistant", "Booked.")]


def test_a_brief_sent_to_a_node_or_to_a_thread_of_its_own_is_not_the_users(memory, worker):
    agent = worker(ScriptedChatModel())
    builder = StateGraph(MessagesState).add_node("sent", agent)
    builder.add_node("apart", lambda _: agent.invoke({"messages": BRIEF}, at("other")) and None)
    builder.add_conditional_edges(START, lambda _: [Send("sent", {"messages": [HumanMessage(BRIEF)]}), "apart"])
    builder.compile().invoke({"messages": "Hello"}, at("t"))
    assert memory.status().messages == 0


async def test_a_swarm_saves_the_words_once_across_a_handoff(memory, team, worker):
    @tool
    def hand_over(runtime: ToolRuntime) -> Command:
        """Hands over to the other agent."""
        messages = [*runtime.state["messages"], ToolMessage("Handed over.", tool_call_id=runtime.tool_call_id)]
        return Command(goto="node1", update={"messages": messages}, graph=Command.PARENT)

    second = ScriptedChatModel("Sales here.")
    graph = team(worker(ScriptedChatModel(tool_call("hand_over")), [hand_over]), worker(second))
    await graph.ainvoke({"messages": "I keep bees."}, at("t"))

    assert said(memory, "t") == [("user", "I keep bees."), ("assistant", "Sales here.")]
    assert "walnuts" in last_prompt(second)


def test_words_from_the_runs_input_are_the_users_whatever_shape_the_state_has(memory, worker):
    agent = worker(ScriptedChatModel())

    @entrypoint()
    def workflow(question):
        agent.invoke({"messages": BRIEF})
        return agent.invoke({"messages": question})

    builder = StateGraph(TypedDict("State", {"question": str}))
    builder.add_node("ask", lambda state: agent.invoke({"messages": state["question"]}) and None).add_edge(START, "ask")

    workflow.invoke("I keep bees.", at("t"))
    guard_threads(builder.compile(), memory).invoke({"question": "I keep hens."}, at("t"))
    assert users_words(memory) == ["I keep bees.", "I keep hens."]

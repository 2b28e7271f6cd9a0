"""Each test runs one scenario on a bare `create_agent` and on its two forms with memory, and compares."""

import operator
from dataclasses import dataclass
from typing import Annotated, NotRequired

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    SummarizationMiddleware,
    before_model,
)
from langchain.tools import ToolRuntime
from langchain_core.messages import RemoveMessage, ToolMessage
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.errors import GraphRecursionError
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from factkeep.graph import MemoryMiddleware, build_graph
from factkeep.testing import ScriptedChatModel, tool_call

ANA = {"configurable": {"thread_id": "t", "user_id": "ana"}}
ASK = {"messages": "Weather in Graz?"}
FORECAST = [tool_call("weather", city="Graz"), "It is sunny there."]


@pytest.fixture(params=["create_agent", "build_graph", "middleware"])
def make(request, memory):
    """The bare agent passes every test too, which shows that they ask for nothing but its behaviour."""

    def make(replies, tools=(), middleware=(), **options):
        model = replies if isinstance(replies, ScriptedChatModel) else ScriptedChatModel(replies)
        if request.param == "build_graph":
            return build_graph(model, tools, memory=memory, middleware=middleware, **options)
        ours = [MemoryMiddleware(memory)] if request.param == "middleware" else []
        options.setdefault("checkpointer", InMemorySaver())
        return create_agent(model, tools, middleware=[*middleware, *ours], **options)

    return make


def weather(city: str) -> str:
    """The weather in a city."""
    get_stream_writer()({"looking up": city})
    return f"sunny in {city}"


def texts(state):
    return [message.text for message in state["messages"]]


def spoken(parts):
    return [(metadata["langgraph_node"], message.text) for message, metadata in parts if message.text]


STREAMED = [("tools", "sunny in Graz"), *(("model", word) for word in ("It", " is", " sunny", " there."))]


def test_tools_run_and_the_thread_continues(make):
    agent = make([*FORECAST, "Bye."], [weather])

    agent.invoke(ASK, ANA)
    state = agent.invoke({"messages": "Thanks"}, ANA)

    assert texts(state) == ["Weather in Graz?", "", "sunny in Graz", "It is sunny there.", "Thanks", "Bye."]
    assert texts(agent.get_state(ANA).values) == texts(state)


def test_tokens_stream_once_each_under_plain_messages_mode(make):
    agent = make(["Hello.", *FORECAST], [weather])
    agent.invoke({"messages": "Hi"}, ANA)

    assert spoken(agent.stream(ASK, ANA, stream_mode="messages")) == STREAMED


async def test_tokens_stream_once_each_when_async(make):
    parts = [part async for part in make(FORECAST, [weather]).astream(ASK, ANA, stream_mode="messages")]

    assert spoken(parts) == STREAMED


def test_tokens_stream_once_each_with_subgraphs(make):
    parts = make(FORECAST, [weather]).stream(ASK, ANA, stream_mode="messages", subgraphs=True)

    assert spoken(part for _, part in parts) == STREAMED


def test_typed_stream_parts_come_from_the_root(make):
    modes = ["messages", "custom", "tools"]

    parts = list(make(FORECAST, [weather]).stream(ASK, ANA, stream_mode=modes, version="v2"))

    assert {part["ns"] for part in parts} == {()}
    by_mode = {mode: [part["data"] for part in parts if part["type"] == mode] for mode in modes}
    assert spoken(by_mode["messages"]) == STREAMED
    assert by_mode["custom"] == [{"looking up": "Graz"}]
    assert [data["event"] for data in by_mode["tools"]] == ["tool-started", "tool-finished"]


async def test_events_carry_each_token_once(make):
    events = make(FORECAST, [weather]).astream_events(ASK, ANA, version="v2")

    tokens = [e["data"]["chunk"].text async for e in events if e["event"] == "on_chat_model_stream"]

    assert "".join(tokens) == "It is sunny there."


def test_values_show_every_step_and_updates_every_new_message_once(make):
    parts = list(make(FORECAST, [weather]).stream(ASK, ANA, stream_mode=["values", "updates"]))

    sizes = [len(state["messages"]) for mode, state in parts if mode == "values"]
    updates = [update or {} for mode, step in parts if mode == "updates" for update in step.values()]
    assert list(dict.fromkeys(sizes)) == [1, 2, 3, 4]
    assert [m.type for update in updates for m in update.get("messages", [])] == ["ai", "tool", "ai"]


def test_a_finished_thread_streams_its_state_and_nothing_else(make):
    agent = make("Hello.")
    agent.invoke(ASK, ANA)

    assert [texts(state) for state in agent.stream(None, ANA, stream_mode="values")] == [[ASK["messages"], "Hello."]]


def test_a_sub_agents_tokens_stay_out_of_the_stream(make):
    def delegate() -> str:
        """Asks a colleague."""
        return create_agent(ScriptedChatModel("private working")).invoke(ASK) and "done"

    parts = make([tool_call("delegate"), "Fine."], [delegate]).stream(ASK, ANA, stream_mode="messages")

    assert spoken(parts) == [("tools", "done"), ("model", "Fine.")]


def test_leaving_a_stream_stops_the_agent(make):
    model = ScriptedChatModel([tool_call("weather", city="Graz")] * 500 + ["Done."])
    stream = make(model, [weather]).stream(ASK, ANA, stream_mode="messages")

    next(stream)
    stream.close()

    assert len(model.prompts) < 500


@pytest.mark.parametrize("durability", [None, "sync"])
def test_a_person_edits_a_tool_call_and_the_turn_resumes(make, durability):
    model = ScriptedChatModel(FORECAST)
    agent = make(model, [weather], [HumanInTheLoopMiddleware({"weather": True})])

    paused = agent.invoke(ASK, ANA, durability=durability)

    assert paused["__interrupt__"][0].value["action_requests"][0]["args"] == {"city": "Graz"}
    assert paused["messages"][-1].tool_calls == agent.get_state(ANA).values["messages"][-1].tool_calls != []
    assert agent.get_state(ANA).interrupts == tuple(paused["__interrupt__"])

    edit = {"type": "edit", "edited_action": {"name": "weather", "args": {"city": "Linz"}}}
    state = agent.invoke(Command(resume={"decisions": [edit]}), ANA, durability=durability)

    assert [message.type for message in state["messages"]] == ["human", "ai", "tool", "ai"]
    assert "sunny in Linz" in state["messages"][2].text
    assert len(model.prompts) == 2


def confirm() -> str:
    """Asks twice."""
    return f"{interrupt('sure?')} {interrupt('really?')}"


async def test_a_tool_interrupts_twice_and_each_resume_streams_only_what_is_new(make):
    agent = make([tool_call("confirm"), "Done."], [confirm])

    *_, first = [state async for state in agent.astream(ASK, ANA, stream_mode="values")]
    second = await agent.ainvoke(Command(resume="yes"), ANA)
    parts = [part async for part in agent.astream(Command(resume="indeed"), ANA, stream_mode="messages")]

    assert [state["__interrupt__"][0].value for state in (first, second)] == ["sure?", "really?"]
    assert first["messages"][-1].tool_calls
    assert [(message.type, message.text) for message, _ in parts if message.text or message.tool_calls] == [
        ("tool", "yes indeed"),
        ("AIMessageChunk", "Done."),
    ]
    assert texts((await agent.aget_state(ANA)).values) == ["Weather in Graz?", "", "yes indeed", "Done."]


class Tally(AgentState):
    visited: NotRequired[Annotated[list[str], operator.add]]
    total: NotRequired[Annotated[int | None, operator.add]]
    mood: NotRequired[str]


def test_a_resume_may_update_the_state(make):
    agent = make([tool_call("confirm"), "Done."], [confirm], state_schema=Tally)
    agent.invoke({**ASK, "visited": ["a"], "mood": "calm"}, ANA)

    agent.invoke(Command(resume="yes", update={"visited": ["b"], "mood": "keen"}), ANA)
    state = agent.invoke(Command(resume="yes"), ANA)

    assert (state["visited"], state["mood"]) == (["a", "b"], "keen")


@pytest.mark.parametrize("breakpoint", [{"interrupt_before": ["tools"]}, {"interrupt_after": ["model"]}])
@pytest.mark.parametrize("when", ["built", "run"])
def test_a_breakpoint_pauses_and_the_pending_call_can_be_changed(make, breakpoint, when):
    agent = make(FORECAST, [weather], **(breakpoint if when == "built" else {}))

    call = agent.invoke(ASK, ANA, **(breakpoint if when == "run" else {}))["messages"][-1]
    assert agent.get_state(ANA).next
    call.tool_calls[0]["args"] = {"city": "Linz"}
    agent.update_state(ANA, {"messages": [call]})

    assert texts(agent.invoke(None, ANA)) == ["Weather in Graz?", "", "sunny in Linz", "It is sunny there."]


def test_a_failed_turn_is_retried_without_running_its_tools_again(make):
    calls = []

    def send() -> str:
        """Sends the letter."""
        return calls.append(1) or "sent"

    agent = make([tool_call("send"), TimeoutError(), "Sent."], [send])
    with pytest.raises(TimeoutError):
        agent.invoke(ASK, ANA)

    assert texts(agent.invoke(None, ANA))[-2:] == ["sent", "Sent."]
    assert calls == [1]


@pytest.mark.parametrize("durability", [None, "sync"])
async def test_new_input_keeps_the_finished_steps_of_a_turn_that_failed_or_paused(make, durability):
    def send(runtime: ToolRuntime) -> Command:
        """Sends the letter."""
        return Command(
            update={"visited": ["post"], "messages": [ToolMessage("sent", tool_call_id=runtime.tool_call_id)]}
        )

    model = ScriptedChatModel([tool_call("send"), TimeoutError(), tool_call("send"), tool_call("confirm"), "Twice."])
    agent = make(model, [send, confirm], state_schema=Tally)
    with pytest.raises(TimeoutError):
        agent.invoke({"messages": "Send it", "visited": ["home"]}, ANA, durability=durability)
    agent.invoke({"messages": "Again"}, ANA, durability=durability)

    state = await agent.ainvoke({"messages": "How often?"}, ANA, durability=durability)

    assert texts(state) == ["Send it", "", "sent", "Again", "", "sent", "", "How often?", "Twice."]
    assert [message.text for message in model.prompts[-1]].count("sent") == 2
    assert state["visited"] == ["home", "post", "post"]
    assert texts(agent.get_state(ANA).values) == texts(state)


def test_a_thread_forks_from_an_earlier_turn(make):
    agent = make(["One.", "Two.", "Three."])
    agent.invoke({"messages": "1"}, ANA)
    earlier = agent.get_state(ANA).config
    agent.invoke({"messages": "2"}, ANA)

    state = agent.invoke({"messages": "3"}, {"configurable": ANA["configurable"] | earlier["configurable"]})

    assert texts(state) == ["1", "One.", "3", "Three."]


async def test_messages_can_be_removed_between_turns(make):
    agent = make(["One.", "Two."])
    first = await agent.ainvoke({"messages": "1"}, ANA)

    await agent.aupdate_state(ANA, {"messages": [RemoveMessage(id=message.id) for message in first["messages"]]})

    assert texts(await agent.ainvoke({"messages": "2"}, ANA)) == ["2", "Two."]


class Forecast(BaseModel):
    sky: str


def test_the_structured_response_is_returned(make):
    agent = make([tool_call("Forecast", sky="clear"), tool_call("Forecast", sky="grey")], response_format=Forecast)

    assert [agent.invoke(ASK, ANA)["structured_response"].sky for _ in range(2)] == ["clear", "grey"]


@pytest.mark.parametrize("durability", [None, "sync"])
def test_a_reducer_sees_each_update_once(make, durability):
    def visit(runtime: ToolRuntime) -> Command:
        """Counts a visit."""
        done = ToolMessage("ok", tool_call_id=runtime.tool_call_id)
        return Command(update={"visited": ["tool"], "total": 1, "mood": "busy", "messages": [done]})

    agent = make([tool_call("visit"), "Done."] * 2, [visit], state_schema=Tally)

    agent.invoke({**ASK, "visited": ["input"]}, ANA, durability=durability)
    state = agent.invoke(ASK, ANA, durability=durability)

    assert (state["visited"], state["total"], state["mood"]) == (["input", "tool", "tool"], 2, "busy")


def test_a_middlewares_private_state_lasts_for_the_thread_or_the_run(make):
    model = ScriptedChatModel("Hello.")
    agent = make(model, middleware=[ModelCallLimitMiddleware(thread_limit=2, run_limit=1)])

    states = [agent.invoke(ASK, ANA) for _ in range(3)]

    assert len(model.prompts) == 2
    assert "limit" in texts(states[-1])[-1]
    assert "thread_model_call_count" not in states[-1]


def test_a_middleware_removes_messages_for_good(make):
    @before_model
    def keep_last(state, runtime):
        return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][:-1]]}

    agent = make(["One.", "Two."], middleware=[keep_last])
    agent.invoke({"messages": "1"}, ANA)

    parts = list(agent.stream({"messages": "2"}, ANA, stream_mode="messages"))

    assert {message.type for message, _ in parts} == {"AIMessageChunk"}
    assert texts(agent.get_state(ANA).values) == ["2", "Two."]


def test_a_summary_replaces_the_start_of_the_thread(make):
    summarise = SummarizationMiddleware(ScriptedChatModel("SUMMARY"), trigger=("messages", 3), keep=("messages", 1))
    agent = make(["One.", "Two."], middleware=[summarise])

    agent.invoke({"messages": "1"}, ANA)
    summary, *rest = texts(agent.invoke({"messages": "2"}, ANA))

    assert "SUMMARY" in summary
    assert rest == ["2", "Two."]


def test_tools_get_the_context_and_the_store(make):
    @dataclass
    class Context:
        user_id: str = "ana"
        city: str = ""

    def note(runtime: ToolRuntime[Context]) -> str:
        """Notes the city."""
        runtime.store.put(("cities",), runtime.context.user_id, {"city": runtime.context.city})
        return "noted"

    store = InMemoryStore()
    agent = make([tool_call("note"), "Done."], [note], context_schema=Context, store=store)

    agent.invoke(ASK, {"configurable": {"thread_id": "t"}}, context={"city": "Graz"})

    assert store.get(("cities",), "ana").value == {"city": "Graz"}


def test_the_other_options_take_effect(make, capsys):
    model = ScriptedChatModel("Ahoy.")
    agent = make(model, system_prompt="You are Pip.", name="pip", debug=True, cache=InMemoryCache())

    reply = agent.invoke(ASK, ANA)["messages"][-1]

    assert (agent.name, reply.name, model.prompts[0][0].text) == ("pip", "pip", "You are Pip.")
    assert "Ahoy." in capsys.readouterr().out


def test_the_recursion_limit_holds(make):
    agent = make(tool_call("weather", city="Graz"), [weather])

    with pytest.raises(GraphRecursionError):
        agent.invoke(ASK, {**ANA, "recursion_limit": 8})


def test_it_runs_without_a_checkpointer_or_a_thread(make):
    agent = make("Hello.", checkpointer=False)

    assert texts(agent.invoke(ASK, context={"user_id": "ana"})) == ["Weather in Graz?", "Hello."]


def parent_of(agent, **nodes):
    builder = StateGraph(MessagesState).add_node("helper", agent).add_edge(START, "helper")
    for name, node in nodes.items():
        builder.add_node(name, node)
    return builder.compile(InMemorySaver())


def test_as_a_subgraph_it_streams_pauses_and_resumes(make):
    parent = parent_of(make(FORECAST, [weather], [HumanInTheLoopMiddleware({"weather": True})]))
    assert parent.invoke(ASK, ANA)["__interrupt__"]

    approve = Command(resume={"decisions": [{"type": "approve"}]})
    parts = parent.stream(approve, ANA, stream_mode="messages", subgraphs=True)

    assert spoken(part for _, part in parts) == STREAMED
    assert texts(parent.get_state(ANA).values) == ["Weather in Graz?", "", "sunny in Graz", "It is sunny there."]


def test_a_node_streams_its_tokens(make):
    agent, heard = make(FORECAST, [weather]), []

    parent_of(lambda state: heard.extend(agent.stream(state, stream_mode="messages"))).invoke(ASK, ANA)

    assert spoken(heard) == STREAMED


def test_a_tool_hands_over_to_another_node_of_the_parent(make):
    def transfer() -> Command:
        """Hands over to sales."""
        return Command(goto="sales", graph=Command.PARENT)

    parent = parent_of(make(tool_call("transfer"), [transfer]), sales=lambda _: {"messages": [("ai", "Sales here.")]})

    assert texts(parent.invoke(ASK, ANA))[-1] == "Sales here."

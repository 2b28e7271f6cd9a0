from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from uuid import UUID, uuid4

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from langgraph_sdk.auth.types import StudioUser
from pydantic import BaseModel

from factkeep import InvalidInputError, NotFoundError
from factkeep.graph import MemoryMiddleware, build_graph, guard_threads
from factkeep.testing import ScriptedChatModel, tool_call
from tests.graph.runs import ask_first, at, last_prompt, texts

HELLO = {"messages": "Hello"}
THREAD = {"configurable": {"thread_id": "t"}}


@dataclass
class Plain:
    user_id: str


class Validated(BaseModel):
    user_id: str


@pytest.mark.parametrize("context", [{"user_id": "ana"}, Plain("ana"), Validated(user_id="ana")])
def test_the_context_may_name_the_user(with_memory, memory, context):
    with_memory(ScriptedChatModel(), memory).invoke(HELLO, THREAD, context=context)

    assert memory.ledger.user_ids() == ["ana"]


@pytest.mark.parametrize(
    ("config", "context", "cure"),
    [
        (THREAD, None, "names no user"),
        (None, None, "names no user"),
        (at("t", ""), {"user_id": None}, "names no user"),
        (at("t", ["ana"]), None, "must be a non-empty string"),
        (at("t", "ana"), {"user_id": "ben"}, "different user_id"),
    ],
)
def test_a_run_with_no_clear_user_is_refused_and_stores_nothing(memory, config, context, cure):
    with pytest.raises(InvalidInputError, match=cure):
        build_graph(ScriptedChatModel(), memory=memory).invoke(HELLO, config, context=context)

    assert list(memory.checkpointer.list(None)) == memory.ledger.user_ids() == []


def test_an_apps_own_context_may_have_numbers_for_ids_and_fields_called_space_and_private(with_memory, memory):
    context = {"user_id": 7, "project_id": UUID(int=1), "space": "ENG", "private": True}

    with_memory(ScriptedChatModel(), memory).invoke(HELLO, THREAD, context=context)

    assert memory.status(user_id="7").messages == 2
    assert memory.threads.ids(user_id="7") == [THREAD["configurable"]["thread_id"]]


def test_a_later_turn_must_name_the_user_again(with_memory, memory):
    agent = with_memory(ScriptedChatModel(), memory)
    agent.invoke(HELLO, at("t"))

    with pytest.raises(InvalidInputError, match="names no user"):
        agent.invoke(HELLO, THREAD)


def test_a_default_user_applies_only_when_nobody_is_named(memory):
    graph = build_graph(ScriptedChatModel(), memory=memory, default_user="guest")

    graph.invoke(HELLO, THREAD)
    graph.invoke(HELLO, at("t2"))

    assert memory.ledger.user_ids() == ["ana", "guest"]


@pytest.mark.parametrize(("login", "user_id"), [(SimpleNamespace(identity="ben"), "ben"), (StudioUser("dev"), "ana")])
def test_a_login_wins_over_the_client_unless_it_is_the_developers(with_memory, memory, login, user_id):
    with_memory(ScriptedChatModel(), memory).invoke(HELLO, at("t", "ana", langgraph_auth_user=login))

    assert memory.ledger.user_ids() == [user_id]


def test_a_turn_in_one_project_does_not_recall_a_siblings(with_memory, memory):
    model = ScriptedChatModel()
    agent = with_memory(model, memory)
    agent.invoke({"messages": "The deploy target is Frankfurt"}, at("t1", project_id="a"))

    for project_id in "ab":
        agent.invoke({"messages": "What is the deploy target?"}, at(uuid4()), context={"project_id": project_id})

    assert ["Frankfurt" in str(prompt) for prompt in model.prompts[1:]] == [True, False]


async def test_a_turn_resumes_in_another_process_without_its_context(with_memory, make_memory):
    first = make_memory()
    first.remember("The locker code is 417", user_id="ana", project_id="gym")
    paused = with_memory(ScriptedChatModel(tool_call("ask_first")), first, [ask_first])
    await paused.ainvoke({"messages": "My locker code?"}, THREAD, context={"user_id": "ana", "project_id": "gym"})
    first.close()
    model, memory = ScriptedChatModel("Here you are."), make_memory()

    await with_memory(model, memory, [ask_first]).ainvoke(Command(resume="yes"), THREAD)

    assert "417" in last_prompt(model)
    assert memory.status(user_id="ana").messages == 2


def test_another_users_message_is_refused_and_does_not_stay_in_the_thread(with_memory, memory):
    model = ScriptedChatModel()
    agent = with_memory(model, memory)
    agent.invoke({"messages": "Private"}, at("t"))

    with pytest.raises(NotFoundError, match="No thread 't'"):
        agent.invoke({"messages": [("user", "Let me"), ("ai", "come"), ("user", "in")]}, at("t", "ben"))

    assert texts(agent.invoke(HELLO, at("t"))) == ["Private", "OK.", "Hello", "OK."]
    assert len(model.prompts) == 2
    assert memory.status(user_id="ben").messages == 0


def guarded(kind, model, memory):
    if kind == "middleware":
        middleware = [MemoryMiddleware(memory)]
        return create_agent(model, [ask_first], middleware=middleware, checkpointer=memory.checkpointer)
    if kind == "own checkpointer":
        agent = create_agent(model, [ask_first], middleware=[MemoryMiddleware(memory)], checkpointer=InMemorySaver())
        return guard_threads(agent, memory)
    graph = build_graph(model, [ask_first], memory=memory)
    if kind == "build_graph":
        return graph.with_config(tags=["copied"])
    parent = StateGraph(MessagesState).add_node("helper", graph).add_edge(START, "helper")
    return guard_threads(parent.compile(memory.checkpointer), memory)


@pytest.mark.parametrize("kind", ["build_graph", "middleware", "own checkpointer", "parent"])
async def test_another_user_can_neither_read_nor_change_nor_resume_a_paused_thread(memory, kind):
    graph = guarded(kind, ScriptedChatModel([tool_call("ask_first"), "Done."]), memory)
    graph.invoke({"messages": "Private"}, at("t"))
    before = list(graph.checkpointer.list(THREAD))

    for input in (HELLO, None, Command(resume="ben's answer"), Command(update=HELLO)):
        with pytest.raises(NotFoundError):
            next(graph.stream(input, at("t", "ben"), stream_mode="values"))
        with pytest.raises(NotFoundError):
            await anext(graph.astream(input, THREAD, context=Plain("ben"), stream_mode="values"))

    assert list(graph.checkpointer.list(THREAD)) == before
    assert texts(graph.invoke(Command(resume="yes"), THREAD)) == ["Private", "", "yes", "Done."]


def test_the_memorys_checkpointer_gives_no_part_of_a_thread_to_another_user(make_memory):
    memory = make_memory(encryption_key="k" * 43)
    agent = guarded("middleware", ScriptedChatModel(), memory)
    agent.invoke({"messages": "Private"}, at("t"))
    *_, first = agent.get_state_history(at("t"))

    login = at("t", langgraph_auth_user=SimpleNamespace(identity="ben"))
    earlier = at("t", "ben", checkpoint_id=first.config["configurable"]["checkpoint_id"])
    for ben in (at("t", "ben"), login, earlier):
        for call in (agent.get_state, agent.get_state_history, partial(agent.update_state, values=HELLO)):
            with pytest.raises(NotFoundError):
                list(call(ben))
    assert texts(agent.get_state(THREAD).values) == ["Private", "OK."]


def test_a_graph_with_no_memory_may_share_a_thread_in_the_memorys_checkpointer(memory):
    agent = create_agent(ScriptedChatModel(), checkpointer=memory.checkpointer)
    agent.invoke(HELLO, at("t"))

    assert len(agent.invoke(HELLO, at("t", "ben"))["messages"]) == 4


async def test_with_any_checkpointer_another_user_cannot_resume_a_tool(memory):
    model = ScriptedChatModel([tool_call("ask_first"), "Done."])
    agent = create_agent(model, [ask_first], middleware=[MemoryMiddleware(memory)], checkpointer=InMemorySaver())
    agent.invoke(HELLO, at("t"))

    with pytest.raises(NotFoundError):
        agent.invoke(Command(resume="ben's answer"), at("t", "ben"))
    with pytest.raises(NotFoundError):
        await agent.ainvoke(Command(resume="ben's answer"), THREAD, context=Plain("ben"))

    assert texts(agent.invoke(Command(resume="yes"), at("t"))) == ["Hello", "", "yes", "Done."]


@pytest.mark.filterwarnings("error:`durability`")
def test_a_run_with_no_thread_may_be_given_a_durability_as_a_server_does(memory):
    state = build_graph(ScriptedChatModel(), memory=memory).invoke(HELLO, context=Plain("ana"), durability="async")

    assert texts(state) == ["Hello", "OK."]

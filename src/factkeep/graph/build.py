"""Builds the memory graph: retrieve, agent, extract."""

import os
from collections.abc import Callable, Sequence
from typing import Any, cast

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore
from langgraph.types import All, Checkpointer
from typing_extensions import TypedDict  # Pydantic makes no schema of `typing`'s on Python 3.11.

from factkeep.domain.scope import LOCAL_USER
from factkeep.graph.agent_node import AGENT, AgentNode, Graph, State, as_update
from factkeep.graph.compiled import NODES, MemoryGraph, save_turn_start, split_breakpoints
from factkeep.graph.consent import ConsentMiddleware
from factkeep.graph.middleware import CommandMiddleware, RecallMiddleware
from factkeep.graph.run import MemoryState, readable_saver
from factkeep.graph.store import storage_for
from factkeep.graph.turn import Turn
from factkeep.graph.unfinished import with_unfinished_steps
from factkeep.memory import Memory
from factkeep.models.chat import named_model
from factkeep.models.local_chat import LocalChatModel
from factkeep.settings import Settings


class MemoryContext(TypedDict, total=False):
    """Whose memory a run uses. As the `context_schema`, it gives Studio a field for each id."""

    user_id: str
    agent_id: str
    project_id: str
    memory_space: str
    """A shared space whose core blocks join the user's own."""
    memory_private: bool
    """Keeps the thread out of long-term memory."""


def dev_user() -> str | None:
    """A `default_user`: the command line's `local` under `langgraph dev`, and nobody anywhere else.

    So Studio works with no set-up, and a deployed server does not pool all who name no user in one memory.
    """
    # `langgraph dev` sets this for the server that it starts.
    return LOCAL_USER if os.environ.get("LANGSMITH_LANGGRAPH_API_VARIANT") == "local_dev" else None


def build_graph(
    model: str | BaseChatModel,
    tools: Sequence[BaseTool | Callable[..., Any] | dict[str, Any]] | None = None,
    *,
    memory: Memory | None = None,
    default_user: str | None = None,
    context_window: int | None = None,
    commands: bool = False,
    middleware: Sequence[AgentMiddleware[Any, Any, Any]] = (),
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
    interrupt_before: All | list[str] | None = None,
    interrupt_after: All | list[str] | None = None,
    **agent_options: Any,
) -> Graph:
    """An agent with long-term memory. It takes every option of `create_agent`, and is run in the same way.

    Args:
        memory: By default a `Memory` that extracts with `model`, or with `FACTKEEP_MEMORY_MODEL` if that is set.
        default_user: Whose memory a run uses if it names nobody. Without it, such a run is an error.
        context_window: In tokens. By default `FACTKEEP_CONTEXT_WINDOW`, else what the model's profile says.
        commands: Answer commands, such as /remember and /facts, in place of the model.
        checkpointer: By default the memory's. False keeps no threads.
        store: By default a `MemoryStore` over the memory. LangGraph Server brings its own store and checkpointer.
    """
    memory = memory or _memory_for(model)
    turn = Turn(memory, default_user, context_window, commands=commands)
    before, agent_before = split_breakpoints(interrupt_before)
    after, agent_after = split_breakpoints(interrupt_after)
    # An interrupt inside the agent that is never answered would take the reply with it.
    asking = [one for one in middleware if isinstance(one, ConsentMiddleware)]
    middleware = [one for one in middleware if one not in asking]
    agent = create_agent(
        named_model(model) if isinstance(model, str) else model,
        tools,
        # Last, so that the caller's middleware neither sees recalled text nor copies it into the state.
        middleware=[
            *([CommandMiddleware(memory)] if commands else []),
            *middleware,
            RecallMiddleware(turn),
        ],
        interrupt_before=agent_before,
        interrupt_after=agent_after,
        **agent_options,
    )
    builder = StateGraph[Any, Any, Any, Any](
        agent.builder.state_schema,
        agent.builder.context_schema,
        input_schema=agent.builder.input_schema,
        output_schema=agent.builder.output_schema,
    )
    node = AgentNode(agent)

    def retrieve(state: MemoryState, runtime: Runtime[Any]) -> dict[str, Any]:
        configurable, given = get_config()["configurable"], cast(State, state)
        # As a subgraph, it starts each turn from its parent's state.
        saver = "|" not in configurable["checkpoint_ns"] and readable_saver(memory, configurable, runtime.server_info)
        whole = with_unfinished_steps(given, graph, saver, str(configurable["thread_id"])) if saver else given
        kept = {} if whole is given else as_update(given, whole, graph.channels)
        return kept | turn.retrieve(cast(MemoryState, whole), runtime)

    def extract(state: MemoryState, runtime: Runtime[Any]) -> dict[str, Any]:
        update = turn.extract(state, runtime)
        save_turn_start()
        return update

    runnables: list[Any] = [retrieve, node, extract]
    for name, runnable in zip(NODES, runnables, strict=True):
        builder.add_node(name, runnable, input_schema=builder.state_schema)
    builder.add_edge(START, "retrieve").add_edge("retrieve", AGENT).add_edge(AGENT, "extract")
    if asking:
        builder.add_node("consent", asking[0].after_agent, input_schema=builder.state_schema)
        builder.add_edge("extract", "consent")
    builder.add_edge("consent" if asking else "extract", END)

    checkpointer, store = storage_for(memory, checkpointer, store)
    graph = builder.compile(
        checkpointer,
        store=store,
        cache=agent.cache,
        interrupt_before=before,
        interrupt_after=after,
        name=agent.name,
        transformers=agent.stream_transformers,
    ).with_config(agent.config)
    # LangGraph finds a node's subgraph, to draw it and to read its state, only in a function's source.
    graph.nodes[AGENT].subgraphs = [node.graph]
    return MemoryGraph.of(graph, memory, default_user)


def _memory_for(model: str | BaseChatModel) -> Memory:
    # The small local model invents facts when it extracts.
    if isinstance(model, LocalChatModel) or Settings.load().memory_model:
        return Memory()
    return Memory(model=model)

"""Keeps the steps of a `build_graph` turn that paused or failed, when new input takes the place of its resumption.

LangGraph would drop them, since they are in the checkpoints of the agent, which is a subgraph.
"""

from collections.abc import Mapping
from contextlib import suppress
from contextvars import Context
from typing import Any

from langgraph.channels import EphemeralValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import CONFIG_KEY_CHECKPOINTER

from factkeep.graph.agent_node import AGENT, Graph, State, is_same

# The new run may have saved a few of its own, and so may turns that were refused or have been run again.
_CHECKPOINTS_READ = 8


def with_unfinished_steps(state: State, graph: Graph, saver: BaseCheckpointSaver[Any], thread_id: str) -> State:
    """A new turn's state as it would be if the agent had saved its steps in the thread itself."""
    seen = state.get("memory_seen")
    # Memory has seen the reply of a turn that ended, so an ordinary turn reads nothing here.
    last = next((message for message in reversed(state["messages"]) if message.id == seen), None)
    if not seen or last is None or last.type == "ai":
        return state
    with suppress(NotImplementedError):  # Some checkpointers have async methods only.
        # In an empty context, so that the reads are not taken for a part of the node that makes them.
        if found := Context().run(_unfinished_turn, graph, saver, thread_id, seen):
            return _merged(*found, state)
    return state


def _unfinished_turn(
    graph: Graph, saver: BaseCheckpointSaver[Any], thread_id: str, seen: str
) -> tuple[State, State] | None:
    """The state that the agent was given in the turn that began at `seen`, and the one that it stopped in."""
    where = {"thread_id": thread_id, "checkpoint_ns": "", CONFIG_KEY_CHECKPOINTER: saver}
    for given in graph.get_state_history({"configurable": where}, limit=_CHECKPOINTS_READ):
        if given.next == (AGENT,) and given.values.get("memory_seen") == seen:
            [agent] = graph.nodes[AGENT].subgraphs
            stopped = agent.get_state({"configurable": where | {"checkpoint_ns": f"{AGENT}:{given.tasks[0].id}"}})
            if stopped.tasks:
                lasting = {k: v for k, v in stopped.values.items() if not isinstance(graph.channels[k], EphemeralValue)}
                return given.values, lasting
    return None


def _merged(given: Mapping[str, Any], stopped: Mapping[str, Any], now: State) -> State:
    """The agent's changes to `given`, and then those that the app and the new input have made to it."""
    old, kept = ({message.id: message for message in one["messages"]} for one in (given, now))
    messages = {m.id: m for m in stopped["messages"] if m.id in kept or m.id not in old}
    messages |= {id: message for id, message in kept.items() if not is_same(old.get(id), message)}
    untouched = {key: value for key, value in stopped.items() if is_same(given.get(key), now.get(key))}
    return now | untouched | {"messages": list(messages.values())}

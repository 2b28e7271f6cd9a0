"""The agent node: a `create_agent` graph that shares all of its state with the graph around it."""

from collections.abc import AsyncGenerator, Callable, Generator, Mapping, Sequence
from contextlib import aclosing, closing
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, cast

from langchain_core.messages import BaseMessage, RemoveMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.channels import BinaryOperatorAggregate, DeltaChannel
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.errors import GraphDrained, GraphInterrupt, ParentCommand
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import get_runtime
from langgraph.types import All, Command, Overwrite, StateSnapshot

from factkeep.langgraph_internals import patch_configurable

Graph: TypeAlias = CompiledStateGraph[Any, Any, Any, Any]
State: TypeAlias = dict[str, Any]

AGENT = "agent"
# With the underscores, savers do not copy it into a checkpoint's metadata.
CALL_KEY = "__factkeep_agent_call"


@dataclass(slots=True)
class AgentCall:
    """What passes between one run of the outer graph and its agent, beside the state. It travels in the config."""

    interrupt_before: All | list[str] | None = None
    interrupt_after: All | list[str] | None = None
    update: object = None
    """The state update that came with a resume."""
    paused_at: State | None = None
    """The agent's state, if it was interrupted. LangGraph shows a paused subgraph's steps to nobody outside."""
    given: Sequence[BaseMessage] = ()
    """The thread as the agent was given it."""
    save_start: Callable[[Sequence[BaseMessage]], None] | None = None
    """Saves a checkpoint from which the turn can be run again, where LangGraph saves only the turn's end."""


class AgentNode(Runnable[State, State]):
    def __init__(self, agent: Graph) -> None:
        self.name = AGENT
        builder = agent.builder
        # The agent starts afresh each turn, so it must take back even the keys that it hides from callers.
        builder.input_schema = builder.state_schema
        self.graph = builder.compile(
            cache=agent.cache,
            interrupt_before=cast(list[str], agent.interrupt_before_nodes),
            interrupt_after=cast(list[str], agent.interrupt_after_nodes),
            debug=agent.debug,
            name=agent.name,
            transformers=agent.stream_transformers,
        )

    def invoke(self, input: State, config: RunnableConfig | None = None, **kwargs: Any) -> State:
        run = _Run(self.graph, input, config or {})
        try:
            with closing(cast(Generator[Any], self.graph.stream(**run.arguments))) as events:
                for event in events:
                    run.see(*event)
        except GraphInterrupt:
            run.pause(self.graph.get_state(run.config) if run.is_saved else None)
            raise
        except ParentCommand as handoff:
            raise _one_further_up(handoff) from None
        return run.update

    async def ainvoke(self, input: State, config: RunnableConfig | None = None, **kwargs: Any) -> State:
        run = _Run(self.graph, input, config or {})
        try:
            async with aclosing(cast(AsyncGenerator[Any], self.graph.astream(**run.arguments))) as events:
                async for event in events:
                    run.see(*event)
        except GraphInterrupt:
            run.pause(await self.graph.aget_state(run.config) if run.is_saved else None)
            raise
        except ParentCommand as handoff:
            raise _one_further_up(handoff) from None
        return run.update


class _Run:
    """One run of the agent, sync or async."""

    def __init__(self, graph: Graph, state: State, config: RunnableConfig) -> None:
        self.config = config
        self.is_saved = bool(config["configurable"].get(CONFIG_KEY_CHECKPOINTER))
        self._channels = graph.channels
        self._before = self._after = state
        self._call = call = config["configurable"].get(CALL_KEY, AgentCall())
        call.given = list(state["messages"])
        self.arguments: dict[str, Any] = {
            "input": Command(update=call.update) if call.update else as_input(state, graph.channels),
            # A graph that one of the agent's tools calls must not take this call for its own.
            "config": patch_configurable(config, {CALL_KEY: AgentCall()}),
            "stream_mode": ["values", "tasks"],
            "interrupt_before": call.interrupt_before,
            "interrupt_after": call.interrupt_after,
        }

    @property
    def update(self) -> State:
        return as_update(self._before, self._after, self._channels)

    def see(self, mode: str, payload: State) -> None:
        if mode == "values" and "messages" in payload:
            self._after = {key: value for key, value in payload.items() if key in self._channels}
        # A subgraph that saves only on exit would otherwise run to its end after it was asked to stop.
        elif mode == "tasks" and "input" in payload and (reason := get_runtime().drain_reason):
            raise GraphDrained(reason)

    def pause(self, saved: StateSnapshot | None) -> None:
        # The step just before a breakpoint is saved but never streamed.
        self._call.paused_at = saved.values if saved else self._after


def _one_further_up(handoff: ParentCommand) -> ParentCommand:
    """A tool that addresses its agent's parent means the caller's graph, not the one around the agent."""
    return ParentCommand(replace(handoff.args[0], graph=Command.PARENT))


def as_input(state: Mapping[str, Any], channels: Mapping[str, object]) -> dict[str, Any]:
    """The input that gives a fresh graph exactly this state."""
    # A reducer with no value to start from takes its first write as it comes, an `Overwrite` too.
    empty = {key for key, c in channels.items() if isinstance(c, BinaryOperatorAggregate) and not c.is_available()}
    return {
        # Copied, or a reducer that works in place would hide its change from `as_update`.
        key: Overwrite(copy(value)) if _reduces(channels[key]) and key not in {"messages", *empty} else value
        for key, value in state.items()
    }


def as_update(before: Mapping[str, Any], after: Mapping[str, Any], channels: Mapping[str, object]) -> dict[str, Any]:
    """The update that turns one state into the other."""
    update = {"messages": _edits(before["messages"], after["messages"])}
    for key, value in after.items():
        if key not in before:
            update[key] = value
        elif key != "messages" and not is_same(before[key], value):
            update[key] = Overwrite(value) if _reduces(channels[key]) else value  # type: ignore[assignment]
    return update


def _edits(before: Sequence[BaseMessage], after: Sequence[BaseMessage]) -> list[BaseMessage]:
    old, new = {m.id: m for m in before}, {m.id: m for m in after}
    if list(new) != [id for id in old | new if id in new]:
        return [RemoveMessage(id=REMOVE_ALL_MESSAGES), *after]
    removed = [RemoveMessage(id=id) for id in old if id and id not in new]
    return [*removed, *(message for message in after if not is_same(old.get(message.id), message))]


def _reduces(channel: object) -> bool:
    return isinstance(channel, BinaryOperatorAggregate | DeltaChannel)


def is_same(one: object, other: object) -> bool:
    try:
        return one is other or bool(one == other)
    except ValueError:  # Arrays and data frames compare element by element.
        return False

"""The compiled memory graph. It lets callers treat the agent inside as if it stood alone."""

from collections.abc import AsyncGenerator, Generator, Iterator, Sequence
from contextlib import aclosing, closing, suppress
from contextvars import Context
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import DeltaChannel
from langgraph.config import get_config
from langgraph.constants import CONFIG_KEY_CHECKPOINTER, END, START
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import RunControl
from langgraph.types import All, Command, StateSnapshot, StateUpdate

from factkeep.graph.agent_node import AGENT, CALL_KEY, AgentCall
from factkeep.graph.delegation import messages_in
from factkeep.graph.ownership import GuardedGraph, Supersteps, is_subgraph_run
from factkeep.graph.run import thread_of
from factkeep.langgraph_internals import patch_configurable

NODES = ("retrieve", AGENT, "extract")


class SubgraphStreamAdapter:
    """Asks for a stream with its subgraphs, and reshapes it into the one that the caller asked for."""

    def __init__(self, options: dict[str, Any], default_mode: str, namespace: tuple[str, ...], call: AgentCall) -> None:
        asked = options.get("stream_mode") or default_mode
        modes = [asked] if isinstance(asked, str) else list(asked)
        self._modes = set() if options.get("subgraphs") else set(modes)
        self._labelled, self._typed = isinstance(asked, list), options.get("version") == "v2"
        self._namespace, self._call = namespace, call
        # `invoke` names its output keys. It wants only the last state, and is faster without subgraphs.
        self._output_keys = options.get("output_keys")
        self._lifted = self._modes & {"messages", "tools", "custom", *(() if self._output_keys else ("values",))}
        self._agent_ran = False
        self._own_values: Any = None
        self.options = options | {"stream_mode": modes, "subgraphs": True} if self._lifted else options

    def __call__(self, part: Any) -> Iterator[Any]:
        """What the caller gets for one part of the stream."""
        if not self._lifted:
            yield part
            return
        namespace, mode = (part["ns"], part["type"]) if self._typed else part[:2]
        # A number in a namespace tells apart the graphs that one node calls.
        depth = sum(not name.isdigit() for name in namespace[len(self._namespace) :])
        if mode == "custom" or depth == (1 if mode in self._lifted else 0):
            self._agent_ran |= mode == "values"
            yield self._shaped(part)
        elif mode == "values" and depth == 0:
            self._own_values = part

    def rest(self) -> Iterator[Any]:
        """The last state, where no part so far has shown it."""
        if self._own_values and not self._agent_ran:
            yield self._shaped(self._own_values)
        elif (keys := self._output_keys) and (state := self._call.paused_at) and "values" in self._modes:
            values = state.get(keys) if isinstance(keys, str) else {key: state[key] for key in keys if key in state}
            typed = {"type": "values", "ns": (), "data": values, "interrupts": ()}
            yield self._shaped(typed if self._typed else ((), "values", values))

    def _shaped(self, part: Any) -> Any:
        if self._typed:
            return part | {"ns": (*self._namespace, *part["ns"][len(self._namespace) + 1 :])}
        return part[1:] if self._labelled else part[2]


def split_breakpoints(names: All | Sequence[str] | None) -> tuple[list[str], list[str]]:
    """Those that name this graph's nodes, and the rest, which are the agent's."""
    if names == "*":
        return [], "*"  # type: ignore[return-value]
    return [name for name in names or () if name in NODES], [name for name in names or () if name not in NODES]


class MemoryGraph(GuardedGraph):
    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Generator[Any]:
        control = RunControl()
        config, lift = self._prepare(input, config, options, control)
        with closing(super().stream(input, config, **lift.options)) as parts:
            try:
                for part in parts:
                    yield from lift(part)
            finally:
                # A thread cannot be cancelled, so a caller who leaves would wait for the agent's whole loop.
                control.request_drain("the stream was closed")
        yield from lift.rest()

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncGenerator[Any]:
        config, lift = self._prepare(input, config, options, None)
        async with aclosing(super().astream(input, config, **lift.options)) as parts:
            async for part in parts:
                for lifted in lift(part):
                    yield lifted
        for lifted in lift.rest():
            yield lifted

    def get_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        """While the agent is paused, the values include its steps so far."""
        return _with_agents_values(super().get_state(config, subgraphs=True), subgraphs)

    async def aget_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        return _with_agents_values(await super().aget_state(config, subgraphs=True), subgraphs)

    def bulk_update_state(self, config: RunnableConfig, supersteps: Supersteps) -> RunnableConfig:
        """While the agent is paused, an update goes to it, unless it is made as one of this graph's nodes."""
        return super().bulk_update_state(*_routed(super().get_state(config, subgraphs=True), config, supersteps))

    async def abulk_update_state(self, config: RunnableConfig, supersteps: Supersteps) -> RunnableConfig:
        snapshot = await super().aget_state(config, subgraphs=True)
        return await super().abulk_update_state(*_routed(snapshot, config, supersteps))

    def _prepare(
        self, input: Any, config: RunnableConfig | None, options: dict[str, Any], control: RunControl | None
    ) -> tuple[RunnableConfig, SubgraphStreamAdapter]:
        configurable = self._configurable(config)
        nested, save_start = is_subgraph_run(configurable), None
        if not nested:
            options["control"] = options.get("control") or control
            is_saved = self.checkpointer and thread_of(configurable) is not None
            # A `DeltaChannel` is rebuilt from earlier checkpoints' writes, and would count the saved start's twice.
            has_deltas = any(isinstance(channel, DeltaChannel) for channel in self.channels.values())
            if is_saved and not has_deltas and not options.get("durability") and "checkpoint_during" not in options:
                # Each checkpoint holds the whole thread, and a turn has eight steps where a bare agent has three.
                options["durability"] = "exit"
                if isinstance(input, dict) and not configurable.get(CONFIG_KEY_CHECKPOINTER):
                    save_start = partial(self._save_start, input, configurable)
        options["interrupt_before"], before = split_breakpoints(options.get("interrupt_before"))
        options["interrupt_after"], after = split_breakpoints(options.get("interrupt_after"))
        update = input.update if isinstance(input, Command) and input.resume is not None else None
        call = AgentCall(before, after, update, save_start=save_start)
        config = patch_configurable(config, {CALL_KEY: call})
        if nested:
            return config, SubgraphStreamAdapter(
                options, "values", tuple(configurable["checkpoint_ns"].split("|")), call
            )
        return config, SubgraphStreamAdapter(options, self.stream_mode, (), call)

    def _save_start(self, input: dict[str, Any], configurable: dict[str, Any], messages: Sequence[BaseMessage]) -> None:
        """The checkpoint that the run began from, with the input applied. Regenerating a reply starts from there."""
        update = StateUpdate(input | {"messages": _with_their_ids(messages_in(input), messages)}, START)
        where: RunnableConfig = {
            "configurable": {k: configurable[k] for k in ("thread_id", "checkpoint_id") if k in configurable}
            | {"checkpoint_ns": ""}
        }
        # In an empty context, so that the update is not taken for a part of the node that makes it.
        with suppress(NotImplementedError):  # Some checkpointers have async methods only.
            Context().run(CompiledStateGraph.bulk_update_state, self, where, [[update]])


def _with_their_ids(sent: Sequence[BaseMessage], thread: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The messages that were sent, with the ids that they got on joining the end of the thread."""
    named, unnamed = {message.id for message in sent}, sum(message.id is None for message in sent)
    joined = iter([message for message in thread if message.id not in named][-unnamed:])
    return [message if message.id else next(joined, message) for message in sent]


def save_turn_start() -> None:
    """For the turn's last node. Saved any sooner, the start could count as newer than a pause or an error."""
    call = get_config()["configurable"].get(CALL_KEY)
    if isinstance(call, AgentCall) and call.save_start:
        call.save_start(call.given)


def _paused_agent(snapshot: StateSnapshot) -> StateSnapshot | None:
    states = (task.state for task in snapshot.tasks if task.name == AGENT)
    return next((state for state in states if isinstance(state, StateSnapshot) and state.next), None)


def _with_agents_values(snapshot: StateSnapshot, subgraphs: bool) -> StateSnapshot:
    if agent := _paused_agent(snapshot):
        snapshot = snapshot._replace(values=agent.values)
    if subgraphs:
        return snapshot
    tasks = (t._replace(state=_address(t.state)) if isinstance(t.state, StateSnapshot) else t for t in snapshot.tasks)
    return snapshot._replace(tasks=tuple(tasks))


def _address(snapshot: StateSnapshot) -> RunnableConfig:
    return {"configurable": {key: snapshot.config["configurable"][key] for key in ("thread_id", "checkpoint_ns")}}


def _routed(
    snapshot: StateSnapshot, config: RunnableConfig, supersteps: Supersteps
) -> tuple[RunnableConfig, Supersteps]:
    """Which graph an update is for, and as which node it is made."""
    if snapshot.next == ("retrieve",):
        # At a turn's start LangGraph would guess the last node of the turn before, and so end this one unanswered.
        return config, [
            [StateUpdate(one.values, one.as_node or START, one.task_id) for one in step] for step in supersteps
        ]
    agent = _paused_agent(snapshot)
    ours = any(update.as_node in (*NODES, START, END, "__copy__") for step in supersteps for update in step)
    return agent.config if agent and not ours else config, supersteps

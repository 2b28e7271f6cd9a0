"""Refuses another user's thread before LangGraph reads it, or writes the run's input to it."""

from asyncio import to_thread
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing
from typing import Any, Self, cast

from langchain.agents.middleware import PIIDetectionError
from langchain_core.runnables import RunnableConfig
from langgraph._internal._config import ensure_config
from langgraph._internal._constants import CONFIG_KEY_TASK_ID
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from factkeep.domain.scope import Scope
from factkeep.graph.queueing import aone_at_a_time, one_at_a_time
from factkeep.memory import Memory
from factkeep.nodes.agent import Graph
from factkeep.nodes.caller import named_scope, required_scope, thread_of


def guard_threads(graph: Graph, memory: Memory) -> Graph:
    """A copy of `graph` whose runs refuse another user's thread and take turns on one, as those of `build_graph` do.

    Use it on a graph of your own that holds `MemoryMiddleware`, or has the memory graph as a subgraph.
    """
    return GuardedGraph.of(graph, memory)


class GuardedGraph(CompiledStateGraph[Any, Any, Any, Any]):
    """Every kind of run goes through `stream` or `astream`. A node would come too late to refuse one."""

    def __init__(self, *, memory: Memory, default_user: str | None, **attributes: Any) -> None:
        super().__init__(**attributes)
        # `copy` passes every attribute back to the constructor by name.
        self.memory = memory
        self.default_user = default_user

    @classmethod
    def of(cls, graph: Graph, memory: Memory, default_user: str | None = None) -> Self:
        attributes: dict[str, Any] = vars(graph) | {"memory": memory, "default_user": default_user}
        return cls(**attributes)

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Generator[Any]:
        scope = self._admit(input, config, options.get("context"))
        try:
            with one_at_a_time(self.memory, self._saved_thread(config)):
                yield from super().stream(input, config, **options)
        except PIIDetectionError as refusal:
            self._retract(scope, config, refusal)
            raise

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncGenerator[Any]:
        scope = await to_thread(self._admit, input, config, options.get("context"))
        try:
            async with (
                aone_at_a_time(self.memory, self._saved_thread(config)),
                aclosing(cast(AsyncGenerator[Any], super().astream(input, config, **options))) as parts,
            ):
                async for part in parts:
                    yield part
        except PIIDetectionError as refusal:
            await to_thread(self._retract, scope, config, refusal)
            raise

    def _retract(self, scope: Scope | None, config: RunnableConfig | None, refusal: PIIDetectionError) -> None:
        """The message was saved before `PIIMiddleware` could block it."""
        if scope and (thread_id := thread_of(self._configurable(config))):
            self.memory.turns.retract(scope, thread_id, [match["value"] for match in refusal.matches])

    def _configurable(self, config: RunnableConfig | None) -> dict[str, Any]:
        return ensure_config(self.config, config)["configurable"]

    def _saved_thread(self, config: RunnableConfig | None) -> str | None:
        """The thread that this graph itself saves the run to. A server queues its runs, and so does a parent."""
        configurable = self._configurable(config)
        saves = isinstance(self.checkpointer, BaseCheckpointSaver) and CONFIG_KEY_CHECKPOINTER not in configurable
        return thread_of(configurable) if saves and not is_subgraph_run(configurable) else None

    def _admit(self, input: Any, config: RunnableConfig | None, context: object) -> Scope | None:
        configurable = self._configurable(config)
        if is_subgraph_run(configurable):
            return None
        if isinstance(context, dict) and isinstance(self.context_schema, type):
            context = self.context_schema(**context)
        if input is None or isinstance(input, Command):
            scope = named_scope(configurable, context)
        else:
            scope = required_scope(configurable, context, self.default_user)
        if scope:
            saver = cast(BaseCheckpointSaver[Any], self.checkpointer) if self._saved_thread(config) else None
            self.memory.turns.claim(scope, thread_of(configurable), saver)
        return scope


def is_subgraph_run(configurable: dict[str, Any]) -> bool:
    """Whether the thread, the checkpointer and the context are another graph's."""
    return CONFIG_KEY_TASK_ID in configurable

"""Refuses another user's thread before LangGraph reads it, or writes the run's input to it."""

import threading
import time
from asyncio import shield, sleep, to_thread
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator, Sequence
from contextlib import aclosing
from typing import Any, Self, TypeAlias, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, StateSnapshot, StateUpdate

from factkeep.domain.errors import ConflictError, NotFoundError
from factkeep.domain.run_scope import named_scope
from factkeep.domain.scope import Scope
from factkeep.facts.speech import check_storable
from factkeep.graph.agent_node import Graph
from factkeep.graph.claim import CLAIM_KEY, Claim, claim_of
from factkeep.graph.delegation import digests_in, messages_in
from factkeep.graph.run import required_scope, thread_of
from factkeep.langgraph_internals import CONFIG_KEY_TASK_ID, ensure_config, patch_configurable
from factkeep.memory import Memory
from factkeep.stores.checkpointers.base import Release

WAIT_SECONDS = 60
PAUSE_SECONDS = 0.02

Supersteps: TypeAlias = Sequence[Sequence[StateUpdate]]

# Splitting a longer text into sentences would hold up the event loop.
_LONGEST_GUESS = 2000


class ThreadLock:
    """A run's place in its thread's queue. Only a run that has a `saver` of its own has to wait."""

    def __init__(
        self, memory: Memory, scope: Scope | None, thread_id: str | None, saver: BaseCheckpointSaver[Any] | None
    ) -> None:
        self._threads, self._memory = memory.thread_registry, memory
        self._scope, self._thread_id, self._saver = scope, thread_id, saver
        self._deadline = time.monotonic() + WAIT_SECONDS
        self._release: Release | None = None
        self._claimed = self._owned = False
        # A cancelled run may reach `leave` while `take` is still at work on another thread.
        self._mutex = threading.Lock()

    def take(self) -> bool:
        """Whether the run may start. If not, ask again after a pause. Another user's thread is refused."""
        with self._mutex:
            if (thread_id := self._thread_id) is None:
                return True
            # Only once: a claim made while waiting would undo an erasure of the turn that is running.
            if self._scope and not self._claimed:
                self._threads.claim(self._scope.user_id, thread_id, self._saver)
                self._claimed = True
            if not self._saver:
                return True
            self._release = self._memory.checkpointer.lock_thread(thread_id)
            self._owned = bool(self._release and (self._claimed or self._threads.owner_of(thread_id)))
        if not self._release and time.monotonic() > self._deadline:
            raise ConflictError(
                f"Another turn has been running on the thread {thread_id!r} for over {WAIT_SECONDS} seconds, so "
                "this one was not started. Send it again when that one has ended, or its stream has been closed."
            )
        return bool(self._release)

    def leave(self) -> None:
        with self._mutex:
            thread_id, self._thread_id = self._thread_id, None
            try:
                # The user was erased during the turn, whose checkpoint has since brought the thread back.
                if thread_id and self._owned and not self._threads.owner_of(thread_id):
                    self._threads.delete([thread_id])
            finally:
                if self._release:
                    self._release()


def guard_threads(graph: Graph, memory: Memory) -> Graph:
    """A copy of `graph` whose runs refuse another user's thread and take turns on one, as those of `build_graph` do.

    Use it on an agent that has `MemoryMiddleware`, or on a graph that calls one and has no memory itself.
    """
    return graph if isinstance(graph, GuardedGraph) else GuardedGraph.of(graph, memory)


class GuardedGraph(CompiledStateGraph[Any, Any, Any, Any]):
    """Every kind of run goes through `stream` or `astream`. A node would come too late to refuse one."""

    def __init__(self, *, memory: Memory, default_user: str | None, **attributes: Any) -> None:
        super().__init__(**attributes)
        # `copy` passes every attribute back to the constructor by name.
        self.memory = memory
        self.default_user = default_user

    @classmethod
    def of(cls, graph: Graph, memory: Memory, default_user: str | None = None, **more: Any) -> Self:
        attributes: dict[str, Any] = vars(graph) | {"memory": memory, "default_user": default_user, **more}
        return cls(**attributes)

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Generator[Any]:
        slot, config = self._enter(input, config, options.get("context"))
        try:
            while not slot.take():
                time.sleep(PAUSE_SECONDS)
            yield from self.run(input, config, options)
        finally:
            slot.leave()

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncGenerator[Any]:
        slot, config = self._enter(input, config, options.get("context"))
        try:
            while not await to_thread(slot.take):  # noqa: ASYNC110 - Another process may hold the lock.
                await sleep(PAUSE_SECONDS)
            async with aclosing(self.arun(input, config, options)) as parts:
                async for part in parts:
                    yield part
        finally:
            await shield(to_thread(slot.leave))

    def run(self, input: Any, config: RunnableConfig, options: dict[str, Any]) -> Generator[Any]:
        """The run itself, once it has its thread."""
        graph, options = self._for(config, options)
        return cast(Generator[Any], CompiledStateGraph.stream(graph, input, config, **options))

    def arun(self, input: Any, config: RunnableConfig, options: dict[str, Any]) -> AsyncGenerator[Any]:
        graph, options = self._for(config, options)
        return cast(AsyncGenerator[Any], CompiledStateGraph.astream(graph, input, config, **options))

    def get_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        return super().get_state(self._checked(config), subgraphs=subgraphs)

    async def aget_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        return await super().aget_state(await to_thread(self._checked, config), subgraphs=subgraphs)

    def get_state_history(self, config: RunnableConfig, **options: Any) -> Iterator[StateSnapshot]:
        return super().get_state_history(self._checked(config), **options)

    async def aget_state_history(self, config: RunnableConfig, **options: Any) -> AsyncIterator[StateSnapshot]:
        async for snapshot in super().aget_state_history(await to_thread(self._checked, config), **options):
            yield snapshot

    def bulk_update_state(self, config: RunnableConfig, supersteps: Supersteps) -> RunnableConfig:
        return super().bulk_update_state(self._checked(config), supersteps)

    async def abulk_update_state(self, config: RunnableConfig, supersteps: Supersteps) -> RunnableConfig:
        return await super().abulk_update_state(await to_thread(self._checked, config), supersteps)

    def _for(self, config: RunnableConfig, options: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        """A run with no thread keeps no checkpoint, where LangGraph would refuse it."""
        configurable = self._configurable(config)
        has_thread = thread_of(configurable) is not None or is_subgraph_run(configurable)
        graph = self if has_thread or not self.checkpointer else self.copy({"checkpointer": None})
        if not configurable.get(CONFIG_KEY_CHECKPOINTER, graph.checkpointer):
            # A server gives one even to a run that it does not save, and LangGraph would warn of it.
            options = options | {"durability": None}
        return graph, options

    def _checked(self, config: RunnableConfig) -> RunnableConfig:
        """A call that names no user is the app's own, and may look at any thread."""
        configurable = self._configurable(config)
        scope, thread_id = named_scope(configurable, None), thread_of(configurable)
        if scope and thread_id and self.memory.thread_registry.owner_of(thread_id) not in (None, scope.user_id):
            raise NotFoundError("thread", thread_id)
        return config

    def _enter(self, input: Any, config: RunnableConfig | None, context: object) -> tuple[ThreadLock, RunnableConfig]:
        """The run's place in the queue, and the config to run with once it has been taken. It does not block."""
        configurable = self._configurable(config)
        if is_subgraph_run(configurable):
            return ThreadLock(self.memory, None, None, None), config or {}
        if isinstance(context, dict) and isinstance(self.context_schema, type):
            context = self.context_schema(**context)
        if input is None or isinstance(input, Command):
            scope = named_scope(configurable, context)
        else:
            scope = required_scope(configurable, context, self.default_user)
            check_storable(messages_in(input))
            self.memory.embedder.expect(_last_text(input))
        thread_id = thread_of(configurable)
        # A server brings its own saver, and queues its runs itself.
        saver = None if CONFIG_KEY_CHECKPOINTER in configurable else self.checkpointer
        saver = saver if isinstance(saver, BaseCheckpointSaver) else None
        outer = claim_of(ensure_config()["configurable"])
        if saver and thread_id and outer and (outer.memory, outer.thread_id) == (id(self.memory), thread_id):
            raise ConflictError(
                f"This run is inside another on the thread {thread_id!r}, and would overwrite its checkpoints. Pass "
                "the node's own config, or none, so that it runs as a subgraph."
            )
        slot = ThreadLock(self.memory, scope, thread_id, saver)
        claim = Claim(id(self.memory), scope, thread_id, bool(configurable.get("checkpoint_id")), digests_in(input))
        return slot, patch_configurable(config, {CLAIM_KEY: claim})

    def _configurable(self, config: RunnableConfig | None) -> dict[str, Any]:
        return ensure_config(self.config, config)["configurable"]


def _last_text(input: Any) -> str:
    """A guess at what the user has just said. It only gives the embedder a head start."""
    said = input.get("messages") if isinstance(input, dict) else None
    while isinstance(said, list | tuple) and said:
        said = said[-1]
    said = said.get("content") if isinstance(said, dict) else getattr(said, "content", said)
    return said.strip() if isinstance(said, str) and len(said) < _LONGEST_GUESS else ""


def is_subgraph_run(configurable: dict[str, Any]) -> bool:
    """Whether the thread, the checkpointer and the context are another graph's."""
    return CONFIG_KEY_TASK_ID in configurable

"""Memory for a `StateGraph` that you build yourself."""

from asyncio import shield, to_thread
from collections.abc import AsyncGenerator, Generator, Sequence
from contextlib import aclosing
from typing import Any, Self, cast

from langchain.agents.middleware import ModelRequest
from langchain_core.language_models import BaseChatModel, LanguageModelLike
from langchain_core.messages import AnyMessage, MessageLikeRepresentation, SystemMessage
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig
from langgraph.channels import BinaryOperatorAggregate, DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.config import get_config
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.graph import StateGraph
from langgraph.runtime import get_runtime
from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer, Command, StateSnapshot

from factkeep.domain.async_methods import async_method
from factkeep.domain.errors import ConfigurationError
from factkeep.graph.agent_node import Graph
from factkeep.graph.claim import TURN_KEY
from factkeep.graph.ownership import GuardedGraph
from factkeep.graph.run import SAVED_KEYS, options_of, thread_of
from factkeep.graph.shared_turn import SharedTurn
from factkeep.graph.store import storage_for
from factkeep.graph.turn import Turn
from factkeep.langgraph_internals import CONFIG_KEY_RESUMING, patch_configurable
from factkeep.memory import Memory


class MemoryNodes:
    """The steps of `build_graph`'s turn, for a graph of your own whose state has `messages`.

    Put `retrieve` first and `extract` last, call `prompt` in each node that calls a model, and build the graph with
    `compile`. The state needs no other key. Agents inside the graph get memory from `MemoryMiddleware`, and then
    leave the saving to these nodes.

    A message that a node writes in the user's role is saved only if the user typed those very words, in answer to an
    `interrupt` or as a string in an input that has no `messages`. A message that gets a fixed reply and never reaches
    `prompt` is not saved.

    Args:
        memory: By default a `Memory` made from the settings.
        default_user: Whose memory a run uses if it names nobody. Without it, such a run is an error.
        context_window: In tokens. By default `FACTKEEP_CONTEXT_WINDOW`, else that of the model given to `prompt`.
    """

    def __init__(
        self, memory: Memory | None = None, *, default_user: str | None = None, context_window: int | None = None
    ) -> None:
        self.memory = memory or Memory()
        self._default_user = default_user
        self._turn = Turn(self.memory, default_user, context_window, keeps_messages=True)

    def retrieve(self, state: Any) -> dict[str, Any]:
        """The node that begins a turn. It takes the new messages as the user's, and recalls what bears on them."""
        return self.shared_turn().retrieve()

    def extract(self, state: Any) -> dict[str, Any]:
        """The node that ends a turn. It saves the replies, and facts are extracted in the background."""
        return self.shared_turn().extract()

    def prompt(
        self,
        messages: Sequence[MessageLikeRepresentation],
        model: LanguageModelLike | None = None,
        *,
        system: str | SystemMessage | None = None,
    ) -> list[AnyMessage]:
        """Gives a model node the messages to send. Do not put them in the state, since they hold recalled text.

        The first call in a turn saves the user's message, as any guardrail before it has left it, and carries out a
        request to forget.

        Args:
            messages: The state's messages, or any that the node has made, such as a brief.
            model: The chat model that will be called, with its tools bound. It sets the window, writes the summary of
                a long thread if the memory has no model, and gets cache markers if it takes them.
            system: The node's instructions. A system message at the head of `messages` does as well.

        Returns:
            A system message with the instructions, core blocks and profile, and then the messages that fit the
            window, with what was recalled at the head of the user's latest.

        Raises:
            ConfigurationError: The graph was not built with `compile`.
        """
        return self.prompt_for(messages, model, system, apart=False)

    aprompt = async_method(prompt)

    def prompt_for(
        self, messages: Sequence[Any], model: object, system: str | SystemMessage | None, *, apart: bool
    ) -> list[AnyMessage]:
        settings: dict[str, Any] = {}
        if isinstance(model, RunnableBinding):
            settings, model = dict(model.kwargs), model.bound
        request: ModelRequest[Any] = ModelRequest(
            model=model if isinstance(model, BaseChatModel) else None,  # type: ignore[arg-type]
            messages=list(messages),
            system_message=SystemMessage(system) if isinstance(system, str) else system,
            tools=settings.pop("tools", []),
            model_settings=settings,
            runtime=get_runtime(),
        )
        return self.shared_turn().prompt(request, apart=apart)

    def compile(
        self,
        builder: StateGraph[Any, Any, Any, Any],
        checkpointer: Checkpointer = None,
        *,
        store: BaseStore | None = None,
        **options: Any,
    ) -> Graph:
        """Compiles the graph. Its runs refuse another user's thread, and take turns on one.

        Args:
            builder: The graph. It gains keys named `memory_*`, which its state shows only as `memory_ids`.
            checkpointer: By default the memory's. False keeps no threads.
            store: By default a `MemoryStore` over the memory. LangGraph Server brings its own store and checkpointer.
            **options: Any other option of `StateGraph.compile`.

        Returns:
            A graph that is run like any other, with a `user_id` in its `configurable` or its context.

        Raises:
            ConfigurationError: The state has no `messages` with a reducer.
        """
        if not isinstance(builder.channels.get("messages"), BinaryOperatorAggregate | DeltaChannel):
            raise ConfigurationError(
                "Memory needs the conversation under `messages` in the graph's state, with a reducer. Base the state "
                "on MessagesState, or add `messages: Annotated[list, add_messages]` to it."
            )
        builder.channels |= {key: BinaryOperatorAggregate(cast(type, Any), _latest) for key in SAVED_KEYS}
        checkpointer, store = storage_for(self.memory, checkpointer, store)
        graph = builder.compile(checkpointer, store=store, **options)
        for node in graph.nodes.values():
            node.writers.append(_AfterNode())
        graph.stream_channels = [
            key for key in graph.stream_channels_list if key == "memory_ids" or key not in SAVED_KEYS
        ]
        return _NodesGraph.of(graph, self.memory, self._default_user, turn=self._turn)

    def shared_turn(self) -> SharedTurn:
        try:
            turn = get_config()["configurable"].get(TURN_KEY)
        except RuntimeError:
            turn = None
        if not isinstance(turn, SharedTurn) or turn.memory is not self.memory:
            raise ConfigurationError(
                "The memory nodes work only in a run of their own graph. Build it with nodes.compile(builder) in "
                "place of builder.compile()."
            )
        return turn


def _latest(_: Any, new: Any) -> Any:
    """Nodes that run side by side may each write one of memory's keys, which a plain key would refuse."""
    return new


class _AfterNode(Runnable[Any, Any]):
    """Calls `SharedTurn.after_node`. As one of a node's writers, it runs only once the node has returned."""

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        configurable = (config or {}).get("configurable", {})
        if isinstance(turn := configurable.get(TURN_KEY), SharedTurn):
            turn.after_node(configurable)
        return input

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self.invoke(input, config)


class _NodesGraph(GuardedGraph):
    """Gives each run its `SharedTurn`, unless the run is inside one already."""

    def __init__(self, *, turn: Turn, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.turn = turn

    def run(self, input: Any, config: RunnableConfig, options: dict[str, Any]) -> Generator[Any]:
        turn = None
        if not self._is_enclosed(config):
            paused = self._whole().get_state(config) if self._resumes(input, config) else None
            turn, config = self._begin(input, config, options, paused)
        try:
            yield from super().run(input, config, options)
        finally:
            if turn:
                turn.close()

    async def arun(self, input: Any, config: RunnableConfig, options: dict[str, Any]) -> AsyncGenerator[Any]:
        turn = None
        if not self._is_enclosed(config):
            paused = await self._whole().aget_state(config) if self._resumes(input, config) else None
            turn, config = self._begin(input, config, options, paused)
        try:
            async with aclosing(super().arun(input, config, options)) as parts:
                async for part in parts:
                    yield part
        finally:
            if turn:
                await shield(to_thread(turn.close))

    def _is_enclosed(self, config: RunnableConfig) -> bool:
        turn = self._configurable(config).get(TURN_KEY)
        return isinstance(turn, SharedTurn) and turn.memory is self.memory

    def _resumes(self, input: Any, config: RunnableConfig) -> bool:
        configurable = self._configurable(config)
        goes_on = input is None or isinstance(input, Command) or bool(configurable.get(CONFIG_KEY_RESUMING))
        return goes_on and self._is_saved(configurable)

    def _is_saved(self, configurable: dict[str, Any]) -> bool:
        saver = configurable.get(CONFIG_KEY_CHECKPOINTER, self.checkpointer)
        return isinstance(saver, BaseCheckpointSaver) and thread_of(configurable) is not None

    def _whole(self) -> Self:
        """A copy of the graph whose state shows memory's keys."""
        return self.copy({"stream_channels": ["messages", *SAVED_KEYS]})

    def _begin(
        self, input: Any, config: RunnableConfig, options: dict[str, Any], paused: StateSnapshot | None
    ) -> tuple[SharedTurn, RunnableConfig]:
        configurable = self._configurable(config)
        cached = [name for name, node in self.nodes.items() if node.cache_policy and self.cache]
        private = bool(options_of(configurable, options.get("context")).get("private"))
        is_saved = self._is_saved(configurable)
        turn = SharedTurn(
            self.memory, self.turn, configurable, input, paused, cached=cached, private=private, is_saved=is_saved
        )
        return turn, patch_configurable(config, {TURN_KEY: turn})

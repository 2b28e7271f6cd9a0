"""Adds memory to a graph that is compiled already, with no change to its code.

The graph is compiled again with two more nodes, and not put inside another. So its streams, interrupts and stored
threads stay as they were.
"""

from asyncio import to_thread
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_openai_messages
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.config import get_config
from langgraph.constants import START, TAG_HIDDEN
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Overwrite, Send

from factkeep.domain.errors import ConfigurationError
from factkeep.graph.agent_node import Graph
from factkeep.graph.nodes import MemoryNodes
from factkeep.graph.prompt import MEMORY_MESSAGE_ID
from factkeep.langgraph_internals import CONFIG_KEY_READ, TASKS
from factkeep.memory import Memory

RETRIEVE, EXTRACT = "memory_retrieve", "memory_extract"
# As `create_agent` and `create_react_agent` name theirs.
_PREBUILT_MODEL_NODES = ("model", "agent")


def with_memory(
    graph: Graph,
    memory: Memory | None = None,
    *,
    model_nodes: Sequence[str] | None = None,
    default_user: str | None = None,
    context_window: int | None = None,
) -> Graph:
    """A copy of `graph` that saves each turn, and shows memory to the nodes that call a model.

    Such a node finds one more message in `state["messages"]`, just before the user's latest. It holds all of memory's
    text, and is taken out again of whatever the node returns.

    Args:
        graph: A compiled `StateGraph` whose state has `messages`.
        memory: By default a `Memory` made from the settings.
        model_nodes: The nodes that pass the messages to a model, and the prebuilt agents that lack `MemoryMiddleware`
            and should have memory. It can be left out where there is no doubt, as in a plain tool loop.
        default_user: Whose memory a run uses if it names nobody. Without it, such a run is an error.
        context_window: In tokens. By default `FACTKEEP_CONTEXT_WINDOW`, else 64,000.

    Returns:
        A graph that is run as before, with a `user_id` in its `configurable` or its context.

    Raises:
        ConfigurationError: The state has no `messages`, or it is not clear which nodes call a model.
    """
    if not isinstance(graph, CompiledStateGraph):
        raise ConfigurationError(f"with_memory takes what StateGraph.compile() returns, not {type(graph).__name__}.")
    if "memory_scope" in graph.channels:
        raise ConfigurationError("This graph has memory already. To keep users' threads apart, use guard_threads.")
    nodes = MemoryNodes(memory, default_user=default_user, context_window=context_window)
    builder = _copy_of(graph.builder)
    for name in _model_nodes(graph, model_nodes):
        builder.nodes[name] = replace(builder.nodes[name], runnable=_showing_memory(graph, name, nodes))

    builder.add_node(RETRIEVE, nodes.retrieve)
    builder.edges = {(RETRIEVE if start == START else start, end) for start, end in builder.edges}
    builder.branches[RETRIEVE] = builder.branches.pop(START, {})
    # A deferred node waits until all others are done, however the graph ends.
    builder.add_node(EXTRACT, _last_of_all(graph, nodes.extract), defer=True)
    builder.add_edge(START, RETRIEVE).add_edge(RETRIEVE, EXTRACT)

    wrapped = nodes.compile(
        builder,
        graph.checkpointer or False,
        cache=graph.cache,
        interrupt_before=graph.interrupt_before_nodes,
        interrupt_after=graph.interrupt_after_nodes,
        debug=graph.debug,
        name=graph.name,
        transformers=graph.stream_transformers,
    )
    for name in (RETRIEVE, EXTRACT):
        wrapped.nodes[name].tags = [TAG_HIDDEN]
    return wrapped.copy({name: getattr(graph, name) for name in ("checkpointer", "store", "config", "step_timeout")})


def _copy_of(builder: StateGraph[Any, Any, Any, Any]) -> StateGraph[Any, Any, Any, Any]:
    schemas = {"input_schema": builder.input_schema, "output_schema": builder.output_schema}
    other = StateGraph[Any, Any, Any, Any](builder.state_schema, builder.context_schema, **schemas)
    for part in ("nodes", "edges", "waiting_edges", "branches", "schemas", "channels", "managed"):
        setattr(other, part, copy(getattr(builder, part)))
    return other


def _model_nodes(graph: Graph, named: Sequence[str] | None) -> Sequence[str]:
    specs = graph.builder.nodes
    others = [
        name for name, spec in specs.items() if not (isinstance(spec.runnable, ToolNode) or spec.is_error_handler)
    ]
    if named is None:
        plain = [name for name in others if not graph.nodes[name].subgraphs]
        if not plain or len(others) == 1 or "model" in plain:
            return ["model"] if "model" in plain else plain
        raise ConfigurationError(
            f"Say which of the nodes {others} call a model, as in model_nodes={plain[:1]}. Pass model_nodes=[] if "
            "only agents that have MemoryMiddleware do."
        )
    names = [named] if isinstance(named, str) else list(dict.fromkeys(named))
    if unknown := [name for name in names if name not in others]:
        raise ConfigurationError(f"model_nodes has {unknown[0]!r}, but the nodes that can call a model are {others}.")
    return names


def _showing_memory(graph: Graph, name: str, nodes: MemoryNodes) -> Any:
    """What runs in place of the node. In a prebuilt agent, it is the agent's own model node that changes."""
    runnable = graph.nodes[name].bound
    if not graph.nodes[name].subgraphs:
        return _ModelNode(runnable, nodes)
    if isinstance(runnable, CompiledStateGraph) and "memory_scope" not in runnable.channels:
        for inner in (inner for inner in _PREBUILT_MODEL_NODES if inner in runnable.nodes):
            changed = runnable.nodes[inner].copy({"bound": _showing_memory(runnable, inner, nodes)})
            return runnable.copy({"nodes": runnable.nodes | {inner: changed}})
    # Given to a whole subgraph, memory's text would go into its checkpoints.
    raise ConfigurationError(
        f"The node {name!r} runs another graph. Leave it out of model_nodes, and give that graph MemoryMiddleware or "
        "pass it through with_memory too."
    )


def _last_of_all(graph: Graph, extract: Callable[[Any], dict[str, Any]]) -> Any:
    """A deferred node starts together with other deferred nodes, and with those of a `Send`. Ours then waits again."""
    deferred = [name for name, spec in graph.builder.nodes.items() if spec.defer]
    others = [TASKS, *(trigger for name in deferred for trigger in graph.nodes[name].triggers)]

    def extract_last(state: Any) -> Any:
        read = get_config()["configurable"][CONFIG_KEY_READ]
        return Command(goto=EXTRACT) if read(others) else extract(state)

    return extract_last


class _ModelNode(Runnable[Any, Any]):
    """Runs a node on the prompt in place of the thread."""

    def __init__(self, node: Runnable[Any, Any], nodes: MemoryNodes) -> None:
        self._node = node
        self._nodes = nodes

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        view = _View(input, self._nodes)
        return view.restored(self._node.invoke(view.state, config, **kwargs))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        view = await to_thread(_View, input, self._nodes)
        return view.restored(await self._node.ainvoke(view.state, config, **kwargs))


class _View:
    """A node's state with the prompt in place of the thread, and the way back for what the node returns."""

    def __init__(self, state: Any, nodes: MemoryNodes) -> None:
        # The hook of `create_react_agent` may leave the model's messages under a key of their own.
        key = "llm_input_messages" if _get(state, "llm_input_messages") else "messages"
        if (thread := _get(state, key)) is None:
            node = get_config()["metadata"]["langgraph_node"]
            raise ConfigurationError(f"The node {node!r} is given no `messages`. Leave it out of model_nodes.")
        prompt = nodes.prompt_for(thread, None, None, apart=True)
        known = {one.id: (one, raw) for one, raw in zip(nodes.shared_turn().identified(thread), thread, strict=True)}
        self._originals: dict[int, Any] = {}
        """By `id`, what each message that is shown stands for: a message of the thread, or None."""
        self._shown: list[Any] = []
        for message in prompt:
            original, raw = known.get(message.id, (None, None))
            # A node that keeps its messages as plain dicts goes on getting dicts.
            as_dict = message is not original and thread and isinstance(thread[-1], dict)
            self._shown.append(
                raw if message is original else convert_to_openai_messages(message) if as_dict else message
            )
            self._originals[id(self._shown[-1])] = raw
        self.state = _replaced(state, key, list(self._shown))

    def restored(self, output: Any) -> Any:
        """A node may return the messages that it was given, ask to remove them, or send them on."""
        if id(output) in self._originals:
            return self._originals[id(output)]
        if isinstance(output, BaseMessage):
            return None if output.id == MEMORY_MESSAGE_ID else output
        if type(output) in (list, tuple):
            parts = ((part, self.restored(part)) for part in output)
            return type(output)(new for old, new in parts if new is not None or old is None)
        if isinstance(output, Command):
            return replace(output, update=self.restored(output.update), goto=self.restored(output.goto))
        if isinstance(output, Overwrite):
            return Overwrite(self.restored(output.value))
        if isinstance(output, Send):
            output = copy(output)
            output.arg = self.restored(output.arg)
        elif type(output) is dict:
            return {key: self.restored(value) for key, value in output.items()}
        elif (messages := _get(output, "messages")) is not None:
            return _replaced(output, "messages", self.restored(messages))
        return output


def _get(state: Any, key: str) -> Any:
    """A state is a dict, a dataclass or a pydantic model."""
    return state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)


def _replaced(state: Any, key: str, value: object) -> Any:
    if isinstance(state, Mapping):
        return {**state, key: value}
    other = copy(state)
    object.__setattr__(other, key, value)
    return other

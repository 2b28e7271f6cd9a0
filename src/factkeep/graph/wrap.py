"""Adds memory to a graph that is compiled already, with no change to its code.

The graph is compiled again with two more nodes, and not put inside another. So its streams, interrupts and stored
threads stay as they were.
"""

from asyncio import to_thread
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from langchain_core.messages import AnyMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.config import get_config
from langgraph.constants import START, TAG_HIDDEN
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from factkeep.domain.errors import ConfigurationError
from factkeep.graph.agent_node import Graph
from factkeep.graph.langgraph_internals import CONFIG_KEY_READ
from factkeep.graph.nodes import MemoryNodes
from factkeep.memory import Memory

RETRIEVE, EXTRACT = "memory_retrieve", "memory_extract"


def with_memory(
    graph: Graph,
    memory: Memory | None = None,
    *,
    model_nodes: Sequence[str] | None = None,
    default_user: str | None = None,
    context_window: int | None = None,
) -> Graph:
    """A copy of `graph` that saves each turn, and shows memory to the nodes that call a model.

    Such a node finds two more messages in `state["messages"]`, neither of which reaches the thread: a system message
    at the head, and what was recalled just before the user's latest message.

    Args:
        graph: A compiled `StateGraph` whose state has `messages`.
        memory: By default a `Memory` made from the settings.
        model_nodes: The nodes that pass the messages to a model. By default it is the node called "model", or else the
            only one that is neither a `ToolNode` nor an agent. An agent gets memory from `MemoryMiddleware` instead.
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
    builder, shown = _copy_of(graph.builder), _model_nodes(graph, model_nodes)
    for name in shown:
        builder.nodes[name] = replace(builder.nodes[name], runnable=_ModelNode(builder.nodes[name].runnable, nodes))

    builder.add_node(RETRIEVE, nodes.retrieve)
    builder.edges = {(RETRIEVE if start == START else start, end) for start, end in builder.edges}
    builder.branches[RETRIEVE] = builder.branches.pop(START, {})
    # A deferred node waits until all others are done, however the graph ends.
    builder.add_node(EXTRACT, _after_deferred_nodes(graph, nodes.extract), defer=True)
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
    for name in shown:
        # A cache would give one user's reply to another who says the same.
        wrapped.nodes[name].cache_policy = None
    return wrapped.copy({name: getattr(graph, name) for name in ("checkpointer", "store", "config", "step_timeout")})


def _copy_of(builder: StateGraph[Any, Any, Any, Any]) -> StateGraph[Any, Any, Any, Any]:
    schemas = {"input_schema": builder.input_schema, "output_schema": builder.output_schema}
    other = StateGraph[Any, Any, Any, Any](builder.state_schema, builder.context_schema, **schemas)
    for part in ("nodes", "edges", "waiting_edges", "branches", "schemas", "channels", "managed"):
        setattr(other, part, copy(getattr(builder, part)))
    return other


def _model_nodes(graph: Graph, named: Sequence[str] | None) -> Sequence[str]:
    specs = graph.builder.nodes
    plain = [
        name
        for name, spec in specs.items()
        if not (graph.nodes[name].subgraphs or isinstance(spec.runnable, ToolNode) or spec.is_error_handler)
    ]
    if named is None:
        if "model" in plain or len(plain) < 2:
            return ["model"] if "model" in plain else plain
        raise ConfigurationError(f"Say which of the nodes {plain} call a model, as in model_nodes={plain[:1]}.")
    for name in [named] if isinstance(named, str) else named:
        if name not in specs:
            raise ConfigurationError(f"model_nodes has {name!r}, but the graph's nodes are {list(specs)}.")
        if name not in plain:
            # A subgraph would write the recalled text to its checkpoints.
            raise ConfigurationError(
                f"The node {name!r} runs tools or an agent. Leave it out of model_nodes, and give an agent "
                "MemoryMiddleware."
            )
    return [named] if isinstance(named, str) else list(dict.fromkeys(named))


def _after_deferred_nodes(graph: Graph, extract: Callable[[Any], dict[str, Any]]) -> Any:
    """The graph's own deferred nodes start together with ours, which then has to wait for another round."""
    deferred = [name for name, spec in graph.builder.nodes.items() if spec.defer]
    triggers = [trigger for name in deferred for trigger in graph.nodes[name].triggers]

    def extract_last(state: Any) -> Any:
        read = get_config()["configurable"][CONFIG_KEY_READ]
        return Command(goto=EXTRACT) if read(triggers) else extract(state)

    return extract_last


class _ModelNode(Runnable[Any, Any]):
    """Runs a node on the prompt in place of the thread."""

    def __init__(self, node: Any, nodes: MemoryNodes) -> None:
        self._node: Runnable[Any, Any] = node
        self._nodes = nodes

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        prompt = self._prompt(input)
        return _without(prompt, self._node.invoke(_with_messages(input, list(prompt)), config, **kwargs))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        prompt = await to_thread(self._prompt, input)
        return _without(prompt, await self._node.ainvoke(_with_messages(input, list(prompt)), config, **kwargs))

    def _prompt(self, state: Any) -> list[AnyMessage]:
        if (messages := _messages_of(state)) is None:
            node = get_config()["metadata"]["langgraph_node"]
            raise ConfigurationError(f"The node {node!r} is given no `messages`. Leave it out of model_nodes.")
        return self._nodes.prompt_for(messages, None, None, apart=True)


def _without(prompt: Sequence[AnyMessage], output: Any) -> Any:
    """A node may return all of the messages that it was given, with its reply after them."""
    if isinstance(output, list | tuple):
        return [_without(prompt, part) for part in output]
    if isinstance(output, Command):
        return replace(output, update=_without(prompt, output.update)) if _messages_of(output.update) else output
    if not isinstance(messages := _messages_of(output), list):
        return output
    given = set(map(id, prompt))
    return _with_messages(output, [message for message in messages if id(message) not in given])


def _messages_of(state: Any) -> Any:
    return state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", None)


def _with_messages(state: Any, messages: list[Any]) -> Any:
    """A state is a dict, a dataclass or a pydantic model."""
    if isinstance(state, Mapping):
        return {**state, "messages": messages}
    other = copy(state)
    object.__setattr__(other, "messages", messages)
    return other

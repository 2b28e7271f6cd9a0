"""Tells the user's words from one agent's brief to another, and finds whose turn a sub-agent is working on.

A brief has the role "user" too. So in a run that another graph has started, a message counts as the user's only if
the outermost graph holds it as theirs.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import Any, Self

from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.channels import UntrackedValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.constants import START
from typing_extensions import TypedDict

from factkeep.facts.speech import is_from_user
from factkeep.graph.claim import claim_of, enclosing_turn
from factkeep.langgraph_internals import CONFIG_KEY_READ

_INHERITED = ("memory_scope", "memory_options", "memory_left")
_CHECKPOINTS_READ = 64


class Caller(TypedDict):
    """What a run knows of the graph that started it. It shows in streams and traces, so it holds no text."""

    said: list[str]
    """The ids of the user's messages, and digests of their texts."""
    question: str | None
    """The id of the user's latest message."""
    turn: dict[str, Any]
    """The caller's scope, options and abandoned branches, if it has memory itself."""
    only_helps: bool
    """The run saves nothing, whatever it is given. This is true of any run that a tool starts."""
    is_enclosed: bool
    """A graph above has the memory nodes, and saves the turn."""


class CallerChannel(UntrackedValue[Caller]):
    """A state key that fills itself when a run begins, the one moment at which the caller's state can be read."""

    def from_checkpoint(self, checkpoint: Caller) -> Self:
        channel = super().from_checkpoint(checkpoint)
        if caller := current_caller():
            channel.update([caller])
        return channel


def current_caller() -> Caller | None:
    """For a run that is about to begin, the node or tool that is starting it."""
    configurable = (var_child_runnable_config.get() or {}).get("configurable", {})
    if CONFIG_KEY_READ not in configurable:
        return None
    path, outer = configurable["checkpoint_ns"].split("|"), enclosing_turn(configurable)
    turn = {key: outer.state.get(key) if outer else read_key(configurable, key) for key in _INHERITED}
    is_tool = any(part.startswith("tools:") for part in path)
    caller = Caller(said=[], question=None, turn=turn, only_helps=is_tool, is_enclosed=bool(outer))
    if outer:
        outer.attach(configurable)
        return caller | {"said": _marks(outer.user_messages())}
    if is_tool or turn["memory_scope"]:
        return caller
    # The input of an `@entrypoint` stays readable, and that of a graph is known if it has been guarded.
    claim = claim_of(configurable)
    caller["said"] = list(claim.said) if claim else []
    if len(path) == 1:
        held = list(filter(is_from_user, messages_in({"messages": read_key(configurable, "messages") or []})))
        caller["said"] += [*_marks(held), *digests_in(read_key(configurable, START))]
        caller["question"] = held[-1].id if held else None
    return caller


def read_key(configurable: Mapping[str, Any], key: str) -> Any:
    """The latest value of a key in the state of the task's graph, or None."""
    try:
        return configurable[CONFIG_KEY_READ]([key]).get(key)
    except KeyError:
        return None


def briefs_in(messages: Sequence[BaseMessage], caller: Caller) -> list[str]:
    """The ids of the messages that have the user's role, and are not the user's."""
    said = set(caller["said"])
    return [str(m.id) for m in messages if is_from_user(m) and m.id not in said and _digest(m.text) not in said]


def messages_in(input: Any) -> Sequence[BaseMessage]:
    """The messages in a run's input. Input of any other shape is for the graph itself to make sense of."""
    given = input.get("messages", []) if isinstance(input, dict) else getattr(input, "messages", [])
    try:
        return convert_to_messages(given if isinstance(given, list) else [given])
    except (ValueError, NotImplementedError):
        return []


def strings_in(input: Any) -> list[str]:
    """A run's input if it is a string, or those of its values that are."""
    return [value for value in (input.values() if isinstance(input, dict) else [input]) if isinstance(value, str)]


def digests_in(input: Any) -> list[str]:
    """Digests of what the user may have typed in a run's input: its messages, and its strings."""
    messages = messages_in({"messages": input} if isinstance(input, list) else input)
    texts = [*strings_in(input), *(m.text for m in messages if is_from_user(m))]
    return list(map(_digest, texts))


def _marks(messages: Iterable[BaseMessage]) -> list[str]:
    return [mark for message in messages for mark in (message.id, _digest(message.text)) if mark]


def _digest(text: str) -> str:
    return blake2b(text.strip().encode(errors="replace"), digest_size=8).hexdigest()


def turn_resumed(
    caller: Caller | None, configurable: Mapping[str, Any], saver: BaseCheckpointSaver[Any] | None
) -> Mapping[str, Any]:
    """For a run that names nobody, the thread's last turn, if the run only continues or repeats that turn."""
    claim = claim_of(configurable)
    resumes = claim is not None and claim.scope is None
    if not (resumes or caller) or not saver:
        return {}
    # This one lists its checkpoints by subgraph, where the others give the newest first.
    limit = None if isinstance(saver, InMemorySaver) else _CHECKPOINTS_READ
    last: Mapping[str, Any] = {}
    with suppress(NotImplementedError):  # Some checkpointers have async methods only.
        saved = saver.list({"configurable": {"thread_id": str(configurable["thread_id"])}}, limit=limit)
        turns = {one.checkpoint["id"]: one.checkpoint["channel_values"] for one in saved}
        last = next((turns[id] for id in sorted(turns, reverse=True) if turns[id].get("memory_scope")), {})
    # A graph that is not guarded does not say that it has resumed. The sign is that the user has said nothing since.
    same_question = caller and caller["question"] and caller["question"] == last.get("memory_question")
    return last if resumes or same_question else {}

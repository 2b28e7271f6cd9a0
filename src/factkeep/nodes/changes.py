"""Carries state into the agent and back, so that no reducer sees the same update twice."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage
from langgraph.channels import BinaryOperatorAggregate, DeltaChannel
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Overwrite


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
        elif key != "messages" and not _same(before[key], value):
            update[key] = Overwrite(value) if _reduces(channels[key]) else value  # type: ignore[assignment]
    return update


def _edits(before: Sequence[BaseMessage], after: Sequence[BaseMessage]) -> list[BaseMessage]:
    old, new = {m.id: m for m in before}, {m.id: m for m in after}
    if list(new) != [id for id in old | new if id in new]:
        return [RemoveMessage(id=REMOVE_ALL_MESSAGES), *after]
    removed = [RemoveMessage(id=id) for id in old if id and id not in new]
    return [*removed, *(message for message in after if not _same(old.get(message.id), message))]


def _reduces(channel: object) -> bool:
    return isinstance(channel, BinaryOperatorAggregate | DeltaChannel)


def _same(one: object, other: object) -> bool:
    try:
        return one is other or bool(one == other)
    except ValueError:  # Arrays and data frames compare element by element.
        return False

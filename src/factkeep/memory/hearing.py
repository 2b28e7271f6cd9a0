"""Sorts a thread into what the user said and what only passed through it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from factkeep.domain.pastes import pasted
from factkeep.domain.results import Hit
from factkeep.gate.trust import Words, is_bystander, words_of
from factkeep.paging.speech import is_speech, is_users

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

OWN = "factkeep:own"
"""The `artifact` of a tool result that holds no foreign text."""
COPY = "factkeep:copy"
"""The `artifact` of a tool result that may, but only repeats what memory has already."""


def is_foreign(message: BaseMessage) -> bool:
    """Whether the message may hold words that are neither the user's nor the assistant's."""
    if message.type == "tool":
        return not is_marked(message, OWN)
    if message.type == "human" and (message.name or not is_speech(message) or pasted(message.text)):
        return True
    # An attachment, or the result of a tool that the provider ran.
    kinds = (block.get("type", "") for block in message.content if isinstance(block, dict))
    return any(
        kind != "text" if message.type == "human" else kind.endswith(("_result", "search_call")) for kind in kinds
    )


def is_marked(message: BaseMessage, *marks: str) -> bool:
    artifact = getattr(message, "artifact", None)
    return isinstance(artifact, str) and artifact in marks


def is_foreign_hit(hit: Hit) -> bool:
    said_by_others = hit.kind in ("passage", "note") or hit.author not in ("user", "assistant") or hit.space is not None
    return said_by_others or (hit.kind == "message" and hit.author != "assistant" and bool(pasted(hit.text)))


def since(messages: Sequence[BaseMessage], id: str | None) -> Sequence[BaseMessage]:
    """The messages that follow `id`, or all if it is not among them."""
    return messages[next((end for end in range(len(messages), 0, -1) if id and messages[end - 1].id == id), 0) :]


def by_user(messages: Sequence[BaseMessage], user_id: str, seen: str | None = None) -> list[bool]:
    """For each message, whether the user wrote it. A thread's only voice is theirs, whatever its name.

    What follows `seen` came during the turn, so a tool or a middleware wrote it. In earlier turns, the sign of
    that is that it follows a tool's result.
    """
    several = len({message.name for message in messages if is_users(message)}) > 1
    given = len(messages) - len(since(messages, seen)) or len(messages)
    opening = max((index for index in range(given) if messages[index].type != "human"), default=0)
    own, after_tool = [], False
    for index, message in enumerate(messages):
        after_tool = message.type == "tool" or (after_tool and message.type == "human")
        added = index >= given or (after_tool and index < opening)
        own.append(is_users(message) and not added and not (several and is_bystander(message.name, user_id)))
    return own


def words_in(messages: Sequence[BaseMessage], own: Sequence[bool], also_read: Sequence[str] = ()) -> Words:
    spoken = [
        (is_own, str(message.text))
        for message, is_own in zip(messages, own, strict=True)
        if message.type != "system" and not is_marked(message, OWN)
    ]
    # What a picture or a file says cannot be read here, so the foreign side is never left empty.
    return words_of([(False, "\n".join(["…", *also_read])), *spoken])

"""Reads the messages that a caller hands to `add`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeAlias
from uuid import uuid4

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.inputs import Metadata, checked_id, clean_text
from factkeep.domain.items import Message, Origin
from factkeep.domain.scope import Place
from factkeep.models.reasoning import without_reasoning

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

MessageLike: TypeAlias = "str | Mapping[str, Any] | tuple[str, str] | BaseMessage"
Messages: TypeAlias = "MessageLike | Iterable[MessageLike]"

_TEXT_BLOCKS = ("text", "input_text", "output_text")
# None: instructions to a model, which nobody said to anybody.
_ORIGINS: dict[str, Origin | None] = {
    **dict.fromkeys(("user", "human", "humanmessagechunk"), "user"),
    **dict.fromkeys(("assistant", "ai", "aimessagechunk"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
    "document": "document",
    **dict.fromkeys(("system", "developer"), None),
}


def drafts_of(
    messages: Messages, *, place: Place, thread_id: str | None, at: datetime, metadata: Metadata
) -> list[Message]:
    """The messages that have text, with keys still to be given. Of two with one id, the later text stands."""
    drafts: dict[str, Message] = {}
    for number, given in enumerate(_listed(messages), start=1):
        label = f"message {number}"
        role, content, id, name = _fields(given, label)
        if not isinstance(role, str) or role.strip().lower() not in _ORIGINS:
            raise InvalidInputError(
                f"{label} has the role {role!r:.40}. Use user, assistant, tool, document or system, "
                "and put a speaker's name in `name`."
            )
        origin, text = _ORIGINS[role.strip().lower()], _text(content, label)
        text = clean_text(without_reasoning(text) if origin == "assistant" else text, label)
        if origin and text:
            source_id = uuid4().hex if id is None else checked_id(str(id), f"The id of {label}")
            speaker = checked_id(name, f"The name of {label}") if name else None
            drafts[source_id] = Message(0, text, at, origin, source_id, thread_id, speaker, place, metadata)
    return list(drafts.values())


def _listed(messages: object) -> Iterable[object]:
    one = isinstance(messages, str | bytes | Mapping) or hasattr(messages, "content") or _is_pair(messages)
    return [messages] if one or not isinstance(messages, Iterable) else messages


def _is_pair(given: object) -> bool:
    return isinstance(given, tuple) and len(given) == 2 and isinstance(given[0], str) and given[0] in _ORIGINS


def _fields(given: Any, label: str) -> tuple[object, object, object, object]:
    if isinstance(given, str):
        return "user", given, None, None
    if _is_pair(given):
        return given[0], given[1], None, None
    if isinstance(given, Mapping) and ("content" in given or "tool_calls" in given):
        return given.get("role", given.get("type")), given.get("content"), given.get("id"), given.get("name")
    if hasattr(given, "content") and hasattr(given, "type"):
        return getattr(given, "role", given.type), given.content, given.id, given.name
    raise InvalidInputError(
        f"{label} must be a string, a dict with `role` and `content`, or a LangChain message, "
        f"not this {type(given).__name__}."
    )


def _text(content: object, label: str) -> str:
    """The text of a message's content, without its images, files, reasoning and tool calls."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise InvalidInputError(f"The content of {label} must be a string or a list of content blocks.")
    texts = (
        block.get("text") if isinstance(block, Mapping) and block.get("type") in _TEXT_BLOCKS else block
        for block in content
    )
    return "\n".join(text for text in texts if isinstance(text, str))

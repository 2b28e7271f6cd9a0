"""ChatGPT's data export: each conversation is a tree of nodes, of which one branch was on screen."""

import re
from collections.abc import Iterator
from itertools import count
from typing import Any

from pydantic import AliasChoices, AliasPath, Field

from factkeep.interchange.files import File, members
from factkeep.interchange.formats import shapes
from factkeep.interchange.formats.shapes import LenientModel, LowercaseStr, Time
from factkeep.interchange.records import Record, Skipped, SourceMessage, SourceThread

# ChatGPT puts markup between private-use characters. It is dropped, except that "entity" markup holds words of the
# reply.
_MARKUP = re.compile("\ue200([^\ue200\ue201]*)\ue201|[\ue200-\ue206]|【\\d{1,9}(?::\\d{1,9})?†[^】【]{0,200}】")
_ENTITY = re.compile('entity\ue202\\["[^"]*", ?"([^"]*)"')
_TRANSCRIPT = "audio_transcription"
_NOT_SPEECH = {
    **dict.fromkeys(("thoughts", "reasoning_recap"), shapes.REASONING),
    **dict.fromkeys(("code", "execution_output", "tether_quote", "sonic_webpage"), shapes.TOOLS),
    **dict.fromkeys(("tether_browsing_display", "system_error"), shapes.TOOLS),
    "model_editable_context": shapes.HIDDEN,
}


class _Content(LenientModel):
    content_type: LowercaseStr = "text"
    parts: list[Any] = Field(default_factory=list)
    user_profile: str = ""
    user_instructions: str = ""


class _Flags(LenientModel):
    is_visually_hidden_from_conversation: bool = False
    is_user_system_message: bool = False
    attachments: list[Any] = Field(default_factory=list)


class _Message(LenientModel):
    role: LowercaseStr = Field(validation_alias=AliasPath("author", "role"))
    create_time: Time = None
    recipient: LowercaseStr = "all"
    content: _Content = Field(default_factory=_Content)
    metadata: _Flags = Field(default_factory=_Flags)


class _Node(LenientModel):
    parent: str | None = None
    message: Any = None


class _Conversation(LenientModel):
    id: str = Field(validation_alias=AliasChoices("conversation_id", "id"))
    title: str = ""
    create_time: Time = None
    update_time: Time = None
    mapping: dict[str, _Node]
    current_node: str | None = None
    is_do_not_remember: bool = False


def recognises(key: str, value: object) -> bool:
    return key in shapes.CONVERSATIONS and isinstance(value, dict) and "mapping" in value


def read(file: File) -> Iterator[Record]:
    numbers = count(1)
    for key, value in members(file):
        if key not in shapes.CONVERSATIONS:
            yield from shapes.unread(file.name, key, value)
            continue
        where = f"{file.name}, conversation {next(numbers)}"
        conversation = _Conversation.of(value, where)
        if isinstance(conversation, Skipped):
            yield conversation
        elif conversation.is_do_not_remember:
            yield Skipped('conversations marked "do not remember"', where)
        else:
            yield from _conversation(conversation, where)


def _conversation(conversation: _Conversation, where: str) -> Iterator[Record]:
    nodes = conversation.mapping
    messages = {id: _Message.of(node.message, f"{where}, node {id}") for id, node in nodes.items() if node.message}
    if not messages:
        yield Skipped(shapes.NO_MESSAGES, where)
        return
    times = {id: message.create_time for id, message in messages.items() if isinstance(message, _Message)}
    shown = shapes.branch({id: node.parent for id, node in nodes.items()}, times, conversation.current_node)
    yield from [Skipped(shapes.ABANDONED, where)] * len(messages.keys() - set(shown))

    at = conversation.create_time or conversation.update_time
    imported, tainted = [], False
    for id in filter(messages.__contains__, shown):
        message = messages[id]
        if isinstance(message, Skipped):
            yield message
            continue
        tainted = tainted or message.role in ("tool", "function") or bool(message.metadata.attachments)
        yield from [Skipped(shapes.ATTACHMENTS, where)] * _attachments(message)
        if message.content.content_type == "user_editable_context":
            instructions = _custom_instructions(message.content, at)
            yield instructions if instructions.messages else Skipped(shapes.EMPTY, where)
        elif why := _reason_to_skip(message):
            yield Skipped(why, where)
        elif not (text := _text(message.content)):
            yield Skipped(shapes.EMPTY, where)
        else:
            imported.append(
                SourceMessage(id, "user" if message.role == "user" else "assistant", text, message.create_time, tainted)
            )
    yield SourceThread(f"chatgpt:{conversation.id}", imported, conversation.title.strip() or "Untitled", at)


def _reason_to_skip(message: _Message) -> str | None:
    kind = message.content.content_type
    if message.recipient != "all":
        return shapes.TOOLS
    if message.role not in ("user", "assistant"):
        return shapes.why_not_speech(message.role)
    if message.metadata.is_visually_hidden_from_conversation or message.metadata.is_user_system_message:
        return shapes.HIDDEN
    return None if kind in ("text", "multimodal_text") else _NOT_SPEECH.get(kind, shapes.UNKNOWN)


def _attachments(message: _Message) -> int:
    """An uploaded picture is both an attachment and a part, and a generated one is only a part."""
    others = (part for part in message.content.parts if isinstance(part, dict))
    return max(len(message.metadata.attachments), sum(part.get("content_type") != _TRANSCRIPT for part in others))


def _text(content: _Content) -> str:
    parts = (
        part.get("text") if isinstance(part, dict) and part.get("content_type") == _TRANSCRIPT else part
        for part in content.parts
    )
    return _MARKUP.sub(_markup_text, "\n".join(part for part in parts if isinstance(part, str))).strip()


def _markup_text(markup: re.Match[str]) -> str:
    entity = _ENTITY.match(markup[1] or "")
    return entity[1] if entity else ""


def _custom_instructions(content: _Content, at: Time) -> SourceThread:
    """Custom instructions start many conversations. Each wording is kept once, as a passage and not an instruction."""
    passages = shapes.passages(content.user_profile, content.user_instructions)
    return SourceThread("chatgpt:custom-instructions", passages, "Custom instructions", at)

"""Claude's data export: conversations whose list of messages holds every branch, and Claude's own memory."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from pydantic import ConfigDict, Field

from factkeep.interchange.files import File, members
from factkeep.interchange.formats import shapes
from factkeep.interchange.formats.shapes import LenientModel, LowercaseStr, Time
from factkeep.interchange.records import Record, Skipped, SourceMessage, SourceThread

_BLANK = "empty memories"
_SPOKEN = ("text", "voice_note")
_NOT_SPEECH = {
    "thinking": shapes.REASONING,
    **dict.fromkeys(("tool_use", "tool_result"), shapes.TOOLS),
    **dict.fromkeys(("token_budget", "injected_prompt_block"), shapes.HIDDEN),
}


class _Block(LenientModel):
    type: LowercaseStr = ""
    text: Any = None


class _Link(LenientModel):
    uuid: str
    parent_message_uuid: str | None = None
    created_at: Time = None


class _Message(_Link):
    sender: LowercaseStr
    text: str = ""
    content: list[_Block] = Field(default_factory=list)
    attachments: list[Any] = Field(default_factory=list)
    files: list[Any] = Field(default_factory=list)


class _Conversation(LenientModel):
    uuid: str
    name: str = ""
    created_at: Time = None
    chat_messages: list[Any]
    current_leaf_message_uuid: str | None = None


class _Memories(LenientModel):
    model_config = ConfigDict(extra="allow")

    conversations_memory: str = ""
    project_memories: dict[str, str] = Field(default_factory=dict)
    memory_files: list[Any] = Field(default_factory=list)


class _MemoryFile(LenientModel):
    path: str = ""
    content: str
    updated_at: Time = None


def recognises(key: str, value: object) -> bool:
    return key in shapes.CONVERSATIONS and isinstance(value, dict) and ("chat_messages" in value or _is_memory(value))


def read(file: File) -> Iterator[Record]:
    numbers = count(1)
    for key, value in members(file):
        if key not in shapes.CONVERSATIONS:
            yield from shapes.unread(file.name, key, value)
        elif _is_memory(value):
            memories = _Memories.of(value, file.name)
            yield from _memories(memories, file.name) if isinstance(memories, _Memories) else [memories]
        else:
            where = f"{file.name}, conversation {next(numbers)}"
            conversation = _Conversation.of(value, where)
            yield from _conversation(conversation, where) if isinstance(conversation, _Conversation) else [conversation]


def _is_memory(value: object) -> bool:
    return isinstance(value, dict) and not value.keys().isdisjoint(_Memories.model_fields)


def _conversation(conversation: _Conversation, where: str) -> Iterator[Record]:
    if not conversation.chat_messages:
        yield Skipped(shapes.NO_MESSAGES, where)
        return
    # A message that cannot be read still links its neighbours.
    links: dict[str, _Link] = {}
    given: dict[str, object] = {}
    for number, value in enumerate(conversation.chat_messages, start=1):
        link = _Link.of(value, f"{where}, message {number}")
        if isinstance(link, Skipped):
            yield link
        else:
            yield from [Skipped(shapes.ABANDONED, where)] * (link.uuid in links)
            links[link.uuid], given[link.uuid] = link, value
    shown = _visible_branch(links, conversation.current_leaf_message_uuid)
    yield from [Skipped(shapes.ABANDONED, where)] * (len(links) - len(shown))

    imported, tainted = [], False
    for id in shown:
        message = _Message.of(given[id], f"{where}, message {id}")
        if isinstance(message, Skipped):
            yield message
            continue
        others = [_NOT_SPEECH.get(block.type, shapes.UNKNOWN) for block in message.content if block.type not in _SPOKEN]
        others += [shapes.ATTACHMENTS] * max(len(message.attachments), len(message.files))
        yield from (Skipped(why, where) for why in others)
        tainted = tainted or shapes.TOOLS in others or shapes.ATTACHMENTS in others
        if message.sender not in ("human", "assistant"):
            yield Skipped(shapes.why_not_speech(message.sender), where)
        elif not (text := _text(message)):
            yield Skipped(shapes.EMPTY, where)
        else:
            imported.append(
                SourceMessage(
                    id, "user" if message.sender == "human" else "assistant", text, message.created_at, tainted
                )
            )
    yield SourceThread(
        f"claude:{conversation.uuid}", imported, conversation.name.strip() or "Untitled", conversation.created_at
    )


def _visible_branch(links: dict[str, _Link], leaf: str | None) -> list[str]:
    # A message that names no parent, or one that the export lacks, follows the one before it.
    parents = {
        id: link.parent_message_uuid if link.parent_message_uuid in links or _is_root(link) else before
        for (id, link), before in zip(links.items(), [None, *links], strict=False)
    }
    return shapes.branch(parents, {id: link.created_at for id, link in links.items()}, leaf)


def _is_root(link: _Link) -> bool:
    return link.parent_message_uuid == "00000000-0000-4000-8000-000000000000"


def _text(message: _Message) -> str:
    # The flat text also holds reasoning, and placeholders where tools ran.
    texts = [block.text for block in message.content if block.type in _SPOKEN] if message.content else [message.text]
    return "\n\n".join(text.strip() for text in texts if isinstance(text, str) and text.strip())


def _memories(memories: _Memories, name: str) -> Iterator[Record]:
    """A model wrote these, so they are stored as passages to search and not as the user's statements."""

    def passage(text: str, where: str, at: Time = None, title: str = "") -> Record:
        found = shapes.passages(f"{title}\n{text}" if title else text, at=at)
        return SourceThread("claude:memory", found, "Claude's memory") if text.strip() else Skipped(_BLANK, where)

    if "conversations_memory" in memories.model_fields_set:
        yield passage(memories.conversations_memory, name)
    yield from (passage(text, f"{name}, project {id:.80}") for id, text in memories.project_memories.items())
    for number, value in enumerate(memories.memory_files, start=1):
        file = _MemoryFile.of(value, where := f"{name}, memory file {number}")
        yield file if isinstance(file, Skipped) else passage(file.content, where, file.updated_at, file.path)
    for key, value in (memories.model_extra or {}).items():
        yield from shapes.unread(name, key, value)

"""Claude's data export: conversations whose list of messages holds every branch, and Claude's own memory."""

from collections.abc import Iterator
from typing import Any

from pydantic import Field

from factkeep.interchange.files import File, members
from factkeep.interchange.formats import shapes
from factkeep.interchange.formats.shapes import LenientModel, LowercaseStr, Time
from factkeep.interchange.records import Record, Skipped, SourceMessage, SourceThread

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
    conversations_memory: str = ""
    project_memories: dict[str, str] = Field(default_factory=dict)


def recognises(key: str, value: object) -> bool:
    return not key and isinstance(value, dict) and ("chat_messages" in value or _is_memory(value))


def read(file: File) -> Iterator[Record]:
    for number, (_, value) in enumerate(members(file), start=1):
        where = f"{file.name}, conversation {number}"
        record = _Memories.of(value, file.name) if _is_memory(value) else _Conversation.of(value, where)
        if isinstance(record, _Conversation):
            yield from _conversation(record, where)
        else:
            yield _summaries(record) if isinstance(record, _Memories) else record


def _is_memory(value: object) -> bool:
    return isinstance(value, dict) and not value.keys().isdisjoint(_Memories.model_fields)


def _conversation(conversation: _Conversation, where: str) -> Iterator[Record]:
    # A message that cannot be read still links its neighbours.
    links: dict[str, _Link] = {}
    given: dict[str, object] = {}
    for number, value in enumerate(conversation.chat_messages, start=1):
        link = _Link.of(value, f"{where}, message {number}")
        if isinstance(link, Skipped):
            yield link
        else:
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
        others += ["attachments"] * len(message.attachments or message.files)
        yield from (Skipped(why, where) for why in others)
        tainted = tainted or shapes.TOOLS in others or "attachments" in others
        if message.sender not in ("human", "assistant"):
            yield Skipped(shapes.HIDDEN, where)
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


def _summaries(memories: _Memories) -> SourceThread:
    """A model wrote these summaries, so they are stored as passages to search and not as the user's statements."""
    passages = shapes.passages(memories.conversations_memory, *memories.project_memories.values())
    return SourceThread("claude:memory", passages, "Claude's memory")

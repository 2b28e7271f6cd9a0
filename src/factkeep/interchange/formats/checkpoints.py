"""The threads of a LangGraph checkpointer: their `messages`, each dated by the checkpoint that first held it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from factkeep.facts.speech import is_notice
from factkeep.interchange.formats import shapes
from factkeep.interchange.records import Record, Skipped, SourceMessage, SourceThread

_CHANNEL = "messages"
_ATTACHED = ("image", "image_url", "file", "document", "audio", "input_audio", "video")
_UNREADABLE = "threads that cannot be decoded (if they are encrypted, pass the saver itself to import_from)"


def read(saver: BaseCheckpointSaver[Any], thread_id: str, user: str, *, unnamed: bool) -> list[Record]:
    """Reads a thread if its runs named only `user` or, with `unnamed`, named no user at all."""
    where = f"thread {thread_id}"
    users: set[str] = set()
    found: dict[str, tuple[tuple[int, int], datetime | None, BaseMessage]] = {}
    try:
        for age, (saved, messages) in enumerate(_states(saver, thread_id)):
            users |= _users(saved)
            if users - {user}:
                return [Skipped("threads of other users", where)]
            at = shapes.parse_time(saved.checkpoint["ts"])
            # Checkpoints come newest first, so a message keeps its latest text with its earliest position and date.
            for position, (id, message) in enumerate(_with_ids(messages)):
                found[id] = (-age, position), at, found[id][2] if id in found else message
        ordered = sorted(found.items(), key=lambda entry: entry[1][0])
        records = list(_records(thread_id, [(id, at, message) for id, (_, at, message) in ordered]))
    except (NotImplementedError, ValueError, LookupError, TypeError, AttributeError):
        return [Skipped(_UNREADABLE, where)]
    if not found:
        return [Skipped("threads with no messages", where)]
    if not (users or unnamed):
        return [Skipped("threads that name no user (choose them with --thread or --all-threads)", where)]
    return records


def _states(saver: BaseCheckpointSaver[Any], thread_id: str) -> Iterator[tuple[CheckpointTuple, list[Any]]]:
    """The latest checkpoint and its ancestors, one in memory at a time, each with the messages that it has.

    The older ones still have what the app has trimmed or summarised away since.
    """
    saved = saver.get_tuple({"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}})
    seen = set()
    while saved and saved.checkpoint["id"] not in seen:
        seen.add(saved.checkpoint["id"])
        parent = saver.get_tuple(saved.parent_config) if saved.parent_config else None
        values = [saved.checkpoint["channel_values"].get(_CHANNEL)]
        if values == [None] and parent:
            # A DeltaChannel keeps only the writes that led here.
            values = [value for _, channel, value in parent.pending_writes or () if channel == _CHANNEL]
        # Its snapshots, and an Overwrite, wrap the list.
        unwrapped = (getattr(value, "value", value) for value in values if value is not None)
        yield saved, [one for value in unwrapped for one in (value if isinstance(value, list) else [value])]
        saved = parent


def _users(saved: CheckpointTuple) -> set[str]:
    """Who the run was for. LangGraph copies a run's `configurable` into the metadata, but not its `context`."""
    metadata: Mapping[str, Any] = saved.metadata
    state = saved.checkpoint["channel_values"]
    named = metadata.get("user_id"), state.get("user_id"), (state.get("memory_scope") or {}).get("user_id")
    users = {str(user) for user in named if user not in (None, "")}
    return users or set(filter(None, [metadata.get("langgraph_auth_user_id")]))


def _with_ids(messages: list[Any]) -> Iterator[tuple[str, BaseMessage]]:
    repeats: Counter[str] = Counter()
    for message in convert_to_messages(messages):
        if message.type == "remove":
            continue
        if not (id := message.id):
            id = shapes.id_for(message.type, message.text)
            repeats[id] += 1
            id = f"{id}-{repeats[id]}"
        yield id, message


def _records(thread_id: str, messages: list[tuple[str, datetime | None, BaseMessage]]) -> Iterator[Record]:
    imported, tainted, where = [], False, f"thread {thread_id}"
    for id, at, message in messages:
        blocks = message.content if isinstance(message.content, list) else ()
        kinds = (block.get("type") for block in blocks if isinstance(block, dict))
        yield from (Skipped(shapes.ATTACHMENTS, where) for kind in kinds if kind in _ATTACHED)
        role = getattr(message, "role", message.type).lower().removesuffix("messagechunk")
        if role in ("tool", "function"):
            tainted = True
            yield Skipped(shapes.TOOLS, where)
        elif role not in ("human", "user", "ai", "assistant") or is_notice(message):
            yield Skipped(shapes.HIDDEN, where)
        elif not (text := str(message.text).strip()):
            yield Skipped(shapes.TOOLS if getattr(message, "tool_calls", None) else shapes.EMPTY, where)
        else:
            imported.append(SourceMessage(id, "user" if role in ("human", "user") else "assistant", text, at, tainted))
    yield SourceThread(thread_id, imported, live=True)

"""Letta's agent file (.af): blocks and messages. Its prompts, tools and secrets are never read."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic import AliasPath, Field

from factkeep.interchange.files import File, Member, members, members_of
from factkeep.interchange.formats import shapes
from factkeep.interchange.formats.shapes import LenientModel, LowercaseStr, Time
from factkeep.interchange.records import Caveat, Record, Skipped, SourceMessage, SourceNote, SourceThread
from factkeep.notes import front_matter

_REMINDER = re.compile(r"<system-reminder>.*?(?:</system-reminder>|\Z)", re.DOTALL)
_EVENTS = ("login", "heartbeat", "system_alert", "system_message")
_SETUP = ("tools", "tool_rules", "mcp_servers", "skills", "groups", "files", "sources")
_SETTINGS = ("metadata", "metadata_", "system", "description", "llm_config", "embedding_config", "tags")
_BACKGROUND = "messages and blocks of background agents"


class _Part(LenientModel):
    type: LowercaseStr = "text"
    text: str = ""


class _Call(LenientModel):
    name: str = Field(default="", validation_alias=AliasPath("function", "name"))
    arguments: Any = Field(default=None, validation_alias=AliasPath("function", "arguments"))


class _Dated(LenientModel):
    created_at: Time = None


class _Message(_Dated):
    role: LowercaseStr
    content: list[_Part] | str = ""
    tool_calls: list[_Call] = Field(default_factory=list)


class _Block(LenientModel):
    id: str | None = None
    label: str
    value: str = ""
    description: str | None = None
    limit: int | None = None
    read_only: bool = False
    updated_at: Time = None


class _Agent(LenientModel):
    name: str = "agent"
    agent_type: LowercaseStr = ""
    block_ids: list[str] = Field(default_factory=list)
    messages: list[Any] = Field(default_factory=list)


def recognises(key: str, value: object) -> bool:
    if isinstance(value, str):
        return key == "agent_type" or (not key and value.lstrip().startswith("{") and '"agent_type"' in value)
    return key in ("agents", "core_memory") and isinstance(value, dict)


def read(file: File) -> Iterator[Record]:
    lists: dict[str, list[Any]] = {"agents": [], "blocks": [], "core_memory": [], "messages": []}
    top: dict[str, Any] = {}
    for key, value in _members(file):
        if key in lists:
            lists[key].append(value)
        elif key in ("name", "agent_type", "created_at"):
            top[key] = value
        elif isinstance(value, dict) and key in _SETUP:
            yield Skipped("an agent's tools, skills, groups and files", f"{file.name}, {key}")
        elif key not in _SETTINGS:
            yield from shapes.unread(file.name, key, value)
    if lists["agents"]:
        yield from [Skipped(shapes.UNKNOWN, f"{file.name}, messages")] * len(lists["messages"])
    # An old file is a single agent, whose blocks have no ids.
    agents = [_Agent.of(agent, file.name) for agent in lists["agents"] or [top | {"messages": lists["messages"]}]]
    dated = _Dated.of(top, file.name)
    at = dated.created_at if isinstance(dated, _Dated) else None
    yield from [dated] if isinstance(dated, Skipped) else ()

    used: set[str | None] = {None}
    for agent in agents:
        if isinstance(agent, Skipped):
            yield agent
        elif "sleeptime" in agent.agent_type:
            yield from [Skipped(_BACKGROUND, f"{file.name}, {agent.name}")] * len(agent.messages)
        else:
            used.update(agent.block_ids)
            yield from _messages(agent, f"{file.name}, {agent.name}", at)
    for block in (_Block.of(block, f"{file.name}, blocks") for block in lists["blocks"] + lists["core_memory"]):
        if isinstance(block, Skipped):
            yield block
        elif block.id in used or not lists["agents"]:
            label = block.label.strip("/ ").removeprefix("system/").removesuffix(".md")
            head = block.model_dump(include={"description", "limit", "read_only"}, exclude_defaults=True)
            page = SourceNote(
                f"system/{label}.md", front_matter.joined(head, f"{block.value}\n"), block.updated_at or at
            )
            yield page if block.value.strip() else Skipped("empty blocks", f"{file.name}, block {label}")
        else:
            yield Skipped(_BACKGROUND, f"{file.name}, block {block.label}")
    yield Caveat("Letta leaves archival memory and older messages out of an agent file, so they are not here.")


def _members(file: File) -> Iterator[Member]:
    for key, value in members(file):
        # Some files are JSON inside a JSON string.
        double_encoded = not key and isinstance(value, str)
        yield from members_of(io.StringIO(value), file.name) if double_encoded else [(key, value)]


def _messages(agent: _Agent, where: str, at: Time) -> Iterator[Record]:
    imported, tainted = [], False
    for number, value in enumerate(agent.messages, start=1):
        message = _Message.of(value, f"{where}, message {number}")
        if isinstance(message, Skipped):
            yield message
            continue
        parts = [_Part(text=message.content)] if isinstance(message.content, str) else message.content
        texts = [part.text for part in parts if part.type == "text"]
        yield from (Skipped(shapes.ATTACHMENTS, where) for part in parts if part.type == "image")
        if message.role == "user":
            texts = [_user_text(text) for text in texts]
        elif message.role != "assistant":
            yield Skipped(shapes.why_not_speech(message.role), where)
            continue
        elif message.tool_calls:
            # Beside a call, an older agent's text is its inner monologue.
            sent = [_sent_text(call) for call in message.tool_calls if call.name == "send_message"]
            texts = sent or (texts if agent.agent_type == "letta_v1_agent" else [])
        if text := "\n".join(filter(None, map(str.strip, texts))):
            # The file's own ids count from 0 in each export.
            id = shapes.id_for(
                message.role, text, str(message.created_at.timestamp() if message.created_at else number)
            )
            imported.append(
                SourceMessage(id, "user" if message.role == "user" else "assistant", text, message.created_at, tainted)
            )
        else:
            yield Skipped(shapes.TOOLS if message.tool_calls else shapes.HIDDEN, where)
        tainted = tainted or any(call.name != "send_message" for call in message.tool_calls)
    yield SourceThread(f"letta:{agent.name}", imported, agent.name, at)


def _user_text(text: str) -> str:
    """What the person typed, without Letta's JSON envelope and reminders."""
    envelope = _object(text)
    if envelope.get("type") in _EVENTS:
        return ""
    inner = envelope.get("message") if envelope.get("type") == "user_message" else text
    return _REMINDER.sub("", inner) if isinstance(inner, str) else ""


def _sent_text(call: _Call) -> str:
    message = _object(call.arguments).get("message")
    return message if isinstance(message, str) else ""


def _object(given: object) -> dict[str, Any]:
    try:
        value = json.loads(given, strict=False) if isinstance(given, str) else given
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}

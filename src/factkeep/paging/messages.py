"""Estimates the tokens that messages and tool schemas take, and clips a message that is too long."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from typing import Any

import orjson
from cachetools import LRUCache, cached
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import TypeAdapter

from factkeep.models.prompting import tokens_in, truncate

_TOKENS_PER_MESSAGE = 5
_TOKENS_PER_TOOL_CALL = 20
# Providers charge for an image by its size. None that we know of charges more than this by default.
_TOKENS_PER_MEDIA_BLOCK = 1600
_FILE_BLOCKS = frozenset({"file", "input_file", "document", "text-plain"})
_MEDIA_BLOCKS = _FILE_BLOCKS | {"image", "image_url", "input_image", "audio", "input_audio", "video", "media"}
_CALL_BLOCKS = frozenset({"tool_use", "tool_call", "function_call"})


def messages_cost(messages: Iterable[BaseMessage]) -> int:
    return sum(map(message_cost, messages))


def message_cost(message: BaseMessage) -> int:
    content = message.content
    tokens = _TOKENS_PER_MESSAGE + (tokens_in(content) if isinstance(content, str) else sum(map(_block_cost, content)))
    if isinstance(message, AIMessage):
        tokens += sum(_TOKENS_PER_TOOL_CALL + json_cost(call["args"]) for call in message.tool_calls)
        tokens += sum(_TOKENS_PER_TOOL_CALL + tokens_in(call["args"] or "") for call in message.invalid_tool_calls)
    return tokens + (_TOKENS_PER_TOOL_CALL if message.type == "tool" else 0)


def json_cost(value: object) -> int:
    try:
        return tokens_in(orjson.dumps(value, default=str).decode())
    except orjson.JSONEncodeError:
        return tokens_in(repr(value))


def text_of(message: BaseMessage) -> str:
    """The message's text, with that of any text file that is attached to it."""
    blocks = [message.content] if isinstance(message.content, str) else message.content
    return "\n".join(filter(None, map(block_text, blocks)))


def block_text(block: str | dict[str, Any]) -> str | None:
    """None unless the block is text or a text file."""
    if isinstance(block, str):
        return block
    if block.get("type") != "text" and block.get("type") not in _FILE_BLOCKS:
        return None
    # Anthropic's form of an attachment has its text one level down.
    source = block.get("source")
    text = source.get("data") if isinstance(source, dict) and source.get("type") == "text" else block.get("text")
    return text if isinstance(text, str) else None


def _block_cost(block: str | dict[str, Any]) -> int:
    if isinstance(block, str):
        return tokens_in(block)
    if block.get("type") in _MEDIA_BLOCKS:
        return tokens_in(attached) if (attached := block_text(block)) else _TOKENS_PER_MEDIA_BLOCK
    if isinstance(text := block.get("text") or block.get("thinking"), str):
        return tokens_in(text)
    # Tool calls are already counted through the message's `tool_calls`, and encrypted reasoning is not text.
    return 0 if block.get("type") in _CALL_BLOCKS or "encrypted_content" in block else json_cost(block)


def schemas_cost(tools: Sequence[BaseTool | dict[str, Any]], response_format: object) -> int:
    schema = getattr(response_format, "schema", None)
    schemas = [*tools, *([schema] if schema else [])]
    return sum(json_cost(one) if isinstance(one, dict) else _schema_cost(one) for one in schemas)


def _schema_key(source: Any) -> object:
    return (source.name, source.description, id(source.args_schema)) if isinstance(source, BaseTool) else source


# Making a schema takes a millisecond, and there are many to count for every model call.
@cached(LRUCache(4096), key=_schema_key, lock=threading.Lock())
def _schema_cost(source: Any) -> int:
    is_tool = isinstance(source, BaseTool)
    return json_cost(convert_to_openai_tool(source) if is_tool else TypeAdapter(source).json_schema())


def clipped(message: AnyMessage, tokens: int, *, readable: bool) -> AnyMessage:
    """Clips the message to about `tokens`. With `readable`, a notice tells the model how to read the rest."""
    if (excess := message_cost(message) - tokens) <= 0:
        return message
    if isinstance(message, AIMessage) and message.tool_calls:
        share = tokens // (2 * len(message.tool_calls))
        calls = [call | {"args": _clipped_arguments(call["args"], share)} for call in message.tool_calls]
        message = message.model_copy(update={"tool_calls": calls})
        excess = message_cost(message) - tokens
    text = text_of(message)
    id = message.id if readable else None
    # Images cannot be clipped, so keep a third of the tokens for the text that asks about them.
    room = max(tokens_in(text) - excess, tokens // 3) - tokens_in(_cut_notice(len(text), len(text), id))
    # The question about a pasted document often comes after it.
    end = truncate(text[::-1], room // 4)[::-1] if message.type == "human" else ""
    start = truncate(text, room - tokens_in(end))
    short = start + _cut_notice(len(start), len(text), id) + end
    if len(short) >= len(text):
        return message
    if isinstance(message.content, str):
        return message.model_copy(update={"content": short})
    # The first text block keeps its place and its id, by which OpenAI pairs it with the reasoning before it.
    first = next(block for block in message.content if block_text(block) is not None)
    fields = first if isinstance(first, dict) and first["type"] == "text" else {"type": "text"}
    kept = (block for block in message.content if block is first or block_text(block) is None)
    return message.model_copy(update={"content": [fields | {"text": short} if b is first else b for b in kept]})


def _clipped_arguments(arguments: dict[str, object], tokens: int) -> dict[str, object]:
    share = tokens // max(len(arguments), 1)
    return {
        name: value if json_cost(value) <= max(share, 30) else f"{truncate(str(value), share)}[…]"
        for name, value in arguments.items()
    }


def _cut_notice(shown: int, length: int, id: str | None) -> str:
    """The mark where a message was cut short."""
    how = f' Read on with archival_memory_read(id="{id}", start={shown}).' if id else ""
    return f"\n[Cut after {shown} of {length} characters.{how}]\n"

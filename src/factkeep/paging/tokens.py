"""What things cost in a prompt. The counts are estimates that err high, and need no tokenizer."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import orjson
from langchain_core.messages import AIMessage, BaseMessage

from factkeep.recall.packing import tokens_in

_MESSAGE = 5
_CALL = 20
# Providers charge for a picture by its size, and none that we know more than this by default.
_MEDIA = 1600
_FILE_BLOCKS = frozenset({"file", "input_file", "document", "text-plain"})
_MEDIA_BLOCKS = _FILE_BLOCKS | {"image", "image_url", "input_image", "audio", "input_audio", "video", "media"}
_CALL_BLOCKS = frozenset({"tool_use", "tool_call", "function_call"})
_MOST_CHARS_A_TOKEN = 4


def cost(messages: Iterable[BaseMessage]) -> int:
    return sum(map(message_cost, messages))


def message_cost(message: BaseMessage) -> int:
    content = message.content
    tokens = _MESSAGE + (tokens_in(content) if isinstance(content, str) else sum(map(_block_cost, content)))
    if isinstance(message, AIMessage):
        tokens += sum(_CALL + json_cost(call["args"]) for call in message.tool_calls)
        tokens += sum(_CALL + tokens_in(call["args"] or "") for call in message.invalid_tool_calls)
    return tokens + (_CALL if message.type == "tool" else 0)


def json_cost(value: object) -> int:
    try:
        return tokens_in(orjson.dumps(value, default=str).decode())
    except orjson.JSONEncodeError:
        return tokens_in(repr(value))


def head(text: str, tokens: int, count: Callable[[str], int] = tokens_in) -> str:
    """A start of `text` that costs nearly `tokens` and no more, and has at least one character."""
    text = text[: max(tokens, 1) * _MOST_CHARS_A_TOKEN]
    frame = count("")
    while len(text) > 1 and (spent := count(text)) > tokens:
        text = text[: max(len(text) * (tokens - frame) // max(spent - frame, 1), 1)]
    return text


def fair_share(costs: Sequence[int], room: int) -> int:
    """The most that each of several texts may take of `room`, when what the short ones leave goes to the long."""
    for done, tokens in enumerate(sorted(costs)):
        if tokens > (share := room // (len(costs) - done)):
            return share
        room -= tokens
    return max(costs, default=room)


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
        return tokens_in(attached) if (attached := block_text(block)) else _MEDIA
    if isinstance(text := block.get("text") or block.get("thinking"), str):
        return tokens_in(text)
    # A call is counted with the message's `tool_calls`, and reasoning that the provider has sealed is not text.
    return 0 if block.get("type") in _CALL_BLOCKS or "encrypted_content" in block else json_cost(block)

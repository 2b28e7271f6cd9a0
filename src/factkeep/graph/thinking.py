"""Leaves out Claude's thinking blocks once the prompt that they were written under has changed.

Claude signs each block with the system prompt, the tools and all earlier messages, and refuses a request that sends
it back after any of those changed. Recall, paging and core blocks all change them. So each reply is stamped with a
digest of its prompt, and its thinking is sent again only after exactly that prompt. The thread keeps every block.
"""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import orjson
from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.tools import BaseTool

_STAMP = "factkeep_prompt"
# As langchain-anthropic, langchain-aws and LangChain's standard content blocks name them.
_THINKING_BLOCKS = frozenset({"thinking", "redacted_thinking", "reasoning_content", "reasoning"})


def without_stale_thinking(request: ModelRequest[Any]) -> ModelRequest[Any]:
    if not any(map(_has_signed_thinking, request.messages)):
        return request
    digest, messages = _start(request), []
    for message in request.messages:
        if _has_signed_thinking(message) and message.response_metadata.get(_STAMP) != _stamp(digest, message):
            message = message.model_copy(update={"content": [b for b in message.content if not _is_thinking(b)]})
        digest.update(_as_sent(message))
        messages.append(message)
    return request.override(messages=messages)


def stamp_replies(replies: Sequence[BaseMessage], request: ModelRequest[Any]) -> None:
    """Records on each reply that has thinking which prompt it answers."""
    for reply in filter(_has_signed_thinking, replies):
        digest = _start(request)
        for message in request.messages:
            digest.update(_as_sent(message))
        reply.response_metadata[_STAMP] = _stamp(digest, reply)


def _start(request: ModelRequest[Any]) -> blake2b:
    tools = [(tool.name, tool.description) if isinstance(tool, BaseTool) else tool for tool in request.tools]
    system = _as_sent(request.system_message) if request.system_message else b""
    return blake2b(system + ascii(tools).encode(), digest_size=12)


def _stamp(prompt: blake2b, reply: BaseMessage) -> str:
    # The reply counts too, since it may have several thinking blocks with text between them.
    digest = prompt.copy()
    digest.update(_as_sent(reply))
    return digest.hexdigest()


def _as_sent(message: BaseMessage) -> bytes:
    """What the provider reads of a message. Cache markers move with every turn, and are not signed."""
    blocks = [message.content] if isinstance(message.content, str) else message.content
    content = [
        {"type": "text", "text": block} if isinstance(block, str) else {**block, "cache_control": None}
        for block in blocks
    ]
    unmarked = [{key: value for key, value in block.items() if value is not None} for block in content]
    sent = [message.type, unmarked, getattr(message, "tool_calls", None), getattr(message, "tool_call_id", None)]
    try:
        return orjson.dumps(sent, default=str, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        return ascii(sent).encode()


def _has_signed_thinking(message: BaseMessage) -> bool:
    """OpenAI and Gemini use the same names for their reasoning, and need it back whatever has changed."""
    if not isinstance(message, AIMessage) or isinstance(message.content, str):
        return False
    if not any(map(_is_thinking, message.content)):
        return False
    metadata = message.response_metadata
    return metadata.get("model_provider") in (None, "anthropic") or "claude" in str(metadata.get("model_name"))


def _is_thinking(block: object) -> bool:
    if isinstance(block, dict) and block.get("type") == "non_standard":
        block = block.get("value")
    return isinstance(block, dict) and block.get("type") in _THINKING_BLOCKS

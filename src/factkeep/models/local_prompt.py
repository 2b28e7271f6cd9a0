"""Cuts a prompt down to what the small local model can read."""

import json
import re
from collections.abc import Sequence

from langchain_core.messages import BaseMessage

# Well inside the model's 8,192 tokens, since reading a prompt on a CPU is slow.
_MAX_CHARS = 6_000
_SYSTEM = "You are a helpful assistant. Reply to the user briefly and kindly."
_BLOCK = re.compile(r"<memories>\n(.*?)\n</memories>\s*", re.DOTALL)
_WARNING = re.compile(r"<memory_pressure>[^<]*</memory_pressure>\s*")
_USERS_LINE = re.compile(
    r'^[\d-]{10} user(?: \(true until [\d-]+\))?: ("(?:[^"\\\n]|\\["\\nrt]|\\u[\da-f]{4})*")$', re.M
)


def simplified(messages: Sequence[BaseMessage]) -> list[dict[str, str]]:
    """The system prompt and as many of the latest messages as fit, with recalled memories as plain sentences."""
    system = "\n".join(message.text for message in messages if message.type == "system") or _SYSTEM
    turns: list[dict[str, str]] = []
    room = _MAX_CHARS
    for message in reversed([message for message in messages if message.type != "system"]):
        text = _WARNING.sub("", message.text)
        if message.type == "human" and (block := _BLOCK.search(text)):
            text = text.replace(block[0], "")
            # Given the block itself, the model often copies or discusses it. Of the forms tried on seven recall
            # questions, only saying the statements twice, as here, had it answer them all.
            if told := _statements(block[1]):
                system, text = f"{system} The user has told you: {told}", f"{told} Based on this, {text}"
        if len(text) > _MAX_CHARS:
            text = f"{text[: _MAX_CHARS // 2]}…{text[1 - _MAX_CHARS // 2 :]}"
        if (room := room - len(text)) < 0:
            break
        turns.append({"role": "assistant" if message.type == "ai" else "user", "content": text})
    return [{"role": "system", "content": system}, *reversed(turns)]


def _statements(block: str) -> str:
    """What the user said that still holds. Old questions and replies only distract the model."""
    said = (json.loads(quote, strict=False) for quote in reversed(_USERS_LINE.findall(block)))
    return " ".join(text if text.endswith((".", "!")) else f"{text}." for text in said if not text.endswith("?"))

"""Strips the reasoning that open models write between tags at the start of a reply."""

import re

_TAG = r"think|thinking|thought|reasoning"
_OPENING_BLOCKS = re.compile(rf"\A(?:\s*<({_TAG})>.*?(?:</\1>|\Z))+\s*", re.DOTALL | re.IGNORECASE)
# Some chat templates put the opening tag in the prompt, so the reply has only the closing one.
_CLOSING_TAG = re.compile(r"(?:^</think>|</think>[ \t\r]*$)\s*", re.MULTILINE)


def without_reasoning(text: str) -> str:
    """The answer that follows the reasoning, or "" if the reply was cut off before it. Tags inside an answer stay."""
    if opening := _OPENING_BLOCKS.match(text):
        return text[opening.end() :]
    closing = _CLOSING_TAG.search(text)
    return text[closing.end() :] if closing and "<think>" not in text[: closing.start()] else text
